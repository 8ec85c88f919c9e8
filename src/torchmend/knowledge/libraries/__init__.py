"""What is known about each library, read from the file `NAME.toml` in this folder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import rtoml
from msgspec.structs import replace

from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.knowledge.libraries.schema import Change, Library, Place, within
from torchmend.model.facts import Facts
from torchmend.model.versions import numbers

if TYPE_CHECKING:
    from torchmend.model.source import Mention  # `explain` needs no model of source code.


def read(path: Path) -> Library:
    """Every command starts by reading these files, and tomllib takes ten times as long as rtoml."""
    try:
        one = msgspec.convert(rtoml.loads(path.read_text("utf-8")), Library)
    except (rtoml.TomlParsingError, msgspec.ValidationError) as error:
        raise ValueError(f"{path.name}: {error}") from error
    return replace(one, name=path.stem, changes=tuple(replace(c, package=path.stem) for c in one.changes))


@cache
def all_libraries() -> dict[str, Library]:
    """torch and its family come first, and the rest follow by name."""
    paths = sorted(Path(__file__).parent.iterdir())
    found = {path.stem: read(path) for path in paths if path.suffix == ".toml"}
    return {name: found[name] for name in (*FAMILY, *found)}


@cache
def all_changes() -> tuple[Change, ...]:
    return tuple(change for one in all_libraries().values() for change in one.changes)


@cache
def change_named(api: str) -> Change | None:
    """A stored snapshot may name one that is no longer listed."""
    return next((change for change in all_changes() if change.api == api), None)


def change_of(mention: Mention) -> Change:
    return next(change for change in all_libraries()[mention.package].changes if change.api == mention.api)


@cache
def paired_in(place: Place) -> tuple[str, ...]:
    """The packages that are released for particular builds of torch."""
    return tuple(name for name, one in all_libraries().items() if place in one.paired_in)


@cache
def watched_in(place: Place) -> dict[str, str]:
    """The libraries whose versions some rule judges, by each lower-case spelling of their names."""
    return {
        spelling.lower(): one.name
        for one in all_libraries().values()
        if (one.changes or place in one.watched_in) and one.name != "python"
        for name in (*one.aliases, one.name)
        for spelling in (name, name.replace("-", "_"), name.replace("_", "-"))
    }


def missing(mentions: Iterable[Mention], facts: Facts) -> Iterator[Mention]:
    """The mentions of what the known releases lack."""
    for mention in mentions:
        version, _ = facts.version_of(mention.package)
        if not version or numbers(version) <= (0, 0, 0):
            continue
        change = change_of(mention)
        is_gone = mention.is_gone_from(version) and not within(version, change.spared)
        if (is_gone or version == change.also_in) and change.supplied_by not in facts.packages:
            yield mention
