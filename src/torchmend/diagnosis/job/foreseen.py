"""Which findings of `check` belong in a rehearsal's report, and how much they weigh beside what ran."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchmend.causes import catalogue
from torchmend.causes.cause import Trait
from torchmend.model.findings import Finding
from torchmend.model.observations import Observations
from torchmend.model.rehearsal import Reach
from torchmend.model.text import Text


def _weighed(finding: Finding, used: Reach) -> Finding:
    """The command has not failed, so only what it loaded can stop it on a GPU."""
    places = [place for place in (finding.location, *finding.related) if place]
    is_installed = not places or re.match(r"/|[A-Za-z]:[/\\]", places[0].path)
    if finding.yields_to_a_run or (Trait.ON_IMPORT in catalogue.cause(finding.cause).traits and is_installed):
        return replace(finding, severity="warning", is_aside=True)
    if finding.severity != "error" or not places or any(map(used.holds, places)):
        return finding
    note = Text("the rehearsed command did not import this; it matters only if another part of the run does")
    return replace(finding, severity="warning", is_aside=True, notes=(note, *finding.notes))


def still_to_come(
    foreseen: Sequence[Finding], met: Sequence[Finding], seen: Observations, *, has_run: bool
) -> Iterator[Finding]:
    """Those that are about the GPUs. Without a repository, its builds are not judged."""
    reach, dropped = seen.reach, Trait.OF_THE_HOST
    if seen.machine and seen.machine.facts.torch_backend == "cpu":
        dropped |= Trait.OF_CUDA_BUILDS
    if seen.source is None:
        dropped |= Trait.COMPILING
    places = {(one.cause, one.location) for one in met}
    used = reach if has_run else None
    for finding in foreseen:
        traits = catalogue.cause(finding.cause).traits
        tells_more = finding.yields_to_a_run and finding.related  # A job stops at the first of its imports.
        if traits & dropped or ((finding.cause, finding.location) in places and not tells_more):
            continue
        if Trait.COMPILING in traits and not (reach and reach.is_their_machine):
            note = Text("this matters only if the real run is built with this machine's compilers")
            yield replace(finding, severity="warning", is_aside=True, notes=(*finding.notes, note))
        elif Trait.COMPILING in traits and used and not used.has_builds:
            yield replace(finding, severity="warning", is_aside=True)
        else:
            yield _weighed(finding, used) if used else finding
