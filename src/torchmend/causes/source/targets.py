"""Architecture flags that miss a card, or that nvcc refuses."""

from __future__ import annotations

from collections.abc import Iterator

from torchmend.causes.install import REBUILD
from torchmend.causes.machine.common import Seen, card_evidence, finding
from torchmend.causes.source.common import FIX, OPTIONAL, UNUSED, placed
from torchmend.knowledge.cuda.compatibility import JETSON_ARCHS
from torchmend.knowledge.cuda.targets import archs_of, distinct, missed, refused, toolkit_for, unknown_to
from torchmend.model.facts import Certainty, Facts
from torchmend.model.findings import Evidence, Finding
from torchmend.model.source import Source, Targets
from torchmend.model.text import Text, some


def compiled_for(targets: Targets) -> Evidence:
    sass = ", ".join(dict.fromkeys(f"sm_{one}" for flag in targets.flags for one in flag.sass))
    ptx = [one for flag in targets.flags for one in flag.ptx]
    if not ptx:
        text = Text("`{name}` is compiled for {targets} only, with no PTX", name=targets.name, targets=sass)
    else:
        oldest = "sm_" + min(ptx, key=lambda one: int(one.rstrip("af")))
        text = Text(
            "`{name}` is compiled for {targets}, with PTX for cards from {oldest} on",
            name=targets.name,
            targets=sass or oldest,
            oldest=oldest,
        )
    return Evidence(text, str(targets.flags[0].spot.location))


def overriding(targets: Targets) -> list[str]:
    if targets.by_torch:
        return [Text("while a flag names an architecture, torch ignores `TORCH_CUDA_ARCH_LIST`")]
    return []


def _if_unneeded(targets: Targets) -> list[str]:
    if targets.own_toolkit:
        return [Text("this matters only for an image that is built from this file")]
    return [] if targets.needed else [UNUSED]


def refused_flags(source: Source, facts: Facts) -> Iterator[Finding]:
    for targets in distinct(source):
        if not (kit := toolkit_for(targets, facts)):
            continue
        if facts.nvcc:
            said = Evidence(Text("nvcc is {version}", version=facts.nvcc), facts.where("nvcc"))
        else:
            text = Text("assumed: the build will use nvcc {cuda}, the version that torch has", cuda=kit.cuda)
            said = Evidence(text, facts.where("torch_cuda"))
        bad = refused(targets, facts)
        old = [flag for flag in bad if kit.has_dropped(min(archs_of(flag) - kit.archs))]
        for flags in filter(None, (old, [flag for flag in bad if flag not in old])):
            values = {"name": targets.name, "archs": some(unknown_to(kit, flags), 6), "nvcc": kit.cuda}
            # A later minor version of the toolkit would serve torch too, and may know the newer target.
            is_firm = facts.nvcc or flags is old
            found = finding(
                "nvcc-dropped-arch" if flags is old else "nvcc-too-old-for-gpu",
                Text("`{name}` asks for {archs}, which nvcc {nvcc} has dropped", **values)
                if flags is old
                else Text("`{name}` asks for {archs}, which nvcc {nvcc} does not know yet", **values),
                said,
                severity="error" if targets.needed and is_firm and not targets.optional else "warning",
                confidence="confirmed" if facts.nvcc and kit.certainty > Certainty.RECALLED else "likely",
                notes=[
                    Text("nvcc stops at such a target, whichever card you have"),
                    *_if_unneeded(targets),
                    *([OPTIONAL] if targets.optional else []),
                ],
                help=[FIX],
            )
            yield placed(found, [flag.spot for flag in flags])


def missed_cards(source: Source, facts: Facts) -> Iterator[Finding]:
    for targets in distinct(source):
        if not (cards := missed(targets, facts)):
            continue
        optional = all(flag.conditional for flag in targets.flags)
        unsure = any(gpu.arch in JETSON_ARCHS or gpu.certainty is Certainty.RECALLED for gpu in cards)
        notes = [*overriding(targets), *_if_unneeded(targets)]
        if optional:
            notes.append(Text("these targets are a default or depend on a test, so a build may use others"))
        found = finding(
            "extension-wrong-arch",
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
            help=[FIX, REBUILD],
        )
        yield placed(found, [flag.spot for flag in targets.flags])


def targets_seen(source: Source, facts: Facts) -> Seen | None:
    if not source.targets:
        return Seen(Text("no build fixes an architecture")) if any(b.entries for b in source.builds) else None
    seen = Text("builds that fix their architectures: {count}", count=len(distinct(source)))
    if any(gpu.arch for gpu in facts.gpus):
        return Seen(seen)
    return Seen(Text("{seen}; the cards are unknown, and `--gpu` names them", seen=seen), False)
