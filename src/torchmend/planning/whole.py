"""What a project's other packages say before torch is chosen: its date, and which builds would suit them."""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from torchmend.knowledge import tied
from torchmend.knowledge.cuda import cards, horizon
from torchmend.knowledge.cuda.builds import FAMILY, Build
from torchmend.model.facts import Certainty, Facts
from torchmend.model.needs import CodeDate, Needs, Package
from torchmend.model.plan import Bound, Project
from torchmend.planning import shelf
from torchmend.planning.dating import date_of
from torchmend.planning.used import used_by
from torchmend.planning.wishes import Wishes, wishes_of


class Whole:
    def __init__(self, project: Project, needs: Needs, facts: Facts) -> None:
        self.needs, self._facts = needs, facts
        self._platform = f"{facts.system or 'linux'}-{cards.machine_of(facts)}"
        self._archs = sorted({gpu.arch for gpu in facts.gpus if gpu.arch})
        self._wishes: dict[str, Wishes] = {}
        self.used = used_by(needs.usage)
        self.date: CodeDate | None = date_of(project, needs, self.used)

    @cached_property
    def torch_then(self) -> str | None:
        return shelf.at_date("torch", self.date.day) if self.date else None

    def wishes(self, python: str) -> Wishes:
        if python not in self._wishes:
            self._wishes[python] = wishes_of(self.needs, self._facts.python or python, self._platform)
        return self._wishes[python]

    def offer(self, wish: Package, build: Build, python: str) -> tied.Pick | tied.Refusal:
        """What the project asks for, or else a release that has the names which it uses."""
        used = self.used.of(wish.name)
        wanted = wish.specifier or (used.specifier if used else "")
        return tied.choose(wish.name, build, python, self._archs, wanted)

    def tied_wishes(self, python: str) -> list[Package]:
        return [one for one in self.wishes(python).packages if not one.address and tied.package_of(one.name)]

    def _fits(self, build: Build, python: str) -> list[int]:
        """For each tied package: 3 if it comes prebuilt as asked, down to 0 if no release of it fits."""
        found = []
        for wish in self.tied_wishes(python):
            offer = self.offer(wish, build, python)
            pick = offer if isinstance(offer, tied.Pick) else offer.nearest
            is_doubted = pick is not None and (pick.compiles or pick.certainty is Certainty.RECALLED)
            found.append(0 if pick is None else 1 if is_doubted else 3 if pick is offer else 2)
        return found

    def can_serve(self, build: Build, python: str) -> bool:
        return all(self._fits(build, python))

    def _pinned(self, python: str) -> list[shelf.Item]:
        pins = (one for one in self.wishes(python).packages if one.specifier.startswith("=="))
        inside = (
            [item for item in shelf.items(one.name) if shelf.accepts(one.specifier, item.version)]
            for one in pins
        )
        return [items[-1] for items in inside if items]

    def fit_of(self, build: Build, python: str) -> int:
        """Higher is better. Each pin that this torch would move counts against it."""
        ranges = (
            shelf.demands(item, python, self._platform).get("torch", "") for item in self._pinned(python)
        )
        return sum(self._fits(build, python)) - sum(not shelf.accepts(one, build.torch) for one in ranges)

    def has_the_names(self, build: Build) -> bool:
        """Whether the build is not too old for the code. A name that has gone may be edited away."""
        versions = ((name, getattr(build, name)) for name in FAMILY if name in self.used)
        return horizon.is_later("torch", build.torch) or not any(
            (surely := self.used[name].surely) and surely.is_too_old(version)
            for name, version in versions
            if version
        )

    def weighed(self, bound: Bound) -> Bound:
        """A use of something that the authors' own pins lack is in dead code, so it calls for no cap."""
        python = self._facts.python or horizon.newest("python")
        if bound.package in (*FAMILY, "python") or not (known := shelf.items(bound.package)):
            return bound
        asked = [one.specifier for one in self.wishes(python).packages if one.name == bound.package]
        asked += [
            shelf.demands(item, python, self._platform).get(bound.package, "")
            for item in self._pinned(python)
        ]
        inside = [one.version for one in known if one.version in bound.span]
        return replace(
            bound, is_overruled=any(not any(shelf.accepts(each, one) for one in inside) for each in asked)
        )

    def pins_without_wheels(self, python: str) -> int:
        asked = (one for one in self.wishes(python).packages if one.specifier and shelf.items(one.name))
        return sum(
            not any(
                item.installs and shelf.accepts(one.specifier, item.version)
                for item in shelf.items(one.name, python, self._platform)
            )
            for one in asked
        )

    def mmcv_among(self, versions: Sequence[str]) -> list[str]:
        """Those that the project's toolboxes accept, and that are of the code's own generation."""
        python = self._facts.python or horizon.newest("python")
        named = {one.name for one in self.wishes(python).packages if not one.specifier}
        then = {
            name: shelf.at_date(name, self.date.day if self.date else datetime.date.max)
            for name in sorted(named)
        }
        dated = (
            item for name, version in then.items() for item in shelf.items(name) if item.version == version
        )
        demands = map(shelf.undeclared, (*self._pinned(python), *dated))
        ranges = [one["mmcv"] for one in demands if "mmcv" in one]
        if self.date and (own := shelf.at_date("mmcv", self.date.day)):
            ranges.append(f"<{int(own.partition('.')[0]) + 1}")
        kept = list(versions)
        for specifier in ranges:
            kept = [one for one in kept if shelf.accepts(specifier, one)] or kept
        return kept
