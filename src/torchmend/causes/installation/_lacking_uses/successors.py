"""What takes the place of a use that a release lacks, and whether that is the same thing."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from torchmend.causes.installation._lacking_uses.faults import Fault
from torchmend.knowledge.history import Move, history_of
from torchmend.knowledge.import_names import is_standard, supplier_of
from torchmend.knowledge.needs import is_method
from torchmend.model.findings import Location
from torchmend.model.source import Mend, Source
from torchmend.model.spot import Spot
from torchmend.model.text import Text
from torchmend.model.usage import Edit, Keywords, Moved, Renamed

_MOST_BESIDE = 100
_ANYWHERE = Spot(Location(""), 0, 0, "")
_NAMESAKE = Text("it is a likely successor, whose arguments, defaults or results may differ")
_PRIVATE = Text("the new name is private to the library, which may change it in any release")
_REFUSED = Text("the new one does not take these arguments")


class Successor(NamedTuple):
    edit: Edit
    risk: str = ""

    def __str__(self) -> str:
        if isinstance(self.edit, Keywords):
            return ", ".join(f"{name}=" for name in self.edit.names)
        return self.edit.new + "=" * isinstance(self.edit, Renamed)


def _is_there(move: Move, rest: str, fault: Fault) -> bool:
    known, version = fault.installed.known, fault.installed.judged_as
    if move.life:
        return bool(move.life.has(version)) and known.may_have(move.to + rest, version)
    other = history_of(move.to)
    is_had = is_standard(move.to, None) or supplier_of(move.to) is not None
    return is_had and (other is None or other.may_have(move.to + rest, other.read[-1]))


def _moved(fault: Fault) -> Iterator[Successor]:
    """A module that moved whole is followed first, so that the name inside it stays the same."""
    known, parts = fault.installed.known, fault.use.name.split(".")
    for count in range(fault.need.name.count(".") + 1, len(parts) + 1):
        old, rest = ".".join(parts[:count]), "".join(f".{part}" for part in parts[count:])
        for move in (one for one in known.moves(old) if _is_there(one, rest, fault)):
            other = history_of(move.to)
            is_module = bool(other.module_life(move.to)) if other else "." not in move.to
            if len(old) <= len(fault.use.module) and move.life and not is_module:
                continue
            inner = known.moves(old + rest) if rest and known.module_life(old) else []
            is_plain = move.plain and (not inner or _has_plain(inner, move.to + rest, fault))
            risk = "" if is_plain else _NAMESAKE
            if "._" in move.to and "._" not in old:
                risk = risk or _PRIVATE
            passed, version = fault.use.passed, fault.installed.judged_as
            if passed and move.life and known.takes(move.to + rest, *passed).has(version) is False:
                risk = _REFUSED
            yield Successor(Moved(old, move.to, is_module), risk)


def _has_plain(moves: list[Move], name: str, fault: Fault) -> bool:
    """Whether `name` is, perhaps under another of its names, a plain successor."""
    known = fault.installed.known
    homes = set(known.definitions(name)[:1])
    return any(one.plain and homes == set(known.definitions(one.to)[:1]) for one in moves)


def _renamed(fault: Fault) -> Iterator[Successor]:
    """A successor with another default probably takes other values too, so the old value cannot stay."""
    known, version, (_, name, old, life) = fault.installed.known, fault.installed.judged_as, fault.need
    move = known.renamed(name, old)
    is_free = move and fault.use.passed and move.to not in fault.use.passed.keywords
    if not (move and is_free and move.life and move.life.has(version)):
        return
    span = life.nearest(version)
    before, after = span and known.signature(name, span.first), known.signature(name, version)
    if move.plain or (
        before and after and dict(before.defaults).get(old) == dict(after.defaults).get(move.to)
    ):
        yield Successor(Renamed(old, move.to), "" if move.plain else _NAMESAKE)


def _by_keyword(fault: Fault) -> Iterator[Successor]:
    """The arguments that are now keyword-only keep the meaning that they last had by position."""
    known, version, passed = fault.installed.known, fault.installed.judged_as, fault.use.passed
    span = fault.need.life.nearest(version)
    old, new = span and known.signature(fault.need.name, span.last), known.signature(fault.need.name, version)
    if not (passed and passed.is_whole and old and new and passed.positional <= len(old.positional)):
        return
    if is_method(known, fault.need.name):
        return
    kept = len(new.positional)
    names = old.positional[kept : passed.positional]
    if new.keywords.issuperset(names) and set(names).isdisjoint((*passed.keywords, *new.positional)):
        risk = "" if old.positional[:kept] == new.positional else _NAMESAKE
        yield Successor(Keywords(kept, names), risk)


@cache
def _successor(fault: Fault) -> Successor | None:
    find = {"name": _moved, "keyword": _renamed, "positional": _by_keyword}.get(fault.need.kind)
    found = list(find(fault)) if find and fault.need.is_known and not fault.is_too_old else []
    return min(found, key=lambda one: (bool(one.risk), one.risk is not _PRIVATE), default=None)


def successor_of(fault: Fault) -> Successor | None:
    """The first that is the same thing, or else the likeliest."""
    return _successor(fault._replace(use=fault.use._replace(spot=_ANYWHERE)))


def _all_follow(fault: Fault, successor: Successor, source: Source) -> bool:
    """Whether every name that the file imports from this module moves with it, and as safely."""
    use = fault.use
    beside = (
        one
        for one in source.usage().imports[use.package]
        if one.module == use.module and one.spot.location.path == use.spot.location.path
    )
    return all(successor_of(fault._replace(use=one)) == successor for one in islice(beside, _MOST_BESIDE))


def mend_of(fault: Fault, successor: Successor | None, source: Source) -> Mend | None:
    if successor is None:
        return None
    edit, use = successor.edit, fault.use
    is_shared = isinstance(edit, Moved) and len(edit.old) <= len(use.module) < len(use.name)
    if isinstance(edit, Moved) and is_shared and not _all_follow(fault, successor, source):
        edit = Moved(use.name, edit.new + use.name[len(edit.old) :], is_module=False)
    mend = source.edit(use, edit)
    return mend and mend._replace(risk=successor.risk or mend.risk)
