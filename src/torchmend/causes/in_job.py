"""What the rules about a live job share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from torchmend.causes.cause import Cause
from torchmend.model.findings import Confidence, Details, Evidence, Finding, Frame, Help, Location, Severity
from torchmend.model.job import JobEvent
from torchmend.model.text import Text

if TYPE_CHECKING:  # `explain` loads this, and needs none of them.
    from torchmend.model.rehearsal import VirtualCard

Values = Mapping[str, Any]
Gpus = Sequence["VirtualCard"]


class Said(NamedTuple):
    """What a cause's `described` or `noticed` makes of an event that bears its id."""

    message: str
    evidence: Sequence[str] = ()
    help: Sequence[Help] = ()
    notes: Sequence[str] = ()
    confidence: Confidence = "confirmed"
    details: Details | None = None
    severity: Severity = "error"


def tensors_in(values: Values) -> list[str]:
    return [
        Text("`{name}` is on {device}, with shape {shape}", **one)
        if one["name"]
        else Text("a tensor is on {device}, with shape {shape}", device=one["device"], shape=one["shape"])
        for one in values["tensors"]
    ]


def visibility(values: Values) -> list[str]:
    variable = values["variable"]
    return [] if variable is None else [Text("`CUDA_VISIBLE_DEVICES` is `{value}`", value=variable)]


def tally(values: Values) -> Text:
    return Text(
        "`{operator}` got a tensor of shape {shape}, with {count} of its {total} values out of range",
        **{name: values[name] for name in ("operator", "shape", "count", "total")},
    )


def bad_values(values: Values, *needed: str) -> list[str]:
    """The values that the guard refused. There are none if a kept run's record is damaged."""
    found = values.get("found")
    is_whole = values.keys() >= {*needed, "operator", "shape", "count", "total"}
    return (
        found if is_whole and isinstance(found, list) and all(isinstance(one, str) for one in found) else []
    )


def location(frame: Frame | None, root: str | None = None) -> Location | None:
    """Relative to the folder `root`, if it lies there."""
    if frame is None:
        return None
    folder = re.escape((root or ".").rstrip("/\\"))
    return Location(re.sub(rf"^(?:{folder}|\.)[/\\]", "", frame.path), frame.line)


def origin(event: JobEvent) -> str:
    if event.rank is None:
        return Text("seen in process {pid}", pid=event.pid)
    return Text("seen in rank {rank}", rank=event.rank)


def said_finding(cause: Cause, events: Sequence[JobEvent], said: Said, root: str | None) -> Finding:
    return event_finding(
        cause,
        events,
        said.message,
        *said.evidence,
        root=root,
        severity=said.severity,
        confidence=said.confidence,
        notes=said.notes,
        help=said.help,
        details=said.details,
    )


def event_finding(
    cause: Cause,
    events: Sequence[JobEvent],
    message: str,
    *evidence: str,
    root: str | None = None,
    severity: Severity = "error",
    confidence: Confidence = "confirmed",
    notes: Iterable[str] = (),
    help: Iterable[Help] = (),
    details: Details | None = None,
) -> Finding:
    """One finding for the same fault in `events`, placed at the first. Help defaults to the catalogue's."""
    first = events[0]
    frame = first.user_frame or (first.frames[-1] if first.frames else None)
    here = location(frame, root)
    others = dict.fromkeys(location(event.user_frame, root) for event in events[1:])
    return Finding(
        cause=cause.id,
        severity=severity,
        confidence=confidence,
        message=message,
        location=here,
        excerpt=(frame.code or None) if frame else None,
        related=tuple(place for place in others if place and place != here),
        ranks=tuple(sorted({event.rank for event in events if event.rank is not None})),
        evidence=tuple(Evidence(text, origin(first)) for text in evidence),
        notes=(*notes, *([cause.wrong_fix] if cause.wrong_fix else [])),
        help=tuple(help) or cause.fix,
        details=details or {},
    )
