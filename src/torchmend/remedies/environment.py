"""Builds a new environment from a plan, with uv or with venv and pip. An existing one is never touched."""

import datetime
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import msgspec

from torchmend.knowledge.import_names import normalised
from torchmend.model.errors import InputError
from torchmend.model.needs import Created, LeftOut, Package, Step
from torchmend.model.plan import Plan, PlanOptions
from torchmend.model.remedies import Terminal
from torchmend.model.shell import local_command
from torchmend.model.text import Text, shorten
from torchmend.planning.commands import from_mirror, upgrade_pip
from torchmend.planning.retries import Retries
from torchmend.remedies import interrupts, swap
from torchmend.remedies.installer import Announce, Runner, answer_of, variables

LOCK = "requirements.lock"
_HOW = f"To install exactly this: pip install --no-deps -r {LOCK}"
_UNFINISHED = "torchmend-unfinished"
_MOST_TRIES = 60
_LARGE_SOURCE = 2 << 20
# In bytes, as a code page may lack the characters of the path.
_WHO = (
    "import os, sys; "
    "os.write(1, getattr(os, 'fsencode', str)('%d.%d ' % sys.version_info[:2] + sys.executable))"
)
_SOURCES = {
    "--index-url": "--extra-index-url",
    "--extra-index-url": "--extra-index-url",
    "--find-links": "--find-links",
}


def interpreter_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def is_ours(folder: Path) -> bool:
    """Whether `create` made this environment, and finished it."""
    with suppress(OSError), (folder / LOCK).open("rb") as file:
        return _HOW.encode() in file.readline() and not (folder / _UNFINISHED).exists()
    return False


@contextmanager
def unfinished(folder: Path) -> Iterator[None]:
    """Marks a new environment, so that it is made anew if this block never ends."""
    (folder / _UNFINISHED).touch()
    yield
    (folder / _UNFINISHED).unlink()


def require_new(folder: Path) -> None:
    """What a killed `create` has left gives way."""
    if (folder / _UNFINISHED).is_file() and not folder.is_symlink():
        with swap.alone_in(folder):
            shutil.rmtree(folder)
    if os.path.lexists(folder):
        raise InputError(Text("`{path}` exists already; `--create` only makes new folders", path=folder))


def _on_path(name: str) -> str:
    """Left to itself, Windows looks beside our own Python and in the working folder before PATH."""
    if sys.platform != "win32":
        return name
    paths = (Path(folder, name + ending) for folder in os.get_exec_path() for ending in (".exe", ".bat"))
    return next((str(path) for path in paths if os.path.lexists(path)), name)


def find_python(version: str, preferred: str | None) -> str | None:
    """Runs each program to ask, because pyenv puts a shim on PATH for every version, active or not."""
    named = ("py", f"-{version}") if sys.platform == "win32" else (f"python{version}",)
    for name, *options in [*([(preferred,)] if preferred else []), named, ("python",), (sys.executable,)]:
        program = _on_path(name)
        found, _, path = answer_of([program, *options, "-E", "-c", _WHO]).partition(" ")
        if found == version:
            return path if Path(path).is_file() else program
    return None


def _making(plan: Plan, folder: Path, options: PlanOptions, found: str | None) -> list[tuple[str, ...]]:
    if options.installer == "conda":
        raise InputError(
            Text("`--create` works with pip or uv; for conda, run the commands that `plan` prints")
        )
    if options.installer == "uv":
        python = found or plan.python
        return [
            (
                "uv",
                "venv",
                "--seed",
                "--allow-existing",
                "--no-project",
                "--python",
                python,
                str(folder),
                *from_mirror(options),
            )
        ]
    if found is None:
        raise InputError(
            Text(
                "the plan needs Python {python}, which was not found; name one with `--python`, or "
                "use `--installer uv`",
                python=plan.python,
            )
        )
    inside = Terminal(python=str(interpreter_in(folder)))
    return [(found, "-I", "-m", "venv", str(folder)), inside.pip("install", *upgrade_pip(options))]


def _failure(words: Sequence[str], status: int, output: str) -> InputError:
    return InputError(
        Text(
            "`{command}` failed with status {status}, so the new environment was removed; it ended with "
            "`{said}`",
            command=local_command(*words),
            status=status,
            said=shorten(" ".join(" ".join(output.strip().splitlines()[-2:]).split()), 400),
        )
    )


def _large_sources(step: Step, runner: Runner, terminal: Terminal) -> Iterator[tuple[str, str]]:
    """The releases outside the tables that would be compiled at length. A small source is soon built."""
    unknown = [one.requirement for one in step.packages if one.version is None and not one.address]
    (runner.folder / "unknown.in").write_text("\n".join(unknown), encoding="utf-8")
    options = replace(step, packages=(), held=()).arguments("uv")
    lock = runner.ask(
        *terminal.pip("compile", "unknown.in", "--no-deps", "--format", "pylock.toml", *options)
    )
    for one in msgspec.toml.decode(lock).get("packages", ()):
        if not one.get("wheels") and one.get("sdist", {}).get("size", 0) > _LARGE_SOURCE:
            yield one["name"], one["version"]


def _install(
    step: Step, runner: Runner, terminal: Terminal, options: PlanOptions
) -> tuple[list[Package], list[LeftOut]]:
    """What had to be moved and what had to be left out. Only uv's errors are understood."""

    def first_wheel(name: str, after: str, beside: Sequence[str]) -> str | None:
        (runner.folder / "one.in").write_text(f"{name}>{after}", encoding="utf-8")
        (runner.folder / "beside.txt").write_text("\n".join(beside), encoding="utf-8")
        lowest = ("--only-binary", name, "--resolution", "lowest-direct", *from_mirror(options))
        words = terminal.pip(
            "compile", "one.in", *(("-c", "beside.txt") if beside else ("--no-deps",)), *lowest
        )
        found = re.search(rf"(?m)^{re.escape(name)}==([\w.!]+)", runner.ask(*words))
        return found[1] if found else None

    retries = Retries(step, first_wheel, datetime.date.today())
    if terminal.installer == "uv" and not step.may_fail:
        for name, version in _large_sources(step, runner, terminal):
            retries.avoid_building(name, version)
    for tries_left in reversed(range(_MOST_TRIES)):
        words = terminal.pip("install", *retries.step.arguments(terminal.installer))
        status, output = runner.run(words)
        if not status:
            break
        if not (tries_left and terminal.installer == "uv" and retries.after(output)):
            if not step.may_fail:
                raise _failure(words, status, output)
            reason = Text("it could not be installed; the installer's output is above")
            return [], [
                LeftOut(one.name or one.address, "unavailable", reason, one.location) for one in step.packages
            ]
        if not retries.step.packages:
            break
    return list(retries.moved.values()), retries.left_out


def _write_lock(plan: Plan, folder: Path, runner: Runner, options: PlanOptions) -> dict[str, str]:
    """Lists every installed release after the indexes that they came from, and returns them."""
    lines = runner.ask("uv", "pip", "freeze", "--python", str(interpreter_in(folder))).splitlines()
    words = [word for step in (*plan.installs, *(step.options for step in plan.steps)) for word in step]
    sources = {f"{_SOURCES[a]} {b}" for a, b in pairwise(words) if a in _SOURCES and b != options.mirror}
    heading = f"# Python {plan.python}. {_HOW}"
    (folder / LOCK).write_text("\n".join([heading, *sorted(sources), *lines, ""]), encoding="utf-8")
    pairs = (re.split("==| @ ", line, maxsplit=1) for line in lines)
    return {normalised(pair[0]): pair[-1] for pair in pairs}


def refresh_lock(folder: Path, requirements: Iterable[str]) -> None:
    """Keeps the heading and the indexes."""
    kept = [line for line in (folder / LOCK).read_text("utf-8").splitlines() if line.startswith(("#", "--"))]
    (folder / LOCK).write_text("\n".join([*kept, *requirements, ""]), encoding="utf-8")


def _build(
    plan: Plan, folder: Path, options: PlanOptions, runner: Runner, making: list[tuple[str, ...]]
) -> Created:
    terminal = Terminal(python=str(interpreter_in(folder)), installer=options.installer)
    for words in (*making, *(terminal.pip("install", *arguments) for arguments in plan.installs)):
        status, output = runner.run(words)
        if status:
            raise _failure(words, status, output)
    outcomes = [_install(step, runner, terminal, options) for step in plan.steps]
    versions = _write_lock(plan, folder, runner, options)
    return Created(
        python=terminal.python,
        lock=str(folder / LOCK),
        versions=versions,
        moved=tuple(replace(one, version=versions.get(one.name)) for moved, _ in outcomes for one in moved),
        left_out=tuple(one for _, left_out in outcomes for one in left_out),
    )


def create(
    plan: Plan,
    folder: Path,
    options: PlanOptions,
    base: str | None = None,
    announce: Announce | None = None,
    show: Callable[[str], object] = Runner.show,
) -> Created:
    """`base` is the Python to start from, if its version is the plan's.

    `announce` hears each command before it runs, and `show` each line that it prints.
    A failure or an interrupt leaves no folder behind.
    """
    folder = folder.absolute()
    require_new(folder)
    found = find_python(plan.python, base)
    making = _making(plan, folder, options, found)
    environment = variables([found or sys.executable] if options.installer == "uv" else None)
    if plan.arch_list:
        environment["TORCH_CUDA_ARCH_LIST"] = plan.arch_list
    try:
        folder.mkdir(parents=True)  # fails if another process got there first, so the clean-up is safe
    except OSError as error:
        raise InputError(
            Text("cannot make `{path}`: {reason}", path=folder, reason=error.strerror)
        ) from error
    with (
        interrupts.raised(),
        swap.alone_in(folder),
        tempfile.TemporaryDirectory(prefix="torchmend-") as empty,
    ):
        try:
            with unfinished(folder):
                return _build(plan, folder, options, Runner(Path(empty), environment, announce, show), making)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
