"""A report for the terminal. It reads the same without colour, and needs only ASCII of its own."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rich.cells import cell_len

from torchmend.i18n.language import Say
from torchmend.model.findings import Evidence, Help, Location, Report
from torchmend.model.text import Text, printable, some
from torchmend.report import brief, checked, words
from torchmend.report.brief import Entry, Selection
from torchmend.report.terminal import Terminal, column

_RELATED = 3


def help_lines(steps: Iterable[Help], say: Say, terminal: Terminal, label: str = "") -> Iterator[str]:
    label = label or f"  {say(words.HELP)}: "
    for step in steps:
        yield from terminal.labelled(label, say(step.text), "green")
        for command in step.command.split("\n") if step.command else ():
            yield " " * cell_len(label) + terminal.paint(printable(command), "bold")  # never wrapped


def next_lines(step: Help | None, say: Say, terminal: Terminal, indent: str = "") -> list[str]:
    return list(help_lines([step] if step else [], say, terminal, f"{indent}{say(words.NEXT)}: "))


def _steps(steps: Iterable[Help], next_step: Help | None, say: Say, terminal: Terminal) -> Iterator[str]:
    for step in steps:
        yield from (
            next_lines(step, say, terminal, "  ") if step == next_step else help_lines([step], say, terminal)
        )


def _place(entry: Entry, say: Say, terminal: Terminal) -> Iterator[str]:
    finding, arrow = entry.finding, f"  {terminal.paint('-->', 'blue')} "
    if finding.rival:
        yield arrow + say(words.RIVAL)
    elif finding.location:
        ranks = f" ({say(words.ranks(finding))})" if finding.ranks else ""
        place: str = str(finding.location)
        if not entry.is_whole and (others := len(_other_places(entry))):
            place = Text("{names} and {count} more", names=place, count=others)
        yield arrow + printable(say(place)) + ranks
        if finding.excerpt and entry.is_whole:
            number = str(finding.location.line or "").rjust(3)
            gutter = terminal.paint(" " * len(number) + " |", "blue")
            yield from (
                gutter,
                f"{terminal.paint(number + ' |', 'blue')} {printable(finding.excerpt)}",
                gutter,
            )


def _other_places(entry: Entry) -> list[Location]:
    places = (place for one in (entry.finding, *entry.repeats) for place in (one.location, *one.related))
    return [one for one in dict.fromkeys(places) if one and one != entry.finding.location]


def _facts(entry: Entry, say: Say, terminal: Terminal) -> Iterator[str]:
    def cited(evidence: Evidence) -> str:
        return f"{say(evidence.text)} ({say(evidence.origin)})" if evidence.origin else say(evidence.text)

    finding = entry.finding
    rows: dict[str, list[str]] = {
        words.CONFIDENCE_LABEL: [say(words.CONFIDENCE[finding.confidence])],
        words.EVIDENCE: [cited(evidence) for evidence in finding.evidence],
        words.RULED_OUT: [cited(evidence) for evidence in finding.ruled_out],
    }
    if finding.frame and not finding.rival:
        rows[words.YOUR_CODE] = [say(words.frame(finding.frame)), *filter(None, [finding.frame.code])]
    if not finding.rival and (places := _other_places(entry)):
        more = ", ..." if len(places) > _RELATED else ""
        rows[words.ALSO_AT] = [say(", ".join(map(str, places[:_RELATED]))) + more]
    labels = column([f"  {say(name)}:" for name in rows], gap=1)
    for label, texts in zip(labels, rows.values(), strict=True):
        for index, text in enumerate(texts):
            yield from terminal.labelled(" " * cell_len(label) if index else label, text)


def _headline(entry: Entry) -> str:
    """A short entry has no row for its confidence, so anything less than a proof is said here."""
    finding, message = entry.finding, entry.finding.message
    if not entry.is_whole and finding.confidence != "confirmed":
        message = Text("{what} ({place})", what=message, place=words.CONFIDENCE[finding.confidence])
    if not entry.repeats:
        return message
    names = list(dict.fromkeys(name for one in entry.repeats if (name := one.details.get("name"))))
    count = len(entry.repeats)
    if names:
        return Text(
            "{message}; and {count} more of this cause: `{names}`",
            message=message,
            count=count,
            names=some(names),
        )
    return Text("{message}; and {count} more of this cause", message=message, count=count)


def _entry(entry: Entry, next_step: Help | None, say: Say, terminal: Terminal) -> Iterator[str]:
    finding = entry.finding
    label = f"{say(words.SEVERITY[finding.severity])}[{finding.cause}]: "
    yield from terminal.labelled(
        label, say(_headline(entry)), "red" if finding.severity == "error" else "yellow", 2
    )
    yield from _place(entry, say, terminal)
    if entry.is_whole:
        yield from _facts(entry, say, terminal)
        yield from [""] * bool(finding.notes or finding.help)
        for note in finding.notes:
            yield from terminal.labelled(f"  {say(words.NOTE)}: ", say(note), "blue")
    yield from _steps(finding.help, next_step, say, terminal)
    yield ""


_ONLY_READ = ("source", "ok")  # this row counts the files, and says nothing of what is in them


def _topics(report: Report, say: Say, terminal: Terminal) -> Iterator[str]:
    for status, label in (("ok", Text("ok")), ("unknown", Text("not checked"))):
        rows = (row for row in report.checked if row.status == status)
        if titles := [say(row.title) for row in rows if (row.topic, status) != _ONLY_READ]:
            yield from terminal.labelled(f"{say(label)}: ", ", ".join(titles), checked.COLOURS[status])


def _parts(
    report: Report, chosen: Selection, summary: str, say: Say, terminal: Terminal
) -> tuple[list[str], list[str]]:
    """The findings, and the end. The next step stands once: among the help, or else last."""
    found: list[str] = []
    said: set[Help | None] = set()
    for entry in chosen.entries:
        fresh = tuple(step for step in entry.finding.help if step not in said)
        said.update(fresh)
        found += _entry(
            entry._replace(finding=replace(entry.finding, help=fresh)), report.next, say, terminal
        )
    end = list(
        _topics(report, say, terminal)
        if terminal.is_brief
        else checked.text_lines(report.checked, say, terminal)
    )
    for note in chosen.notes:
        end += terminal.labelled(f"{say(words.NOTE)}: ", say(note), "blue")
    for sentence in filter(None, (chosen.rest, summary or words.summary(report))):
        end += terminal.labelled("", say(sentence))
    return found, end + next_lines(None if report.next in said else report.next, say, terminal)


def render(report: Report, say: Say, terminal: Terminal, lead: Iterable[str] = (), summary: str = "") -> str:
    """A command with more than findings to show gives its `lead` lines, and its own `summary`.

    An error comes before all else.
    """
    whole = Selection([Entry(one) for one in report.findings], report.notes)
    for chosen in brief.selections(report) if terminal.is_brief else [whole]:
        found, end = _parts(report, chosen, summary, say, terminal)
        if terminal.rows([*found, *end]) <= terminal.height:
            break
    return "\n".join([*found, *lead, *end] if report.failed else [*lead, *found, *end]) + "\n"
