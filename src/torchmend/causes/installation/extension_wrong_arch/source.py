"""Architecture flags that miss a GPU."""

from collections.abc import Iterator

from torchmend.causes import hints, symptoms
from torchmend.causes.case import Case, Repository
from torchmend.causes.cause import Clue, Lead, rule
from torchmend.causes.in_source import FIX, if_unneeded, placed
from torchmend.causes.install import REBUILD
from torchmend.causes.installation.extension_wrong_arch import CAUSE
from torchmend.causes.on_machine import card_evidence, gpu_details
from torchmend.causes.tracing import NEAR, adopt, called, count, found_in, last_call, locate
from torchmend.knowledge.cuda.compatibility import JETSON_ARCHS, Fit
from torchmend.knowledge.cuda.targets import (
    covers,
    distinct,
    missed,
)
from torchmend.model.facts import Certainty, Facts
from torchmend.model.findings import Evidence, Finding
from torchmend.model.log import Hit
from torchmend.model.source import NativeBuild, Source, Targets
from torchmend.model.text import Text, some


def compiled_for(targets: Targets) -> Evidence:
    sass = ", ".join(dict.fromkeys(f"sm_{one}" for flag in targets.flags for one in flag.sass))
    ptx = [one for flag in targets.flags for one in flag.ptx]
    if not ptx:
        text = Text("`{name}` is compiled for {targets} only, with no PTX", name=targets.name, targets=sass)
    else:
        oldest = "sm_" + min(ptx, key=lambda one: int(one.rstrip("af")))
        text = Text(
            "`{name}` is compiled for {targets}, with PTX for GPUs from {oldest} on",
            name=targets.name,
            targets=sass or oldest,
            oldest=oldest,
        )
    return Evidence(text, str(targets.flags[0].spot.location))


def overriding(targets: Targets) -> list[str]:
    if targets.by_torch:
        return [Text("while a flag names an architecture, torch ignores `TORCH_CUDA_ARCH_LIST`")]
    return []


@rule("targets", turn=1)
def missed_cards(source: Source, facts: Facts) -> Iterator[Finding]:
    for targets in distinct(source):
        if not (cards := missed(targets, facts)):
            continue
        optional = all(flag.conditional for flag in targets.flags)
        unsure = any(gpu.arch in JETSON_ARCHS or gpu.certainty is Certainty.RECALLED for gpu in cards)
        notes = [*overriding(targets), *if_unneeded(targets)]
        if optional:
            notes.append(Text("these targets are a default or depend on a test, so a build may use others"))
        found = CAUSE.finding(
            Text(
                "`{name}` is built with no kernels for your {gpu}",
                name=targets.name,
                gpu=some([gpu.name for gpu in cards]),
            ),
            compiled_for(targets),
            *(card_evidence(facts, gpu) for gpu in cards),
            severity="error" if targets.needed and not optional else "warning",
            confidence="possible" if optional else "likely" if unsure else "confirmed",
            notes=notes,
            details={"extension": targets.name, **gpu_details(cards[0])},
            help=[FIX, REBUILD],
        )
        yield placed(found, [flag.spot for flag in targets.flags])


_USUAL_ARCHS = (61, 70, 75, 80, 86, 89, 90, 120)  # stand in for a GPU that the log does not name


def _fixed_targets(
    case: Case, repo: Repository, lead: Lead, build: NativeBuild | None, is_near: bool
) -> None:
    """Weighs the flags of the extension that ran, or else those of any that the program needs."""
    facts = case.facts
    fixed = (build and build.targets) or [
        one for one in repo.source.targets if one.needed and not (build and one.by_torch)
    ]
    known = [gpu.arch for gpu in facts.gpus if gpu.arch]
    suspects = [
        one
        for one in fixed
        if not one.open_ended and not all(covers(one.flags, arch) for arch in known or _USUAL_ARCHS)
    ]
    if not suspects or not locate(repo, lead, [flag.spot for flag in suspects[0].flags]):
        if build and not fixed:
            lead.notes.append(
                Text("its build names no architecture, so the binary suits the machine that built it")
            )
        elif build and not suspects:
            place = fixed[0].flags[0].spot.location
            lead.notes.append(
                Text(
                    "the flags at {place} are not at fault, so the binary was built with others", place=place
                )
            )
        return
    suspect = suspects[0]
    count(lead, Clue.FAIR if build or known else Clue.SLIGHT, compiled_for(suspect))
    lead.message = Text("`{name}` is built for fixed architectures, and not for your GPU", name=suspect.name)
    lead.notes += overriding(suspect)
    if found := next((one for one in found_in(repo, lead) if one.location == lead.places[0]), None):
        adopt(lead, found, Clue.NONE)
        torch_fails = any(one.fit in (Fit.CARD_TOO_NEW, Fit.CARD_TOO_OLD) for one in case.verdicts.values())
        if is_near and found.confidence == "confirmed" and facts.firm("gpus") and not torch_fails:
            lead.prove()


def _wrong_arch(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    if hit.sign is not symptoms.NO_KERNEL:
        return
    call = last_call(case, repo, hit)
    frames = case.frames(hit)
    is_own = bool(frames) and frames[-1] in repo.trace(frames).places
    if frames and not is_own and not (call and call.steps == 0) and hints.extension_raised(case, hit):
        return  # an installed package's kernels
    if not call or not call.build:
        _fixed_targets(case, repo, lead, None, False)
    # A launch that is checked raises at once, so it cannot be behind a later line's error.
    elif not call.steps or call.build.unchecked:
        count(lead, Clue.FAIR if call.steps <= NEAR else Clue.SLIGHT, called(call))
        lead.notes.clear()
        if call.steps:
            hides = Text("it does not check its launches, so the next torch call reports their error")
            lead.cite(hides, str(call.build.unchecked[0].spot.location))
        _fixed_targets(case, repo, lead, call.build, call.steps <= NEAR)


LOCATE = {CAUSE: _wrong_arch}
