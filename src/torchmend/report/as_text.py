"""A report for the terminal. It reads the same without colour, and needs only ASCII of its own."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rich.cells import cell_len

from torchmend.i18n.language import Say
from torchmend.model.findings import Evidence, Finding, Help, Report
from torchmend.model.text import printable
from torchmend.report import checked, words
from torchmend.report.terminal import Terminal, column

_RELATED = 3
_SCREEN = 22  # lines of a small terminal, less the prompts


def help_lines(steps: Iterable[Help], say: Say, terminal: Terminal, label: str = "") -> Iterator[str]:
    label = label or f"  {say(words.HELP)}: "
    for step in steps:
        yield from terminal.labelled(label, say(step.text), "green")
        for command in step.command.split("\n") if step.command else ():
            yield " " * cell_len(label) + terminal.paint(printable(command), "bold")  # never wrapped


def next_lines(step: Help | None, say: Say, terminal: Terminal, indent: str = "") -> list[str]:
    return list(help_lines([step] if step else [], say, terminal, f"{indent}{say(words.NEXT)}: "))


def _place(finding: Finding, say: Say, terminal: Terminal) -> Iterator[str]:
    if finding.rival:
        yield f"  {terminal.paint('-->', 'blue')} {say(words.RIVAL)}"
    elif finding.location:
        ranks = f" ({say(words.ranks(finding))})" if finding.ranks else ""
        yield f"  {terminal.paint('-->', 'blue')} {printable(say(str(finding.location)))}{ranks}"
        if finding.excerpt:
            number = str(finding.location.line or "").rjust(3)
            gutter = terminal.paint(" " * len(number) + " |", "blue")
            yield from (
                gutter,
                f"{terminal.paint(number + ' |', 'blue')} {printable(finding.excerpt)}",
                gutter,
            )


def _finding(finding: Finding, say: Say, terminal: Terminal, first_step: Help | None) -> Iterator[str]:
    def cited(evidence: Evidence) -> str:
        return f"{say(evidence.text)} ({say(evidence.origin)})" if evidence.origin else say(evidence.text)

    headline = f"{say(words.SEVERITY[finding.severity])}[{finding.cause}]: "
    yield from terminal.labelled(
        headline, say(finding.message), "red" if finding.severity == "error" else "yellow", 2
    )
    yield from _place(finding, say, terminal)
    rows: dict[str, list[str]] = {
        words.CONFIDENCE_LABEL: [say(words.CONFIDENCE[finding.confidence])],
        words.EVIDENCE: [cited(evidence) for evidence in finding.evidence],
        words.RULED_OUT: [cited(evidence) for evidence in finding.ruled_out],
    }
    if finding.frame and not finding.rival:
        rows[words.YOUR_CODE] = [say(words.frame(finding.frame)), *filter(None, [finding.frame.code])]
    if finding.related and not finding.rival:
        more = ", ..." if len(finding.related) > _RELATED else ""
        rows[words.ALSO_AT] = [say(", ".join(map(str, finding.related[:_RELATED]))) + more]
    *labels, next_label = column([f"  {say(name)}:" for name in (*rows, words.NEXT)], gap=1)
    for label, (name, texts) in zip(labels, rows.items(), strict=True):
        for index, text in enumerate(texts):
            yield from terminal.labelled(" " * cell_len(label) if index else label, text)
        if name is words.CONFIDENCE_LABEL and first_step:
            yield from help_lines([first_step], say, terminal, next_label)
    yield ""
    for note in finding.notes:
        yield from terminal.labelled(f"  {say(words.NOTE)}: ", say(note), "blue")
    yield from help_lines(finding.help, say, terminal)
    yield ""


def _findings(report: Report, say: Say, terminal: Terminal, first_step: Help | None) -> Iterator[str]:
    said: set[Help] = set()
    for finding in report.findings:
        fresh = tuple(step for step in finding.help if step not in said)
        said.update(fresh)
        yield from _finding(replace(finding, help=fresh), say, terminal, first_step)
        first_step = None


def render(report: Report, say: Say, terminal: Terminal, lead: Iterable[str] = (), summary: str = "") -> str:
    """A command with more than findings to show gives its `lead` lines, and its own `summary`.

    An error comes before all else. A report that fills more than a screen has its next step at both ends.
    """
    own, end = list(lead), list(checked.text_lines(report.checked, say, terminal))
    for note in report.notes:
        end += terminal.labelled(f"{say(words.NOTE)}: ", say(note), "blue")
    end += terminal.labelled("", say(summary or words.summary(report)))
    found = list(_findings(report, say, terminal, None))
    step = next_lines(report.next, say, terminal)
    is_long = len(own) + len(found) + len(end) + len(step) > _SCREEN
    if is_long and report.failed:
        found = list(_findings(report, say, terminal, report.next))
    if is_long or not any(report.next in finding.help for finding in report.findings):
        end += step
    return "\n".join([*found, *own, *end] if report.failed else [*own, *found, *end]) + "\n"
