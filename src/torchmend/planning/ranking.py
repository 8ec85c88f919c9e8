"""Of the set-ups that are possible, the best."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.knowledge.cuda.choice import series_apart
from torchmend.model.facts import Certainty
from torchmend.model.versions import major_minor, numbers
from torchmend.planning.aim import strongest
from torchmend.planning.compiling import has_a_toolkit
from torchmend.planning.constraints import Candidate, Request, runs_fully
from torchmend.planning.packages import MmcvWish, mmcv_wish, required_fixes
from torchmend.planning.unlisted import is_installed


class Merit(NamedTuple):
    """Compared field by field; more is better."""

    has_mmcv: bool  # compiling an old mmcv against a newer torch seldom ends well
    runs_fully: bool
    stays_as_it_is: bool  # The installed torch has all that the code uses, whatever the authors ran.
    is_pinned_series: bool
    suits_packages: int  # those that are tied to torch, and those whose pins require a range of it
    stays: bool
    compiles_for_cards: bool
    has_the_names: bool
    uses_nvcc: bool  # A toolkit is a larger install than torch, and often needs an administrator.
    nearness: int  # research code breaks with each release that it is moved across
    is_installed: bool  # a torch that works is not replaced by another of its series
    is_pinned_release: bool
    is_checked: bool
    release: tuple[int, ...]
    matches_nvcc: bool
    keeps_cuda: bool
    is_on_pypi: bool
    cuda: tuple[int, ...]


def _pinned(request: Request, package: str) -> list[str]:
    pins = strongest(request.project.pins_of(package)) if request.project else []
    return [pin.span.series for pin in pins if pin.span.series]


def _may_stay(request: Request) -> bool:
    installed, aim = request.installed, request.aim
    is_accepted = all(installed in pin.span for pin in aim.pins if installed and pin.package == "torch")
    return installed is not None and is_accepted and not request.options.mending


def _is_good_enough(candidate: Candidate, request: Request) -> bool:
    """Whether this is the installed build, and no older than the series that the repository asks for."""
    series = numbers(candidate.build.torch)[:2]
    floors = [pin.span.low[:2] for pin in request.aim.pins if pin.package == "torch" and pin.span.low]
    is_there = request.installed is not None and is_installed(candidate.build, request.facts)
    return is_there and not request.options.mending and series >= min(floors, default=series)


def _lacks_a_name(candidate: Candidate, request: Request) -> bool:
    bounds = request.project.bounds_of(*FAMILY) if request.project else []
    return any((version := candidate.version_of(one.package)) and version not in one.span for one in bounds)


def merit(candidate: Candidate, request: Request, wish: MmcvWish | None, cudas: Sequence[str]) -> Merit:
    build, aim, project, facts = candidate.build, request.aim, request.project, request.facts
    steps = min(series_apart(build.torch, target) for target in aim.releases or (None,))
    compiles = project is None or project.cuda_source is not None
    whole = request.whole
    has_the_names = whole is None or whole.has_the_names(build)
    stays = (
        whole is not None
        and _is_good_enough(candidate, request)
        and whole.can_serve(candidate.build, candidate.python)
    )
    return Merit(
        stays_as_it_is=stays and has_the_names and not _lacks_a_name(candidate, request),
        suits_packages=whole.fit_of(build, candidate.python) if whole else 0,
        stays=stays,
        has_the_names=has_the_names,
        uses_nvcc=project is not None and compiles and has_a_toolkit(request, candidate),
        has_mmcv=wish is None or not wish.for_build(build).from_source,
        runs_fully=runs_fully(build, request),
        is_pinned_series=aim.exact and steps == 0,
        compiles_for_cards=not compiles or request.cards.keys() <= candidate.kit.archs,
        nearness=-steps,
        is_installed=is_installed(build, facts) and _may_stay(request),
        is_pinned_release=(aim.exact or build.basis == "presumed") and build.torch in aim.releases,
        is_checked=build.certainty > Certainty.RECALLED,
        release=numbers(build.torch),
        matches_nvcc=project is not None and compiles and build.cuda == major_minor(facts.nvcc or ""),
        keeps_cuda=build.cuda in cudas,
        is_on_pypi=build.pypi_default,
        cuda=numbers(build.cuda),
    )


def best(possible: Sequence[Candidate], request: Request) -> tuple[Candidate, Merit]:
    """The best build, with the Python that needs the fewest edits and is nearest to the repository's."""
    wish = mmcv_wish(request)
    installed = [request.facts.torch_cuda] if request.facts.torch_cuda and request.aim.releases else []
    cudas = _pinned(request, "cuda") or installed
    merits = {c.build: merit(c, request, wish, cudas) for c in {c.build: c for c in possible}.values()}
    build = max(merits, key=merits.__getitem__)
    choices = [candidate for candidate in possible if candidate.build == build]
    # Unless one is named, the last Python but one: the newest is the one that other packages lack wheels for.
    offered = sorted({one for one in build.python if not one.endswith("t")}, key=numbers)
    targets = _pinned(request, "python") or [max(offered[-2:][0], "3.7", key=numbers)]

    @cache
    def fitness(python: str) -> tuple[object, ...]:
        candidate = choices[0]._replace(python=python)
        edits = required_fixes(candidate, request.project, wish.for_build(build) if wish else None)
        return (
            python in targets and bool(_pinned(request, "python")),
            -request.whole.pins_without_wheels(python) if request.whole else 0,
            -len(edits),
            -_apart(python, targets),
            numbers(python),
        )

    return max(choices, key=lambda candidate: fitness(candidate.python)), merits[build]


def _apart(python: str, targets: Sequence[str]) -> int:
    def place(version: str) -> int:
        major, minor = numbers(version)[:2]
        return major * 100 + minor

    return min(abs(place(python) - place(target)) for target in targets)
