"""The table of what `check` looked at, in the three formats."""

from collections.abc import Iterator, Sequence

from torchmend.i18n.language import Say
from torchmend.model.findings import Checked
from torchmend.model.text import Text
from torchmend.report import markup, words
from torchmend.report.terminal import Terminal, column

_STATUS = {"ok": Text("ok"), "unknown": Text("unknown"), **words.SEVERITY}
COLOURS = {"ok": "green", "unknown": "blue", "warning": "yellow", "error": "red"}


def text_lines(rows: Sequence[Checked], say: Say, terminal: Terminal) -> Iterator[str]:
    if rows:
        statuses = column([say(_STATUS[row.status]) for row in rows])
        titles = column([say(row.title) for row in rows])
        for row, status, title in zip(rows, statuses, titles, strict=True):
            yield from terminal.labelled(status + title, say(row.text), COLOURS[row.status])
        yield ""


def markdown_lines(rows: Sequence[Checked], say: Say, clean: Say) -> Iterator[str]:
    if rows:
        cells = [[say(row.title), say(_STATUS[row.status]), clean(say(row.text))] for row in rows]
        headings = [say(Text("topic")), say(Text("result")), say(Text("found"))]
        yield from (f"### {say(Text('What was checked'))}", "", *markup.table([headings, *cells]), "")


def data(rows: Sequence[Checked], say: Say) -> dict[str, object]:
    """Returns the keys to add to a JSON report. A command that checks nothing adds none."""
    listed = [{"topic": row.topic, "status": row.status, "text": say(row.text)} for row in rows]
    return {"checked": listed} if rows else {}
