"""What a step of advice does, as a value. Each is written as a command here, and nowhere else."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from torchmend.model import shell
from torchmend.model.shell import Shell
from torchmend.model.text import printable

Installer = Literal["pip", "uv", "conda"]
Words = tuple[str, ...]

_ON_THE_PATH = "import sys; sys.path[:0] = "
_TAKES_A_VALUE: Words = ("--index-url", "--extra-index-url", "--find-links", "--trusted-host", "-c")
_TAKES_A_VALUE += (
    "--only-binary",
    "--exclude-newer",
    "--exclude-newer-package",
    "--no-build-isolation-package",
)


def _is_option(words: Words, at: int) -> bool:
    return words[at].startswith("-") or (at > 0 and words[at - 1] in _TAKES_A_VALUE)


def option_words(arguments: Words) -> Words:
    """The options of a `pip install`, with their values."""
    return tuple(word for at, word in enumerate(arguments) if _is_option(arguments, at))


@dataclass(frozen=True)
class Terminal:
    """Where the user will paste a command."""

    system: str | None = None
    python: str = "python"
    installer: Installer = "pip"
    repo: str | None = None  # as the user typed it
    options: tuple[tuple[str, Words], ...] = ()  # for each of our commands, those that it takes over

    shell: Shell = ""  # as a log shows it

    @property
    def dialect(self) -> Shell:
        return self.shell or (shell.local_shell() if self.system == "windows" else "")

    def typed(self, command: str) -> str:
        """A notebook's cell runs Python."""

        def typed(line: str) -> str:
            if line.startswith("python -m pip "):  # Only this form is sure to reach the kernel's Python.
                return "%" + line.removeprefix("python -m ")
            return line if line.startswith(("%env ", _ON_THE_PATH)) else f"!{line}"

        return "\n".join(map(typed, command.split("\n"))) if self.shell == "notebook" else command

    def _word(self, word: str) -> str:
        """A snapshot's interpreter may start with `~`, which sh leaves alone in quotes, and cmd always."""
        if word == self.python and word.startswith("~/"):
            return "~/" + shell.quote(word[2:])
        quoted = shell.quote(word, self.system, self.dialect)
        if word == self.python and quoted.startswith('"~\\'):
            home = "$env:USERPROFILE" if self.dialect == "powershell" else "%USERPROFILE%"
            return quoted.replace("~", home, 1)
        return quoted

    def line(self, *words: str) -> str:
        return shell.called(" ".join(map(self._word, words)), self.dialect)

    def pip(self, verb: str, *arguments: str) -> Words:
        if self.installer != "uv":
            return (self.python, "-m", "pip", verb, *arguments)
        # uv otherwise takes each package from the first index that has it, at whatever version.
        strategy = ("--index-strategy", "unsafe-best-match") if "--extra-index-url" in arguments else ()
        return ("uv", "pip", verb, "--python", self.python, *arguments, *strategy)


class Action(tuple[str, ...]):
    """The words of a command that depends on the terminal."""

    def __new__(cls, *words: str) -> Action:
        return super().__new__(cls, words)

    def __getnewargs__(self) -> Words:
        return tuple(self)

    def command(self, terminal: Terminal) -> str:
        return terminal.line(*self)


class Python(Action):
    """The arguments of the user's interpreter."""

    def command(self, terminal: Terminal) -> str:
        return terminal.line(terminal.python, *self)


class PerSystem(Action):
    """A whole line for sh, and one that does the same in both cmd and PowerShell."""

    def command(self, terminal: Terminal) -> str:
        posix, windows = self
        return windows if terminal.system == "windows" else posix


def as_administrator(line: str) -> PerSystem:
    """On Windows it is the terminal that has the rights."""
    return PerSystem(f"sudo {line}", line)


def driver_errors(posix: str) -> PerSystem:
    """On Windows, NVIDIA's driver writes to the system's event log."""
    query = "*[System[Provider[@Name='nvlddmkm']]]"
    return PerSystem(posix, f'wevtutil qe System "/q:{query}" /c:20 /rd:true /f:text')


class Pip(Action):
    """The arguments of the user's installer. To install, use `Install`."""

    def command(self, terminal: Terminal) -> str:
        return terminal.line(*terminal.pip(*self))


class Torchmend(Action):
    """One of our commands. `check`, `plan` and `fix` are given the user's repository and options."""

    def command(self, terminal: Terminal) -> str:
        name, *words = self
        if name in ("check", "plan", "fix") and (repo := terminal.repo or "." * (name == "check")):
            words = [repo, *words, *dict(terminal.options).get(name, ())]
        return shell.local_command("torchmend", name, *words)


@dataclass(frozen=True)
class Install:
    """Changes the environment. With `python`, it first makes a new one of that Python, called `name`."""

    kind: ClassVar = "install"
    steps: tuple[Words, ...] = ()  # the arguments of each `pip install`
    conda: Words = ()  # the arguments of a `conda install`, which comes first
    python: str | None = None
    name: str | None = None
    arch_list: str | None = None  # the TORCH_CUDA_ARCH_LIST for the steps that compile

    @property
    def packages(self) -> Words:
        """The requirements, without the options."""
        words = tuple(word for step in (self.conda, *self.steps) for word in step)
        return tuple(dict.fromkeys(word for at, word in enumerate(words) if not _is_option(words, at)))

    def interpreter(self, terminal: Terminal) -> str:
        if not self.name:
            return terminal.python
        if terminal.installer == "conda":
            return "python"
        is_windows = terminal.system == "windows"
        return f".\\{self.name}\\Scripts\\python.exe" if is_windows else f"{self.name}/bin/python"

    def _creation(self, terminal: Terminal) -> list[Words]:
        if not (self.name and self.python):
            return []
        if terminal.installer == "conda":
            create = ("conda", "create", "-y", "-n", self.name, f"python={self.python}")
            return [create, ("conda", "activate", self.name)]
        if terminal.installer == "uv":
            return [("uv", "venv", "--python", self.python, self.name)]
        launcher = ("py", f"-{self.python}") if terminal.system == "windows" else (f"python{self.python}",)
        return [(*launcher, "-m", "virtualenv" if self.python.startswith("2.") else "venv", self.name)]

    def command(self, terminal: Terminal) -> str:
        inside = replace(terminal, python=self.interpreter(terminal))
        lines = self._creation(terminal) + [("conda", "install", *self.conda)] * bool(self.conda)
        lines += [inside.pip("install", *step) for step in self.steps]
        pasted = [inside.line(*words) for words in lines]
        if self.arch_list:
            first = next((n for n, words in enumerate(lines) if "--no-build-isolation" in words), -1)
            pasted.insert(first, Setting({"TORCH_CUDA_ARCH_LIST": self.arch_list}).command(terminal))
        return "\n".join(pasted)


def pip_install(*arguments: str) -> Install:
    return Install((arguments,))


@dataclass(frozen=True)
class EditSource:
    """The edits that `fix` makes for the finding."""

    kind: ClassVar = "edit"
    unsafe: bool = False
    portable: bool = False

    def command(self, terminal: Terminal) -> str:
        options = ["--unsafe"] * self.unsafe + ["--portable"] * self.portable
        return Torchmend("fix", *options).command(terminal)


def _in_a_cell(name: str, value: str, system: str | None) -> str:
    """A kernel has read its `PYTHONPATH` before any cell runs."""
    if name == "PYTHONPATH":
        return _ON_THE_PATH + repr(value.split(";" if system == "windows" else ":"))
    return f"%env {name}={printable(value)}"


@dataclass(frozen=True)
class Setting:
    """Environment variables for the commands that follow. None takes one away."""

    kind: ClassVar = "setting"
    variables: dict[str, str | None]
    unsafe: bool = False  # It can change results.

    def __hash__(self) -> int:
        return hash(frozenset(self.variables.items()))

    def command(self, terminal: Terminal) -> str:
        if terminal.shell == "notebook":
            return "\n".join(
                _in_a_cell(name, value or "", terminal.system) for name, value in self.variables.items()
            )
        if terminal.dialect == "powershell":
            quoted = {name: shell.powershell_string(value or "") for name, value in self.variables.items()}
            return "\n".join(f"$env:{name} = {value}" for name, value in quoted.items())
        if terminal.system == "windows":
            pairs = (f"{name}={value or ''}" for name, value in self.variables.items())
            return "\n".join(terminal.line("set", pair) for pair in pairs)
        values = [
            f"{name}={shell.quote(value)}" for name, value in self.variables.items() if value is not None
        ]
        absent = [name for name, value in self.variables.items() if value is None]
        lines = (("export", values), ("unset", absent))
        return "\n".join(" ".join([verb, *words]) for verb, words in lines if words)


@dataclass(frozen=True)
class Rebuild:
    """Compiles an extension from its source folder: into the environment, or else in place."""

    kind: ClassVar = "rebuild"
    in_place: bool = False
    folder: str = ""  # of its `setup.py`, relative to the repository; empty if that is not known
    makes: Words = ()  # the folders in it that a build in place copies into, and does not make itself

    def command(self, terminal: Terminal) -> str:
        folder = posixpath.normpath(posixpath.join(terminal.repo or "", self.folder)) if self.folder else "."
        if not self.in_place:
            # Without a slash, the installer would take the folder for the name of a package.
            path = folder if re.match(r"\.\.?(?:[/\\]|$)|[/\\]|\w:", folder) else f"./{folder}"
            options = ("--no-build-isolation", "--no-deps", "--force-reinstall")
            return Pip("install", *options, path).command(terminal)
        build = Python("setup.py", "build_ext", "--inplace", "--force").command(terminal)
        if terminal.system == "windows":
            lines = [*(terminal.line("mkdir", one.replace("/", "\\")) for one in self.makes), build]
            return "\n".join(lines if folder == "." else [terminal.line("pushd", folder), *lines, "popd"])
        if folder != "." and "/" in terminal.python and terminal.python[0] not in "/~":
            build = f'"$OLDPWD"/{build}'
        line = " && ".join([terminal.line("mkdir", "-p", *self.makes)] * bool(self.makes) + [build])
        return line if folder == "." else f"({terminal.line('cd', folder)} && {line})"


@dataclass(frozen=True)
class Manual:
    """A change that only a person can make, or decide on."""

    kind: ClassVar = "manual"


Remedy = Install | EditSource | Setting | Rebuild | Manual
Doing = (
    Install | EditSource | Setting | Rebuild | Action | str
)  # a string is a line that suits every terminal
