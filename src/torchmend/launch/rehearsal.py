"""Runs a command on virtual GPUs, and ends it once its ranks have made their steps."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil

from torchmend.launch import dumps
from torchmend.launch.events import EventReader
from torchmend.launch.interpreter import is_python
from torchmend.launch.process import cpu_seconds, environment
from torchmend.launch.sandbox.session import Session, room_problem, session
from torchmend.model.errors import InputError
from torchmend.model.job import JobEvent
from torchmend.model.rehearsal import Ending, Sandbox, no_room
from torchmend.remedies.runtime_copy import runtime_folder

_POLL = 0.05
_LAST_WORDS = 3  # seconds for a failing job to print its traceback, and for its other ranks to report theirs
_IDLE = 10  # seconds without work, after which a job that has lost a process is taken to wait for it
_DEADLOCK = 12  # such periods, for ranks that are all alive: one may be waiting for a download
_WINDING_UP = 10  # seconds for a rank to log its last step, or to end by itself
_HELPERS = ("resource_tracker", "semaphore_tracker", "torch_shm_manager")


class Output(NamedTuple):
    """For a job that works in a scratch layer. It gets no input."""

    descriptor: int  # where it prints
    at_home: Callable[[str], str]  # rewrites the paths in its errors


class _Progress:
    """What the events so far say about when to stop."""

    def __init__(self) -> None:
        self.events: list[JobEvent] = []
        self.fatal_at: float | None = None
        self.one_has_left = False  # a process is done or dead, so the others may wait for ever
        self.has_ranks = False
        self._trainers: set[int] = set()
        self._done: set[int] = set()
        self._waiting: set[int] = set()
        self._last_done = 0.0
        self._ranks = 1

    def add(self, event: JobEvent) -> None:
        self.events.append(event)
        if event.kind in ("joined", "step"):
            self._trainers.add(event.pid)
            self._ranks = max(self._ranks, event.values.get("world", 1))
        elif event.kind in ("done", "waiting") and event.pid not in self._done:
            self._done.add(event.pid)
            self._last_done = time.monotonic()
        if event.kind == "waiting":
            self._waiting.add(event.pid)
        self.has_ranks |= event.kind == "joined"
        self.one_has_left |= event.kind in ("done", "crash")
        lost_rank = (
            event.kind == "crash" and event.values["where"] != "thread" and event.pid in self._trainers
        )
        if self.fatal_at is None and (event.values.get("fatal") or lost_rank):
            self.fatal_at = time.monotonic()

    def all_done(self, job: Session) -> bool:
        if not self._done or len(self._trainers) < self._ranks or self.fatal_at is not None:
            return False
        if self._done - self._waiting and time.monotonic() < self._last_done + _WINDING_UP:
            return False
        users = {event.pid for event in self.events if event.kind == "card-used" and event.rank is not None}
        waited_for = (self._trainers | users) - self._done
        # A rank's loader workers have its rank too.
        return not any(one.pid in waited_for and _parent(one) not in self._done for one in job.members())


def _parent(process: psutil.Process) -> int | None:
    with contextlib.suppress(psutil.Error):
        return process.ppid()
    return None


class _Idleness:
    def __init__(self) -> None:
        self._since, self._work, self._periods = time.monotonic(), -1.0, 0

    def lasts(self, job: Session, periods: int) -> bool:
        if self._work >= 0 and time.monotonic() - self._since < _IDLE:
            return False
        work = cpu_seconds(job.members())
        idle = self._work >= 0 and abs(work - self._work) < 0.03 * _IDLE
        self._since, self._work = time.monotonic(), work
        self._periods = self._periods + 1 if idle else 0
        return self._periods >= periods


def _stop_quietly(job: Session) -> None:
    """Kills the job outright. SIGTERM would make launchers complain, and handlers save a checkpoint.

    The helpers that free shared memory are left to see their clients go.
    """
    doomed = []
    for process in job.members():
        with contextlib.suppress(psutil.Error):
            if not any(name in word for word in process.cmdline() for name in _HELPERS):
                process.suspend()
                doomed.append(process)
    for process in doomed:
        with contextlib.suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + 2
    while job.members() and time.monotonic() < deadline:
        time.sleep(_POLL)


def _has_a_python(job: Session) -> bool:
    """A launch script may leave the training in the background, and end at once."""
    for process in job.members():
        with contextlib.suppress(psutil.Error):
            if is_python(process.exe()) or process.status() in (
                psutil.STATUS_RUNNING,
                psutil.STATUS_DISK_SLEEP,
            ):
                return True
    return False


def _watch(
    job: Session, reader: EventReader, progress: _Progress, seconds: float
) -> Literal["exited", "stopped", "halted", "stalled", "timed-out", "full"]:
    deadline, idleness, looks, empty = time.monotonic() + seconds, _Idleness(), 0, 0
    while True:
        status = job.wait(_POLL)
        for event in reader.new():
            progress.add(event)
        looks += 1
        if (status is not None or not looks % 10) and room_problem(job.shared):
            return "full"
        if status is not None:
            empty = 0 if _has_a_python(job) else empty + 1
            if status or empty > 2 or not job.members() or idleness.lasts(job, 1):
                return "exited"
        if progress.all_done(job):
            time.sleep(2 * _POLL)  # for a `| tee` to pass on the last lines
            return "stopped"
        if progress.fatal_at is not None and time.monotonic() > progress.fatal_at + _LAST_WORDS:
            return "halted"
        patience = 1 if progress.one_has_left else _DEADLOCK if progress.has_ranks else 0
        if status is None and patience and idleness.lasts(job, patience):
            return "stalled"
        if time.monotonic() > deadline:
            return "timed-out"


def _deaths(job: Session, events: Sequence[JobEvent], living: set[int]) -> Iterator[JobEvent]:
    """Yields a `died` event for each process with torch that ended badly, which a pipe or parent may hide.

    Its values are the `status` that it gave, or else its `signal`, which is None if no handler saw it.
    """
    crashes = {pid: (when, name, frames) for (_, pid), when, name, frames in dumps.crashes(job.shared)}
    left = {one.pid for one in events if one.kind == "left"}
    for pid, event in {one.pid: one for one in events if one.kind in ("virtual", "card-used")}.items():
        if job.statuses.get(pid):
            yield replace(event, kind="died", frames=(), values={"status": job.statuses[pid]})
        elif pid not in {*living, *left, *job.statuses}:
            when, name, frames = crashes.get(pid, (event.time, None, ()))
            frames = tuple(one for one in frames if not Path(one.path).is_relative_to(runtime_folder()))
            yield replace(event, kind="died", time=when, frames=frames, values={"signal": name})


def _settings(given: Mapping[str, Any], prefix: str) -> dict[str, object]:
    """In a copy, the job knows the project's files by other paths."""
    libraries = given["libraries"]
    return {
        **given,
        "root": prefix + given["root"] if Path(given["root"]).is_relative_to(Path.cwd()) else given["root"],
        "libraries": {**libraries, **{prefix + path: has_code for path, has_code in libraries.items()}},
        "mounts": [] if prefix else [one.mountpoint for one in psutil.disk_partitions(all=True)],
        "watcher": os.getpid(),
    }


def _at_real_paths(event: JobEvent, prefix: str) -> JobEvent:
    frames = tuple(replace(one, path=one.path.removeprefix(prefix)) for one in event.frames)
    values = {
        name: one.replace(prefix, "") if isinstance(one, str) else one for name, one in event.values.items()
    }
    return replace(event, frames=frames, values=values)


def _environment(shared: Path) -> dict[str, str]:
    return environment(
        shared, ["virtual"], early=["virtual"], TORCHMEND_REHEARSAL=str(shared / "settings.json")
    )


def run_rehearsal(
    command: Sequence[str],
    settings: Mapping[str, Any],
    seconds: float,
    *,
    protect: bool,
    announce: Callable[[Sandbox], object],
    output: Output | None = None,
) -> Ending:
    """`settings` are those of `torchmend_runtime.virtual.settings`. No process outlives the call."""
    with session(command, _environment, protect=protect, output=output and output.descriptor) as job:
        try:
            (job.shared / "settings.json").write_text(json.dumps(_settings(settings, job.prefix)), "utf-8")
        except OSError:
            raise InputError(no_room(job.shared.parents[1])) from None
        announce(job.sandbox)
        job.start()
        started = time.monotonic()
        reader, progress = EventReader(job.shared), _Progress()
        how = _watch(job, reader, progress, seconds)
        took = time.monotonic() - started
        living = {process.pid for process in job.members()}
        status = job.wait(_POLL / 5)  # the keeper's word on those that have gone is in by now
        events = [*progress.events, *reader.new()]
        # What starts after that look has not died, whatever becomes of it.
        events += _deaths(job, events, living | {process.pid for process in job.members()})
        _stop_quietly(job)
        events += reader.new()
    if job.prefix:
        events = [_at_real_paths(event, job.prefix) for event in events]
    for at, event in enumerate(events):
        if output and "headline" in event.values:
            headline = output.at_home(event.values["headline"])
            events[at] = replace(event, values={**event.values, "headline": headline})
    return Ending(
        how, status, tuple(events), tuple(job.changes), job.sandbox, str(job.shared.parents[1]), took
    )
