"""The set-ups that exist, and the tests that the machine, the user and the repository put them to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from torchmend.knowledge import wheels
from torchmend.knowledge.cuda import builds, cards, horizon, toolkits
from torchmend.knowledge.cuda.builds import Build
from torchmend.knowledge.cuda.choice import driver_of
from torchmend.knowledge.cuda.compatibility import ORIN, ORIN_DRIVER, Fit, Verdict, code_fit, judge_build
from torchmend.knowledge.cuda.toolkits import Toolkit
from torchmend.model.facts import Certainty, Facts, Gpu
from torchmend.model.findings import Location
from torchmend.model.plan import Bound, ConstraintKind, Pin, PlanOptions, Project
from torchmend.model.span import Span
from torchmend.model.text import Text
from torchmend.model.versions import major_minor, numbers
from torchmend.planning.aim import Aim
from torchmend.planning.unlisted import unlisted_builds

if TYPE_CHECKING:
    from torchmend.model.needs import Needs
    from torchmend.planning.whole import Whole


class Candidate(NamedTuple):
    """A build with a Python that it has wheels for, and a driver that runs it."""

    build: Build
    kit: Toolkit
    python: str
    driver: str

    def version_of(self, package: str) -> str:
        return self.python if package == "python" else str(getattr(self.build, package))


@dataclass(frozen=True)
class Request:
    facts: Facts
    project: Project | None
    options: PlanOptions
    aim: Aim
    whole: Whole | None = None  # if the project's other packages are planned too

    @property
    def needs(self) -> Needs | None:
        return self.project.needs if self.project else None

    @property
    def cards(self) -> dict[int, Gpu]:
        """One GPU of each known architecture."""
        return {gpu.arch: gpu for gpu in self.facts.gpus if gpu.arch}

    @property
    def platform(self) -> str:
        return f"{self.facts.system or 'linux'}-{cards.machine_of(self.facts)}"

    @cached_property
    def builds(self) -> list[Build]:
        listed = [
            build
            for build in builds.all_builds()
            if (build.package, build.platform, build.advised) == ("wheel", self.platform, True)
        ]
        found = [*listed, *unlisted_builds(self.facts, self.options, self.aim, self.platform)]
        return [
            one for one in found if one.pypi_default or one.basis == "installed" or not self.options.only_pypi
        ]

    @property
    def installed(self) -> str | None:
        """The torch in the environment that the plan installs into."""
        return self.facts.torch if self.options.interpreter is not None else None

    @property
    def wants_torchaudio(self) -> bool:
        if self.project and ("torchaudio" in self.project.uses or self.project.pins_of("torchaudio")):
            return True
        return self.options.interpreter is not None and "torchaudio" in self.facts.packages


@dataclass(frozen=True, eq=False)
class Constraint:
    kind: ConstraintKind
    label: str
    origin: str
    allows: Callable[[Candidate], bool]
    location: Location | None = None
    about: Gpu | Bound | Pin | None = None


@cache
def verdict(build: Build, arch: int) -> Verdict:
    return judge_build(build, arch)


@cache
def is_usable(build: Build, arch: int) -> bool:
    """A build that lacks only run-time compilation or FFTs on this GPU is better than none."""
    if numbers(build.cuda) < (11,) and code_fit(build.sass, (), arch) is not Fit.RUNS:
        return False  # PTX would carry torch's kernels, but the libraries linked beside them have none
    found = verdict(build, arch)
    has_no_convolutions = found.breaks("libraries") or found.breaks("cudnn")
    return found.fit is Fit.RUNS or (found.fit is Fit.PARTLY and not has_no_convolutions)


def runs_fully(build: Build, request: Request) -> bool:
    """NCCL counts only where there are several GPUs."""
    several = (request.facts.gpu_count or len(request.facts.gpus)) > 1
    verdicts = [verdict(build, arch) for arch in request.cards]
    return all(one.fit is Fit.RUNS and not (several and one.breaks("nccl")) for one in verdicts)


def _first_driver(arch: int) -> int:
    """The oldest branch on which an official build runs on this GPU."""
    return ORIN_DRIVER if arch == ORIN else toolkits.first_driver_branch(arch) or 0


def _drivers(kit: Toolkit, request: Request) -> list[str]:
    """The present driver if it will do, then the oldest that runs the toolkit, alone and on each GPU."""
    present, system = driver_of(request.facts), request.facts.system
    floors = {"0", *(str(_first_driver(arch)) for arch in request.cards)}
    oldest = sorted({max(kit.min_driver(system), floor, key=numbers) for floor in floors}, key=numbers)
    return list(dict.fromkeys([present, *oldest] if present and kit.runs_on(present, system) else oldest))


def candidates(request: Request, python: str | None = None) -> Iterator[Candidate]:
    """Every set-up on the platform, or only those with this Python."""
    kits = {build.cuda: toolkits.listed_or_presumed(build.cuda) for build in request.builds}
    drivers = {cuda: _drivers(kit, request) for cuda, kit in kits.items() if kit}
    for build in request.builds:
        if (kit := kits[build.cuda]) is None:
            continue
        if build.basis == "presumed" or kit.certainty is Certainty.RECALLED:
            kit = kit._replace(archs=kit.archs | {int(target.rstrip("af")) for target in build.sass})
        for one in build.python:
            if not one.endswith("t") and python in (None, one):
                setups = [Candidate(build, kit, one, driver) for driver in drivers[build.cuda]]
                if _has_wheel("torchvision", setups[0], one):
                    yield from setups


def _card(gpu: Gpu, arch: int, origin: str, gaps_allowed: bool) -> Constraint:
    first, last = _first_driver(arch), toolkits.last_driver_branch(arch)
    is_jetson = cards.is_jetson(gpu)

    def allows(candidate: Candidate) -> bool:
        build, branch = candidate.build, numbers(candidate.driver)[0]
        if is_jetson and build.basis == "installed" and str(arch) in build.sass:
            return True  # it was made for this Jetson, whose drivers have numbers of their own
        if is_jetson and not build.platform.endswith("aarch64"):
            return False
        if not (first <= branch <= (last or branch) and is_usable(build, arch)):
            return False
        return gaps_allowed or verdict(build, arch).fit is Fit.RUNS

    label = gpu.name if gpu.name == f"sm_{arch}" else f"{gpu.name} (sm_{arch})"
    return Constraint("card", label, origin, allows, about=gpu)


def _within(package: str, span: Span) -> Callable[[Candidate], bool]:
    inside = cache(lambda version: not version or version in span)
    return lambda candidate: inside(candidate.version_of(package))


def _is_later(candidate: Candidate) -> bool:
    return horizon.is_later("torch", candidate.build.torch)


def _has_wheel(package: str, candidate: Candidate, python: str) -> bool:
    return candidate.build.basis == "installed" or wheels.installs_on(package, candidate.build, python)


def _python(python: str, origin: str) -> Constraint:
    series = major_minor(python)
    if not wheels.is_shunned(python):
        return Constraint("python", f"Python {series}", origin, lambda c: c.python == series)

    def allows(candidate: Candidate) -> bool:
        return candidate.python == series and all(
            _has_wheel(package, candidate, python) for package in ("torch", "torchvision")
        )

    return Constraint("python", f"Python {python}", origin, allows)


def _runs_on_old_glibc(candidate: Candidate) -> bool:
    """The wheels are for glibc 2.28 from torch 2.7, and the CUDA 12.6 build of 2.6 went first."""
    build = candidate.build
    return build.basis == "installed" or (numbers(build.torch) < (2, 7) and numbers(build.cuda) < (12, 6))


def constraints(request: Request) -> list[Constraint]:
    facts, options = request.facts, request.options
    gaps_allowed = request.project is not None or not options.mending
    found = [_card(gpu, arch, facts.where("gpus"), gaps_allowed) for arch, gpu in request.cards.items()]
    for gpu in dict.fromkeys(gpu for gpu in facts.gpus if not gpu.arch and horizon.is_later_gpu(gpu)):
        found.append(Constraint("card", gpu.name, facts.where("gpus"), _is_later, about=gpu))
    if driver := driver_of(facts):
        origin = facts.where("driver") or facts.where("driver_cuda")
        found.append(
            Constraint(
                "driver", Text("driver {version}", version=driver), origin, lambda c: c.driver == driver
            )
        )
    elif ORIN in request.cards:  # only the driver tells whether its JetPack runs an official build
        unknown = Text("an unknown JetPack")
        found.append(
            Constraint("driver", unknown, facts.where("gpus"), lambda c: c.build.basis == "installed")
        )
    if facts.python:
        found.append(_python(facts.python, facts.where("python")))
    if facts.glibc and numbers(facts.glibc) < (2, 28):
        found.append(Constraint("platform", f"glibc {facts.glibc}", facts.where("glibc"), _runs_on_old_glibc))
    if options.torch:
        label = f"--torch {options.torch}"
        found.append(
            Constraint("option", label, "--torch", _within("torch", Span.starting_with(options.torch)))
        )
    for pin in request.aim.declared:
        label = Text("the requirement `{pin}`", pin=pin)
        found.append(
            Constraint(
                "declared", label, str(pin.location), _within(pin.package, pin.span), pin.location, pin
            )
        )
    for bound in request.aim.bounds:
        label = Text("the code's own version check") if bound.asserted else Text("`{api}`", api=bound.api)
        place = bound.locations[0]
        found.append(
            Constraint("source", label, str(place), _within(bound.package, bound.span), place, bound)
        )
    if request.wants_torchaudio:
        found.append(Constraint("package", "torchaudio", "", lambda c: _has_wheel("torchaudio", c, c.python)))
    return found


def meeting(tests: Sequence[Constraint], among: Iterable[Candidate]) -> Iterator[Candidate]:
    return (candidate for candidate in among if all(test.allows(candidate) for test in tests))


def colliding(tests: Sequence[Constraint], among: Sequence[Candidate]) -> list[Constraint]:
    """Some of `tests` that no candidate meets together, none of them spare. Earlier ones are preferred."""
    kept = list(tests)
    for test in reversed(tests):
        rest = [other for other in kept if other is not test]
        if next(meeting(rest, among), None) is None:
            kept = rest
    return kept
