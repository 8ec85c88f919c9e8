"""The clock that tells when a job has stopped making progress, and the stacks that show where."""

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import replace

import psutil

from torchmend.causes.stacks import workers_of
from torchmend.launch import dumps, recorded
from torchmend.launch.folder import RunFolder, host
from torchmend.launch.process import Job, cpu_seconds
from torchmend.launch.relay import Relay
from torchmend.model.job import JobEvent
from torchmend.model.run import Process, Record, Vitals

_NOT_UP = 5  # timeouts that a job is given to show its first sign of life, and to shut down
_STARTING_FOR = 12  # timeouts that it is given to import and compile
_MOST_ASKED = 32  # processes; each can take half a second
_PROMPT = re.compile(r"[/\\](?:pdb|bdb|code|getpass)\.py$|[/\\](?:i?pdb|pudb|debugpy|IPython.terminal)[/\\]")
_INPUT = re.compile(r"(?<![\w.])input\(")
_STARTING = re.compile(
    r"^<frozen importlib|[/\\]torch[/\\](?:utils[/\\]cpp_extension|_inductor|_dynamo[/\\]convert)"
)


def pulse_interval(timeout: float) -> float:
    """The interval is short enough to see that a stack stands still, or that output is only buffered."""
    return min(max(timeout / 10, 0.05), 2) if timeout else 2


def _at_prompt(process: Process) -> bool:
    frames = process.event.frames
    return bool(frames) and bool(
        any(_PROMPT.search(frame.path) and not frame.is_user for frame in frames)
        or _INPUT.search(frames[-1].code)
    )


def _is_starting(process: Process) -> bool:
    """Tells whether it imports or compiles. Waiting for an earlier build's lock file does not count."""
    frames = process.event.frames
    waits = any(re.search("file_baton|distributed_c10d", frame.path) for frame in frames)
    return any(_STARTING.search(frame.path) for frame in frames) and not waits


class Clock:
    """Reads the processes' files only once the output has been silent for the whole timeout."""

    def __init__(self, timeout: float, job: Job, relay: Relay, folder: RunFolder) -> None:
        self._timeout, self._job, self._relay, self._folder = timeout, job, relay, folder
        self._passed = 0
        self._ticked = self._looked = self._excused = self.progress_at = time.time()
        self._is_up = False

    def stalled(self) -> list[Process] | None:
        """Returns the job's processes if it has been idle too long. Call it at least once a second."""
        now = time.time()
        if now - self._ticked > 5:  # we were suspended, and the job with us
            self._excused = now
        self._ticked = now
        self._hear_output(now)
        quiet = now - max(self.progress_at, self._excused)
        if quiet < self._timeout or now - self._looked < pulse_interval(self._timeout):
            return None
        try:
            return self._look(now)
        finally:
            self._ticked = self._looked = time.time()

    def has_recovered(self, since: float) -> bool:
        """Tells whether the job has gone on after that time.

        Among ranks, output does not show it: a timeout prints a great deal, and then ends them.
        """
        self._hear_output(now := time.time())
        self._ticked = now
        if now - self._looked < pulse_interval(self._timeout):
            return False
        processes, self._looked = self._pulses(), now
        if ranks := [one for one in processes if one.data.world and one.data.started_at < since]:
            counted = [one.data.progress_at > since for one in ranks if not one.data.ended]
            return any(counted) or any(one.data.steps and one.data.started_at > since for one in processes)
        return self.progress_at > since

    def _hear_output(self, now: float) -> None:
        if self._relay.passed != self._passed or self._relay.is_held_up:
            self._passed, self.progress_at, self._is_up = self._relay.passed, now, True

    def _pulses(self) -> tuple[Process, ...]:
        processes = recorded.pulses(self._folder.events)
        for one in processes:
            self._excused = max(self._excused, one.event.time if one.data.ended else one.data.started_at)
            if one.data.steps or one.data.batches or one.data.world:
                self.progress_at, self._is_up = max(self.progress_at, one.data.progress_at), True
        if self._folder.task is not None and self._folder.path:  # the output of the other tasks
            for log in recorded.logs_in(self._folder.path):
                with contextlib.suppress(OSError):
                    self.progress_at = max(self.progress_at, log.stat().st_mtime)
        return processes

    def _look(self, now: float) -> list[Process] | None:
        processes = self._pulses()
        is_leaving = bool(processes) and all(one.data.ended for one in workers_of(processes))
        allowed = self._timeout * (1 if self._is_up and not is_leaving else _NOT_UP)
        if now - max(self.progress_at, self._excused) < allowed:
            return None
        if not self._folder.takes_writes():  # then steps go unrecorded, and silence means nothing
            self._excused = now
            return None
        seen = list(self._with_stacks(processes, now))
        patience = max(_STARTING_FOR * self._timeout, 120)
        may_be_starting = now - self.progress_at < patience and not any(one.data.steps for one in seen)
        living = [one for one in seen if not one.data.ended]
        if any(_at_prompt(one) or (may_be_starting and _is_starting(one)) for one in living):
            self._excused = now
            return None
        if not seen and self._is_computing():  # nothing can be seen of it, and its output may be buffered
            self._excused = now
            return None
        self._hear_output(time.time())
        self._pulses()  # taking the stacks took time
        return seen if self.progress_at < now - self._timeout else None

    def _is_computing(self) -> bool:
        members = self._job.members()
        spent = cpu_seconds(members)
        time.sleep(0.5)
        return abs(cpu_seconds(members) - spent) > 0.015

    def _with_stacks(self, processes: tuple[Process, ...], now: float) -> Iterator[Process]:
        """A process with no torch in it, or whose pulse has stopped, is asked by a signal."""
        events, members = self._folder.events, {one.pid: one for one in self._job.members()}
        assert events is not None
        asked = 0
        for one in processes:
            member = members.pop(one.event.pid, None) if one.event.host == host() else None
            is_fresh = now - one.event.time < self._timeout / 2
            frames = one.event.frames if is_fresh else ()  # an old stack would name the wrong line
            if member and not (frames or one.data.ended) and asked < _MOST_ASKED:
                asked += 1
                frames = dumps.ask_for_stack(member, events / f"{host()}-{member.pid}.stacks")
            yield Record(replace(one.event, frames=frames), one.data)
        beating = {one.event.pid for one in processes if one.event.host == host()}
        for member in members.values():
            with contextlib.suppress(psutil.Error):
                parent = member.ppid()
                # A forked worker writes to its parent's file.
                paths = [events / f"{host()}-{pid}.stacks" for pid in (member.pid, *({parent} & beating))]
                if (path := next(filter(lambda path: path.exists(), paths), None)) and asked < _MOST_ASKED:
                    asked += 1
                    if frames := dumps.ask_for_stack(member, path):
                        event = JobEvent(kind="pulse", time=now, host=host(), pid=member.pid, frames=frames)
                        yield Record(event, Vitals(parent=parent))
