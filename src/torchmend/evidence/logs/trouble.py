"""Finds the lines that say that something went wrong, in words that no cause knows.

They name no cause, but they forbid an all-clear. Plain signs count wherever the run did not go on after
them. Healthy programs also say "cannot" and "not found", so such words count only where the text ends on
them, and a person's words only at its start or end.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torchmend.evidence.logs import trouble_words as words
from torchmend.evidence.logs.mentions import Mentions
from torchmend.evidence.logs.page import Page
from torchmend.evidence.logs.severity import is_warning
from torchmend.evidence.logs.tracebacks import Tracebacks
from torchmend.model.log import Trouble

# What keeps a line in the middle of a long log.
KEYS = (
    *("error", "fatal", "fail", "crash", "aborted", "coredumped", "terminatecalled", "exitcode"),
    *("exitstatus", "assertion", "signal", "错误", "报错", "失败"),
)
_SHAPES = 3000  # distinct lines that are tried, from the end
_KEPT = 20
_SHORT = 14  # lines of a text that is all start and end
_HEAD, _TAIL = 6, 3
_WIDEST = 4000
_POST = 8000  # characters in which a post shows what it is
_NO_COUNT = str.maketrans("23456789", "1" * 8)  # zero still differs from the rest


def _search(patterns: tuple[str, ...], text: str) -> re.Match[str] | None:
    return re.search("|".join(patterns), text, re.ASCII)


def _spans(page: Page) -> Iterator[tuple[int, int]]:
    """Yields each printed line and each message that may have been wrapped, from the last to the first."""
    end = message_end = len(page.text) - 1
    for index in reversed(range(len(page.lines))):
        start = page.start_of(index)
        is_first = page.text[start] == "\n"
        yield start + is_first, end
        if is_first and message_end != end:
            yield start + 1, message_end
        end, message_end = start, start if is_first else message_end


def _texts(page: Page) -> list[tuple[int, str]]:
    """Returns the last line of each kind, with its offset, in the order of the page."""
    by_shape: dict[str, tuple[int, str]] = {}
    for start, end in _spans(page):
        text = page.lower[start : min(end, start + _WIDEST)].rstrip()
        by_shape.setdefault(page.line_at(start).level + text.translate(_NO_COUNT), (start, text))
        if len(by_shape) == _SHAPES:
            break
    return sorted(by_shape.values())


def _under_a_warning(page: Page, start: int) -> bool:
    """Looks at the lines above, because the further lines of a warning carry no mark of their own."""
    index = page.index_at(start)
    above = page.lines[max(index - 3, 0) : index]
    return any(line.warning or re.search(r"Warning\b|^WARN", line.text) for line in above) and not any(
        "warn(" in line.text for line in above[-1:]
    )


class _Voice(NamedTuple):
    """Nobody writes in about a run that went well, except to ask about a warning."""

    fills_a_form: bool  # it has the headings of a bug report, so a person's words may be anywhere
    asks_about_a_warning: bool


def _voice(page: Page) -> _Voice:
    text = page.lower[:_POST]
    return _Voice(bool(re.search(words.FORM, text)), "warn" in text or "警告" in text)


def _suspects(
    page: Page, voice: _Voice, start: int, text: str
) -> Iterator[tuple[re.Match[str] | None, bool]]:
    """Returns the words that may tell of trouble in this line, and whether they are a plain sign."""
    line = page.line_at(start)
    at_end = len(page.lines) <= _SHORT or page.lines_after(line) < _TAIL
    if not page.progress.went_on(line) and (at_end or not re.search(words.CHORE, text)):
        yield re.search(r"\S", text) if line.level in ("E", "F", "C") else _search(words.PLAIN, text), True
    at_edge = at_end or page.index_at(start) < _HEAD
    if line.level or not (at_edge or voice.fills_a_form):
        return
    is_content = re.search(words.WORKS, text) and not re.search(words.CONTRAST, text)
    if is_content or _search(words.DOES_WITHOUT, text) or _under_a_warning(page, start):
        return
    yield _search(words.PERSONAL, text), False
    if not voice.asks_about_a_warning and (voice.fills_a_form or re.search(words.SPOKEN, text)):
        yield re.search(words.UNHAPPY, text), False
    if at_end and page.progress.is_last_word(line):
        yield _search(words.FAINT, text), False


def troubles(page: Page, tracebacks: Tracebacks, mentions: Mentions) -> list[Trouble]:
    """Returns the first few signs of trouble, in the order of their lines."""
    found: dict[int, Trouble] = {}
    voice = _voice(page)
    for start, text in _texts(page):
        for match, is_plain in _suspects(page, voice, start, text):
            if match is None or len(found) == _KEPT or _search(words.NOISE, text):
                continue
            at, end = start + match.end() - len(match[0].lstrip(" :])")), start + match.end()
            is_judged = (parsed := tracebacks.at(at)) and parsed.kind  # as a part of its exception
            is_warned = is_warning(page, at) and not re.search(words.TOLD_AS_A_WARNING, text)
            if not (is_judged or is_warned or mentions.holds(at, end)):
                found.setdefault(page.line_at(at).number, Trouble(**page.place(at), is_plain=is_plain))
                break
    return [found[number] for number in sorted(found)]
