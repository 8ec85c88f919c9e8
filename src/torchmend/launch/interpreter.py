"""Guesses which Python a command will run. The job's own word corrects the guess later."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from torchmend.evidence.machine.files import is_file, which

_PYTHON = re.compile(r"python[\d.]*t?(?:\.exe)?", re.IGNORECASE)


def is_python(program: str) -> bool:
    return bool(_PYTHON.fullmatch(Path(program).name))


def python_of_script(script: str) -> str | None:
    if (path := Path(script)).suffix.lower() == ".exe" and path.parent.name.lower() == "scripts":
        # On Windows a script is a program, with a venv's Python beside it or conda's one folder up.
        pythons = (folder / "python.exe" for folder in path.parents[:2])
        return next((str(python) for python in pythons if is_file(python)), None)
    with contextlib.suppress(OSError), Path(script).open("rb") as file:
        head = file.read(600).decode(errors="replace")
        # pip starts a script through sh when the interpreter's path is long, or has a space.
        match = re.match(r"#!(?:/bin/sh\n'''exec' ['\"]?([^'\"\n]+?)['\"]? \"\$0|(?:\S*env +)? *(\S+))", head)
        if match and is_python(match[1] or match[2]):
            return which(match[1] or match[2])
    return None


def interpreter_of(command: Sequence[str]) -> str | None:
    """Finds the first word that is a Python or a script for one, which skips `env`, `srun` and the like."""
    for word in command:
        if (program := which(word)) and (
            found := program if is_python(program) else python_of_script(program)
        ):
            return found
    return None


def program_in(command: Sequence[str]) -> int:
    """The place of the command's first word after `env` and its variables."""
    return next((at for at, word in enumerate(command) if word != "env" and "=" not in word), 0)


def in_environment(command: Sequence[str], python: str) -> list[str]:
    """A bare `python`, or a script such as `torchrun`, becomes that of the environment of `python`."""
    at = program_in(command)
    word = command[at]
    if Path(word).name != word:
        return list(command)
    script = Path(python).with_name(word)
    own = python if is_python(word) else str(script) if python_of_script(str(script)) else word
    return [*command[:at], own, *command[at + 1 :]]
