"""What the topics share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from torchmend.causes.machine.common import Seen
from torchmend.model.facts import Facts
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.remedies import EditSource, Torchmend
from torchmend.model.source import Doubt, Source, Spot
from torchmend.model.text import Text

FIX = Help(Text("this prints the edit, and with `--apply` makes it"), EditSource())
PLAN = Help(Text("find the torch that suits both the machine and this code"), Torchmend("plan"))
UNUSED = Text("nothing in the program imports what this builds")
OPTIONAL = Text("the program catches a failed build and goes on without these kernels, probably more slowly")
_DOUBTS: dict[Doubt, Text] = {
    "aside": Text("this is in an example or a demo, so it matters only if you run that"),
    "condition": Text("the code tests something first, so a run may never come to this"),
    "default": Text("this is a default, so it matters only if you pass no other value"),
    "count": Text("this matters unless the program lowers the number by itself"),
    "unused": Text("nothing in the repository names this code, so it matters only if you call it"),
    "slurm": Text("a Slurm job runs on other nodes, so this matters only if they have these cards"),
}


def placed(finding: Finding, spots: Sequence[Spot]) -> Finding:
    """`finding` at the first of `spots`, quoting its line, with the others as related places."""
    first, *rest = dict.fromkeys(spot.location for spot in spots)
    return replace(finding, location=first, excerpt=spots[0].line, related=tuple(rest))


def offering_portable(finding: Finding, source: Source) -> Finding:
    """A fault in an extension that plain PyTorch can replace has that way out too."""
    path = finding.location and finding.location.path
    if not path or not any(
        one.portable == "offered" and path in (*one.files, one.script) for one in source.builds
    ):
        return finding
    text = Text("or put plain PyTorch in this extension's place, which is slower but needs no compiler")
    return replace(finding, help=(*finding.help, Help(text, EditSource(portable=True))))


def doubt_notes(doubt: Doubt | None) -> list[str]:
    return [_DOUBTS[doubt]] if doubt else []


def cards_evidence(facts: Facts, count: int) -> Evidence:
    return Evidence(
        Text("visible GPUs: {count}", count=count), facts.where("gpu_count") or facts.where("gpus")
    )


def count_notes(facts: Facts) -> list[str]:
    """Says so when the number of cards is taken from a bare `--gpu NAME`."""
    if facts.gpu_count is None and facts.card_count:
        return [Text("one `--gpu` counts as one card; name several as in `--gpu 4xV100`")]
    return []


def counted(text: Text, facts: Facts) -> Seen:
    """The row of a topic that needs the number of cards."""
    if facts.card_count:
        return Seen(text)
    return Seen(Text("{seen}; the number of cards is unknown, and `--gpu 2xV100` gives it", seen=text), False)


def source_seen(source: Source, facts: Facts) -> Seen:
    return Seen(Text("files read: {count}", count=source.files_read), bool(source.files_read))
