"""Chooses what the text report shows without `--all`: what stops the run, within a screen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from torchmend.model.findings import Finding, Help, Report
from torchmend.model.text import Text, joined, some

_MOST = 20  # entries; no screen holds more
WARNINGS = Text("warnings: {count} ({causes})")
_NAMED = 4  # causes, in the line that sums up the rest


class Entry(NamedTuple):
    """A finding, with the later ones of the same cause."""

    finding: Finding
    repeats: tuple[Finding, ...] = ()
    is_whole: bool = True  # or else only its headline, its place and its help


class Selection(NamedTuple):
    entries: Sequence[Entry]
    notes: Sequence[str]
    rest: str = ""  # one sentence on all that is left out


def _grouped(findings: Sequence[Finding]) -> list[Entry]:
    """What a job has met are separate faults, though they may have one cause."""
    groups: dict[object, list[Finding]] = {}
    for at, one in enumerate(findings):
        groups.setdefault(at if one.is_silent or one.rival else (one.cause, one.is_met), []).append(one)
    return [Entry(first, tuple(rest)) for first, *rest in groups.values()]


def _trimmed(finding: Finding, next_step: Help | None) -> Finding:
    kept = (one for at, one in enumerate(finding.help) if at < 2 or one == next_step)
    return replace(
        finding, evidence=finding.evidence[:3], ruled_out=(), notes=finding.notes[:2], help=tuple(kept)
    )


def _short(entry: Entry, steps: int) -> Entry:
    return entry._replace(finding=replace(entry.finding, help=entry.finding.help[:steps]), is_whole=False)


def counted(template: Text, findings: Sequence[Finding]) -> list[Text]:
    causes = list(dict.fromkeys(one.cause for one in findings))
    return [Text(template.template, count=len(findings), causes=some(causes, _NAMED))] if findings else []


def _rest(report: Report, entries: Sequence[Entry], notes: int) -> str:
    shown = {id(one) for entry in entries for one in entry.repeats} | {
        (one.finding.cause, one.finding.message) for one in entries
    }
    hidden = [
        one for one in report.findings if id(one) not in shown and (one.cause, one.message) not in shown
    ]
    parts = [
        *counted(Text("errors: {count} ({causes})"), [one for one in hidden if one.severity == "error"]),
        *counted(WARNINGS, [one for one in hidden if one.severity != "error"]),
        *[Text("notes: {count}", count=len(report.notes) - notes)] * (len(report.notes) > notes),
    ]
    if parts:
        return Text("`--all` also shows {rest}", rest=joined(parts))
    return (
        Text("`--all` shows more of each") if any(one.repeats or not one.is_whole for one in entries) else ""
    )


def selections(report: Report) -> Iterator[Selection]:
    """Each is shorter than the one before. Without an error, the warnings that bear on the run are shown."""
    errors = [one for one in report.findings if one.severity == "error"]
    entries = _grouped(errors or [one for one in report.findings if not one.is_aside])
    first, others = entries[:1], entries[1:]
    yield Selection(entries, report.notes, _rest(report, entries, len(report.notes)))
    notes = report.notes[:2] if errors else report.notes
    trimmed = [one._replace(finding=_trimmed(one.finding, report.next)) for one in first]
    layouts = [[*lead, *(_short(one, 1) for one in others)] for lead in (first, trimmed)]
    # The last ones lose their help first, and then their place in the report.
    layouts += [
        [*trimmed, *(_short(one, at < helped) for at, one in enumerate(others))]
        for helped in reversed(range(min(len(others), _MOST)))
    ]
    layouts += [layouts[-1][:count] for count in reversed(range(1, min(len(entries), _MOST)))]
    for layout in layouts:
        rest = _rest(report, layout, len(notes)) or Text("`--all` shows more of each")
        yield Selection(layout, notes, rest)
