"""Extensions that launch their kernels on whichever GPU is current."""

from collections.abc import Iterator

from torchmend.causes import hints
from torchmend.causes.case import Case, Repository
from torchmend.causes.cause import Clue, Lead, Level, rule
from torchmend.causes.devices.missing_device_guard import CAUSE
from torchmend.causes.in_source import FIX, cards_evidence, once_each, placed, stray_of
from torchmend.causes.install import REBUILD
from torchmend.causes.tracing import called, count, last_call, locate
from torchmend.model.facts import Facts
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.log import Hit
from torchmend.model.source import NativeBuild, Source, Stray
from torchmend.model.text import Text, some


def lacks_guard(build: NativeBuild) -> Evidence:
    names = some([entry.name for entry in build.entries])
    text = Text(
        "kernels are launched from {names}, and no file of `{name}` selects a GPU",
        names=names,
        name=build.name,
    )
    return Evidence(text, str(build.entries[0].spot.location))


def strays_at(stray: Stray) -> Evidence:
    if stray.by_rank:
        text = Text("each rank gets its own GPU, and nothing calls `torch.cuda.set_device`")
    else:
        text = Text("tensors go to a GPU other than the first, and nothing calls `torch.cuda.set_device`")
    return Evidence(text, str(stray.spot.location))


@rule("launches")
def missing_guards(source: Source, facts: Facts) -> Iterator[Finding]:
    """With one GPU, the current GPU is always the right one."""
    count = facts.card_count
    unguarded = (one for one in source.builds if one.entries and not one.guarded and count != 1)
    for build in once_each(source, unguarded, lambda one: one.entries):
        stray = stray_of(source, build)
        evidence = [lacks_guard(build), *([strays_at(stray)] if stray else [])]
        harmless = Text(
            "this does no harm under `DataParallel`, or after `torch.cuda.set_device`; it does once a tensor "
            "is on another GPU than the current one"
        )
        found = CAUSE.finding(
            Text(
                "`{name}` launches its kernels on the current GPU, not on its tensors' GPU", name=build.name
            ),
            *evidence,
            *([cards_evidence(facts, count)] if count else []),
            severity="error" if stray and count and build.needed else "warning",
            confidence="likely" if stray else "possible",
            details={"extension": build.name},
            notes=[] if stray else [harmless],
            help=[
                FIX,
                REBUILD,
                Help(Text("or, with no rebuild, call `torch.cuda.set_device` first in each process")),
            ],
        )
        yield placed(found, [entry.spot for entry in build.entries])


def _missing_guard(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    call = last_call(case, repo, hit)
    if lead.ruled_out:
        return
    if call and call.build and call.build.guarded:
        if not call.steps:
            lead.doubt(
                Level.OCCASIONAL
            )  # one guard in its files counts for all, so this entry point may still lack one
            lead.notes.append(Text("the source of `{name}` does select a GPU", name=call.build.name))
        return
    builds = (
        [call.build]
        if call and call.build
        else [one for one in repo.source.builds if one.needed and stray_of(repo.source, one)]
    )
    if not builds or not builds[0].entries or not locate(repo, lead, [one.spot for one in builds[0].entries]):
        return
    stray = stray_of(repo.source, builds[0])
    several = hints.many_cards(case) or case.first(
        hints.OTHER_CARD, hints.ONE_CARD_WORKS, hints.FIRST_CARD_WORKS
    )
    # Most old extensions have no guard, so that alone is a risk and not a diagnosis.
    telling = lead.weight > Level.NONE
    if call:
        count(lead, Clue.SLIGHT if telling else Clue.NONE, called(call))
    count(lead, Clue.SLIGHT if telling and several else Clue.NONE, lacks_guard(builds[0]))
    if stray:
        count(lead, Clue.FAIR if telling and (call or several) else Clue.SLIGHT, strays_at(stray))
    lead.remedy = (FIX, *lead.cause.fix[:1])


LOCATE = {CAUSE: _missing_guard}
