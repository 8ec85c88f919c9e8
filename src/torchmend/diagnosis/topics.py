"""Runs the rules about a machine or a source. Each topic is a row in the table of what was checked."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from torchmend.causes.cause import Rule
from torchmend.causes.guard import Guard
from torchmend.model.findings import Checked, Finding, errors_first
from torchmend.model.text import Text

Heard = Callable[[Finding], Finding | None]  # takes out what is silenced


class Seen(NamedTuple):
    """A topic's row in the table. `judged` is False when there was nothing, or too little, to go by."""

    text: str
    judged: bool = True


class Row(NamedTuple):
    topic: str
    title: str
    seen: Callable[..., Seen | None]  # None if the topic does not apply, and has no row


def judge_topics(
    rows: Iterable[Row], rules: Sequence[Rule], subject: Sequence[object], heard: Heard, guard: Guard
) -> tuple[tuple[Finding, ...], tuple[Checked, ...]]:
    """The findings, errors first, and the rows. A row one of whose rules crashed is not called ok."""
    findings: list[Finding] = []
    checked = []
    for topic, title, look in (*rows, Row("", "", lambda *_: None)):
        results = [guard.each(one.run, *subject) for one in rules if one.topic == topic]
        raised = [one for result in results for one in result or ()]
        found = list(filter(None, map(heard, raised)))
        findings += found
        # A list, so that a row that does not apply differs from a crash.
        (seen,) = guard.call(lambda look=look: [look(*subject)], owner=topic) or [
            Seen(Text("unknown"), False)
        ]
        if seen:
            text = seen.text
            if silenced := len(raised) - len(found):
                text = Text("{seen}; findings silenced: {count}", seen=text, count=silenced)
            row = Checked(topic, title, "ok" if seen.judged and None not in results else "unknown", text)
            # error sorts before warning
            checked.append(replace(row, status=min(one.severity for one in found)) if found else row)
    return errors_first(findings), tuple(checked)
