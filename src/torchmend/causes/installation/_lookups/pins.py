"""Which releases of a library cure a fault, install here, and agree with the packages beside them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torchmend.knowledge import history
from torchmend.knowledge.cuda import builds
from torchmend.knowledge.history import History, Release
from torchmend.knowledge.history.releases import platform_of
from torchmend.knowledge.import_names import normalised, supplier_named
from torchmend.model.facts import Facts, Trust
from torchmend.model.findings import Frame, Help
from torchmend.model.versions import major_minor, numbers

_OF_ITS_TIME = timedelta(days=365)


class Skew(NamedTuple):
    """The code and the installed release of a package do not agree."""

    package: str
    lower: str  # The two clauses bound the releases in which the code works. Either may be empty.
    upper: str
    is_too_new: bool
    turn: str  # the release that made the change
    user: str = ""  # the other installed package in which the failing line lies, by its import
    edits: tuple[Help, ...] = ()  # for the failing line
    restore: tuple[str, str] | None = None  # the old name, and what can be put back under it
    frames: tuple[Frame, ...] = ()
    pin_as: str = ""
    supplied_by: str = ""
    can_be_pinned: bool = True


def shown(package: str) -> str:
    """The name as its makers spell it."""
    supplier = supplier_named(package)
    return (
        supplier.distribution
        if supplier and normalised(supplier.distribution) == normalised(package)
        else package
    )


def version_of(facts: Facts, package: str) -> tuple[str | None, str]:
    """As `Facts.version_of`, in any spelling, and with twins such as the headless OpenCV."""
    supplier = supplier_named(package)
    names = supplier.distributions if supplier else (normalised(package),)
    return facts.version_of(next((one for one in facts.packages if normalised(one) in names), package))


def release_of(library: History, version: str) -> Release | None:
    wanted = (*numbers(version), 0, 0)[:3]
    return next(
        (one for one in reversed(library.releases) if (*numbers(one.version), 0, 0)[:3] == wanted), None
    )


def date_of(library: History, version: str) -> date | None:
    """When the first release at or after `version` came out."""
    later = [one.date for one in library.releases if (*numbers(one.version), 0) >= numbers(version)]
    return min(later, default=None)


@cache
def _is_pure(library: History) -> bool:
    return all(wheel == "any" for one in library.releases for wheel in one.wheels)


def installable(
    library: History, releases: Iterable[Release], facts: Facts, python: str | None = None
) -> list[Release]:
    """Those that need no compiler on that Python, or else on the user's."""
    python = python or facts.python
    if not python or len(numbers(python)) < 2:
        return list(releases)
    platform = platform_of(facts)
    return [
        one
        for one in releases
        if one.allows(python)
        and (_is_pure(library) or numbers(python) < (3,) or one.has_wheel(python, platform))
    ]


def asks(release: Release, package: str) -> SpecifierSet | None:
    """What it requires of a package on every platform. None if it does not require it."""
    # Importing packaging's parser of requirements would make a short log a fifth slower.
    for line in release.requirements or ():
        found = re.match(r"([\w.-]+)\s*(?:\[[^\]]*\])?\s*\(?([^();]*)\)?\s*(;?)", line)
        if found and normalised(found[1]) == normalised(package):
            with suppress(InvalidSpecifier):
                return SpecifierSet("" if found[3] else found[2])
    return None


def accepts(release: Release, package: str, versions: Iterable[str]) -> bool:
    wanted = asks(release, package)
    return wanted is None or any(wanted.contains(one, prereleases=True) for one in versions)


def known_torch(facts: Facts) -> str:
    """The installed torch, if it is known well enough to be held in place."""
    is_exact = bool(facts.torch) and facts.torch == ".".join(map(str, numbers(facts.torch or "")[:3]))
    is_whole = is_exact and len(numbers(facts.torch or "")) == 3
    return (facts.torch or "") if is_whole and facts.firm("torch", Trust.INSTALLED) else ""


def within(library: History | None, clauses: str) -> list[Release]:
    wanted = SpecifierSet(clauses)
    return [one for one in library.releases if one.version in wanted] if library else []


def of_its_time(library: History | None, lower: str, upper: str, facts: Facts) -> str:
    """A bound for an upgrade. The newest release may have lost other names, or need another torch."""
    releases = within(library, ",".join(filter(None, (lower, upper))))
    if not (library and releases):
        return upper
    first = (installable(library, releases, facts) or releases)[0]
    for one in releases[releases.index(first) :]:
        if numbers(one.version)[0] > numbers(first.version)[0] > 0:
            return f"<{numbers(one.version)[0]}"
        if one.date > first.date + _OF_ITS_TIME and major_minor(one.version) != major_minor(first.version):
            return f"<{major_minor(one.version)}"
    return upper


def clauses(skew: Skew, facts: Facts) -> str:
    upper = skew.upper
    if not skew.is_too_new and skew.package != history.PYTHON:
        upper = of_its_time(history.history(skew.package), skew.lower, upper, facts)
    return ",".join(filter(None, (skew.lower, upper)))


def requirement(skew: Skew, facts: Facts) -> str:
    """It names the twin that is installed, since two of them would overwrite each other."""
    name = version_of(facts, skew.package)[1].removeprefix("packages.")
    return f"{skew.pin_as or name}{clauses(skew, facts)}"


def nearest_python(library: History, releases: list[Release], facts: Facts) -> str | None:
    own = numbers(facts.python or "")[1] if numbers(facts.python or "") >= (3, 0) else 0
    pythons = (f"3.{minor}" for minor in sorted(range(6, 15), key=lambda minor: abs(minor - own)))
    return next((python for python in pythons if installable(library, releases, facts, python)), None)


def kept(
    facts: Facts, package: str, chosen: Release | None, needs_torch: bool, python: str | None = None
) -> list[str]:
    """What the same command must name, so that the installer leaves a working torch and NumPy in place."""
    torch = known_torch(facts)
    words = [f"torch=={torch}"] if torch and needs_torch else []
    has_numpy_1 = facts.packages.get("numpy", "").startswith("1.") or (
        torch and builds.needs_numpy_1(torch, facts.system)
    )
    needs_numpy_1 = chosen and chosen.needs_numpy_1
    is_possible = numbers(python or facts.python or "3") < (3, 13) and package != "numpy"
    if (
        is_possible
        and (needs_numpy_1 or has_numpy_1)
        and (not chosen or accepts(chosen, "numpy", ["1.26.4", "1.21.6"]))
    ):
        words.append("numpy<2")
    return words


def displaced(facts: Facts, package: str, releases: list[Release]) -> Iterator[str]:
    """Requirements for the installed packages that accept none of these releases, and so must move too."""
    versions = [one.version for one in releases]
    for name, version in facts.packages.items():
        library = history.history(name) if name not in builds.FAMILY else None
        current = release_of(library, version) if library else None
        if not (library and current and versions) or accepts(current, package, versions):
            continue
        others = [
            one for one in installable(library, library.releases, facts) if asks(one, package) is not None
        ]
        agreeing = [one for one in others if accepts(one, package, versions)]
        if nearest := min(agreeing, key=lambda one: abs(one.date - current.date), default=None):
            yield f"{name}=={nearest.version}"
