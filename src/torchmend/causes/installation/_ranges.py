"""The requirement that installs a release which suits the code, this Python and this torch."""

from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchmend.knowledge.cuda import builds
from torchmend.knowledge.history import History, Life, Release, Span
from torchmend.knowledge.history.releases import platform_of
from torchmend.model.facts import Facts


def requirements_of(release: Release) -> Iterator[Requirement]:
    """Those that hold on every platform."""
    for line in release.requirements or ():
        try:
            if ";" not in line:
                yield Requirement(line)
        except InvalidRequirement:
            continue


def _installs(release: Release, facts: Facts) -> bool:
    platform = platform_of(facts)
    if facts.python and not release.has_wheel(facts.python, platform):
        return False
    on_torch = (one.specifier for one in requirements_of(release) if one.name == "torch")
    return not facts.torch or all(one.contains(facts.torch, prereleases=True) for one in on_torch)


def newest_in(known: History, span: Span, facts: Facts, wanted: str = "") -> Release | None:
    """The newest release of a range that installs here without compiling, and leaves torch as it is."""
    accepted = SpecifierSet(span.requirement) & wanted
    inside = (one for one in reversed(known.releases) if Version(one.version) in accepted)
    return next((one for one in inside if _installs(one, facts)), None)


def installable_span(known: History, life: Life, facts: Facts, near: str | None = None) -> Span | None:
    """Of the ranges that can be installed here, the nearest to the release `near`, or else the newest."""
    spans = filter(None, (life.nearest(near), *reversed(life.ranges)))
    return next((span for span in spans if newest_in(known, span, facts)), None)


def keeping_torch(facts: Facts) -> list[str]:
    """Pins that stop an installer from replacing torch, or the NumPy that it was built for."""
    torch = facts.torch or ""
    numpy = facts.packages.get("numpy", "1")
    needs_old_numpy = torch and numpy.startswith("1") and builds.needs_numpy_1(torch, facts.system)
    return [f"torch=={torch}"] * bool(torch) + ["numpy<2"] * bool(needs_old_numpy)
