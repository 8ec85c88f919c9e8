"""Starts the keeper with the best layer that this machine allows, and hears its reports."""

import contextlib
import errno
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from torchmend.launch.process import CannotStartError, Job, is_running, site_folder
from torchmend.model.errors import InputError
from torchmend.model.rehearsal import Change, Sandbox, no_room
from torchmend.model.text import Text

Environment = Callable[[Path], dict[str, str]]  # the job's, given the folder that it shares with us
_SETTING_UP = {"overlay": 60}  # seconds; a network disk that does not answer holds a mount for ever
_START = (
    "import sys; sys.path[:] = sys.argv[3:]; from torchmend.launch.sandbox.keeper import main; "
    "main(int(sys.argv[1]), int(sys.argv[2]))"
)


class _DeclinedError(Exception):
    pass


class Session:
    """A job with no keeper, and so with no protection. `shared` is the folder that it reports into."""

    sandbox: Sandbox = "none"
    prefix = ""  # what the job's paths to the user's files begin with

    def __init__(
        self, command: Sequence[str], environment: Environment, scratch: Path, output: int | None
    ) -> None:
        self._command, self.shared = command, scratch / "shared"
        self._streams = (
            {} if output is None else {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        )
        self.shared.mkdir()
        self._env = environment(self.shared)
        self._job: Job | None = None
        self.changes: list[Change] = []
        self.statuses: dict[int, int] = {}  # of the processes that ended by themselves

    def start(self) -> None:
        self._job = Job(self._command, self._env, **self._streams)

    def wait(self, seconds: float) -> int | None:
        """Returns the command's status, which is negative for a signal, or None if it is still running."""
        return self._job.wait(seconds) if self._job else None

    def members(self) -> list[psutil.Process]:
        return self._job.members() if self._job else []

    def close(self) -> None:
        """Ends the job. `shared` may go with it, and `changes` is then complete."""
        if self._job:
            self._job.end()


class _Kept(Session):
    def __init__(
        self,
        command: Sequence[str],
        environment: Environment,
        scratch: Path,
        output: int | None,
        sandbox: Sandbox,
    ) -> None:
        from torchmend.launch.sandbox import downloads
        from torchmend.launch.sandbox.layer import Order

        super().__init__(command, environment, scratch, output)
        self.sandbox = sandbox
        self._status: int | None = None
        self._reports: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        (control, orders), (heard, reports) = os.pipe(), os.pipe()
        for descriptor in (control, reports):
            os.set_inheritable(descriptor, True)
        words = [sys.executable, "-I", "-B", "-Wignore", "-c", _START, str(control), str(reports)]
        self._keeper = Job([*words, *map(os.path.abspath, sys.path)], os.environ, **self._streams)
        for descriptor in (control, reports):
            os.close(descriptor)
        self._orders = open(orders, "wb", buffering=0)  # noqa: SIM115 - closing it ends the job
        self._hearing = threading.Thread(target=self._hear, args=[heard], daemon=True)
        self._hearing.start()
        folder = os.getcwd()
        caches = downloads.caches(self._env, folder)
        order = Order(
            sandbox, [*command], self._env, folder, str(scratch), str(self.shared), site_folder(), caches
        )
        try:
            self._say(asdict(order))
            answer = self._reports.get(timeout=_SETTING_UP.get(sandbox))
        except queue.Empty:
            answer = {"kind": "declined", "reason": "a file system did not answer"}
        except BaseException:
            self._orders.close()
            raise
        if answer["kind"] != "ready":
            self._orders.close()
            self._keeper.wait(2)
            self._keeper.end(grace=0)
            if answer.get("errno") in (errno.ENOSPC, errno.EDQUOT):
                raise InputError(no_room(scratch.parent))
            raise _DeclinedError(answer.get("reason", "the keeper failed"))
        self.prefix, self._pid = answer["prefix"], answer["pid"]

    def _hear(self, descriptor: int) -> None:
        with open(descriptor, "rb") as lines, contextlib.suppress(ValueError):
            for line in lines:
                self._reports.put(json.loads(line))
        self._reports.put({"kind": "gone"})

    def _say(self, value: object) -> None:
        line = json.dumps(value).encode() + b"\n"
        with contextlib.suppress(BrokenPipeError):
            while line:
                line = line[self._orders.write(line) :]

    def _take(self, report: dict[str, Any]) -> None:
        kind = report["kind"]
        if kind == "left":
            self.statuses[report["pid"]] = report["status"]
        elif kind == "change":
            self.changes.append(Change(report["action"], report["path"]))
        elif kind == "ended":
            self._status = report["status"]
        elif kind == "cannot-start":
            raise CannotStartError(self._command[0], OSError(report["errno"], os.strerror(report["errno"])))
        elif kind == "gone" and not self._orders.closed:
            raise InputError(Text("the process that held the rehearsal's sandbox has ended unexpectedly"))

    def start(self) -> None:
        self._say("go")

    def wait(self, seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        with contextlib.suppress(queue.Empty):
            while (left := deadline - time.monotonic()) > 0:
                self._take(self._reports.get(timeout=left))
        return self._status

    def members(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            return [one for one in psutil.Process(self._pid).children(recursive=True) if is_running(one)]
        return []

    def close(self) -> None:
        self._orders.close()
        self._keeper.wait()
        self._hearing.join(1)
        while not self._reports.empty():
            if (report := self._reports.get())["kind"] != "cannot-start":
                self._take(report)


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    """Makes a temporary folder. Python's own choice would skip a full one, and could end in the project."""
    parent = next(filter(None, map(os.environ.get, ("TMPDIR", "TEMP", "TMP"))), None)
    parent = parent if parent and os.path.isdir(parent) else "/tmp" if os.name == "posix" else None
    try:
        folder = tempfile.TemporaryDirectory(prefix="torchmend-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise _unusable(parent, error) from None
    with folder as name:
        yield Path(name).resolve()


def _unusable(folder: object, error: OSError) -> InputError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return InputError(no_room(folder))
    return InputError(Text("cannot write `{path}`: {reason}", path=folder, reason=error.strerror))


@contextlib.contextmanager
def session(
    command: Sequence[str], environment: Environment, *, protect: bool, output: int | None = None
) -> Iterator[Session]:
    """Yields a job that is ready to start, or raises InputError. Nothing of it outlives the block.

    With `output`, a file descriptor, the job prints there and has no input.
    """
    is_linux = sys.platform == "linux"
    choices: tuple[Sandbox, ...] = ("none",) if not protect else ("overlay", "copy") if is_linux else ()
    reasons = []
    for sandbox in choices:
        with _scratch() as scratch:
            try:
                if problem := room_problem(scratch):
                    raise problem
                job = (
                    _Kept(command, environment, scratch, output, sandbox)
                    if is_linux
                    else Session(command, environment, scratch, output)
                )
            except _DeclinedError as error:
                reasons.append(str(error))
                continue
            except OSError as error:
                raise _unusable(scratch.parent, error) from None
            with contextlib.closing(job):
                yield job
            return
    why = (
        Text(
            "it allows neither an overlay file system ({overlay}) nor Landlock with seccomp ({copy})",
            overlay=reasons[0],
            copy=reasons[-1],
        )
        if is_linux
        else Text("that needs Linux, or WSL 2 on Windows")
    )
    raise InputError(
        Text(
            "the rehearsal was not started, because this machine cannot protect your files from the script: "
            "{why}; to rehearse all the same, go to a copy of the project that you can spare "
            "and add `--unprotected`",
            why=why,
        )
    )


def room_problem(folder: Path) -> OSError | None:
    """Returns why `folder` takes no new file, if so. Trying also finds a quota or a lack of inodes."""
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            for _ in range(2):  # the first may be cut short in silence
                file.write(bytes(1 << 15))
    except OSError as error:
        return error
    return None
