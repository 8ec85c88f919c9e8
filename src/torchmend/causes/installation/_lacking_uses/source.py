"""One finding for each library whose installed release lacks something that the program uses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchmend.causes.cause import rule
from torchmend.causes.in_source import FIX, PLAN, placed
from torchmend.causes.installation._lacking_uses.faults import Fault, faults
from torchmend.causes.installation._lacking_uses.successors import mend_of, successor_of
from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.knowledge.history import PYTHON
from torchmend.knowledge.import_names import supplier_named
from torchmend.knowledge.needs import by_library, needed
from torchmend.model.facts import Facts
from torchmend.model.findings import Confidence, Details, Evidence, Finding, Help
from torchmend.model.remedies import EditSource, pip_install
from torchmend.model.source import Source
from torchmend.model.text import Text, some
from torchmend.model.usage import Reach
from torchmend.model.versions import numbers

_MOST_TOLD = 6


def _account(fault: Fault) -> Text:
    need, package = fault.need, fault.installed.package
    span = need.life.nearest(fault.installed.judged_as)
    if span is None:
        return Text(
            "no release of {package} from {first} to {last} shows `{api}`",
            package=package,
            first=fault.installed.known.read[0],
            last=fault.installed.known.read[-1],
            api=need,
        )
    release = f"{package} {span.lower.removeprefix('>=') if fault.is_too_old else span.last_series}"
    if span.upper.startswith("<=") and not fault.is_too_old:
        release = f"{package} {span.last}"
    if need.kind == "required" and fault.is_too_old:
        return Text(
            "`{api}` needs `{name}` before {release}", api=need.name, name=need.parameter, release=release
        )
    if need.kind == "required":
        return Text(
            "`{api}` needs `{name}` after {release}", api=need.name, name=need.parameter, release=release
        )
    if need.kind == "positional" and not fault.is_too_old:
        return Text(
            "`{api}` last took so many arguments by position in {release}", api=need.name, release=release
        )
    if fault.is_too_old:
        return Text("`{api}` came with {release}", api=need, release=release)
    return Text("`{api}` was last in {release}", api=need, release=release)


def _edits(found: Sequence[Fault], source: Source) -> Iterator[Help]:
    successors = [successor_of(one) for one in found]
    mends = [mend_of(*pair, source) for pair in zip(found, successors, strict=True)]
    if risk := next((mend.risk for mend in mends if mend and mend.risk), None):
        yield Help(Text("this prints an edit, but {risk}", risk=risk), EditSource(unsafe=True))
    elif any(mends):
        yield FIX
    for fault, successor, mend in zip(found, successors, mends, strict=True):
        if successor and not mend:
            place = fault.use.spot.location
            yield Help(
                Text("at {place}, use `{instead}` in its place; `fix` cannot", place=place, instead=successor)
            )


def _pin(found: Sequence[Fault], source: Source, facts: Facts) -> tuple[str | None, list[Text]]:
    """The requirement under which the faults are gone and the other sure uses still work, or why none is."""
    from torchmend.causes.installation._ranges import installable_span  # Most checks find no fault.

    installed, at_fault = found[0].installed, [one.use for one in found]
    known, package = installed.known, installed.package
    others = by_library(one for one in source.usage().uses if one.is_certain).get(known, ())
    wanted = needed(known, [*others, *at_fault])
    if wanted.unmet:
        need, use = wanted.unmet[0]
        text = Text(
            "no one release of {package} has both `{api}` ({place}) and the rest of what the code uses",
            package=package,
            api=need,
            place=use.spot.location,
        )
        return None, [text]
    if not wanted.bounds or wanted.life.has(installed.judged_as):
        return None, []
    if package in (*FAMILY, PYTHON):
        span = wanted.life.nearest(installed.judged_as)
    elif (span := installable_span(known, wanted.life, facts, installed.judged_as)) is None:
        text = Text(
            "no release of {package} that has this installs with this Python and torch, without compiling",
            package=package,
        )
        return None, [text]
    return f"{package}{span.requirement}" if span else None, []


def _help(found: Sequence[Fault], requirement: str | None, source: Source, facts: Facts) -> list[Help]:
    """An edit comes first only if it is safe and mends every fault."""
    from torchmend.causes.installation._ranges import keeping_torch

    first, supplier = found[0], supplier_named(found[0].installed.package)
    edits = list(_edits(found, source))
    is_whole = edits == [FIX] and all(map(successor_of, found))
    if not first.need.is_known:
        return [
            *edits,
            Help(Text("check the spelling, and whether the project asks for a fork or an older release")),
        ]
    if not requirement or first.installed.package in (*FAMILY, PYTHON) or (supplier and supplier.is_tied):
        return edits if is_whole else [*edits, PLAN]
    text = Text("to leave the code as it is, go back to a release that still has it")
    if first.is_too_old:
        text = Text("upgrade to a release that has it")
    kept = keeping_torch(facts) if supplier and supplier.needs_torch else []
    pin = Help(text, pip_install(requirement, *kept))
    return [*edits, pin] if is_whole else [pin, *edits]


def _doubt(first: Fault) -> Text | None:
    installed = first.installed
    if not first.use.is_certain:
        return Text("a run comes to this only with some options, or from another script than the main one")
    if not first.need.is_known and not (first.use.is_required and first.use.module):
        return Text("something else may put this name in place as the program runs")
    if installed.is_later and numbers(installed.version)[0] != numbers(installed.judged_as)[0]:
        return Text("a release so much later than the tables may have it again")
    return None


def _finding(found: Sequence[Fault], source: Source, facts: Facts) -> Finding:
    first, installed = found[0], found[0].installed
    package, version = installed.package, installed.version
    weighty = [one for one in found if one.use.is_certain] or [
        one for one in found if one.use.reach < Reach.NONE
    ]
    distinct = list({one.need[:3]: one for one in reversed(weighty)}.values())[::-1]
    requirement, notes = _pin(weighty, source, facts)
    doubt = _doubt(first)
    confidence: Confidence = "confirmed" if first.need.is_known and first.need.kind == "name" else "likely"
    names = some(list(dict.fromkeys(str(one.need) for one in distinct)))
    message = Text(
        "the code uses `{api}`, which {package} {version} lacks", api=names, package=package, version=version
    )
    if installed.is_later:
        confidence = "likely"
        message = _account(first)
        notes.append(installed.unknown_note)
    evidence = [Evidence(_account(one), Text("tables")) for one in distinct[:_MOST_TOLD]]
    for one in distinct[:_MOST_TOLD]:
        if successor := successor_of(one):
            old = getattr(successor.edit, "old", None) if one.need.kind == "name" else None
            notes.append(Text("for `{api}` there is now `{instead}`", api=old or one.need, instead=successor))
    details: Details = {"package": package, "version": version, "name": str(first.need)}
    if requirement:
        details["requirement"] = requirement
    finding = first.cause.finding(
        message,
        Evidence(
            Text("{package} is {version}", package=package, version=version),
            facts.where(facts.version_of(package)[1]),
        ),
        *evidence,
        severity="warning" if doubt else "error",
        confidence="possible" if doubt else confidence,
        details=details,
        notes=[*filter(None, [doubt]), *notes],
        help=_help(distinct, requirement, source, facts),
    )
    return placed(replace(finding, yields_to_a_run=True), [one.use.spot for one in found])


@rule("history")
def lacking_uses(source: Source, facts: Facts) -> Iterator[Finding]:
    """A library that only unreached code misuses is left to the one warning about such code."""
    groups: dict[tuple[str, bool, bool], list[Fault]] = defaultdict(list)
    for fault in faults(source, facts):
        groups[fault.group].append(fault)
    return (_finding(found, source, facts) for found in groups.values() if found[0].use.reach < Reach.NONE)
