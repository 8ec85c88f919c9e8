"""The one place where tokens, passwords, keys and signed addresses are recognised and hidden.

The processes of a job load this package too, by its path. So it keeps to Python 3.6 and the standard
library, and its modules import one another relatively.
"""

import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from . import forms, named
from .forms import KEY_REACH
from .words import MARK, Span, is_path, is_random, is_stand_in, weight_of

__all__ = [
    "CLUES",
    "KEY_REACH",
    "MARK",
    "find",
    "hide",
    "hide_across",
    "hide_in",
    "remember",
    "values_in",
    "without",
]

# In lower case. A secret of any form has one of these in its line, or in the line before.
CLUES = sorted({*named.CLUES, *forms.CLUES})

_MOST_KNOWN = 200
_LONG = 4096  # from this length on, a text's lines are compared before they are searched
_ONE_DIGIT = bytes.maketrans(b"123456789", b"0" * 9)
_COLOUR = r"\x1b\[[0-9;]{0,40}[mK]"
_known: "dict[str, None]" = {}


def values_in(environment: "Mapping[str, str]", words: "Sequence[str]" = ()) -> "list[str]":
    """The secrets among a process's variables and arguments that can be told from other text."""
    found: list[str] = []
    others = []
    for name, value in environment.items():
        if weight_of(name, value) and named.is_secret(name, value):
            found += (line.strip() for line in value.splitlines())
        else:
            others.append(value)
            found += (value[start:end] for start, end in _by_form(value))
    line = " ".join(word if word.split() == [word] else f"'{word}'" for word in words)
    found += (line[start:end] for start, end in _by_form(line))
    # A password may be the name of the account or the project, which paths must keep.
    ordinary = " ".join(others)
    return [value for value in found if _is_telling(value) and not (value.isalpha() and value in ordinary)]


def _is_telling(value: str) -> bool:
    is_word = value.isalpha() or value.isdigit()
    return len(value) >= (8 if is_word else 6) and not (is_path(value) or is_stand_in(value))


def remember(values: "Iterable[str]") -> None:
    """From now on this process hides these values wherever they stand."""
    for value in values:
        if value and len(_known) < _MOST_KNOWN:
            _known[value] = None


def _by_form(text: str) -> "list[Span]":
    lower = text.encode("utf-8", "surrogatepass").lower().decode("utf-8", "surrogatepass")
    spans = [*named.spans(text, lower), *forms.spans(text, lower)]
    return [*spans, *forms.wrapped_rests(text, spans)]


def _may_hold_one(text: str, sieve: "Callable[[bytes], bytes] | None") -> bool:
    """A training log repeats a few lines with other numbers, so one of each kind speaks for the rest."""
    if len(text) < _LONG:
        return True
    if "PRIVATE KEY" in text:
        return True
    data = text.encode("utf-8", "surrogatepass").replace(b"\r", b"\n")
    kinds = dict(zip(data.translate(_ONE_DIGIT).split(b"\n"), data.split(b"\n")))
    sample = b"\n".join(kinds.values())
    sample = sieve(sample) if sieve else sample
    return len(sample) > len(data) // 2 or bool(_by_form(sample.decode("utf-8", "surrogatepass")))


def _echoes(text: str, values: "Iterable[str]") -> "Iterator[Span]":
    for value in values:
        is_short = len(value) < 12
        at = text.find(value)
        while at >= 0:
            end = at + len(value)
            if not (is_short and (_joins(text[at - 1 : at]) or _joins(text[end : end + 1]))):
                yield at, end
            at = text.find(value, end)


def _joins(neighbour: str) -> bool:
    return neighbour.isalnum() and neighbour < "\x80"


def _plain_spans(
    text: str, also: "dict[str, None]", sieve: "Callable[[bytes], bytes] | None"
) -> "list[Span]":
    spans = _by_form(text) if _may_hold_one(text, sieve) else []
    for start, end in spans:
        value = text[start:end]
        if len(also) < _MOST_KNOWN and len(value) < 200 and is_random(value) and not value.isalpha():
            also[value] = None
    merged: list[Span] = []
    for start, end in sorted([*spans, *_echoes(text, [*_known, *also])]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def find(
    text: str, seen: "dict[str, None] | None" = None, sieve: "Callable[[bytes], bytes] | None" = None
) -> "list[Span]":
    """Where the secrets are, in order. The time is linear in the text's length.

    One that its name gives away is also found where it stands alone: in this text, and in the later ones
    that are given the same `seen`. A `sieve` saves time, by dropping the lines that `CLUES` rule out.
    """
    seen = {} if seen is None else seen
    if "\x1b" not in text:
        return _plain_spans(text, seen, sieve)
    spans = _plain_spans(re.sub(_COLOUR, "", text), seen, sieve)
    if not spans:
        return spans
    starts, shifts = [0], [0]  # where each uncoloured stretch starts, and the length of the codes before it
    for code in re.finditer(_COLOUR, text):
        shifts.append(shifts[-1] + len(code[0]))
        starts.append(code.end() - shifts[-1])

    def placed(at: int) -> int:
        return at + shifts[bisect.bisect_right(starts, at) - 1]

    return [(placed(start), placed(end - 1) + 1) for start, end in spans]


def without(text: str, spans: "Iterable[Span]", start: int = 0) -> str:
    """`text` from `start` on, with a mark for each span. Line ends stay, and so do the lines' numbers."""
    parts = []
    for first, last in spans:
        if last > start:
            first = max(first, start)
            parts += [text[start:first], re.sub(r"[^\r\n]+", MARK, text[first:last])]
            start = last
    return "".join([*parts, text[start:]])


def hide(text: str) -> str:
    """`text` with a mark in place of each secret. If it holds none, the very same object."""
    spans = find(text) if len(text) > 5 else ()
    return without(text, spans) if spans else text


def hide_across(parts: "Sequence[str]") -> "list[str]":
    """As `hide`, for the parts of one text. A secret may begin in one and end in another."""
    text, hidden = "".join(parts), list(parts)
    spans = find(text)
    starts = [0, *itertools.accumulate(map(len, parts))] if spans else []
    within: dict[int, list[Span]] = {}
    for first, last in spans:
        for index in range(bisect.bisect_right(starts, first) - 1, bisect.bisect_left(starts, last)):
            within.setdefault(index, []).append((first - starts[index], last - starts[index]))
    for index, own in within.items():
        hidden[index] = without(parts[index], own)
    return hidden


def hide_in(data: Any) -> Any:  # noqa: ANN401
    """As `hide`, for every string in JSON's kinds of value. A list of strings may be a command's words."""
    if isinstance(data, str):
        return hide(data)
    if isinstance(data, dict):
        return {key: hide_in(value) for key, value in data.items()}
    if not isinstance(data, (list, tuple)):
        return data
    return [MARK if _is_argument(flag, item) else hide_in(item) for flag, item in zip([None, *data], data)]


def _is_argument(flag: object, word: object) -> bool:
    if not (isinstance(flag, str) and isinstance(word, str) and flag.startswith("-")):
        return False
    return "=" not in flag and not word.startswith("-") and named.is_secret(flag, word)
