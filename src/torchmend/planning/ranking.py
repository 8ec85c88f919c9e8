"""Of the set-ups that are possible, the best."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from torchmend.knowledge.cuda.choice import series_apart
from torchmend.model.facts import Certainty
from torchmend.model.versions import major_minor, numbers
from torchmend.planning.aim import strongest
from torchmend.planning.constraints import Candidate, Request, runs_fully
from torchmend.planning.packages import MmcvWish, mmcv_wish, required_fixes
from torchmend.planning.unlisted import is_installed


class Merit(NamedTuple):
    """Compared field by field; more is better."""

    has_mmcv: bool  # compiling an old mmcv against a newer torch seldom ends well
    runs_fully: bool
    is_pinned_series: bool
    compiles_for_cards: bool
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


def merit(candidate: Candidate, request: Request, wish: MmcvWish | None, cudas: Sequence[str]) -> Merit:
    build, aim, project, facts = candidate.build, request.aim, request.project, request.facts
    steps = min(series_apart(build.torch, target) for target in aim.releases or (None,))
    compiles = project is None or project.cuda_source is not None
    return Merit(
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
    wish = mmcv_wish(request.project)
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
