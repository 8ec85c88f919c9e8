"""Can this code run on that GPU? The rules, with their known exceptions, written once."""

from collections.abc import Iterable, Sequence
from enum import Enum
from functools import cache
from typing import NamedTuple

from torchmend.knowledge import table
from torchmend.knowledge.cuda import builds, cards, toolkits
from torchmend.knowledge.cuda.builds import Build
from torchmend.model.facts import Certainty, Facts, Gpu, Trust
from torchmend.model.versions import major_minor, numbers

JETSON_ARCHS = cards.JETSON_ARCHS
ORIN = 87
# From CUDA 13.2, which came with JetPack 7.2 and this driver, an Orin runs what was built for Arm servers.
ORIN_DRIVER = 595


class Fit(Enum):
    RUNS = "runs"
    PARTLY = "partly"  # ordinary kernels run, and the part that the quirk names does not
    CARD_TOO_NEW = "GPU too new"
    CARD_TOO_OLD = "GPU too old"
    UNKNOWN = "unknown"


class Quirk(NamedTuple):
    """An exception to the rule that a build runs wherever its kernels do."""

    id: str
    breaks: str  # everything, libraries (cuDNN and cuBLAS), cudnn, nvrtc, cufft or nccl
    certainty: Certainty
    bounds: dict[str, str]

    def applies(self, build: Build, arch: int) -> bool:
        if self.bounds["package"] not in ("", build.package):
            return False
        if self.breaks == "nccl" and not build.platform.startswith("linux"):
            return False
        for name, value in (("torch", build.torch), ("cuda", build.cuda), ("arch", str(arch))):
            low, high = self.bounds[f"{name}_from"], self.bounds[f"{name}_below"]
            if numbers(value) < numbers(low) or (high and numbers(value) >= numbers(high)):
                return False
        return True


class Verdict(NamedTuple):
    fit: Fit
    certainty: Certainty = Certainty.RECALLED
    quirks: tuple[Quirk, ...] = ()
    sass: tuple[int, ...] = ()  # the machine code that was judged

    def breaks(self, part: str) -> bool:
        return any(quirk.breaks == part for quirk in self.quirks)


@cache
def all_quirks() -> tuple[Quirk, ...]:
    return tuple(
        Quirk(row["id"], row["breaks"], table.certainty(row["certainty"]), row)
        for row in table.rows("quirks")
    )


# From CUDA 11.8 torch asks NVRTC for the GPU's own architecture, and no longer for the nearest known one.
_UNKNOWN_TO_NVRTC = Quirk("unknown-to-nvrtc", "nvrtc", Certainty.READ, {})


def _split(target: str) -> tuple[int, str]:
    return int(target.rstrip("af")), target.lstrip("0123456789")


def sass_runs(target: str, arch: int) -> bool:
    """Machine code runs on the same major number at an equal or higher minor; `90a` only on 9.0."""
    built, suffix = _split(target)
    if suffix == "a" or JETSON_ARCHS & {built, arch}:
        return built == arch
    return built // 10 == arch // 10 and built <= arch


def ptx_runs(target: str, arch: int) -> bool:
    """Plain PTX compiles for any later GPU. `a` and `f` targets reach no further than their SASS."""
    built, suffix = _split(target)
    return sass_runs(target, arch) if suffix else built <= arch


def code_fit(sass: Iterable[str], ptx: Iterable[str], arch: int) -> Fit:
    """Judge one binary by the targets compiled into it."""
    sass, ptx = tuple(sass), tuple(ptx)
    if any(sass_runs(target, arch) for target in sass) or any(ptx_runs(target, arch) for target in ptx):
        return Fit.RUNS
    built = [_split(target)[0] for target in (*sass, *ptx)]
    if not built:
        return Fit.UNKNOWN
    # A gap in the list is a GPU that was left out, unless it is a Jetson, which few builds ever had.
    skipped = arch < max(built) and arch < 80 and arch not in JETSON_ARCHS
    return Fit.CARD_TOO_OLD if arch < min(built) or skipped else Fit.CARD_TOO_NEW


def sass_and_ptx(listed: Sequence[str]) -> tuple[list[str], list[str]]:
    """Of targets as torch lists them: sm_86, compute_90."""
    return (
        [name.removeprefix("sm_") for name in listed if name.startswith("sm_")],
        [name.removeprefix("compute_") for name in listed if name.startswith("compute_")],
    )


def _runs_as(arch: int, sass: Sequence[str], cuda: str | None, platform: str) -> int:
    """The architecture whose code the GPU runs: its own, unless it is an Orin that takes a server's."""
    is_unified = arch == ORIN and numbers(cuda or "") >= (13, 2) and platform.endswith("aarch64")
    return 86 if is_unified and str(ORIN) not in sass else arch


def _nvrtc_lacks(cuda: str | None, arch: int) -> bool:
    kit = toolkits.toolkit(cuda)
    return kit is not None and numbers(kit.cuda) >= (11, 8) and arch not in kit.archs


def _quirks(build: Build, arch: int) -> tuple[Quirk, ...]:
    found = [quirk for quirk in all_quirks() if quirk.applies(build, arch)]
    if build.basis != "presumed" and _nvrtc_lacks(build.cuda, arch):
        found.append(_UNKNOWN_TO_NVRTC)
    return tuple(found)


def judge_build(build: Build, arch: int) -> Verdict:
    fit = code_fit(build.sass, build.ptx or (), _runs_as(arch, build.sass, build.cuda, build.platform))
    certainty = build.certainty
    if fit is not Fit.RUNS:
        if code_fit(build.maybe_sass, (), arch) is Fit.RUNS or (
            build.ptx is None and fit is Fit.CARD_TOO_NEW
        ):
            fit = Fit.UNKNOWN
        elif arch in JETSON_ARCHS:  # some operations of a build without sm_87 are reported to run on an Orin
            certainty = Certainty.RECALLED
    quirks = _quirks(build, arch) if fit is Fit.RUNS else ()
    if on_one_gpu := [quirk for quirk in quirks if quirk.breaks != "nccl"]:
        fit = Fit.CARD_TOO_NEW if any(quirk.breaks == "everything" for quirk in quirks) else Fit.PARTLY
        certainty = min(certainty, *(quirk.certainty for quirk in on_one_gpu))
    return Verdict(fit, certainty, quirks, tuple(_split(target)[0] for target in build.sass))


def _agreed(candidates: list[Build], arch: int) -> Verdict:
    """The verdict that all the candidates share, as sure as the least sure of them."""
    verdicts = [judge_build(build, arch) for build in candidates]
    fits = {verdict.fit for verdict in verdicts}
    quirks = tuple({quirk.id: quirk for verdict in verdicts for quirk in verdict.quirks}.values())
    if fits == {Fit.RUNS, Fit.PARTLY}:
        return Verdict(Fit.PARTLY, Certainty.RECALLED, quirks)
    if len(fits) != 1:
        return Verdict(Fit.UNKNOWN, quirks=quirks)
    sass = tuple(sorted({target for verdict in verdicts for target in verdict.sass}))
    return Verdict(fits.pop(), min(verdict.certainty for verdict in verdicts), quirks, sass)


def judge_torch(facts: Facts, gpu: Gpu) -> Verdict:
    """Whether the installed torch runs on `gpu`, from whichever facts there are."""
    arch = gpu.arch
    if arch is None or facts.torch_backend not in (None, "cuda"):
        return Verdict(Fit.UNKNOWN)
    candidates = builds.matching(facts)
    verdict = _agreed(candidates, arch)
    if verdict.fit is Fit.UNKNOWN and facts.system is None:  # the platforms differ, and most logs are Linux's
        on_linux = [build for build in candidates if build.platform.startswith("linux")]
        verdict = _agreed(on_linux, arch)._replace(certainty=Certainty.RECALLED)
    if facts.torch_archs:
        sass, ptx = sass_and_ptx(facts.torch_archs)
        runs_as = _runs_as(arch, sass, facts.torch_cuda, cards.machine_of(facts))
        fit = code_fit(sass, ptx, runs_as)
        if fit is Fit.RUNS and not candidates and code_fit(sass, (), runs_as) is not Fit.RUNS:
            fit = Fit.UNKNOWN  # PTX covers torch's kernels, but maybe not the libraries beside them
        # torch's own list outranks the tables, but for what they know of the libraries beside it.
        if fit is not Fit.RUNS or all(quirk.breaks == "nccl" for quirk in verdict.quirks):
            verdict = Verdict(fit, Certainty.MEASURED, (), tuple(_split(target)[0] for target in sass))
            if fit is Fit.RUNS and _nvrtc_lacks(facts.torch_cuda, arch):
                verdict = verdict._replace(fit=Fit.PARTLY, quirks=(_UNKNOWN_TO_NVRTC,))
    elif verdict.fit is Fit.UNKNOWN and not facts.torch_cuda and facts.nvcc:
        verdict = _assuming_toolkit(facts, candidates, arch) or verdict
    elif not facts.torch:  # a CUDA version alone could also mean a build of the user's own
        verdict = verdict._replace(certainty=Certainty.RECALLED)
    return verdict._replace(certainty=min(verdict.certainty, gpu.certainty))


def _assuming_toolkit(facts: Facts, candidates: list[Build], arch: int) -> Verdict | None:
    """People who name one CUDA version have usually installed the torch for it. Never sure."""
    kit = toolkits.toolkit(facts.nvcc)
    if kit is None or (facts.torch and not candidates):
        return None
    if not facts.torch and facts.firm("nvcc", Trust.PRINTED):  # a system toolkit says nothing of a wheel
        return None
    machine = cards.machine_of(facts)
    assumed = builds.matching(
        Facts(torch=facts.torch, torch_cuda=kit.cuda, system=facts.system, machine=machine)
    )
    verdict = _agreed([build for build in assumed if build.cuda == major_minor(kit.cuda)], arch)
    return verdict._replace(certainty=Certainty.RECALLED)
