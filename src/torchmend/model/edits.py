"""Changes to the user's files, as values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from torchmend.model.facts import Facts
from torchmend.model.findings import Finding, Location, Report
from torchmend.model.source import Source, Splice


@dataclass(frozen=True)
class Edit:
    """One file's bytes before and after. None means that there is no such file."""

    path: str  # relative to the folder being edited, with forward slashes
    before: bytes | None
    after: bytes | None

    def reversed(self) -> Edit:
        return Edit(self.path, self.after, self.before)


@dataclass(frozen=True)
class Fix:
    edits: tuple[Edit, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Change:
    """The cure for one place, made whole or not at all. Without splices, it is left to the user."""

    cause: str
    location: Location  # the splices are in this file
    what: str  # an order, such as "replace `np.float` with `float`"; equal ones are listed together
    splices: tuple[Splice, ...] = ()
    needs: tuple[str, ...] = ()  # lines that the file must have: `import sys`, `#include <ATen/ATen.h>`
    risk: str = ""  # why it waits for --unsafe; empty if it changes nothing else
    is_from_a_run: bool = False  # Only the failure of a rehearsal shows the need for it.


@dataclass(frozen=True, kw_only=True)
class Situation:
    """What a fixer goes by. All of it is as it would be after the changes that were accepted so far."""

    facts: Facts
    source: Source
    findings: tuple[Finding, ...]
    met: tuple[Finding, ...] = ()  # the failures of a rehearsal of this very source
    text: Callable[[str], str]  # of the file at a path; the offsets in `source` count in it

    def places_of(self, cause: str) -> set[Location | None]:
        return {
            place for one in self.findings if one.cause == cause for place in (one.location, *one.related)
        }


@dataclass(frozen=True, kw_only=True)
class FixReport(Report):
    """The findings are those of `check` in the source once the diff is applied."""

    paths: tuple[str, ...]  # of the files that change
    diff: bytes
    undo: str | None  # the patch that takes it all back; None if nothing was written
    made: tuple[Change, ...] = ()  # those in the diff
    withheld: tuple[Change, ...] = ()  # those that need `unsafe`
    by_hand: tuple[Change, ...] = ()
