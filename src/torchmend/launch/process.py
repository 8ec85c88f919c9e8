"""The user's command and everything that it starts."""

import contextlib
import errno
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from torchmend.evidence.machine.files import has_folder, which
from torchmend.model.errors import InputError
from torchmend.model.text import Text
from torchmend.remedies.runtime_copy import runtime_folder

NO_COMMAND = Text("name the command after `--`, as in `-- python train.py`")
_MARK = "TORCHMEND_JOB"  # inherited, so it finds a process whose parent has died


def site_folder() -> str:
    """Returns the folder whose `sitecustomize` starts the runtime."""
    return str(runtime_folder() / "_site")


def environment(
    events: Path | None, hooks: Sequence[str] = (), *, early: Sequence[str] = (), **settings: str
) -> dict[str, str]:
    """Ours, with the runtime's boot hook added. `torchmend_runtime.boot` says what hooks are."""
    path = [site_folder(), os.environ.get("PYTHONPATH")]
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        "TORCHMEND_EVENTS": str(events.absolute()) if events else "",
        "TORCHMEND_EARLY_HOOKS": " ".join(early),
        "TORCHMEND_HOOKS": " ".join(hooks),
        **settings,
    }


class CannotStartError(InputError):
    """`status` is the one that a shell would give."""

    def __init__(self, program: str, error: OSError) -> None:
        reason = error.strerror or error
        if program == "COMMAND":  # pasted from a suggested step
            reason = Text("put your own command in its place, such as `python train.py`")
        super().__init__(Text("cannot start `{program}`: {reason}", program=program, reason=reason))
        self.status = 127 if isinstance(error, FileNotFoundError) else 126


def is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:2])
    return total


def _as_a_shell_starts(command: Sequence[str]) -> Sequence[str]:
    """Left to itself, Windows looks beside our own Python before PATH, and finds no batch file."""
    if sys.platform != "win32":
        return command
    if program := which(command[0], os.curdir):
        return [program, *command[1:]]
    if has_folder(command[0]):
        return command
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))


class Job:
    """Starts at once, in our process group, so that the terminal treats it as it would without us.

    The streams are file descriptors; None leaves ours.
    """

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        *,
        stdin: int | None = None,
        stdout: int | None = None,
        stderr: int | None = None,
    ) -> None:
        if not command:
            raise InputError(NO_COMMAND)
        self._mark = secrets.token_hex(8)
        marks = f"{env.get(_MARK, '')} {self._mark}".strip()
        try:
            # What we inherited, such as MPI's sockets, is the job's. Python's own files are not inheritable.
            self.process = subprocess.Popen(
                _as_a_shell_starts(command),
                env={**env, _MARK: marks},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                close_fds=False,
            )
        except OSError as error:
            raise CannotStartError(command[0], error) from None
        self._known: set[psutil.Process] = set()
        with contextlib.suppress(psutil.Error):
            self._known.add(psutil.Process(self.process.pid))

    def wait(self, seconds: float | None = None) -> int | None:
        """Returns the command's status, which is negative for a signal, or None if it is still running."""
        try:
            return self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def members(self) -> list[psutil.Process]:
        """Lists the job's living processes on this machine, with orphans and those in other sessions."""
        found = {process for process in self._known if is_running(process)}
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process not in found and self._mark in process.environ().get(_MARK, ""):
                    found.add(process)
        # psutil compares their ages: on Windows a stranger keeps a dead parent's id, which may now be ours.
        below: set[psutil.Process] = set()
        for process in sorted(found, key=lambda one: (one.pid != self.process.pid, one.pid)):
            if process not in below:
                with contextlib.suppress(psutil.Error, OSError):
                    below.update(process.children(recursive=True))
        self._known = found = found | below
        return [process for process in found if is_running(process)]

    def linger(self, seconds: float) -> None:
        """Waits that long at most for what is left of the job to end by itself."""
        deadline = time.monotonic() + seconds
        members = self.members()
        while any(map(is_running, members)) and time.monotonic() < deadline:
            time.sleep(0.02)

    def end(self, grace: float = 5) -> int:
        """Sends SIGTERM to the whole tree, kills what is left after `grace` seconds, and gives the status."""
        members = self.members()
        for process in members:
            with contextlib.suppress(psutil.Error):
                process.terminate()
                process.resume()  # a stopped process acts on nothing but SIGKILL
        deadline = time.monotonic() + grace
        while any(map(is_running, members)) and time.monotonic() < deadline:
            time.sleep(0.02)
        deadline = time.monotonic() + 2  # one that is stuck inside a driver cannot be killed, and is left
        while members and (members := self.members()) and time.monotonic() < deadline:
            for process in members:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            time.sleep(0.02)
        status = self.wait(1)
        return -signal.SIGTERM if status is None else status
