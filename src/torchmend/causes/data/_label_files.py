"""Builds the findings that name label files."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from torchmend.causes.cause import Cause
from torchmend.model.findings import Confidence, Evidence, Finding, Help, Severity
from torchmend.model.labels import Flaw, Group, Survey
from torchmend.model.text import Text

_QUOTED = 10


def about(
    group: Group,
    cause: Cause,
    message: str,
    *,
    severity: Severity = "error",
    confidence: Confidence = "confirmed",
    notes: Iterable[str] = (),
    help: Iterable[Help] = (),
) -> Finding:
    evidence = [Evidence(one.text, str(one.location)) for one in group.first[:_QUOTED]]
    if group.count > len(evidence):
        text = Text(
            "and {count} more; `--format json` names the first {named}",
            count=f"{group.count - len(evidence):,}",
            named=f"{len(group.first):,}",
        )
        evidence.append(Evidence(text, ""))
    return Finding(
        cause=cause.id,
        severity=severity,
        confidence=confidence,
        message=message,
        location=group.first[0].location,
        related=tuple(one.location for one in group.first[1:]),
        evidence=tuple(evidence),
        notes=tuple(notes),
        help=tuple(help),
    )


def files(count: int) -> Text:
    return Text("1 file") if count == 1 else Text("{count} files", count=f"{count:,}")


class Fault(NamedTuple):
    """How a flaw of the files themselves is told."""

    message: Callable[[Text], Text]
    help: str
    note: Text | None = None
    severity: Severity = "error"
    repairable: bool = False


def flawed(
    cause: Cause, faults: Mapping[Flaw, Fault], survey: Survey, repair: tuple[Help, ...]
) -> Iterator[Finding]:
    for flaw, fault in faults.items():
        if group := survey.groups.get(flaw):
            yield about(
                group,
                cause,
                fault.message(files(group.count)),
                severity=fault.severity,
                notes=filter(None, [fault.note]),
                help=[Help(fault.help), *(repair if fault.repairable else ())],
            )
