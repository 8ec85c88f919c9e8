"""Reads the event files that `torchmend_runtime.events` writes, also while they grow, and adds to them."""

import contextlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from torchmend.evidence.logs.tracebacks import is_library
from torchmend.model.errors import InputError
from torchmend.model.findings import Frame
from torchmend.model.job import JobEvent
from torchmend.model.secrets import hide, hide_in
from torchmend.model.text import Text, printable, shorten

VERSION = 1
_LONGEST = 4 << 20


def frame(path: str, line: int | None, function: str, code: str = "") -> Frame:
    return Frame(
        printable(path), line, printable(function), shorten(printable(code), 160), not is_library(path)
    )


class _Frame(msgspec.Struct):
    path: str
    line: int | None
    function: str
    code: str


def _event(record: dict[str, Any]) -> JobEvent:
    saved = msgspec.convert(record.pop("frames"), list[_Frame])
    frames = tuple(frame(one.path, one.line or None, one.function, one.code) for one in saved)
    event = msgspec.convert(record, JobEvent)
    return replace(event, host=printable(event.host), frames=frames, values=hide_in(event.values))


class EventReader:
    """A line that a full disk or a kill has damaged is skipped, and counted in `damaged`."""

    def __init__(self, folder: Path, pattern: str = "*.jsonl") -> None:
        self._folder, self._pattern = folder, pattern
        self._offsets: dict[Path, int] = {}
        self.damaged = 0

    def new(self) -> list[JobEvent]:
        """Returns the events written since the last call, oldest first."""
        events: list[JobEvent] = []
        for path in sorted(self._folder.glob(self._pattern)):
            with contextlib.suppress(OSError):
                if path.is_file() and path.stat().st_size > self._offsets.setdefault(path, 0):
                    self._read(path, events)
        return sorted(events, key=lambda event: event.time)

    def _read(self, path: Path, events: list[JobEvent]) -> None:
        with path.open("rb") as file:
            file.seek(self._offsets[path])
            while line := file.readline(_LONGEST):
                try:
                    record = json.loads(line)
                    if record["version"] > VERSION:
                        raise InputError(Text("{path} was written by a newer torchmend", path=path))
                    events.append(_event(record))
                except InputError:
                    raise
                except (ValueError, TypeError, KeyError, RecursionError, msgspec.ValidationError):
                    if not line.endswith(b"\n") and len(line) < _LONGEST:
                        return  # still being written
                    self.damaged += bool(line.strip())
                self._offsets[path] += len(line)


def line_of(event: JobEvent) -> bytes:
    """Returns the event as the runtime would have written it."""
    frames = [
        msgspec.to_builtins(_Frame(one.path, one.line, one.function, hide(one.code))) for one in event.frames
    ]
    return json.dumps({"version": VERSION, **vars(event), "frames": frames}).encode() + b"\n"
