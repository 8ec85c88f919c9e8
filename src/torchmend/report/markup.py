"""Markdown in which text from outside stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from torchmend.i18n.language import Say
from torchmend.model.findings import Help
from torchmend.model.text import printable

_ACTIVE = re.compile(r"[\\*_\[\]<>&|~#$!]")


def prose(sentence: str) -> str:
    """Backticks mark code, as they do in every `Text`. All other markup is escaped."""
    parts = printable(sentence).split("`")
    if len(parts) % 2 == 0:
        parts = ["'".join(parts)]
    return "".join(
        code(part) if index % 2 else _ACTIVE.sub(r"\\\g<0>", part) for index, part in enumerate(parts)
    )


def code(text: str) -> str:
    text = printable(text).replace("`", "'").strip()
    return f"`{text}`" if text else ""


def block(lines: Iterable[str], language: str = "text", indent: str = "") -> list[str]:
    body = [printable(line) for line in lines]
    fence = "`" * max([3, *(len(run) + 1 for line in body for run in re.findall("`+", line))])
    return [indent + line for line in (fence + language, *body, fence)]


def table(rows: Sequence[Sequence[str]], right: int = 0) -> Iterator[str]:
    """The first row holds the headings, and the first `right` columns are aligned right."""
    for index, row in enumerate(rows):
        # A bar would end the cell, even inside a code span.
        yield "| " + " | ".join(prose(cell.replace("|", "/")) for cell in row) + " |"
        if not index:
            yield "|--:" * right + "|---" * (len(row) - right) + "|"


def steps(help: Iterable[Help], say: Say, clean: Say = str) -> Iterator[str]:
    for step in help:
        yield f"- {prose(say(step.text))}"
        if step.command:
            yield from block(clean(step.command).split("\n"), "sh", "  ")
