"""Gathers the facts of many releases, and writes them as one library's file."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import or_

from packaging.version import Version

from torchmend.knowledge.history.releases import Release
from torchmend.knowledge.history.store import EXISTS, MODEL_TYPES, Facts, Store, pack

_MOST_CLASSES = 12


class Ledger:
    """It starts from the shipped file, so a release that was read once is never needed again."""

    def __init__(self, shipped: Store | None) -> None:
        self.read = list(shipped.read) if shipped else []
        self._scopes = defaultdict[str, Facts](dict, shipped.unpacked() if shipped else {})
        # Most scopes are the very same object in many releases, so they are gathered by identity and entered
        # once.
        self._waiting: dict[tuple[str, int], tuple[dict[str, str], int]] = {}
        self._latest: dict[tuple[str, str], dict[str, str]] = {}

    def add(self, version: str, scopes: Iterable[tuple[str, dict[str, str]]]) -> None:
        bit = 1 << len(self.read)
        self.read.append(version)
        for scope, names in scopes:
            if (scope, id(names)) not in self._waiting:
                slot = scope, next(iter(names), "")
                names = self._latest[slot] = self._latest[slot] if self._latest.get(slot) == names else names
            self._waiting[scope, id(names)] = (
                names,
                self._waiting.get((scope, id(names)), (names, 0))[1] | bit,
            )

    def scopes(self) -> dict[str, Facts]:
        for (scope, _), (names, mask) in self._waiting.items():
            facts = self._scopes[scope]
            for name, fact in (*names.items(), (EXISTS, "v")):
                if fact != "-":
                    masks = facts.setdefault(name.rstrip("/"), {})
                    masks[fact] = masks.get(fact, 0) | mask
        self._waiting.clear()
        return self._scopes

    def differing(self, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
        """The pairs of releases between which a public module, class or function came or went."""
        lives = {
            reduce(or_, masks.values())
            for scope, facts in self.scopes().items()
            if ":" not in scope and "._" not in scope
            for name, masks in facts.items()
            if name[0].isalpha() and any(fact[0] in "mcf" for fact in masks)
        }
        at = self.read.index
        return [(a, b) for a, b in pairs if any((life >> at(a) ^ life >> at(b)) & 1 for life in lives)]

    def packed(self, keep: Iterable[str], releases: list[Release]) -> bytes:
        read = sorted(keep, key=Version)
        places, moved = [self.read.index(version) for version in read], dict[int, int]()

        def reordered(mask: int) -> int:
            if mask not in moved:
                moved[mask] = sum((mask >> old & 1) << new for new, old in enumerate(places))
            return moved[mask]

        scopes = {}
        for scope, facts in self.scopes().items():
            kept = {
                name: masks
                for name, old in facts.items()
                if (masks := {fact: new for fact, mask in old.items() if (new := reordered(mask))})
            }
            if kept:
                scopes[scope] = kept
        return pack(read, releases, scopes, _homes(scopes))


def _homes(scopes: dict[str, Facts]) -> dict[str, set[str]]:
    """A name is at home where it is defined, and in a package that passes it on from the same library."""
    in_modules, in_classes = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for scope, facts in scopes.items():
        if ":" in scope:
            for name, masks in facts.items():
                if name[0].isalpha() and any(fact[0] == "f" for fact in masks):
                    in_classes[name].add(scope)
        elif scope != MODEL_TYPES:
            is_package = any("m" in masks for masks in facts.values())
            own = re.compile(rf"s?(?:[mcfv]|={scope.partition('.')[0]}\b)" if is_package else "s?[mcfv]")
            for name, masks in facts.items():
                if name.isidentifier() and not name.startswith("__") and any(map(own.match, masks)):
                    in_modules[name].add(scope)
    for name, classes in in_classes.items():
        if len(classes) <= _MOST_CLASSES:
            in_modules[name] |= classes
    return in_modules
