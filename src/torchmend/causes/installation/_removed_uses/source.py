"""The source uses something that the installed torch, Python or another package does not have."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchmend.causes.cause import Cause, rule
from torchmend.causes.in_source import FIX, OPTIONAL, PLAN, placed
from torchmend.causes.installation import dependency_too_new, removed_torch_api
from torchmend.causes.installation._lacking_uses.faults import installed_of
from torchmend.knowledge import wheels
from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.knowledge.import_names import normalised
from torchmend.knowledge.libraries import all_libraries, change_of, missing
from torchmend.model.facts import Certainty, Facts
from torchmend.model.findings import Confidence, Evidence, Finding, Help
from torchmend.model.remedies import EditSource, pip_install
from torchmend.model.source import Mention, Source
from torchmend.model.text import Text, some
from torchmend.model.versions import major_minor


def cause_for(use: Mention) -> Cause:
    return removed_torch_api.CAUSE if use.package in FAMILY else dependency_too_new.CAUSE


def _message(first: Mention, names: str) -> Text:
    if first.span.below:
        since = str(first.span).removeprefix("<")
        return Text(
            "the code relies on `{api}`, which {package} {since} removed or changed",
            api=names,
            package=first.package,
            since=since,
        )
    since = str(first.span).removeprefix(">=")
    return Text(
        "the code uses `{api}`, which came with {package} {since}",
        api=names,
        package=first.package,
        since=since,
    )


def _help(mentions: Sequence[Mention], facts: Facts) -> Iterator[Help]:
    first, mends = mentions[0], [one.mend for one in mentions if one.mend]
    if risk := next((mend.risk for mend in mends if mend.risk), None):
        yield Help(Text("this prints an edit, but {risk}", risk=risk), EditSource(unsafe=True))
    elif mends:
        yield FIX
    if by_hand := [one for one in mentions if not one.mend]:
        place, instead = by_hand[0].spot.location, by_hand[0].instead
        if first.span.below and instead:
            yield Help(
                Text("at {place}, use `{instead}` in its place; `fix` cannot", place=place, instead=instead)
            )
        else:
            yield PLAN
    has_wheel = not facts.python or wheels.first_wheel(first.package, major_minor(facts.python)) in first.span
    if first.span.below and all_libraries()[first.package].can_be_pinned and has_wheel:
        yield Help(
            Text("to leave the code as it is, go back to a release that still has it"),
            pip_install(change_of(first).requirement),
        )


def _finding(mentions: Sequence[Mention], facts: Facts) -> Finding:
    """Only a use that the program reaches, and that fails whatever the data, is an error."""
    mentions = sorted(mentions, key=lambda one: (not one.live, one.is_spare, bool(one.option), not one.sure))
    first = mentions[0]
    version, fact = facts.version_of(first.package)
    breaks = (
        first.sure and first.live and not (first.option or first.is_spare) and first.span.below is not None
    )
    confidence: Confidence = "confirmed" if first.certainty > Certainty.RECALLED else "likely"
    notes = []
    if (installed := installed_of(normalised(first.package), facts)) and installed.is_later:
        confidence = "likely"
        notes.append(installed.unknown_note)
    if not first.live:
        notes.append(Text("nothing in the repository seems to run this code"))
    elif first.is_spare:
        notes.append(OPTIONAL)
    elif first.option:
        notes.append(Text("this code runs only if `{option}` is chosen", option=first.option))
    elif not first.sure:
        notes.append(Text("whether this fails depends on values that the source does not show"))
    found = cause_for(first).finding(
        _message(first, some(list(dict.fromkeys(one.name for one in mentions)))),
        Evidence(Text("{package} is {version}", package=first.package, version=version), facts.where(fact)),
        severity="error" if breaks else "warning",
        confidence=confidence if breaks else "possible",
        details={
            "package": first.package,
            "version": version or "",
            "name": first.name,
            "requirement": f"{first.package}{first.span}",
        },
        notes=notes,
        help=_help(mentions, facts),
    )
    found = replace(found, is_aside=bool(not first.live or first.is_spare or first.option))
    return placed(found, [one.spot for one in mentions])


@rule("apis")
def removed_apis(source: Source, facts: Facts) -> Iterator[Finding]:
    rows: dict[str, list[Mention]] = defaultdict(list)
    for mention in missing(source.mentions, facts):
        if not source.silences.covers(cause_for(mention).id, mention.spot.location):
            rows[mention.api].append(mention)
    return (_finding(mentions, facts) for mentions in rows.values())
