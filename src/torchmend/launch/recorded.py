"""Reads run folders back, during the run or after it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec

from torchmend.evidence.machine import codec
from torchmend.evidence.machine.files import text_of
from torchmend.launch import folder as layout
from torchmend.launch.events import EventReader
from torchmend.model import run
from torchmend.model.errors import InputError
from torchmend.model.job import RUN_MARKER, JobEvent
from torchmend.model.run import Record, Run
from torchmend.model.text import Text

T = TypeVar("T")


class _Marker(msgspec.Struct):
    run: int


class _Sorter:
    """Takes events out by kind. One whose values are not what its kind promises counts as damaged."""

    def __init__(self, events: Iterable[JobEvent]) -> None:
        self.left: dict[str, list[JobEvent]] = {}
        self.damaged = 0
        for event in sorted(events, key=lambda event: event.time):
            self.left.setdefault(event.kind, []).append(event)

    def take(self, shape: type[T], *kinds: str) -> tuple[Record[T], ...]:
        records = []
        for event in (event for kind in kinds for event in self.left.pop(kind, ())):
            try:
                records.append(Record(event, codec.decode(shape, event.values)))
            except InputError:
                self.damaged += 1
        return tuple(sorted(records, key=lambda record: record.event.time))


def pulses(events: Path | None) -> tuple[run.Process, ...]:
    return _Sorter(EventReader(events, "*.pulse").new() if events else ()).take(run.Vitals, "pulse")


def _require_format(folder: Path) -> None:
    try:
        found = msgspec.json.decode(text_of(folder / RUN_MARKER), type=_Marker).run
    except (msgspec.DecodeError, RecursionError):
        return  # a full disk can leave it empty, and each event carries a version of its own
    if found != layout.FORMAT:
        raise InputError(Text("{path} was written by a newer torchmend", path=folder))


def logs_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("output*.log*"), key=lambda path: (len(path.name), path.name))


def read_run(folders: Sequence[Path], own: Sequence[JobEvent] = ()) -> Run:
    """Several folders are the nodes of one job. `own` are events that may not have reached the disk."""
    found, damaged = list(own), 0
    known = {(event.kind, event.time, event.process) for event in own}
    for folder in folders:
        _require_format(folder)
        for pattern in ("*.jsonl", "*.pulse"):
            reader = EventReader(folder / layout.EVENTS, pattern)
            found += (one for one in reader.new() if (one.kind, one.time, one.process) not in known)
            damaged += reader.damaged
    events = _Sorter(found)
    hangs, resumed = events.take(run.Hang, "hang"), events.left.pop("resumed", [])
    standing = [one for one in hangs if not resumed or one.event.time > resumed[-1].time]
    times = {one.event.time for one in standing}
    stalled = {
        one.event.process: one for one in events.take(run.Vitals, "stalled") if one.event.time in times
    }
    whole = Run(
        folder=str(folders[0]) if folders else None,
        started=events.take(run.Started, "started"),
        ended=events.take(run.Ended, "ended"),
        processes=events.take(run.Vitals, "pulse"),
        uncaught=events.take(run.Uncaught, "uncaught"),
        statuses=events.take(run.Status, "child-failed"),
        crashes=events.take(run.Crash, "crash"),
        hang=standing[0] if standing else None,
        stalled=tuple(stalled.values()),
        pauses=len(hangs) - len(standing),
        loads=events.take(run.Load, "load"),
        operators=events.take(run.OperatorCall, "operator-on-other-card", "operator-failed"),
    )
    others = sorted((event for same in events.left.values() for event in same), key=lambda event: event.time)
    return replace(whole, others=tuple(others), damaged=damaged + events.damaged)
