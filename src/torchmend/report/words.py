"""The words that the text and Markdown forms share."""

from collections.abc import Iterable

from torchmend.model.findings import UNEXPLAINED, Finding, Frame, Location, Report
from torchmend.model.text import Text, ranks_text, some

SEVERITY = {"error": Text("error"), "warning": Text("warning")}
CONFIDENCE = {"confirmed": Text("confirmed"), "likely": Text("likely"), "possible": Text("possible")}
CONFIDENCE_LABEL = Text("confidence")
EVIDENCE = Text("evidence")
RULED_OUT = Text("ruled out")
YOUR_CODE = Text("your code")
ALSO_AT = Text("also at")
NOTE = Text("note")
HELP = Text("help")
NEXT = Text("next")
RIVAL = Text("another explanation of the same failure")


def ranks(finding: Finding) -> str:
    return ranks_text(finding.ranks) if finding.ranks else ""


def frame(frame: Frame) -> str:
    place = Location(frame.path, frame.line, frame.cell)
    return Text("`{place}` in `{function}`", place=place, function=frame.function)


def placed(what: str, places: Iterable[Location]) -> str:
    unique = list(dict.fromkeys(places))
    return Text("{what} ({place})", what=what, place=some(unique)) if unique else what


def summary(report: Report) -> str:
    errors = [finding for finding in report.findings if finding.severity == "error"]
    named = [finding for finding in errors if finding.cause != UNEXPLAINED]
    if not errors and (doubt := report.unfinished or report.doubt):
        return doubt
    if report.checked and not errors:
        return Text("no error found in what could be checked")
    if not report.findings:
        return Text("no failure found")
    if not errors:
        return Text(
            "no failure found; for background on the warning, run `torchmend causes {cause}`",
            cause=report.findings[0].cause,
        )
    if not named:
        return Text("no known cause found, nothing changed")
    count = len({finding.cause for finding in named})
    if count == 1:
        return Text(
            "1 cause found, nothing changed; for background, run `torchmend causes {cause}`",
            cause=named[0].cause,
        )
    if any(finding.rival for finding in named):
        return Text(
            "{count} possible causes, best first, nothing changed; for background, run `torchmend causes "
            "{cause}`",
            count=count,
            cause=named[0].cause,
        )
    return Text(
        "{count} causes found, nothing changed; for background, run `torchmend causes {cause}`",
        count=count,
        cause=named[0].cause,
    )
