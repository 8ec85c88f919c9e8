"""Signals reach the job exactly once, whether they are sent to us or to the whole process group."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections import deque
from typing import Any

from torchmend.launch.process import Job

_ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
_OTHERS = ("SIGUSR1", "SIGUSR2")  # Slurm announces a time limit with these.
INTERRUPTED_ON_WINDOWS = 0xC000013A  # the status after Ctrl+C or Ctrl+Break


class _Witness:
    """A bystander in our process group. A signal that kills it was not sent to us alone."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        if sys.platform == "win32":
            return
        with contextlib.suppress(OSError):
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", "ulimit -c 0; read line"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def hit_by(self, wait: float) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return -self._process.wait(wait) if self._process else None
        return None

    def dismiss(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()


class Signals:
    """In `with`, signals are noted and do not end us. One that was ignored stays so, for the job too."""

    def __init__(self) -> None:
        self.ending: int | None = None  # the last signal that asked for the end
        self.ending_at: float | None = None
        self._pending: deque[int] = deque()
        self._before: dict[int, Any] = {}
        self._witness = _Witness()

    def __enter__(self) -> Signals:
        for name in (*_ENDING, *_OTHERS):
            if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
                self._before[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        self._witness.dismiss()
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        self._pending.append(number)
        if signal.Signals(number).name in _ENDING:
            self.ending, self.ending_at = number, time.time()

    def pass_on(self, job: Job) -> None:
        if not self._pending or sys.platform == "win32":  # Windows' console tells every process itself.
            return
        sent_to_all = self._witness.hit_by(0.3)
        numbers = [self._pending.popleft() for _ in range(len(self._pending))]
        if sent_to_all is not None:
            self._witness.dismiss()
            self._witness = _Witness()
        for number in numbers:
            for pid in _recipients(job, number, to_all=number == sent_to_all):
                with contextlib.suppress(OSError):
                    os.kill(pid, number)


def _group_of(pid: int) -> int | None:
    with contextlib.suppress(OSError):
        return os.getpgid(pid)
    return None


def _recipients(job: Job, number: int, *, to_all: bool) -> list[int]:
    first = [job.process.pid] if job.process.poll() is None else []
    if to_all:
        return [pid for pid in first if _group_of(pid) != os.getpgrp()]
    if number != signal.SIGINT:
        return first
    # As a terminal does: a shell that alone is interrupted goes on waiting for its child.
    return list({*first, *(one.pid for one in job.members() if _group_of(one.pid) == os.getpgrp())})


def exit_status(status: int) -> int:
    """The job's status as a shell gives it. `sys.exit` takes Windows' 32 bits only with a sign."""
    if status < 0:
        return 128 - status
    return status - (1 << 32) if status >= 1 << 31 else status


def die_of(number: int) -> None:
    """Ends as the job did, so that a shell's loop stops at Ctrl-C."""
    if sys.platform == "win32":
        sys.exit(exit_status(INTERRUPTED_ON_WINDOWS))
    if number != signal.SIGQUIT:  # SIGQUIT would dump our core.
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
