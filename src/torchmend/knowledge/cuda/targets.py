"""A build's architecture flags against nvcc and the GPUs. `check` and `fix` go by the same answers."""

from collections.abc import Iterable

from torchmend.knowledge.cuda.arch_lists import toolkit_of
from torchmend.knowledge.cuda.compatibility import Fit, code_fit
from torchmend.knowledge.cuda.toolkits import Toolkit
from torchmend.model.facts import Facts, Gpu
from torchmend.model.source import ArchFlag, Source, Targets


def distinct(source: Source) -> list[Targets]:
    """Extensions that share their flags count once, those that the program needs first."""
    found: dict[tuple[ArchFlag, ...], Targets] = {}
    for targets in sorted(source.targets, key=lambda one: not one.needed):
        found.setdefault(targets.flags, targets)
    return list(found.values())


def archs_of(flag: ArchFlag) -> set[int]:
    return {int(target.rstrip("af")) for target in (*flag.sass, *flag.ptx)}


def toolkit_for(targets: Targets, facts: Facts) -> Toolkit | None:
    return None if targets.own_toolkit else toolkit_of(facts)


def refused(targets: Targets, facts: Facts) -> list[ArchFlag]:
    """The flags that stop the build. Those behind a test may well be left out for this nvcc."""
    kit = toolkit_for(targets, facts)
    return [flag for flag in targets.flags if kit and not flag.conditional and archs_of(flag) - kit.archs]


def unknown_to(kit: Toolkit, flags: Iterable[ArchFlag]) -> list[str]:
    """The names of the targets in `flags` that this nvcc refuses."""
    return [f"sm_{arch}" for arch in sorted({arch for flag in flags for arch in archs_of(flag)} - kit.archs)]


def covers(flags: Iterable[ArchFlag], arch: int) -> bool:
    return any(code_fit(flag.sass, flag.ptx, arch) is Fit.RUNS for flag in flags)


def missed(targets: Targets, facts: Facts) -> list[Gpu]:
    """One GPU of each architecture that gets no code, whichever of the script's branches run."""
    if targets.open_ended or facts.other_backend:
        return []
    cards = {gpu.arch: gpu for gpu in facts.gpus if gpu.arch}
    return [gpu for arch, gpu in sorted(cards.items()) if not covers(targets.flags, arch)]
