"""Which releases of a library have this name?"""

from typing import NamedTuple

from torchmend.knowledge import history as tables
from torchmend.knowledge.history.library import History
from torchmend.knowledge.history.life import Life
from torchmend.model.errors import InputError
from torchmend.model.text import Text, shorten, some

_MOST = 80  # parameters; those that have gone come first


class Range(NamedTuple):
    first: str
    last: str
    requirement: str  # for pip


class NameHistory(NamedTuple):
    library: str
    name: str
    read: tuple[str, str]  # the first and the last release that the tables hold
    present: list[Range]
    is_certain: bool  # False where a release may have the name although its source does not show it
    in_version: bool | None  # None if no release was named, or the tables cannot tell
    successors: list[tuple[str, bool, list[Range]]]  # each with whether only the name has changed
    parameters: dict[str, list[Range]]  # those that came or went during its life


def _ranges(known: History, life: Life | None) -> list[Range]:
    spans = life.ranges if life else ()
    return [Range(one.first, one.last, known.name + one.requirement) for one in spans]


def _located(name: str) -> tuple[History, str]:
    """A bare name of a class or a function is looked for in every library."""
    if (known := tables.history_of(name)) and known.read:
        return known, name
    if (known := tables.history(name)) and known.read:
        return known, tables.imports_of(known.name)[0]
    homes = [tables.history(one) for one in tables.libraries_naming(name)]
    found = [(one, dotted) for one in homes if one for dotted in one.named(name)]
    if len({one.name for one, _ in found}) == 1:
        return min(found, key=lambda one: len(one[1]))
    if found:
        names = some([dotted for _, dotted in found], 6)
        raise InputError(Text("several libraries have that name, so give one of these: {names}", names=names))
    covered = [one for one in tables.libraries() if (known := tables.history(one)) and known.read]
    raise InputError(
        Text(
            "the tables do not know `{name}`; they cover {libraries}",
            name=shorten(name, 80),
            libraries=", ".join(covered),
        )
    )


def history_of(name: str, version: str | None = None) -> NameHistory:
    """`name` is dotted, as `transformers.AdamW`. Raises InputError if no library's table covers it."""
    known, dotted = _located(name.strip())
    life = known.presence(dotted)
    changed = {
        key: one.life for key, one in known.parameters(dotted).items() if one.life.ranges != life.ranges
    }
    return NameHistory(
        library=known.name,
        name=dotted,
        read=(known.read[0], known.read[-1]),
        present=_ranges(known, life),
        is_certain=not life.unknown,
        in_version=life.has(version) if version else None,
        successors=[(one.to, one.plain, _ranges(known, one.life)) for one in known.moves(dotted)[:3]],
        parameters={
            key: _ranges(known, changed[key])
            for key in sorted(changed, key=lambda key: changed[key].is_current)[:_MOST]
        },
    )
