"""The command line that the user typed, as words for another one."""

from pathlib import Path

import click
from click.core import ParameterSource

from torchmend.model import shell
from torchmend.model.facts import Facts

_MACHINE = ("python", "machine", "gpus", "driver")
# The options that each command takes over from the one before it.
_CARRIED = {
    "check": (*_MACHINE, "python_version", "ignore", "silence"),
    "plan": (*_MACHINE, "python_version", "ignore"),
    "fix": (*_MACHINE, "python_version", "torch", "ignore", "silence"),
    "rehearse": _MACHINE,
}
_INTERPRETERS = ("bin/python", "python.exe", "Scripts/python.exe")


def line(*words: str) -> str:
    return shell.local_command("torchmend", *words)


def card_options(facts: Facts) -> list[str]:
    names = [gpu.name if "..." not in gpu.name else f"sm_{gpu.arch}" for gpu in facts.gpus if gpu.arch]
    if len(set(names)) == 1 and (count := facts.gpu_count or len(names)) > 1:
        names = [f"{count}x{names[0]}"]
    return [word for name in names for word in ("--gpu", name)]


class Typed:
    """The command line in hand."""

    def __init__(self) -> None:
        self._context = click.get_current_context()
        self.name, self.values = self._context.command.name, self._context.params
        self.repo: str | None = self.values.get("repo")
        self.folder = shell.operand(self.repo or ".")  # the repository, as a word of a command
        self.has_machine = self.name != "explain" or any(map(self.values.get, ("python", "machine", "here")))

    def again(self, *more: str, without: str = "") -> str:
        """`without` holds the names of options to leave out, with spaces between."""
        names = (name for name in self.values if name not in (*without.split(), "output_format"))
        return line(self.name or "", *self._words(*names), *more)

    def cards(self, facts: Facts) -> list[str]:
        """For a command that is to look at another environment, which a snapshot would stand in for."""
        if self.values["machine"] is None:
            return self._words("gpus", "driver", "language")
        return [
            *card_options(facts),
            *(["--driver", facts.driver] if facts.driver else []),
            *self._words("language"),
        ]

    def carried(self, command: str, facts: Facts | None) -> list[str]:
        """`facts` supplies the GPUs if they came from a log, which the next command will not read."""
        carried = self._words(*_CARRIED[command], "language")
        if facts and "--gpu" not in carried and (not self.has_machine or command == "rehearse"):
            carried += card_options(facts)
        return carried

    def then(self, command: str, *words: str, facts: Facts | None = None) -> str:
        at = words.index("--") if "--" in words else len(words)
        return line(command, *words[:at], *self.carried(command, facts), *words[at:])

    def interpreter(self) -> str:
        started = [word for word in self.values.get("command", ())[:1] if "python" in Path(word).name]
        python: str = self.values.get("python") or next(iter(started), "python")
        return next((str(one) for name in _INTERPRETERS if (one := Path(python, name)).is_file()), python)

    def _words(self, *names: str) -> list[str]:
        words: list[str] = []
        for param in self._context.command.params:
            name = param.name or ""
            if name not in names or self._context.get_parameter_source(name) is ParameterSource.DEFAULT:
                continue
            value = self.values[name]
            for one in value if isinstance(value, tuple) else [value]:
                if isinstance(param, click.Argument):
                    words.append(shell.operand(one))
                else:
                    words += [param.opts[0]] if one is True else [param.opts[0], str(one)]
        return words
