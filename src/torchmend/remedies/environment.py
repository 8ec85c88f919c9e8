"""Builds a new environment from a plan, with uv or with venv and pip. An existing one is never touched."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from torchmend.model.errors import InputError
from torchmend.model.plan import Plan, PlanOptions
from torchmend.model.remedies import Terminal
from torchmend.model.shell import local_command
from torchmend.model.text import Text
from torchmend.planning.commands import from_mirror, upgrade_pip
from torchmend.remedies import interrupts

_SECONDS_TO_ANSWER = 20
# Each of these would send packages, or take them from, somewhere other than the new environment.
_REDIRECTING = ("PYTHONHOME", "PYTHONPATH", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON")


def interpreter_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def require_new(folder: Path) -> None:
    if os.path.lexists(folder):
        raise InputError(Text("`{path}` exists already; `--create` only makes new folders", path=folder))


def _is_python(words: Sequence[str], version: str) -> bool:
    """Runs the program to ask, because pyenv puts a shim on PATH for every version, active or not."""
    ask = [*words, "-E", "-c", "import sys; print('%d.%d' % sys.version_info[:2])"]
    try:
        answer = subprocess.run(
            ask, capture_output=True, stdin=subprocess.DEVNULL, timeout=_SECONDS_TO_ANSWER, check=False
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return answer.stdout.strip() == version.encode()


def _find_python(version: str, preferred: str | None) -> tuple[str, ...] | None:
    named = ("py", f"-{version}") if sys.platform == "win32" else (f"python{version}",)
    options = [*([(preferred,)] if preferred else []), named, ("python",), (sys.executable,)]
    return next((words for words in options if _is_python(words, version)), None)


def _steps(plan: Plan, folder: Path, options: PlanOptions, base: str | None) -> list[tuple[str, ...]]:
    found, interpreter = _find_python(plan.python, base), str(interpreter_in(folder))
    if options.installer == "conda":
        raise InputError(
            Text("`--create` works with pip or uv; for conda, run the commands that `plan` prints")
        )
    if options.installer == "uv":
        if shutil.which("uv") is None:
            raise InputError(Text("uv is not on PATH; install it, or use `--installer pip`"))
        python = found[0] if found and len(found) == 1 else plan.python
        steps = [
            ("uv", "venv", "--seed", "--no-project", "--python", python, str(folder), *from_mirror(options))
        ]
    elif found is None:
        raise InputError(
            Text(
                "the plan needs Python {python}, which was not found; name one with `--python`, or "
                "use `--installer uv`",
                python=plan.python,
            )
        )
    else:
        steps = [
            (*found, "-I", "-m", "venv", str(folder)),
            Terminal(python=interpreter).pip("install", *upgrade_pip(options)),
        ]
    terminal = Terminal(python=interpreter, installer=options.installer)
    return steps + [terminal.pip("install", *arguments) for arguments in plan.installs]


def _run(words: Sequence[str], environment: dict[str, str]) -> None:
    line = local_command(*words)
    try:
        # The installer's output is progress, and standard output is the report's.
        status = subprocess.run(
            words, env=environment, stdin=subprocess.DEVNULL, stdout=2, check=False
        ).returncode
    except OSError as error:
        raise InputError(
            Text("`{command}` could not start: {reason}", command=line, reason=error.strerror)
        ) from error
    if status:
        raise InputError(
            Text(
                "`{command}` failed with status {status}, so the new environment was removed; its "
                "output is above",
                command=line,
                status=status,
            )
        )


def create(
    plan: Plan,
    folder: Path,
    options: PlanOptions,
    base: str | None = None,
    announce: Callable[[Sequence[str]], None] | None = None,
) -> Path:
    """Returns the new interpreter. `base` is the Python to start from, if its version is the plan's.

    `announce` hears each command before it runs. A failure or an interrupt leaves no folder behind.
    """
    folder = folder.absolute()
    require_new(folder)
    steps = _steps(plan, folder, options, base)
    environment = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
    environment["PIP_USER"] = "0"
    if plan.arch_list:
        environment["TORCH_CUDA_ARCH_LIST"] = plan.arch_list
    try:
        folder.mkdir(parents=True)  # fails if another process got there first, so the clean-up is safe
    except OSError as error:
        raise InputError(
            Text("cannot make `{path}`: {reason}", path=folder, reason=error.strerror)
        ) from error
    with interrupts.raised():
        try:
            for words in steps:
                if announce:
                    announce(words)
                _run(words, environment)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    return interpreter_in(folder)
