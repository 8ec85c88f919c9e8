"""Puts the ways in which a job's processes ended in order, and tells the first failure from its echoes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from torchmend.causes import stacks, symptoms
from torchmend.diagnosis.timeline import WRAPPER
from torchmend.model.job import JobEvent
from torchmend.model.run import Process, Run, Status, Uncaught
from torchmend.model.signs import fold, folded_pattern

# As Linux numbers them: a folder may be read on another system.
_SIGNALS = {4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL", 11: "SIGSEGV"}
_LONG_STILL = 10  # seconds
_WENT_ON = 5  # seconds of steps after a failure, which show that it did not end the job
_LAUNCHERS_GRACE = 20  # seconds; torchrun kills a rank that has ignored SIGTERM for 30
_PASSED_ON = re.compile(
    r"^\W*(?:-- )?process \d+ terminated with|DataLoader worker \(pid\(s\)", re.IGNORECASE
)


@dataclass(frozen=True)
class Failure:
    """An exception, a signal or an exit code, and the process and place that it befell."""

    event: JobEvent
    error: Uncaught | None = None
    signal: str | None = None
    code: int | None = None

    @cached_property
    def is_echo(self) -> bool:
        """Whether it only says that another rank has gone, or has not come."""
        if self.error is None:
            return False
        text = fold(self.error.message)
        wordings = (*symptoms.TIMEOUT.wordings, *symptoms.PEER_LOST.wordings, "broken pipe")
        is_distributed = folded_pattern(symptoms.PEER_LOST.near or "").search(fold(self.error.output))
        return bool(is_distributed) and any(folded_pattern(wording).search(text) for wording in wordings)

    @property
    def is_wrapper(self) -> bool:
        """Whether a parent raised it to pass on the end of a child."""
        return bool(self.error and (WRAPPER.search(self.error.type) or _PASSED_ON.search(self.error.message)))

    def repeats(self, other: Failure) -> bool:
        def kind(failure: Failure) -> object:
            error = failure.error
            words = error and (error.type, re.sub(r"\d+", "", error.message)[:60])
            return words, failure.signal, failure.code, failure.event.user_frame

        return kind(self) == kind(other)


def signal_of(status: Status) -> str | None:
    """A fatal signal that nobody sends to end a job politely. A shell reports one as 128 and its number."""
    return _SIGNALS.get(status.signal or (status.code or 0) - 128)


def _by_status(process: Process, status: Status, time: float) -> Iterator[Failure]:
    if name := signal_of(status):
        # A stack that was only glimpsed says nothing of where the process was when it died.
        frames = process.event.frames if process.event.time - process.data.still_since > _LONG_STILL else ()
        yield Failure(replace(process.event, time=time, frames=frames), signal=name)
    elif status.code and process.event.rank is not None:
        yield Failure(
            replace(process.event, time=process.event.time if process.data.ended else time), code=status.code
        )


def _statuses(run: Run) -> Iterator[Failure]:
    processes = {one.event.process: one for one in run.processes}
    for record in run.statuses:
        if process := processes.get((record.event.host, record.data.child)):
            yield from _by_status(process, record.data, record.event.time)
    working = stacks.workers_of(run.processes)
    workers = {one.event.process for one in working}
    for end in run.ended:
        status, event = end.data.status, end.event
        if process := processes.get((event.host, status.child)):
            if process.event.process in workers or signal_of(status):
                yield from _by_status(process, status, event.time)
        elif name := signal_of(status):  # behind a shell script, or with no torch in it
            cut_off = [one.event for one in working if one.event.host == event.host and not one.data.ended]
            victim = cut_off[0] if len(cut_off) == 1 else replace(event, pid=status.child)
            yield Failure(replace(victim, time=event.time, frames=()), signal=name)


def failures_of(run: Run) -> list[Failure]:
    """One for each process that failed, the earliest first, unless it came of ending the job."""
    found = [Failure(record.event, error=record.data) for record in run.uncaught]
    found += (Failure(record.event, signal=record.data.name) for record in run.crashes)
    found.sort(key=lambda one: one.event.time)
    last_beats = {one.event.process: one.event.time for one in run.processes}
    first = found[0].event.time if found else float("inf")
    for one in _statuses(run):
        outlived = (
            last_beats.get(one.event.process, 0) > first + 2 or one.event.time > first + _LAUNCHERS_GRACE
        )
        if one.signal != "SIGKILL" or not outlived or not any(other.is_echo for other in found[:1]):
            found.append(one)
    until = min(
        (end.data.interrupted_at for end in run.ended if end.data.interrupted_at), default=float("inf")
    )
    each: dict[tuple[str, int], Failure] = {}
    for one in found:  # a process's own account comes before its parent's
        each.setdefault(one.event.process, one)
    return sorted((one for one in each.values() if one.event.time < until), key=lambda one: one.event.time)


def first_failure(run: Run, failures: list[Failure]) -> Failure | None:
    """None if there are only echoes. One that the training outlived, such as a helper's, comes last."""
    vitals = {one.event.process: one.data for one in run.processes}
    last_step = max((one.data.stepped_at for one in run.processes), default=0)
    known = vitals.keys() | {(end.event.host, end.data.status.child) for end in run.ended}

    def is_aside(one: Failure) -> bool:
        has_no_torch = bool(vitals) and one.event.process not in known
        return one.event.time < last_step - _WENT_ON or has_no_torch

    real = [one for one in failures if not (one.is_echo or one.is_wrapper)]
    if not real:  # an EOFError, say, that passes on no child's failure
        workers = {one.event.process for one in stacks.workers_of(run.processes)}
        real = [one for one in failures if one.event.process in workers and not one.is_echo]
    # A rank that catches an echo, and then exits with a code, has said nothing new.
    echoed = min((one.event.time for one in failures if one.is_echo), default=float("inf"))
    real = [one for one in real if one.code is None or one.event.time < echoed + 0.5]
    chosen = min(real, key=is_aside, default=None)
    return None if chosen and is_aside(chosen) and echoed < float("inf") else chosen
