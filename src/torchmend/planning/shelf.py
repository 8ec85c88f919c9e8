"""The releases of a library in the history that one Python can install, and what each of them requires."""

import datetime
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchmend.knowledge.history import Release, history
from torchmend.knowledge.import_names import normalised
from torchmend.knowledge.installing import lore
from torchmend.planning.wishes import holds, marker_values


class Item(NamedTuple):
    name: str
    version: str
    date: datetime.date
    installs: bool  # on this Python, without compiling
    requirements: tuple[str, ...]
    needs_numpy_1: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


_version = cache(Version)


@cache
def accepts(specifier: str, version: str) -> bool:
    return SpecifierSet(specifier).contains(_version(version), prereleases=True)


@cache
def items(name: str, python: str = "", platform: str = "") -> tuple[Item, ...]:
    """Oldest first. Empty for a library outside the tables. Without a Python, every release installs."""
    releases = found.releases if (found := history(name)) else ()
    has_compiled_code = any(wheel != "any" for one in releases for wheel in one.wheels)

    def installs(one: Release) -> bool:
        return (
            one.has_wheel(python, platform)
            if has_compiled_code and "any" not in one.wheels
            else one.allows(python)
        )

    return tuple(
        Item(
            name,
            one.version,
            one.date,
            not python or installs(one),
            one.requirements or (),
            one.needs_numpy_1,
        )
        for one in releases
    )


def at_date(name: str, day: datetime.date) -> str | None:
    """The highest release that was out on that day."""
    return next((one.version for one in reversed(items(name)) if one.date <= day), None)


@cache
def _requirement(text: str) -> Requirement | None:
    try:
        return Requirement(text)
    except InvalidRequirement:
        return None


def is_malformed(item: Item) -> bool:
    """Installers once took such requirements as `PyYAML>=5.1.*`, and now refuse the release."""
    return not all(map(_requirement, item.requirements))


@cache
def _parsed(text: str, python: str, platform: str) -> tuple[str, str] | None:
    one = _requirement(text)
    if one is None or (one.marker and not holds(one.marker, marker_values(python, platform))):
        return None
    return normalised(one.name), str(one.specifier)


@cache
def demands(item: Item, python: str, platform: str) -> Mapping[str, str]:
    """The specifier for each package that it needs."""
    found: dict[str, str] = {}
    for text in item.requirements:
        if pair := _parsed(text, python, platform):
            found[pair[0]] = ",".join(filter(None, (found.get(pair[0]), pair[1])))
    return found


@cache
def undeclared(item: Item) -> Mapping[str, str]:
    """Likewise for what it breaks with, whether or not it needs that package."""
    rows = lore().undeclared.get(item.name, {})
    texts = (
        Requirement(text) for releases, row in rows.items() if accepts(releases, item.version) for text in row
    )
    found: dict[str, str] = {}
    for one in texts:
        found[one.name] = ",".join(filter(None, (found.get(one.name), str(one.specifier))))
    return {"numpy": "<2"} | found if item.needs_numpy_1 else found
