"""Runs uv and pip on one environment, out of reach of the repository's own settings for them."""

import math
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from torchmend.model.charset import of_program
from torchmend.model.errors import InputError
from torchmend.model.shell import local_command
from torchmend.model.text import Text

Announce = Callable[[Sequence[str]], None]

_SECONDS_TO_ANSWER = 20
_SECONDS_TO_GO = 5
# Each of these would send packages, or take them from, somewhere other than the new environment.
_REDIRECTING = ("PYTHONHOME", "PYTHONPATH", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON")


def answer_of(words: Sequence[str]) -> str:
    """What a quick program prints. Empty if it cannot run."""
    try:
        answer = subprocess.run(
            words, capture_output=True, stdin=subprocess.DEVNULL, timeout=_SECONDS_TO_ANSWER, check=False
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return of_program(answer.stdout).strip()


def variables(python: Sequence[str] | None) -> dict[str, str]:
    """uv does not read pip's settings, so it is told of the mirror that the pip of `python` would use."""
    found = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
    found |= {"PIP_USER": "0", "UV_NO_WRAP": "1", "NO_COLOR": "1"}
    found.setdefault("UV_COMPILE_BYTECODE", "1")  # as pip does; a rehearsal cannot keep what it compiles
    if not found.keys() & {"UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_NO_CONFIG"}:
        settings = answer_of([*python, "-I", "-m", "pip", "config", "list"]) if python else ""
        configured = re.findall(r"(?m)^(?:global|install)\.index-url='(\S+)'", settings)
        if index := found.get("PIP_INDEX_URL") or "".join(configured[-1:]):
            found["UV_INDEX_URL"] = index
    return found


def _end(process: subprocess.Popen[bytes]) -> None:
    """A compiler that the installer started would go on, and hold the pipe open."""
    children = []
    with suppress(psutil.Error):
        children = psutil.Process(process.pid).children(recursive=True)
    for child in children:
        with suppress(psutil.Error):
            child.kill()
    process.kill()
    if sys.platform == "win32":  # Their files cannot be removed until they have gone.
        with suppress(psutil.Error):
            psutil.wait_procs(children, _SECONDS_TO_GO)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_GO)


@dataclass(frozen=True)
class Runner:
    """`folder` is an empty one to start in, because uv obeys the `pyproject.toml` that it finds there."""

    folder: Path
    variables: dict[str, str]
    announce: Announce | None = None
    show: Callable[[str], object] = lambda line: sys.stderr.write(line)  # hears each line of output
    deadline: float = math.inf  # by `time.monotonic`; a command that is still running then is killed

    def _start(self, words: Sequence[str], errors: int) -> subprocess.Popen[bytes]:
        from uv import find_uv_bin

        try:
            return subprocess.Popen(
                [find_uv_bin() if words[0] == "uv" else words[0], *words[1:]],
                cwd=self.folder,
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        except OSError as error:
            line = local_command(*words)
            raise InputError(
                Text("`{command}` could not start: {reason}", command=line, reason=error.strerror)
            ) from error

    def ask(self, *words: str) -> str:
        """What the command prints, with nothing shown. Empty if it fails."""
        process = self._start(words, subprocess.DEVNULL)
        output = process.communicate()[0]
        return "" if process.returncode else of_program(output)

    def run(self, words: Sequence[str]) -> tuple[int, str]:
        """The status and the output. That is progress, so it is shown as it comes."""
        if self.announce:
            self.announce(words)
        lines = []
        with self._start(words, subprocess.STDOUT) as process:
            timer = threading.Timer(
                min(self.deadline - time.monotonic(), threading.TIMEOUT_MAX), _end, [process]
            )
            timer.start()
            try:
                for line in process.stdout or ():
                    lines.append(of_program(line).replace("\r\n", "\n"))
                    self.show(lines[-1])
            except BaseException:
                _end(process)
                raise
            finally:
                timer.cancel()
        return process.returncode, "".join(lines)
