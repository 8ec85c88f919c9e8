"""Holds each use against the installed release. What a written rule covers is left to that rule."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from torchmend.causes.cause import Cause
from torchmend.causes.installation import dependency_too_new, dependency_too_old, removed_torch_api
from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.knowledge.history import PYTHON, History, history, library_of, tables_date
from torchmend.knowledge.import_names import normalised
from torchmend.knowledge.libraries import all_changes, missing
from torchmend.knowledge.needs import Need, needs_of
from torchmend.model.facts import Facts
from torchmend.model.source import Source
from torchmend.model.text import Text
from torchmend.model.usage import Use, surest_first
from torchmend.model.versions import numbers


class Installed(NamedTuple):
    known: History
    package: str  # as the facts spell it
    version: str
    judged_as: str  # the same, or the newest release in the tables if it is later than they are

    @property
    def is_later(self) -> bool:
        return self.version != self.judged_as

    @property
    def unknown_note(self) -> Text:
        return Text(
            "{package} {version} is unknown to the tables of {date}, so it was judged as {newest}",
            package=self.package,
            version=self.version,
            date=tables_date(),
            newest=self.judged_as,
        )


class Fault(NamedTuple):
    use: Use
    need: Need
    installed: Installed

    @property
    def is_too_old(self) -> bool:
        """Whether only later releases have what the use needs."""
        span = self.need.life.nearest(self.installed.judged_as)
        return span is not None and numbers(span.first) > numbers(self.installed.judged_as)

    @property
    def group(self) -> tuple[str, bool, bool]:
        """The faults of one group have one cure, and make one finding."""
        return self.installed.package, self.is_too_old, self.need.is_known

    @property
    def cause(self) -> Cause:
        if self.installed.package in FAMILY:
            return removed_torch_api.CAUSE
        return dependency_too_old.CAUSE if self.is_too_old else dependency_too_new.CAUSE


def package_in(facts: Facts, library: str) -> str:
    return next((name for name in facts.packages if normalised(name) == library), library)


def installed_of(library: str, facts: Facts) -> Installed | None:
    """None if its release is unknown, or older than the tables."""
    package = package_in(facts, library)
    version, _ = facts.version_of(package)
    if not version or not (known := history(library)):
        return None
    if known.covers(version):
        return Installed(known, package, version, version)
    is_later = numbers(version) > numbers(known.read[-1])
    return Installed(known, package, version, known.read[-1]) if is_later else None


@cache
def _written() -> frozenset[str]:
    return frozenset(name for change in all_changes() for name in change.names)


def _unmet(use: Use, installed: Installed) -> Need | None:
    known, version = installed.known, installed.judged_as
    if known.name == PYTHON and not known.may_have(use.package, version):
        return None  # A package may bring the whole module back, which only the environment shows.
    for need in needs_of(known, use):
        if need.life.has(version) is False:
            parts = need.name.split(".")
            names = (".".join(parts[:count]) for count in range(1, len(parts) + 1))
            is_written = need.kind == "name" and not _written().isdisjoint((*names, use.name))
            # The import of the chain's first word fails before the chain does.
            is_repeated = bool(use.head) and not known.may_have(use.head, version)
            # What no release shows may be newer than the tables, or be set by torch's compiled code.
            is_beyond = not need.is_known and (
                installed.is_later or (known.name == "torch" and not use.module)
            )
            is_misread = not need.is_known and need.kind in ("required", "positional")  # or else never ran
            return None if is_written or is_repeated or is_beyond or is_misread else need
    return None


def _each(source: Source, facts: Facts) -> Iterator[Fault]:
    installed = cache(lambda library: installed_of(library, facts))
    answers: dict[object, Need | None] = {}
    for use in source.usage().uses:
        if not use.is_optional and (library := library_of(use.name)) and (one := installed(library)):
            if (key := (use.name, use.module, use.head, use.passed)) not in answers:
                answers[key] = _unmet(use, one)
            if need := answers[key]:
                yield Fault(use, need, one)


def faults(source: Source, facts: Facts) -> list[Fault]:
    """The surest come first. Silenced places are left out."""
    written = defaultdict(list)
    for mention in missing(source.mentions, facts):
        written[mention.spot.location.path, mention.package].append(mention.spot)

    def is_heard(fault: Fault) -> bool:
        spot = fault.use.spot
        end = spot.start + 1 if fault.need.kind == "name" else spot.end
        others = written[spot.location.path, fault.installed.package]
        is_covered = any(other.start < end and spot.start < other.end for other in others)
        is_shared = bool(fault.use.module)  # A statement's other names may have no written rule.
        return (is_shared or not is_covered) and not source.silences.covers(fault.cause.id, spot.location)

    return sorted(filter(is_heard, _each(source, facts)), key=lambda fault: surest_first(fault.use))
