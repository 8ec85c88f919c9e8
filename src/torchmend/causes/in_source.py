"""What the rules about a repository's source share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from torchmend.model.facts import Facts
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.remedies import EditSource, Torchmend
from torchmend.model.spot import Spot
from torchmend.model.text import Text

if TYPE_CHECKING:  # `explain` loads this, and needs none of them.
    from torchmend.model.source import Doubt, NativeBuild, Source, Stray, Targets

FIX = Help(Text("this prints the edit, and with `--apply` makes it"), EditSource())
PLAN = Help(Text("find the torch that suits both the machine and this code"), Torchmend("plan"))
UNUSED = Text("nothing in the program imports what this builds")
OPTIONAL = Text("the program goes on without these kernels if they are not built, probably more slowly")
_DOUBTS: dict[Doubt, Text] = {
    "aside": Text("this is in an example or a demo, so it matters only if you run that"),
    "condition": Text("the code tests something first, so a run may never come to this"),
    "default": Text("this is a default, so it matters only if you pass no other value"),
    "count": Text("this matters unless the program lowers the number by itself"),
    "unused": Text("nothing in the repository names this code, so it matters only if you call it"),
    "slurm": Text("a Slurm job runs on other nodes, so this matters only if they have these GPUs"),
}
ASIDE = frozenset({UNUSED, OPTIONAL, *(_DOUBTS[one] for one in ("aside", "unused", "slurm"))})


def placed(finding: Finding, spots: Sequence[Spot]) -> Finding:
    """`finding` at the first of `spots`, quoting its line, with the others as related places."""
    first, *rest = dict.fromkeys(spot.location for spot in spots)
    return replace(finding, location=first, excerpt=spots[0].line, related=tuple(rest))


def doubt_notes(doubt: Doubt | None) -> list[str]:
    return [_DOUBTS[doubt]] if doubt else []


def cards_evidence(facts: Facts, count: int) -> Evidence:
    return Evidence(
        Text("visible GPUs: {count}", count=count), facts.where("gpu_count") or facts.where("gpus")
    )


def count_notes(facts: Facts) -> list[str]:
    """Says so when the number of GPUs is taken from a bare `--gpu NAME`."""
    if facts.gpu_count is None and facts.card_count:
        return [Text("one `--gpu` counts as one GPU; name several as in `--gpu 4xV100`")]
    return []


def stray_of(source: Source, build: NativeBuild) -> Stray | None:
    return next((one for one in source.strays if one.build == build.name), None)


def once_each(
    source: Source, builds: Iterable[NativeBuild], places: Callable[[NativeBuild], Hashable]
) -> list[NativeBuild]:
    """Files are often built twice, by setup.py and just in time. The build that matters most stays."""
    found: dict[Hashable, NativeBuild] = {}
    for build in sorted(builds, key=lambda one: (stray_of(source, one) is None, not one.needed)):
        found.setdefault(places(build), build)
    return list(found.values())


def if_unneeded(targets: Targets) -> list[str]:
    if targets.own_toolkit:
        return [Text("this matters only for an image that is built from this file")]
    return [] if targets.needed else [UNUSED]
