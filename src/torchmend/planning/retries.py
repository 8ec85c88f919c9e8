"""The least change to a step that may get past what uv reported."""

import datetime
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from torchmend.knowledge.import_names import normalised
from torchmend.model.needs import LeftOut, Package, Step
from torchmend.model.text import Text

# Asks the index for a package's oldest release after a version that has a wheel for the environment. With
# any requirements beside it, the release must also agree with those.
FirstWheel = Callable[[str, str, Sequence[str]], str | None]

_BUILD_FAILED = re.compile(r"Failed to (?:download and )?build `([\w.-]+)(?:==([\w.!]+))?")
_FILTERED = re.compile(r"`([\w.-]+)` was filtered by `exclude-newer[^\n]*")
_REQUESTED = re.compile(r"requested version, \S+ was published at (\d{4}-\d\d-\d\d)")
_YEAR = datetime.timedelta(days=366)


class Retries:
    """`step` is the next thing to try. No change is made twice, so the tries come to an end."""

    def __init__(self, step: Step, first_wheel: FirstWheel, today: datetime.date) -> None:
        self.step, self._first_wheel, self._today = step, first_wheel, today
        self.moved: dict[str, Package] = {}
        self.left_out: list[LeftOut] = []

    def _package(self, name: str) -> Package:
        return next((one for one in self.step.packages if one.name == name), Package(name=name))

    def _move(self, package: Package, specifier: str, reason: str) -> bool:
        self.moved[package.name] = moved = replace(package, specifier=specifier, version=None, reason=reason)
        others = (one for one in self.step.packages if one.name != package.name)
        self.step = replace(self.step, packages=(*others, moved))
        return True

    def _drop(self, package: Package, reason: str) -> bool:
        if package not in self.step.packages:
            return False
        self.moved.pop(package.name, None)
        self.left_out.append(LeftOut(package.name, "unavailable", reason, package.location))
        self.step = replace(self.step, packages=tuple(one for one in self.step.packages if one != package))
        return True

    def _admit(self, name: str, day: datetime.date) -> None:
        self.step = replace(self.step, later=tuple((dict(self.step.later) | {name: day}).items()))

    def _to_a_wheel(self, package: Package, version: str, reason: str, beside: Sequence[str] = ()) -> bool:
        if package.name in self.moved or not (found := self._first_wheel(package.name, version, beside)):
            return False
        self._admit(package.name, self._today)
        return self._move(package, f"=={found}", reason)

    def _after_a_build(self, name: str, version: str | None, output: str) -> bool:
        package = self._package(name)
        reason = Text("{version} has no wheel for this Python, and does not build", version=version)
        if version and self._to_a_wheel(package, version, reason):
            return True
        unisolated = ("--no-build-isolation-package", name)
        if "No module named" in output and name not in self.step.options:  # its setup.py imports torch or so
            self.step = replace(self.step, options=(*self.step.options, *unisolated))
            return True
        if package in self.step.packages and name not in self.moved and package.specifier and version:
            return self._move(package, f">{version}", reason)  # Some packages never have wheels.
        if package in self.step.packages:
            return self._drop(package, Text("it does not build; the compiler's output is above"))
        wanted_by = re.search(r"was included because `([\w.-]+)", output)
        reason = Text("it needs {package}, which does not build", package=name)
        return wanted_by is not None and self._drop(self._package(wanted_by[1]), reason)

    def _later(self, output: str) -> bool:
        """Gives each package that the cutoff hid the day that it needs, or else one more year."""
        before, cutoff = self.step, self.step.cutoff
        for hint in _FILTERED.finditer(output):
            day = dict(self.step.later).get(hint[1], cutoff)
            if day is not None and day < self._today:
                exact = _REQUESTED.search(hint[0])
                needed = datetime.date.fromisoformat(exact[1]) + datetime.timedelta(days=1) if exact else day
                self._admit(hint[1], min(needed if needed > day else day + _YEAR, self._today))
        return self.step != before

    def _loosen(self, package: Package, others: dict[str, str]) -> bool:
        """A pin takes the next release that fits. Failing that it may be any newer one, and then any."""
        if not package.specifier:
            return False
        reason: str = (
            Text("`{asked}` conflicts with {others}", asked=package.requirement, others=", ".join(others))
            if others
            else Text("the index has no `{asked}` that suits this Python", asked=package.requirement)
        )
        floors = [one for one in SpecifierSet(package.specifier) if one.operator in ("==", ">=", "~=", ">")]
        version = floors[0].version.removesuffix(".*") if floors else ""
        if (
            floors
            and floors[0].operator == "=="
            and self._to_a_wheel(package, version, reason, [*others.values()])
        ):
            return True
        if package.name in self.moved:
            reason = self.moved[package.name].reason
        return self._move(
            package, f">={version}" * (bool(floors) and package.specifier != f">={version}"), reason
        )

    def _after_a_conflict(self, output: str) -> bool:
        if self._later(output):
            return True
        if self.step.cutoff and re.search("upload date|publish time", output):  # Some mirrors keep no dates.
            self.step = replace(self.step, cutoff=None)
            return True
        required = " ".join(
            re.findall(r"you require ([^\n]*?)(?:, we can|\.\s|$)", output.partition("hint:")[0])
        )
        names = list(dict.fromkeys(map(normalised, re.findall(r"(?<![\w.=<>-])[a-z][\w.-]*", required))))
        held = {re.split(r"[^\w.-]", word)[0]: word for word in self.step.held}
        named = [one for one in self.step.packages if one.name in names]
        if absent := re.search(r"([\w.-]+) was not found in the", output):
            package = self._package(absent[1])
            lacks = Text("the index does not have {package}", package=absent[1])
            return self._drop(package if package in named or not named else named[0], lacks)
        # Our own guesses go first, and what the code imports goes last.
        named.sort(key=lambda one: (one.name in self.moved, bool(one.asked), one.is_imported))
        for package in named:
            others = {one.name: one.name + one.specifier for one in named if one != package}
            others |= {name: word for name, word in held.items() if name in names}
            if self._loosen(package, others):
                return True
        if self.step.cutoff:
            self.step = replace(self.step, cutoff=None)
            return True
        return bool(named) and self._drop(named[0], Text("no release of it suits this Python and the rest"))

    def avoid_building(self, name: str, version: str) -> None:
        reason = Text("{version} has no wheel for this Python, and takes long to build", version=version)
        self._to_a_wheel(self._package(name), version, reason)

    def after(self, output: str) -> bool:
        """Changes `step`. False if no change would help, as when the network is down."""
        if built := _BUILD_FAILED.search(output):
            return self._later(output) or self._after_a_build(normalised(built[1]), built[2], output)
        return "No solution found" in output and self._after_a_conflict(output)
