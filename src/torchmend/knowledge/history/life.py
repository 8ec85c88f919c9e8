"""The releases in which something holds."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

from packaging.version import InvalidVersion, Version

from torchmend.model.versions import major_minor


class Timeline:
    """The releases that were read, oldest first. With `by_series`, each stands for all of its series."""

    def __init__(self, read: tuple[str, ...], by_series: bool) -> None:
        self.read, self._by_series = read, by_series

    @cached_property
    def _versions(self) -> list[Version]:
        return [Version(version) for version in self.read]

    def around(self, version: str) -> int:
        """The mask of that release, or of its two neighbours if it was not read, or 0 outside the tables."""
        try:
            wanted = Version(Version(version).public)
        except InvalidVersion:
            return 0
        if self._by_series:
            wanted = Version(major_minor(wanted.base_version))
        at = bisect_left(self._versions, wanted)
        if at < len(self.read) and self._versions[at] == wanted:
            return 1 << at
        return 0b11 << (at - 1) if 0 < at < len(self.read) else 0


@dataclass(frozen=True)
class Span:
    """From the release `first` to the release `last`.

    `before` and `after` are the nearest releases outside it that were read, and None where the tables end.
    """

    first: str
    last: str
    before: str | None
    after: str | None

    @property
    def first_series(self) -> str:
        return major_minor(self.first)

    @property
    def last_series(self) -> str:
        return major_minor(self.last)

    @property
    def lower(self) -> str:
        """Such as `>=0.9`, or nothing if it is as old as the tables."""
        if self.before is None:
            return ""
        return f">={self.first if major_minor(self.before) == self.first_series else self.first_series}"

    @property
    def upper(self) -> str:
        """Such as `<0.26`, or nothing if the newest release is in it."""
        if self.after is None:
            return ""
        return (
            f"<={self.last}" if major_minor(self.after) == self.last_series else f"<{major_minor(self.after)}"
        )

    @property
    def requirement(self) -> str:
        return ",".join(filter(None, (self.lower, self.upper)))


@dataclass(frozen=True)
class Life:
    """`present` and `unknown` are masks over the timeline.

    In a release that is in neither, the thing is absent.
    """

    timeline: Timeline
    present: int
    unknown: int = 0

    def has(self, version: str) -> bool | None:
        """None outside the tables, where source cannot decide, and between read releases that disagree."""
        around = self.timeline.around(version)
        if around and self.present & around == around:
            return True
        return False if around and not (self.present | self.unknown) & around else None

    def seen(self, version: str) -> bool | None:
        """As `has`, but False wherever the source does not show it. For when a log proves the absence."""
        return Life(self.timeline, self.present).has(version)

    @property
    def ranges(self) -> tuple[Span, ...]:
        """Where it is present, oldest first. A gap of unknown releases does not split a range."""
        read = self.timeline.read
        marks = "".join(
            "+" if self.present >> n & 1 else "?" if self.unknown >> n & 1 else "-" for n in range(len(read))
        )
        padded = (None, *read, None)
        return tuple(
            Span(read[run.start()], read[run.end() - 1], padded[run.start()], padded[run.end() + 1])
            for run in re.finditer(r"\+(?:[+?]*\+)?", marks)
        )

    @property
    def is_current(self) -> bool:
        """Whether the newest release has it."""
        return self.present.bit_length() == len(self.timeline.read)

    def nearest(self, version: str | None = None) -> Span | None:
        """The range that holds a release, or else the last one before it, or else the first after it.

        With no release, or one outside the tables, it is the newest range. It is None only for an empty life.
        """
        ranges = self.ranges
        around = self.timeline.around(version) if version else 0
        if not ranges or not around:
            return ranges[-1] if ranges else None
        begun = [span for span in ranges if self.timeline.read.index(span.first) < around.bit_length()]
        return begun[-1] if begun else ranges[0]

    def __and__(self, other: "Life") -> "Life":
        """Where both hold. They must be of one library."""
        present = self.present & other.present
        possible = (self.present | self.unknown) & (other.present | other.unknown)
        return Life(self.timeline, present, possible & ~present)
