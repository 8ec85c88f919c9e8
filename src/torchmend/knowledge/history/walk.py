"""Follows a dotted name through aliases and base classes, in all releases at once."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple

from torchmend.knowledge.history.store import BASES, OPEN, OPENNESS, Store

MODULE, CLASS, FUNCTION, VALUE, FOREIGN = "mcfvx"
_DEEPEST = 40


class Thing(NamedTuple):
    """`place` is where it is defined, as `module:Name`. For a module or a class, that is its scope."""

    kind: str
    place: str
    detail: str = ""

    @property
    def dotted(self) -> str:
        return self.place.replace(":", ".")


@dataclass
class Found:
    """What a name is in each release, and, where it was not found, what that proves.

    `unlisted` is the part of `loose` where a name may have been there before the source first showed it.
    """

    things: dict[Thing, int] = field(default_factory=lambda: defaultdict(int))
    open: int = 0
    loose: int = 0
    unlisted: int = 0
    stubbed: int = 0
    listed: int = 0  # where its own scope is loose, and not only a base from another library

    @property
    def present(self) -> int:
        return reduce(or_, self.things.values(), 0)

    @property
    def unknown(self) -> int:
        """A name that leaves a loose list has gone. One that joins it is new only if it came as source.

        A list says nothing of a name that left before there was a list.
        """
        present = self.present
        if not present:
            return self.open | self.loose
        first = present & -present
        between = (1 << present.bit_length()) - first
        earlier = (first - 1) & (self.loose if self.stubbed & first else self.unlisted)
        gone = end = 1 << present.bit_length()
        while (self.open | self.listed) & end and not self.listed & (gone >> 1):
            end <<= 1
        return (self.open | self.loose & between | earlier | (end - gone)) & ~present

    def absorb(self, other: "Found") -> None:
        for thing, mask in other.things.items():
            self.things[thing] |= mask
        self.doubt_as(other)

    def doubt_as(self, other: "Found") -> None:
        self.open |= other.open
        self.loose |= other.loose
        self.unlisted |= other.unlisted
        self.stubbed |= other.stubbed
        self.listed |= other.listed


class Walker:
    """`never_has` says whether a class of another library is known to have always lacked a member.

    `forwards` rewrites the start of an old name to the name under which the library serves it at run time.
    """

    def __init__(
        self, store: Store, never_has: Callable[[str, str], bool], forwards: Mapping[str, str]
    ) -> None:
        self.store, self._never_has, self._forwards = store, never_has, forwards
        self._trail: list[tuple[str, str]] = []

    def find(self, dotted: str, mask: int | None = None) -> Found:
        top, _, rest = dotted.partition(".")
        mask = self.store.everywhere if mask is None else mask
        found = self._follow(top, rest, mask)
        for old, new in self._forwards.items():
            if match := re.match(rf"{old}(?!\w)", dotted):
                was = self._follow(top, rest, self.store.everywhere).present
                target = (match.expand(new) + dotted[match.end() :]).partition(".")[2]
                served = self._follow(top, target, mask & -(1 << was.bit_length()))
                if was:
                    found.absorb(served)
                else:  # Nothing says from which release the rule holds.
                    found.open |= served.present
        return found

    def referred(self, reference: str, mask: int) -> Found:
        module, _, rest = reference.partition(":")
        if not self.store.exists(module.partition(".")[0]) & mask:
            return Found({Thing(FOREIGN, reference): mask})
        direct = self.store.exists(module) & mask
        found = self._follow(module, rest, direct)
        if mask != direct:
            found.absorb(self.find(f"{module}.{rest}", mask & ~direct))
        return found

    def _follow(self, module: str, rest: str, mask: int) -> Found:
        found = Found()
        if mask := mask & self.store.exists(module):
            found.things[Thing(MODULE, module)] = mask
        for name in filter(None, rest.split(".")):
            step = Found(open=found.open, loose=found.loose, unlisted=found.unlisted)
            scopes = reduce(or_, (m for t, m in found.things.items() if t.kind in (MODULE, CLASS)), 0)
            for thing, where in found.things.items():
                if thing.kind in (MODULE, CLASS):
                    step.absorb(self.member(thing.place, name, where))
                else:
                    step.open |= where & ~scopes
            found = step
        return found

    def member(self, scope: str, name: str, mask: int) -> Found:
        found = Found()
        if (scope, name) in self._trail or len(self._trail) > _DEEPEST:
            found.open = mask
            return found
        self._trail.append((scope, name))
        try:
            self._own(found, scope, name, mask)
            if ":" in scope and (rest := mask & ~found.present):
                found.absorb(self.inherited(scope, name, rest))
        finally:
            self._trail.pop()
        rest = mask & ~found.present
        is_of_its_type = ":" in scope and name in ("mro", "register")  # from `type` and `ABCMeta`
        if is_of_its_type or (name.startswith("__") and name not in ("__version__", "__init__", "__new__")):
            found.open |= rest
        for level, where in self.store.facts(scope, OPENNESS).items():
            if level == OPEN:
                found.open |= where & rest
            else:
                found.loose |= where & rest
                found.listed |= where
                found.unlisted |= where & rest if ":" in scope else 0
        return found

    def _own(self, found: Found, scope: str, name: str, mask: int) -> None:
        place = f"{scope}.{name}" if ":" in scope else f"{scope}:{name}"
        for fact, where in self.store.facts(scope, name).items():
            if not (where := where & mask):
                continue
            if fact[0] == "s":
                found.stubbed |= where
                fact = fact[1:]
            if fact == "?":
                found.open |= where
            elif fact[0] == "=":
                target = self.referred(fact[1:] + name * fact.endswith(":"), where)
                bound = reduce(or_, (m for t, m in target.things.items() if t.kind != MODULE), 0)
                for thing, held in target.things.items():
                    if held := held & ~bound if thing.kind == MODULE else held:
                        found.things[thing] |= held
                if lost := where & ~target.present:
                    found.things[Thing(VALUE, place)] |= lost
            else:
                found.things[Thing(fact[0], f"{scope}.{name}" if fact == MODULE else place, fact[1:])] |= (
                    where
                )

    def bases(self, scope: str, mask: int) -> Iterator[tuple[Thing, int]]:
        """In each release they come in the order of the class statement."""
        for listed, where in self.store.facts(scope, BASES).items():
            for reference in listed.split(",") if where & mask else ():
                base = self.referred(reference, where & mask)
                classes = reduce(or_, (m for t, m in base.things.items() if t.kind == CLASS), 0)
                for thing, held in base.things.items():
                    if held := held if thing.kind == CLASS else held & ~classes:
                        yield thing, held
                if lost := where & mask & ~base.present:
                    yield Thing(VALUE, reference), lost

    def ancestors(self, scope: str, mask: int) -> dict[Thing, int]:
        found, waiting = defaultdict[Thing, int](int), [(scope, mask)]
        while waiting:
            for base, where in self.bases(*waiting.pop()):
                if base.kind == CLASS and where & ~found[base]:
                    waiting.append((base.place, where))
                found[base] |= where
        return found

    def inherited(self, scope: str, name: str, mask: int) -> Found:
        found = Found()
        for base, where in self.bases(scope, mask):
            if base.kind == CLASS:
                offered = self.member(base.place, name, where & ~found.open)
                self._override(found, offered)
                found.doubt_as(offered)
            elif base.kind == FOREIGN and self._never_has(base.dotted, name):
                found.loose |= where
            else:
                found.open |= where
        # A base that may have the name does not hide a later one that surely has it, but its signature may.
        if hidden := found.open & ~found.present:
            for base, where in self.bases(scope, hidden):
                if base.kind == CLASS and (has := self.member(base.place, name, where).present):
                    found.things[Thing(VALUE, f"{base.place}.{name}")] |= has
        return found

    def _override(self, found: Found, offered: Found) -> None:
        """An earlier base wins, unless a later one overrides what both of them inherit."""
        for thing, where in offered.things.items():
            if clash := where & found.present:
                above = self.ancestors(thing.place.rpartition(".")[0], clash)
                for rival in list(found.things):
                    found.things[rival] &= ~above.get(Thing(CLASS, rival.place.rpartition(".")[0]), 0)
                    if not found.things[rival]:
                        del found.things[rival]
            if where := where & ~found.present:
                found.things[thing] |= where
