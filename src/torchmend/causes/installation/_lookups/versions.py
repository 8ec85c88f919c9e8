"""Tells from a library's history, or from a written rule, whether its release is too new or too old."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial

from torchmend.causes.case import Case
from torchmend.causes.cause import Level
from torchmend.causes.installation._lookups import cures, lives, pins
from torchmend.causes.installation._lookups.lives import Subject, Trail
from torchmend.causes.installation._lookups.pins import Skew
from torchmend.causes.installation._lookups.reading import Lookup, imported_in, package_of
from torchmend.causes.installation._lookups.verdict import Verdict, fault_of
from torchmend.knowledge import history
from torchmend.knowledge.history import History, Span
from torchmend.knowledge.import_names import normalised, supplier_of
from torchmend.knowledge.libraries.schema import Change
from torchmend.model.facts import Certainty, Facts, Trust
from torchmend.model.findings import Details, Evidence, Frame, Help
from torchmend.model.log import Hit
from torchmend.model.text import Text
from torchmend.model.versions import major_minor, numbers

_YEARS_BEHIND = 4  # Hardly anyone runs a release that is older than their Python by more than this.
_STALE = timedelta(days=3 * 365)


def _user(lookup: Lookup | None, package: str, frames: Sequence[Frame] = ()) -> str:
    """The other installed package in which the failing line lies. One that hands on arguments is none."""
    if lookup is None:  # A line that runs on import has taken nothing from the user's code.
        caller = next((one for one in reversed(frames) if one.function == "<module>"), None)
    else:
        is_handed_on = lookup.is_unpickled or re.search(r"\*\*|getattr\(", lookup.code)
        caller = None if is_handed_on else lookup.caller
    if not caller or not (module := package_of(caller)):
        return ""
    supplier = supplier_of(module)
    owner = history.library_of(module) or (supplier.distribution if supplier else module)
    return "" if normalised(owner) == normalised(package) else module


def _is_plausible(library: History, version: str, facts: Facts) -> bool:
    """Whether the user's Python can have that release."""
    if library.name == history.PYTHON or len(numbers(facts.python or "")) < 2:
        return True
    release = pins.release_of(library, version)
    major, minor = numbers(facts.python or "")[:2]
    year = 2011 + minor if major == 3 else 2010
    return bool(
        release and pins.installable(library, [release], facts) and release.date.year >= year - _YEARS_BEHIND
    )


def _failing(trail: Trail, facts: Facts) -> list[str]:
    """The releases that can have printed the message, oldest first. They have the owner, and no more."""
    library, owner, _ = trail.subject
    there = library.life(owner) if owner else None
    lacking = [
        version
        for version in library.read
        if not trail.works.seen(version) and (not there or there.seen(version))
        if _is_plausible(library, version, facts)
    ]
    # The source may leave the newest in doubt. They are still likelier than one that is years older.
    sure = [version for version in lacking if trail.works.has(version) is False]
    if not sure:
        return lacking
    then, now = pins.date_of(library, sure[-1]), pins.date_of(library, lacking[-1])
    return lacking if then and now and now - then > _STALE else sure


def _headline(lookup: Lookup, trail: Trail, span: Span, is_too_new: bool) -> Text:
    package, what = pins.shown(trail.subject.library.name), trail.what
    last = span.last if span.upper.startswith("<=") else span.last_series
    if lookup.kind == "required" and is_too_new:
        return Text(
            "`{call}` needs `{names}` after {package} {last}",
            call=what, names=", ".join(lookup.names), package=package, last=last,
        )  # fmt: skip
    if lookup.kind == "positional" and is_too_new:
        return Text(
            "`{call}` last took these arguments by position in {package} {last}",
            call=what,
            package=package,
            last=last,
        )
    if is_too_new:
        return Text("`{name}` was last in {package} {last}", name=what, package=package, last=last)
    first = span.lower.removeprefix(">=") or span.first
    if lookup.kind in ("required", "positional"):
        return Text(
            "`{call}` takes these arguments from {package} {first}", call=what, package=package, first=first
        )
    if lookup.kind == "model":
        return Text("the model `{name}` came with {package} {first}", name=what, package=package, first=first)
    return Text("`{name}` came with {package} {first}", name=what, package=package, first=first)


def _successor(lookup: Lookup, trail: Trail) -> tuple[str, bool]:
    """What to write in its place, and whether that is the very same thing."""
    library = trail.subject.library
    if lookup.kind == "keyword":
        move = library.renamed(trail.subject.owner, lookup.name)
        return (f"{move.to}=", move.plain) if move else ("", False)
    inside = lookup.wanted if lookup.kind == "module" else []
    for dotted in filter(None, (*inside[:1] * (len(inside) == 1), trail.dotted, *inside)):
        for move in library.moves(dotted)[:1]:
            rests = [one.removeprefix(dotted) for one in inside if one.startswith(f"{dotted}.")]
            is_whole = all(library.may_have(move.to + rest, library.read[-1]) for rest in rests)
            if move.life is None or (move.life.is_current and is_whole):
                return move.to, move.plain
    return "", False


def _edits(lookup: Lookup, trail: Trail, instead: str, is_plain: bool) -> Iterator[Help]:
    if lookup.kind == "required":
        yield Help(
            Text("in the code, pass `{names}` to `{call}`", names=", ".join(lookup.names), call=trail.what)
        )
    elif lookup.kind == "positional":
        yield Help(Text("in the code, pass the arguments of `{call}` by keyword", call=trail.what))
    elif is_plain:
        yield Help(Text("in the code, use `{instead}` in its place", instead=instead))
    elif instead:
        yield Help(Text("in the code, try `{instead}`, which seems to have taken its place", instead=instead))


def _backport(lookup: Lookup) -> tuple[Help, ...]:
    text = Text("in the code, use `{instead}` in its place", instead=f"typing_extensions.{lookup.name}")
    return (Help(text),) if lookup.owner == "typing" else ()


def _installed(case: Case, package: str) -> tuple[str, Evidence | None, bool]:
    """The release that the facts give, the evidence for it, and whether it is firm."""
    version, fact = pins.version_of(case.facts, package)
    if not version or not case.facts.firm(fact):
        return "", None, False
    text = Text("{package} is {version}", package=pins.shown(package), version=version)
    return version, Evidence(text, case.facts.where(fact)), case.facts.firm(fact, Trust.INSTALLED)


def _verdict(case: Case, lookup: Lookup, trail: Trail) -> Verdict | None:
    library, facts = trail.subject.library, case.facts
    package, date = pins.shown(library.name), history.tables_date()
    version, cited, is_firm = _installed(case, library.name)
    shimmed = lives.with_shim(trail)
    works = trail.works if version and shimmed.seen(version) else shimmed
    trail = trail._replace(works=works)
    if version and works.seen(version):
        if (
            facts.firm(pins.version_of(facts, library.name)[1], Trust.PRINTED)
            or library.name == history.PYTHON
        ):
            return None
        version, cited = "", None  # A pin or a remark need not be what was installed.
    failing, notes = _failing(trail, facts), []
    is_beyond = bool(version) and numbers(version) > numbers(library.read[-1])
    if is_beyond:
        notes.append(
            Text(
                "{package} {version} is newer than the tables of {date}",
                package=package,
                version=version,
                date=date,
            )
        )
    if version and not is_beyond and numbers(version) < numbers(library.read[0]):
        span: Span | None = works.ranges[0]
    else:
        span = works.nearest(version or failing[-1]) if version or failing else None
    if span is None:
        return None
    is_too_new = numbers(version or failing[-1]) > numbers(span.last)
    level = Level.TELLING if trail.subject.is_named else Level.LIKELY
    level = Level.USUAL if lives.is_common(trail.subject) else level
    if is_firm and version and trail.subject.is_named and works.has(version) is False:
        level = Level.SURE
    elif is_beyond and works.is_current:
        level = Level.USUAL
    lower, upper = span.lower, span.upper or f"<={span.last}" * is_too_new
    may_be_older = not version and is_too_new and numbers(failing[0]) < numbers(span.first)
    if may_be_older and lower:
        notes.append(Text("releases before {first} lack it too", first=lower.removeprefix(">=")))
    if not version:
        notes.append(
            Text(
                "the log does not give the release of {package}, so this follows from its history",
                package=package,
            )
        )
    if not trail.subject.is_named:
        notes.append(
            Text("this holds if `{name}` is the one from {package}", name=lookup.owner, package=package)
        )
    if lookup.is_unpickled:
        notes.append(Text("a saved object names it, so the file needs a release like the one that saved it"))
    instead, is_plain = _successor(lookup, trail) if is_too_new and not lookup.is_unpickled else ("", False)
    skew = Skew(
        package,
        lower * (may_be_older or not is_too_new),
        upper,
        is_too_new,
        (span.after or version) if is_too_new else span.first,
        user=_user(lookup, package),
        edits=tuple(_edits(lookup, trail, instead, is_plain)) if is_too_new else _backport(lookup),
        restore=(trail.dotted, instead) if is_plain and lookup.kind in ("module", "name") else None,
        frames=lookup.frames,
    )
    source = Evidence(
        Text("{package} {first} to {last} have it", package=package, first=span.first, last=span.last),
        Text("the tables of {date}", date=date),
    )
    details: Details = {"name": trail.what}
    if lookup.kind == "module":
        details["missing_module"] = lookup.name
    message = _headline(lookup, trail, span, is_too_new)
    return _made(case, skew, level, message, version, details, [*filter(None, [cited]), source], notes)


def _made(
    case: Case,
    skew: Skew,
    level: Level,
    message: str,
    version: str,
    details: Details,
    evidence: list[Evidence],
    notes: list[Text],
) -> Verdict:
    details = {"package": skew.package, "requirement": pins.requirement(skew, case.facts), **details}
    if version:
        details["version"] = version
    if skew.user:
        notes.insert(0, Text("the failing line lies in the installed package `{package}`", package=skew.user))
    fault = fault_of(skew.package, skew.is_too_new)
    return Verdict(fault, level, message, details, partial(cures.steps, case, skew), evidence, notes)


def is_inside(lookup: Lookup, library: History) -> bool:
    """Whether the library failed on a name of its own, which no whole release does."""
    caller = lookup.caller
    is_own = bool(caller and history.library_of(package_of(caller)) == library.name)
    return is_own and (bool(imported_in(lookup.code)) or (lookup.kind == "member" and "self." in lookup.code))


def _saved_earlier(case: Case, lookup: Lookup, subject: Subject) -> Verdict | None:
    """A library's own code misses an attribute that its constructor sets, so an older one made the object."""
    library, dotted = subject.library, f"{subject.owner}.{lookup.name}"
    is_torchs = lookup.caller is None and dotted.startswith("torch.nn.")
    if lookup.kind != "member" or not (is_torchs or is_inside(lookup, library)):
        return None
    life = library.life(dotted)
    if not (life and life.is_current) or library.signature(dotted, library.read[-1]):
        return None
    span, made = life.ranges[-1], library.life(subject.owner)
    if not (span.before and made and made.seen(span.before)):
        return None
    package, first = pins.shown(library.name), span.lower.removeprefix(">=")
    edit = Text("build the model anew, and load only the saved weights into it, in place of the whole object")
    skew = Skew(package, "", f"<{first}", True, first, edits=(Help(edit),), frames=lookup.frames)
    message = Text(
        "the object seems to have been saved before {package} {first}, which gave it `{name}`",
        package=package, first=first, name=lookup.name,
    )  # fmt: skip
    return _made(case, skew, Level.LIKELY, message, "", {"name": dotted}, [], [])


def dated(case: Case, lookup: Lookup) -> Verdict | None:
    """None unless the history shows that some releases have it and that the user's may not."""
    found = []
    for subject in lives.subjects(lookup):
        if saved := _saved_earlier(case, lookup, subject):
            return saved
        if is_inside(lookup, subject.library):
            return None
        trail = lives.trail_of(lookup, subject) if lives.is_telling(lookup, subject) else None
        if trail and (verdict := _verdict(case, lookup, trail)):
            if subject.is_named:
                return verdict
            found.append(verdict)
    return max(found, key=lambda one: "version" in one.details, default=None)


def cap_for(case: Case, lookup: Lookup) -> str:
    """The bound for a missing package, if its newest release lacks what the line takes from it."""
    library = history.history_of(lookup.wanted[0]) if lookup.wanted else None
    known = filter(None, (library.life(one) for one in lookup.wanted)) if library else ()
    spans = [life.ranges[-1] for life in known if not life.is_current]
    return min(spans, key=lambda span: numbers(span.last)).upper if spans else ""


def _port(row: Change, lookup: Lookup | None) -> str:
    """The new name of the very thing that failed, where the rule lists it."""
    taken = [one for one in lookup.wanted if one in row.names] if lookup and lookup.kind == "module" else []
    port = row.names.get(taken[0] if len(taken) == 1 else lookup.dotted, "") if lookup else ""
    return (
        port.removeprefix("builtins:").replace(":", ".").rstrip(".")
        if re.fullmatch(r"[\w.]+:\w*", port)
        else ""
    )


def _written_edits(row: Change, lookup: Lookup | None) -> Iterator[Help]:
    instead = row.by_hand or row.instead
    if lookup and "," in row.api and not row.by_hand:  # The rule covers several names.
        trails = (lives.trail_of(lookup, one) for one in lives.subjects(lookup) if one.is_named)
        successors = (_successor(lookup, one)[0] for one in trails if one)
        instead = _port(row, lookup) or next(successors, "") or instead
    elif lookup and lookup.kind == "module" and not row.by_hand and any(map(row.names.get, lookup.wanted)):
        instead = _port(row, lookup) or instead
    if instead:
        yield Help(Text("in the code, use `{instead}` in its place", instead=instead))
    if "weights_only" in row.instead:
        yield Help(
            Text(
                "`weights_only=False` also works, but lets the file run code, so use it only for files that "
                "you trust"
            )
        )
    elif row.runs_code:
        yield Help(Text("that lets the file run code, so use it only for files that you trust"))


def written(case: Case, hit: Hit, row: Change, lookup: Lookup | None) -> Verdict | None:
    """None if the release that a program printed does not have this change."""
    version, cited, is_firm = _installed(case, row.package)
    if version and not row.is_missing_from(version):
        is_series = version == major_minor(version) == major_minor(row.added or row.removed)
        if case.facts.firm(pins.version_of(case.facts, row.package)[1], Trust.PRINTED) and not is_series:
            return None
        if row.package == history.PYTHON and is_firm:
            return None
        version, cited = "", None
    level = Level.SURE if version and is_firm and row.certainty > Certainty.RECALLED else Level.TELLING
    is_one_of_many = lookup and lookup.dotted in row.names and "," in row.api
    api = lookup.dotted if lookup and is_one_of_many else row.api
    if row.removed:
        message = Text(
            "the code relies on `{api}`, which {package} {since} removed or changed",
            api=api, package=row.package, since=row.removed,
        )  # fmt: skip
    else:
        message = Text(
            "the code uses `{api}`, which came with {package} {since}",
            api=row.api, package=row.package, since=row.added,
        )  # fmt: skip
    port = _port(row, lookup)
    skew = Skew(
        row.package,
        f">={row.added}" * bool(row.added),
        row.requirement.removeprefix(row.pin_as or row.package) * bool(row.removed),
        bool(row.removed),
        row.removed or row.added,
        user=_user(lookup, row.package, hit.frames),
        edits=tuple(_written_edits(row, lookup)),
        restore=(lookup.dotted, port) if lookup and port and row.names.get(lookup.dotted) else None,
        frames=hit.frames,
        pin_as=row.pin_as,
        supplied_by=row.supplied_by,
        can_be_pinned=not row.runs_code,
    )
    level = Level.USUAL if row.ambiguous else level
    details: Details = {"name": row.api}
    if lookup and lookup.kind == "module":
        details["missing_module"] = lookup.name
    return _made(case, skew, level, message, version, details, [cited] if cited else [], [])
