"""What `fix` changed or would change, and what it left."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from torchmend.i18n.language import Say
from torchmend.model.edits import Change, FixReport
from torchmend.model.findings import Location
from torchmend.model.secrets import hide
from torchmend.model.text import Text, printable
from torchmend.model.undo import UndoReport
from torchmend.report import as_json, brief, markup, words
from torchmend.report.redaction import redacting_speaker
from torchmend.report.terminal import Terminal


def _items(changes: Sequence[Change]) -> list[tuple[str, str]]:
    """Each kind of change once, with its places, and its risk."""
    places: dict[tuple[str, str], list[Location]] = defaultdict(list)
    for change in changes:
        places[change.what, change.risk].append(change.location)
    return [(words.placed(what, at), risk) for (what, risk), at in places.items()]


def _sections(report: FixReport, is_brief: bool = False) -> dict[str, list[tuple[str, str]]]:
    spoken_for = {(one.cause, one.location) for one in (*report.withheld, *report.by_hand)}
    left = [one for one in report.findings if (one.cause, one.location) not in spoken_for]
    others = [
        (
            words.placed(
                Text(
                    "{severity}[{cause}]: {message}",
                    severity=words.SEVERITY[one.severity],
                    cause=one.cause,
                    message=one.message,
                ),
                [place for place in (one.location, *one.related) if place],
            ),
            "",
        )
        for one in left
        if one.severity == "error" or not is_brief
    ]
    if is_brief and (hidden := [one for one in left if one.severity != "error"]):
        others.append((Text("`--all` also shows {rest}", rest=brief.counted(brief.WARNINGS, hidden)[0]), ""))
    sections: dict[str, list[tuple[str, str]]] = {
        Text("changed") if report.undo else Text("in the diff"): _items(report.made),
        Text("only with `--unsafe`"): _items(report.withheld),
        Text("to change by hand"): _items(report.by_hand),
        Text("not fixed; `torchmend check` says more"): others,
    }
    return {heading: items for heading, items in sections.items() if items}


def _why(risk: str) -> str:
    return Text("needs a look: {risk}", risk=risk)


def as_utf8(diff: bytes) -> str:
    return diff.replace(b"\0", b"").decode(errors="replace")


def diff_lines(diff: bytes) -> list[str]:
    """These lines are only for reading, as they lack secrets, control characters and the file's encoding."""
    lines = hide(as_utf8(diff).replace("\r\n", "\n")).removesuffix("\n").split("\n")
    return [printable(line.expandtabs(4)) for line in lines] if diff else []


def summary(report: FixReport) -> str:
    if report.undo:
        return Text("files written: {count}; to undo this, run", count=len(report.paths))
    if report.paths:
        return Text("nothing changed; files in this diff: {count}", count=len(report.paths))
    return Text("nothing that `fix` can change as asked") if _sections(report) else Text("nothing to change")


def text_lines(report: FixReport, say: Say, terminal: Terminal) -> Iterator[str]:
    """Yields everything but the diff and the summary."""
    for heading, items in _sections(report, terminal.is_brief).items():
        yield say(heading) + ":"
        for item, risk in items:
            yield from terminal.labelled("  - ", say(item))
            if risk:
                yield from terminal.labelled("    ", say(_why(risk)))
    yield from map(say, report.notes)


def markdown(report: FixReport, language: str) -> str:
    say, clean = redacting_speaker(language, report.private_names)
    lines = []
    for heading, items in _sections(report).items():
        lines += [f"### {markup.prose(say(heading))}", ""]
        for item, risk in items:
            lines.append(f"- {markup.prose(say(item))}")
            lines += [f"  - {markup.prose(say(_why(risk)))}"] if risk else []
        lines.append("")
    lines += [f"- {markup.prose(say(note))}" for note in report.notes]
    if report.diff:
        lines += ["", *markup.block(map(clean, diff_lines(report.diff)), "diff")]
    return "\n".join(lines) + "\n"


def undo_markdown(report: UndoReport, language: str) -> str:
    say, _ = redacting_speaker(language, report.private_names)
    return "".join(f"- {markup.prose(say(note))}\n" for note in report.notes)


def data(report: FixReport, say: Say) -> dict[str, Any]:
    states = {"made": report.made, "unsafe": report.withheld, "by-hand": report.by_hand}
    return {
        **as_json.data(report, say),
        "files": report.paths,
        "diff": as_utf8(report.diff),
        "changes": [
            {
                "cause": change.cause,
                "state": state,
                "text": say(change.what),
                "risk": say(change.risk) or None,
                "location": as_json.location_data(change.location),
            }
            for state, changes in states.items()
            for change in changes
        ],
        "undo": report.undo,
    }
