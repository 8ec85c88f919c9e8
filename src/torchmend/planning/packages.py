"""What goes with a build: caps on NumPy and the like, mmcv, and the edits that the source then needs."""

from collections.abc import Iterator
from typing import NamedTuple

from torchmend.knowledge import libraries, wheels
from torchmend.knowledge.cuda.builds import FAMILY, Build, needs_numpy_1
from torchmend.model.plan import Bound, Choice, Project, RequiredFix
from torchmend.model.span import Span, release
from torchmend.model.text import Text
from torchmend.model.versions import numbers
from torchmend.planning.aim import strongest
from torchmend.planning.constraints import Candidate, Request

# Without its first wheels, a cap might name a release that does not install on the chosen Python.
_CAPPED = [name for name, one in libraries.all_libraries().items() if one.can_be_pinned and one.first_wheels]


class Mmcv(NamedTuple):
    version: str
    compiled: bool  # with the CUDA operators
    prebuilt: bool

    @property
    def name(self) -> str:
        """In 2.0 the name `mmcv` passed from the light package to the full one."""
        names = ("mmcv-lite", "mmcv") if numbers(self.version) >= (2,) else ("mmcv", "mmcv-full")
        return names[self.compiled]

    @property
    def requirement(self) -> str:
        return f"{self.name}=={self.version}"

    @property
    def from_source(self) -> bool:
        return self.compiled and not self.prebuilt


class MmcvWish(NamedTuple):
    """The releases that the repository accepts, oldest first."""

    versions: tuple[str, ...]
    compiled: bool

    def for_build(self, build: Build) -> Mmcv:
        prebuilt = [v for v in wheels.prebuilt_mmcv(build) if v in self.versions] if self.compiled else []
        return Mmcv(max(prebuilt or self.versions, key=numbers), self.compiled, bool(prebuilt))


def mmcv_wish(request: Request) -> MmcvWish | None:
    project = request.project
    pins = project.pins_of("mmcv", "mmcv-full") if project else []
    # Many READMEs only mention it. A requirement that nothing imports is left to the user.
    if project is None or not project.uses & {"mmcv", "mmcv.ops"}:
        return None
    named = strongest(pins)[:1]
    unlisted = [".".join(map(str, pin.span.low)) for pin in named if pin.span.series and pin.span.low]
    versions = sorted({*wheels.mmcv_releases(), *unlisted}, key=numbers)
    full = any(pin.package == "mmcv-full" for pin in named or pins)
    spans = [bound.span for bound in project.bounds_of("mmcv")] + [pin.span for pin in named]
    for span in (*spans, Span(below=(2, 0, 0)) if full else Span()):
        versions = [version for version in versions if version in span] or versions
    if request.whole:
        versions = request.whole.mmcv_among(versions)
    compiled = full or "mmcv.ops" in project.uses or (bool(named) and numbers(versions[0]) >= (2,))
    return MmcvWish(tuple(versions), compiled and numbers(versions[-1]) >= (1,))


def _can_cap(bound: Bound, python: str) -> bool:
    return not bound.is_overruled and wheels.first_wheel(bound.package, python) in bound.span


def _ceilings(
    candidate: Candidate, project: Project | None, mmcv: Mmcv | None
) -> Iterator[tuple[str, str, str]]:
    """Package, first release that breaks, reason."""
    build, torch = candidate.build, release(candidate.build.torch)
    if needs_numpy_1(build.torch, build.platform.partition("-")[0]):
        yield "numpy", "2", Text("torch {torch} was built for NumPy 1", torch=build.torch)
    if build.torchvision and numbers(build.torchvision) < (0, 5):
        reason = Text("torchvision {version} imports `PILLOW_VERSION`", version=build.torchvision)
        yield "pillow", "9", reason
    if (1, 8, 0) <= torch < (2, 2, 0):
        reason = Text("this torch imports `pkg_resources.packaging` to build extensions")
        yield "setuptools", "70", reason
    if (1, 9, 0) <= torch < (1, 11, 0) and (project is None or project.uses & {"tensorboard", "mmcv"}):
        yield "setuptools", "59.6", Text("`torch.utils.tensorboard` of this torch needs `distutils.version`")
    if (project and project.cuda_source) or (mmcv and mmcv.from_source):
        yield "setuptools", "80", Text("from 80, `setup.py develop` builds where torch cannot be imported")
    if mmcv and (1, 0, 0) <= release(mmcv.version) < (1, 7, 2):
        yield "yapf", "0.40.2", Text("mmcv {version} calls `FormatCode(verify=True)`", version=mmcv.version)
    for bound in project.bounds_of(*_CAPPED) if project else ():
        if bound.span.below and _can_cap(bound, candidate.python):
            reason = Text("the code uses `{api}` ({place})", api=bound.api, place=bound.locations[0])
            yield bound.package, str(bound.span).removeprefix("<").removesuffix(".0"), reason


def caps(candidate: Candidate, project: Project | None, mmcv: Mmcv | None) -> list[Choice]:
    """The tightest cap on each package. `name + value` is a requirement."""
    found: dict[str, Choice] = {}
    for name, below, reason in sorted(
        _ceilings(candidate, project, mmcv), key=lambda c: (c[0], numbers(c[1]))
    ):
        # Pillow 7.0.0 dropped PILLOW_VERSION, and 7.1 brought it back until 9.
        found.setdefault(
            name, Choice(name, "<9,!=7.0.0" if (name, below) == ("pillow", "9") else f"<{below}", reason)
        )
    return list(found.values())


def _is_broken(bound: Bound, candidate: Candidate, capped: dict[str, str]) -> bool:
    if bound.package in (*FAMILY, "python"):
        version = candidate.version_of(bound.package)
        return bool(version) and version not in bound.span
    if bound.package not in _CAPPED or _can_cap(bound, candidate.python):
        return False
    cap = capped.get(bound.package)
    return not bound.back_in or (cap is not None and release(cap.lstrip("<")) <= release(bound.back_in))


def _edits(bound: Bound) -> Iterator[RequiredFix]:
    text = Text(
        "replace `{api}`, gone from {package} {since}, with `{instead}`",
        api=bound.api,
        package=bound.package,
        since=str(bound.span).removeprefix("<"),
        instead=bound.instead,
    )
    if made := tuple(place for place in bound.locations if place not in bound.by_hand):
        yield RequiredFix(
            Text("with `--unsafe`, {what}", what=text) if bound.unsafe else text, bound.api, made
        )
    if bound.by_hand:
        yield RequiredFix(Text("by hand, {what}", what=text), bound.api, bound.by_hand, by_hand=True)


def required_fixes(candidate: Candidate, project: Project | None, mmcv: Mmcv | None) -> list[RequiredFix]:
    """An edit for each use that the candidate has lost and that no cap brings back."""
    capped = {cap.name: cap.value for cap in caps(candidate, project, mmcv)}
    bounds = project.bounds if project else ()
    return [
        edit for one in bounds if not one.hard and _is_broken(one, candidate, capped) for edit in _edits(one)
    ]
