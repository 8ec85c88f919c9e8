"""When each module, name, method and parameter of the popular libraries came and went, as read from their
releases.

`scripts/refresh_history.py` writes the files in `data/`. Nothing is loaded until it is asked for, and then
one library at a time.
"""

from datetime import date
from functools import cache
from pathlib import Path

import msgspec

from torchmend.knowledge.history.library import PYTHON, History
from torchmend.knowledge.history.life import Life, Span
from torchmend.knowledge.history.moves import Move
from torchmend.knowledge.history.releases import Release
from torchmend.knowledge.history.sieve import may_hold
from torchmend.knowledge.history.signatures import Parameter, Signature
from torchmend.knowledge.import_names import normalised

__all__ = ["PYTHON", "History", "Life", "Move", "Parameter", "Release", "Signature", "Span"]

DATA = Path(__file__).with_name("data")


class Entry(msgspec.Struct, omit_defaults=True):
    refreshed: date
    imports: list[str]
    aliases: list[str] = []
    forwards: dict[str, str] = {}


@cache
def _index() -> dict[str, Entry]:
    return msgspec.json.decode((DATA / "index.json").read_bytes(), type=dict[str, Entry])


@cache
def _owners() -> dict[str, str]:
    return {module: name for name, entry in reversed(_index().items()) for module in entry.imports}


def libraries() -> tuple[str, ...]:
    """The canonical names of the distributions that have a history, and `python`.

    A few have only their releases, and an empty `History.read`.
    """
    return tuple(_index())


def imports_of(library: str) -> list[str]:
    return _index()[library].imports


def spellings() -> dict[str, str]:
    """The library of each distribution, twins included."""
    return {one: name for name, entry in _index().items() for one in (*entry.aliases, name) if name != PYTHON}


def tables_date() -> date:
    """The day up to which every library's releases are known."""
    return min(entry.refreshed for entry in _index().values())


def library_of(module: str) -> str | None:
    """Whose history covers this dotted import, by its canonical name.

    It is `python` for the standard library.
    """
    parts = module.split(".")
    return _owners().get(parts[0]) or _owners().get(".".join(parts[:2]))


def libraries_naming(word: str) -> tuple[str, ...]:
    """The libraries in which `History.named` finds a class, function or `Class.method`.

    It opens few others.
    """
    first = word.partition(".")[0]
    return tuple(name for name in _index() if may_hold(_sieves()[name], first) and _load(name).named(word))


@cache
def _sieves() -> dict[str, bytes]:
    return msgspec.msgpack.decode((DATA / "sieves.msgpack").read_bytes(), type=dict[str, bytes])


def history(distribution: str) -> History | None:
    """By any spelling of its name, or that of a twin such as `opencv-python-headless`."""
    wanted = normalised(distribution)
    return next((_load(name) for name, entry in _index().items() if wanted in (name, *entry.aliases)), None)


def history_of(dotted: str) -> History | None:
    """That of the library which supplies an import."""
    library = library_of(dotted)
    return _load(library) if library else None


@cache
def _load(name: str) -> History:
    return History(name, (DATA / f"{name}.bin").read_bytes(), never_has, _index()[name].forwards)


_asking: set[tuple[str, str]] = set()


@cache
def never_has(owner: str, member: str) -> bool:
    """Whether no release shows this member on a class.

    The classes of two libraries may derive from each other.
    """
    library = library_of(owner)
    if library is None or (owner, member) in _asking or member == "__init__" or not member.isidentifier():
        return False
    _asking.add((owner, member))
    try:
        return bool(_load(library).life(owner)) and not _load(library).life(f"{owner}.{member}")
    finally:
        _asking.remove((owner, member))
