"""Chooses a release of each library in the history, so that they agree with the code, torch and each other.

Libraries are settled one at a time, each before those that it requires, and a release is taken only if
all that it requires can still be had. The installer does the full search, within the ranges given here.
"""

import datetime
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from torchmend.knowledge.history import history
from torchmend.knowledge.installing import lore, ready_date
from torchmend.model.needs import CodeDate, Package
from torchmend.model.plan import Choice
from torchmend.model.text import Text
from torchmend.model.versions import major_minor, numbers
from torchmend.planning import shelf
from torchmend.planning.shelf import Item, accepts
from torchmend.planning.used import UsedByName

_LAG = datetime.timedelta(days=270)  # how long a release keeps working with new releases of what it requires
_DEPTH = 3


@dataclass(frozen=True, kw_only=True)
class Ground:
    """What is settled before the libraries are."""

    python: str
    platform: str
    fixed: Mapping[str, str]  # the releases of torch, its companions and the packages tied to it
    caps: Sequence[Choice]
    used: UsedByName
    date: CodeDate | None
    installed: Mapping[str, str]
    hints: Mapping[str, str]  # versions from a frozen list, for what is only installed along the way

    @property
    def era(self) -> datetime.date | None:
        """The code's date, or else the first at which packages had wheels for this Python."""
        return max(self.date.day, ready_date(self.python)) if self.date else None


def _is_pin(specifier: str) -> bool:
    return specifier.startswith("==")


class _Chooser:
    def __init__(self, wishes: Sequence[Package], ground: Ground) -> None:
        self.ground = ground
        self.wishes = {one.name: one for one in wishes}
        self.limits: dict[str, list[tuple[str, str]]] = {}  # for each library: specifier, and reason
        self.chosen: dict[str, Item] = {}
        self.latest: dict[str, datetime.date] = {}  # set by an old release that requires the library
        self._obstacles: dict[tuple[Item, int], str] = {}
        for cap in ground.caps:
            self.limits.setdefault(cap.name, []).append((cap.value, cap.reason))

    def items(self, name: str) -> tuple[Item, ...]:
        return shelf.items(name, self.ground.python, self.ground.platform)

    def demands(self, item: Item) -> Mapping[str, str]:
        return shelf.demands(item, self.ground.python, self.ground.platform)

    def ranges(self, item: Item) -> Iterator[tuple[str, str, str]]:
        """Each package whose release matters to this one, with the specifier and a sentence about it."""
        for name, specifier in self.demands(item).items():
            yield name, specifier, Text("{release} requires `{needs}`", release=item, needs=name + specifier)
        for name, specifier in shelf.undeclared(item).items():
            yield (
                name,
                specifier,
                Text("{release} only works with `{needs}`", release=item, needs=name + specifier),
            )

    def obstacle(self, item: Item, depth: int = _DEPTH) -> str:
        """Why this release cannot be had. Empty if it can."""
        if (item, depth) not in self._obstacles:
            self._obstacles[item, depth] = next(self._all_obstacles(item, depth), "")
        return self._obstacles[item, depth]

    def _all_obstacles(self, item: Item, depth: int) -> Iterator[str]:
        if not item.installs:
            yield Text("{release} has no wheel for Python {python}", release=item, python=self.ground.python)
        if shelf.is_malformed(item):
            yield Text("installers refuse the metadata of {release}", release=item)
        bundled = lore().bundled_from.get(item.name, "0")
        if self.ground.platform.startswith("linux") and numbers(item.version) < numbers(bundled):
            yield Text("{release} needs a system library that later wheels bring along", release=item)
        yield from (why for limit, why in self.limits.get(item.name, ()) if not accepts(limit, item.version))
        for name, specifier, why in self.ranges(item) if depth else ():
            if not specifier:
                continue
            if name in self.ground.fixed or name in self.chosen:
                version = self.ground.fixed.get(name) or self.chosen[name].version
                if not accepts(specifier, version):
                    yield why
            else:
                inside = [one for one in reversed(self.items(name)) if accepts(specifier, one.version)]
                if inside and all(self.obstacle(one, depth - 1) for one in inside):
                    yield Text("{needs}, and {but}", needs=why, but=self.obstacle(inside[0], depth - 1))

    def _day(self, name: str) -> datetime.date | None:
        if name in lore().steady:
            return None
        date = self.ground.date
        day = date.day if date and name in lore().brittle else self.ground.era
        return min(filter(None, (day, self.latest.get(name))), default=None)

    def _by_preference(self, name: str, among: Sequence[Item], asked: str) -> list[Item]:
        """What was asked for or is installed, then the releases nearest to that, or else to the date."""
        own = self.ground.installed.get(name) if not _is_pin(asked) else None
        hint = asked if _is_pin(asked) else f"=={own}" if own else self.ground.hints.get(name, "")
        named = [one for one in self.items(name) if _is_pin(hint) and accepts(hint, one.version)]
        day = self._day(name)
        then = named or [one for one in self.items(name) if day is None or one.date <= day]
        top = self.items(name).index(then[-1]) if then else -1
        early = set(self.items(name)[: top + 1])
        older, newer = (
            [one for one in reversed(among) if one in early],
            [one for one in among if one not in early],
        )
        if not named:
            return older + newer
        return [one for one in older if one in named] + newer + [one for one in older if one not in named]

    def choose(self, name: str) -> Item | None:
        """The project's own word counts before the names that the code uses."""
        asked = self.wishes[name].specifier if name in self.wishes else ""
        inside = [one for one in self.items(name) if accepts(asked, one.version)]
        used = self.ground.used.of(name)
        tests = [*([used, used.surely] if used else []), None]
        for among, near in ((inside, asked), (self.items(name), f"=={inside[-1].version}")):
            for test in tests:
                working = [one for one in among if test is None or test.allows(one.version)]
                if found := next(
                    (one for one in self._by_preference(name, working, near) if not self.obstacle(one)), None
                ):
                    return found
        return None

    def settle(self, item: Item) -> None:
        self.chosen[item.name] = item
        self._obstacles.clear()
        is_pinned = item.name in self.wishes and _is_pin(self.wishes[item.name].specifier)
        is_old = item != self.items(item.name)[-1] and (is_pinned or item.name in lore().brittle)
        for name, specifier, why in self.ranges(item):
            self.limits.setdefault(name, []).append((specifier, why))
            if is_old:
                self.latest[name] = min(self.latest.get(name, datetime.date.max), item.date + _LAG)

    def heed(self, wish: Package) -> Iterator[str]:
        """Holds libraries to what a package outside the tables is known to need, and names them."""
        version = wish.specifier[2:].removesuffix(".*") if _is_pin(wish.specifier) else "9999"
        for name, specifier in shelf.undeclared(
            Item(wish.name, version.partition(",")[0], datetime.date.max, True, ())
        ).items():
            if any(one.installs and accepts(specifier, one.version) for one in self.items(name)):
                why = Text(
                    "{release} only works with `{needs}`", release=wish.requirement, needs=name + specifier
                )
                self.limits.setdefault(name, []).append((specifier, why))
                yield name

    def narrow(self, name: str) -> bool:
        """Lets others see the range that a library must stay in. False if the project's own cannot hold."""
        wish, used = self.wishes.get(name), self.ground.used.of(name)
        if (item := self.choose(name)) is None or (wish and not accepts(wish.specifier, item.version)):
            return False
        if wish and wish.specifier:
            why = Text("{place} asks for `{pin}`", place=wish.location, pin=wish.requirement)
            self.limits.setdefault(name, []).append((wish.specifier, why))
        later = (one.version for one in self.items(name)[self.items(name).index(item) :])
        if (
            used
            and used.allows(item.version)
            and (gone := next((v for v in later if not used.allows(v)), None))
        ):
            self.limits.setdefault(name, []).append((f"<{gone}", used.reason_against(gone)))
        self._obstacles.clear()
        return True

    def next_of(self, waiting: Sequence[str]) -> str:
        """One that nothing else which waits requires.

        The newest release of a steady library must not pull others away from the code's date, so it waits.
        """
        among = [name for name in waiting if name not in lore().steady] or waiting
        required = {one for name in among for one in self._may_require(name)}
        return next((name for name in among if name not in required), among[0])

    def _may_require(self, name: str, depth: int = 2) -> set[str]:
        releases = self.items(name)
        some = (releases[len(releases) // 2], releases[-1]) if releases and depth else ()
        found = {one for item in some for one in self.demands(item) if one not in self.ground.fixed}
        return found.union(*(self._may_require(one, depth - 1) for one in found)) - {name}

    def _ceiling(self, item: Item, asked: str) -> tuple[str, str]:
        """The bound that keeps an installer from later releases, and its reason unless that is the date."""
        releases, used = self.items(item.name), self.ground.used.of(item.name)
        is_dated = self._day(item.name) is not None and self.ground.installed.get(item.name) != item.version
        for later in releases[releases.index(item) + 1 :]:
            if not (later.installs and accepts(asked, later.version)):
                continue
            is_next_series = numbers(later.version)[:2] != numbers(item.version)[:2]
            bound = "<" + (major_minor(later.version) if is_next_series else later.version)
            bound = re.sub(r"^(<\d+)\.0$", r"\1", bound)
            if used and used.allows(item.version) and not used.allows(later.version):
                return bound, used.reason_against(later.version)
            if why := self.obstacle(later):
                return bound, why
            if is_dated and is_next_series:
                return bound, ""
        return "", ""

    def package(self, item: Item) -> Package:
        """Call it before the item is settled, since its own choice is no reason for anything."""
        wish = replace(self.wishes.get(item.name, Package(name=item.name)), version=item.version)
        if not accepts(wish.specifier, item.version):
            asked = [one for one in self.items(item.name) if accepts(wish.specifier, one.version)]
            return replace(wish, specifier=f"=={item.version}", reason=self.obstacle(asked[-1]))
        ceiling, reason = self._ceiling(item, wish.specifier)
        if _is_pin(wish.specifier) and not reason:
            return wish
        clauses = [one for one in wish.specifier.split(",") if not (ceiling and one.startswith("<"))]
        used, own = self.ground.used.of(item.name), self.ground.installed.get(item.name)
        if used and own and numbers(own) < numbers(item.version) and not used.allows(own):
            clauses, reason = [*clauses, f">={item.version}"], used.reason_against(own)
        return replace(wish, specifier=",".join(filter(None, [*clauses, ceiling])), reason=reason)

    def is_implied(self, package: Package, found: Iterable[Package]) -> bool:
        """Whether a pin's own requirement holds it just as well. Within a range, the installer may pick a
        release that requires less.
        """
        pinned = (one for one in found if _is_pin(one.specifier) and one.name in self.chosen)
        ranges = [self.demands(self.chosen[one.name]).get(package.name, "") for one in pinned]
        left = (one for one in self.items(package.name) if all(accepts(each, one.version) for each in ranges))
        return all(accepts(package.specifier, one.version) for one in left)

    def is_known(self, name: str) -> bool:
        """Whether the tables hold a release of what is asked for."""
        asked = self.wishes[name].specifier if name in self.wishes else ""
        is_elsewhere = name in self.ground.fixed or (name in self.wishes and self.wishes[name].address)
        return not is_elsewhere and any(accepts(asked, one.version) for one in self.items(name))


def choose(wishes: Sequence[Package], ground: Ground) -> tuple[list[Package], datetime.date | None]:
    """The wishes with their ranges, then what they bring along that needs one; and the last release day."""
    chooser = _Chooser(wishes, ground)
    limited = [name for wish in wishes if not chooser.items(wish.name) for name in chooser.heed(wish)]
    # torch works with NumPy's arrays without requiring it, and torchvision brings Pillow.
    along = ["numpy", *["pillow"] * ("torchvision" in ground.fixed), *limited]
    waiting = [
        name for name in dict.fromkeys([*(one.name for one in wishes), *along]) if chooser.is_known(name)
    ]
    seen = set(waiting)
    found: dict[str, Package] = {}

    def take(name: str) -> None:
        waiting.remove(name)
        twin = next((one for one in found.values() if history(one.name) is history(name)), None)
        if twin and name not in chooser.wishes:  # OpenCV's distributions write over each other's files.
            found[name] = Package(name=name, specifier=twin.specifier, version=twin.version)
        elif item := chooser.choose(name):
            found[name] = chooser.package(item)
            chooser.settle(item)
            required = () if name in lore().steady else chooser.demands(item)
            new = [one for one in required if one not in seen and chooser.is_known(one)]
            waiting.extend(new)
            seen.update(new)

    pinned = {one.name for one in wishes if _is_pin(one.specifier)}  # They are what the authors ran.
    while first := [name for name in waiting if name in pinned]:
        take(chooser.next_of(first))
    for name in list(waiting):
        if not chooser.narrow(name):
            take(name)
    while waiting:
        take(chooser.next_of(waiting))
    capped = {cap.name + cap.value for cap in ground.caps}
    brought = [
        one
        for name, one in sorted(found.items())
        if name not in chooser.wishes and one.specifier and one.requirement not in capped
        if not chooser.is_implied(one, found.values())
    ]
    brought += [
        Package(name=name, specifier=specifier, reason=why)
        for item in chooser.chosen.values()
        for name, specifier, why in chooser.ranges(item)
        if name in shelf.undeclared(item)
        and name in chooser.demands(item)
        and name not in {*seen, *ground.fixed}
        if specifier == shelf.undeclared(item)[name] and name not in chooser.wishes
    ]
    dates = [item.date for item in chooser.chosen.values() if item.name not in lore().steady]
    return [*(found.get(one.name, one) for one in wishes), *brought], max(dates, default=None)
