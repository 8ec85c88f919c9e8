"""The releases of each library in which the names that the code uses work."""

from dataclasses import dataclass
from functools import cached_property

from torchmend.knowledge.history import PYTHON, history
from torchmend.knowledge.needs import Need, Needed, by_library, needed
from torchmend.model.text import Text
from torchmend.model.usage import Usage, Use
from torchmend.planning.shelf import accepts


def _against(need: Need, use: Use, version: str) -> str:
    return Text(
        "`{name}` ({place}) does not work in {version}", name=need, place=use.spot.location, version=version
    )


@dataclass(frozen=True)
class Used:
    needed: Needed
    surely: "Used | None" = None  # for only those uses that a main entry point comes to

    @cached_property
    def _ranges(self) -> tuple[str, ...]:
        return tuple(span.requirement for span in self.needed.life.ranges) or ("",)

    @property
    def specifier(self) -> str:
        """The newest of the ranges."""
        return self._ranges[-1]

    def allows(self, version: str) -> bool:
        return any(accepts(one, version) for one in self._ranges)

    def is_too_old(self, version: str) -> bool:
        return not all(accepts(span.lower, version) for span in self.needed.life.ranges[:1])

    def reason_against(self, version: str) -> str:
        bounds = sorted(
            self.needed.bounds, key=lambda bound: {False: 0, None: 1, True: 2}[bound[0].life.has(version)]
        )
        return _against(*bounds[0], version)

    def failing_in(self, version: str) -> str:
        """Why that release will not do, even if no other would. Empty if it will."""
        if not self.allows(version):
            return self.reason_against(version)
        unmet = (pair for pair in self.needed.unmet if pair[0].life.has(version) is False)
        return next((_against(*pair, version) for pair in unmet), "")


class UsedByName(dict[str, Used]):
    def of(self, distribution: str) -> Used | None:
        """A twin, such as `opencv-python-headless`, shares its history."""
        known = history(distribution)
        return self.get(known.name) if known else None


def used_by(usage: Usage) -> UsedByName:
    """Only the libraries of which some release is ruled out."""
    found = UsedByName()
    for known, uses in by_library(use for use in usage.uses if not use.is_optional).items():
        if known.name != PYTHON and (everything := needed(known, uses)).bounds:
            found[known.name] = Used(everything, Used(needed(known, (use for use in uses if use.is_certain))))
    return found
