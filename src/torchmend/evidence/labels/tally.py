"""What one file showed, and the sum over all of them in bounded memory."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from heapq import nsmallest

from torchmend.model.findings import Location
from torchmend.model.labels import LARGEST_VALUE, Bin, Flaw, Group, Instance, Source, Survey

MAX_COLOURS = 1_024


@dataclass
class Reading:
    path: str
    counts: Mapping[int, int] = field(default_factory=dict)
    uncounted: int = 0
    flaws: dict[Flaw, Instance] = field(default_factory=dict)  # the first of each
    format: str | None = None
    meant: Collection[int] | None = None  # None: every value
    colours: Collection[int] = ()
    categories: Collection[int] = ()
    compared: bool = False
    with_ignored: bool = False
    mostly_bright: bool = False
    first_row: tuple[bool, Instance] | None = None  # of a YOLO file, and whether all its rows are boxes

    def flag(self, flaw: Flaw, text: str, line: int | None = None) -> Reading:
        self.flaws.setdefault(flaw, Instance(Location(self.path, line), text))
        return self

    def count(self, labels: Mapping[int, int]) -> None:
        self.counts = {value: count for value, count in labels.items() if abs(value) <= LARGEST_VALUE}
        self.uncounted += sum(labels.values()) - sum(self.counts.values())


class Groups:
    """Keeps the first files by name, so the result does not depend on the order of a listing."""

    def __init__(self, named: int) -> None:
        self._named = named
        self._counts: Counter[Flaw] = Counter()
        self._first: dict[Flaw, list[Instance]] = defaultdict(list)

    def _trimmed(self, flaw: Flaw) -> list[Instance]:
        return nsmallest(self._named, self._first[flaw], key=lambda instance: instance.location.path)

    def add(self, flaws: Mapping[Flaw, Instance]) -> None:
        for flaw, instance in flaws.items():
            self._counts[flaw] += 1
            self._first[flaw].append(instance)
            if len(self._first[flaw]) > 2 * self._named:
                self._first[flaw] = self._trimmed(flaw)

    def result(self) -> dict[Flaw, Group]:
        return {
            flaw: Group(self._counts[flaw], tuple(self._trimmed(flaw)))
            for flaw in Flaw
            if flaw in self._counts
        }


def _unlike(kinds: Mapping[bool, Groups]) -> dict[Flaw, Group]:
    """If some files hold boxes and others hold longer rows, this returns the smaller group."""
    found = [kinds[boxes].result() for boxes in (True, False)]
    return min(found, key=lambda one: one[Flaw.UNLIKE].count) if all(found) else {}


def tally(source: Source, readings: Iterable[Reading], named: int) -> Survey:
    counts: Counter[int] = Counter()
    holders: Counter[int] = Counter()
    formats: Counter[str] = Counter()
    groups, kinds = Groups(named), {True: Groups(named), False: Groups(named)}
    meant: set[int] = set()
    colours: set[int] = set()
    categories: set[int] = set()
    files = uncounted = compared = with_ignored = mostly_bright = 0
    for reading in readings:
        files += 1
        counts.update(reading.counts)
        holders.update(reading.counts.keys())
        formats.update([reading.format] if reading.format else [])
        groups.add(reading.flaws)
        if reading.first_row:
            kinds[reading.first_row[0]].add({Flaw.UNLIKE: reading.first_row[1]})
        meant.update(reading.counts if reading.meant is None else reading.meant)
        categories.update(reading.categories)
        colours.update(reading.colours)
        if len(colours) > MAX_COLOURS:
            colours = set(nsmallest(MAX_COLOURS, colours))
        uncounted += reading.uncounted
        compared += reading.compared
        with_ignored += reading.with_ignored
        mostly_bright += reading.mostly_bright
    return Survey(
        source=source,
        files=files,
        histogram=tuple(
            Bin(value, counts[value], holders[value], source.scheme.standing(value))
            for value in sorted(counts)
        ),
        uncounted=uncounted,
        groups=groups.result() | _unlike(kinds),
        formats=dict(sorted(formats.items())),
        meant=frozenset(meant),
        colours=frozenset(colours),
        categories=frozenset(categories),
        compared=compared,
        with_ignored=with_ignored,
        mostly_bright=mostly_bright,
    )
