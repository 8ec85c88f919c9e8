"""Child processes that cannot hang us."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from torchmend.model.charset import of_program
from torchmend.model.errors import InputError
from torchmend.model.text import Text

_GRACE = 0.5  # seconds to collect what a finished or killed child has written


class Answer(NamedTuple):
    status: int | None  # None: it ran out of time
    out: str
    err: str


def _kill_tree(pid: int) -> None:
    """Windows has no process groups, and what we started may be only a launcher or a batch file."""
    import psutil

    with contextlib.suppress(psutil.Error):
        top = psutil.Process(pid)
        for process in (top, *top.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                process.kill()


class Child:
    """Starts at once, so that several can work while the caller reads files."""

    def __init__(self, words: Sequence[str], seconds: float, env: Mapping[str, str] | None = None) -> None:
        self._deadline = time.monotonic() + seconds
        self._failure = ""
        self._process: subprocess.Popen[bytes] | None = None
        try:
            self._process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=env,
                start_new_session=True,
            )
        except OSError as error:
            self._failure = error.strerror or str(error)

    def answer(self, decode: Callable[[bytes], str] = of_program) -> Answer:
        """Waits until the time is up at most. A program that could not start has status 127."""
        if self._process is None:
            return Answer(127, "", self._failure)
        status = None
        try:
            out, err = self._process.communicate(timeout=max(self._deadline - time.monotonic(), _GRACE))
            status = self._process.returncode
        except subprocess.TimeoutExpired:
            out, err = self.stop()
        except KeyboardInterrupt:
            self.stop()
            raise
        return Answer(status, decode(out), of_program(err))

    def stop(self) -> tuple[bytes, bytes]:
        """Kills the child and its children. One that is stuck inside a driver ignores that, and is left."""
        if self._process is None or self._process.returncode is not None:
            return b"", b""
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                _kill_tree(self._process.pid)
            else:
                os.killpg(self._process.pid, signal.SIGKILL)
        try:
            return self._process.communicate(timeout=_GRACE)
        except subprocess.TimeoutExpired as late:
            return late.stdout or b"", late.stderr or b""


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[:300]


def time_limit(variable: str, default: int) -> float:
    given = os.environ.get(variable) or str(default)
    if not re.fullmatch(r"\d{1,5}(\.\d+)?", given, re.ASCII) or not float(given):
        raise InputError(
            Text("{name} must be a number of seconds above 0, not `{given}`", name=variable, given=given)
        )
    return float(given)
