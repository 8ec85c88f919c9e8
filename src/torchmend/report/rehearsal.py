"""A rehearsal's report, in the three formats."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torchmend.i18n.language import Say
from torchmend.model.rehearsal import ALLOWANCE, USES, Peak, RehearsalReport
from torchmend.model.text import Text, amount, some
from torchmend.report import as_json, as_markdown, as_text, markup
from torchmend.report.terminal import Terminal, table

_HEADINGS = (
    "GPU",
    Text("peak"),
    Text("reserved"),
    Text("capacity"),
    Text("parameters"),
    Text("gradients"),
    Text("optimiser"),
    Text("activations"),
)
_MEANING = Text(
    "the allocator is modelled, and was compared only with published figures; {allowance} of each GPU is "
    "allowed for the CUDA context, and nothing for cuDNN's workspaces",
    allowance=amount(ALLOWANCE),
)
_CHANGES = {
    "removed": Text("the real run would remove: {paths}"),
    "changed": Text("the real run would overwrite: {paths}"),
    "created": Text("the real run would create: {paths}"),
    "refused": Text("the sandbox refused a write to: {paths}"),
    "kept": Text("downloaded, and kept for the real run: {paths}"),
}
_MOST_LISTED = 1000


def _summary(report: RehearsalReport) -> str:
    if report.failed and report.findings[0].is_silent:
        return Text(
            "the run would learn wrongly; for background, run `torchmend causes {cause}`",
            cause=report.findings[0].cause,
        )
    if report.failed:
        return Text(
            "the run would fail; for background, run `torchmend causes {cause}`",
            cause=report.findings[0].cause,
        )
    if report.unfinished:
        return Text("the rehearsal could not finish: {reason}", reason=report.unfinished)
    if report.largest:
        return Text("the largest N that fits is {largest}", largest=report.largest)
    if any(one.is_silent for one in report.findings):
        return Text("it runs, but may not learn as meant; optimiser steps: {steps}", steps=report.steps)
    if report.ran_to_end:
        return Text(
            "no failure found: the command ran to its end; optimiser steps: {steps}", steps=report.steps
        )
    return Text(
        "no failure found; optimiser steps: {steps}; what comes after them was not run", steps=report.steps
    )


def _changes(report: RehearsalReport) -> Iterator[str]:
    for action, sentence in _CHANGES.items():
        if paths := [change.path for change in report.changes if change.action == action]:
            yield Text(sentence.template, paths=some(paths, 6))


def _with_notes(report: RehearsalReport) -> RehearsalReport:
    """An error found in the source does not hide that the run itself was cut short."""
    notes = [*report.notes, *_changes(report)]
    if report.failed and report.unfinished:
        notes.insert(0, Text("the rehearsal could not finish: {reason}", reason=report.unfinished))
    return replace(report, notes=tuple(notes))


def _rows(report: RehearsalReport, say: Say) -> list[list[str]]:
    rows = [
        [
            f"{number} {peak.card.gpu.name}",
            amount(peak.total),
            amount(peak.reserved),
            amount(peak.card.memory) if peak.card.memory else say(Text("unknown")),
            *map(amount, peak.split),
        ]
        for number, peak in enumerate(report.peaks or ())
        if peak.total
    ]
    return [[say(heading) for heading in _HEADINGS], *rows] if rows else []


def text(report: RehearsalReport, say: Say, terminal: Terminal) -> str:
    lead = [""]
    if rows := _rows(report, say):
        lead += [*table(rows, left=0), *terminal.labelled("", say(_MEANING)), ""]
    return as_text.render(_with_notes(report), say, terminal, lead, _summary(report))


def markdown(report: RehearsalReport, language: str) -> str:
    def lead(say: Say, _: Say) -> Iterator[str]:
        if rows := _rows(report, say):
            yield from (*markup.table(rows), "", markup.prose(say(_MEANING)), "")

    return as_markdown.render(_with_notes(report), language, lead, _summary(report))


def _card(peak: Peak) -> dict[str, Any]:
    split = {f"{use}_bytes": size for use, size in zip(USES, peak.split, strict=True)}
    return {
        "name": peak.card.gpu.name,
        "capacity_bytes": peak.card.memory,
        "peak_bytes": peak.total,
        "reserved_bytes": peak.reserved,
        "margin_bytes": peak.margin,
        **split,
        "largest_tensors": [one._asdict() for one in peak.largest],
    }


def data(report: RehearsalReport, say: Say) -> dict[str, Any]:
    memory = None
    if report.peaks is not None:
        memory = {
            "peak_bytes": [peak.total for peak in report.peaks],
            "allowance_bytes": ALLOWANCE,
            "largest": report.largest,
            "cards": [_card(peak) for peak in report.peaks],
        }
    return {
        **as_json.data(report, say),
        "memory": memory,
        "rehearsal": {
            "outcome": ("passed", "failed", "unfinished")[report.status],
            "unfinished": report.unfinished and say(report.unfinished),
            "steps": report.steps,
            "ran_to_end": report.ran_to_end,
            "tier": report.tier,
            "sandbox": report.sandbox,
            "changes": [change._asdict() for change in report.changes[:_MOST_LISTED]],
            "change_count": len(report.changes),
        },
    }
