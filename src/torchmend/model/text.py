"""Sentences that can be translated late, and the one place where foreign text is made harmless."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from torchmend.model.secrets import hide

# C0 and C1 controls, soft hyphen, zero-width and bidirectional marks, line separators, surrogates.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\xad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff]")


def printable(text: str) -> str:
    """Return `text` as one line that no terminal will act on."""
    if text.isprintable():
        return text
    return _INVISIBLE.sub(" ", text).encode("utf-8", "replace").decode()


def shorten(text: str, limit: int) -> str:
    """Secrets go first, since what is left of one after a cut may no longer be recognised."""
    if len(text) > limit:
        text = hide(text)
    return text if len(text) <= limit else text[: limit - 3].rstrip() + "..."


class Text(str):
    """An English sentence that remembers its template, so that a renderer can translate it.

    Backticks in the template mark code. Values lose their secrets, backticks and control characters,
    so text from a log can neither close a code span nor reach the terminal as an escape.
    """

    template: str
    values: dict[str, str]

    def __new__(cls, template: str, /, **values: object) -> Text:
        safe = {
            name: value if isinstance(value, Text) else printable(hide(str(value))).replace("`", "'")
            for name, value in values.items()
        }
        self = super().__new__(cls, template.format(**safe) if safe else template)
        self.template = template
        self.values = safe
        return self

    def __reduce__(self) -> tuple[Callable[[], Text], tuple[()]]:
        return partial(Text, self.template, **self.values), ()


def translate(text: str, lookup: Callable[[str], str], clean: Callable[[str], str] = hide) -> str:
    """Render `text` with each template replaced by `lookup(template)`, and each value by `clean(value)`."""
    if not isinstance(text, Text):
        return clean(text)
    template = lookup(text.template)
    if not text.values:
        return template
    return template.format(**{name: translate(value, lookup, clean) for name, value in text.values.items()})


def spans(numbers: Iterable[int]) -> str:
    """Write 0, 1, 2, 5 as `0-2, 5`."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ", ".join(str(low) if low == high else f"{low}-{high}" for low, high in runs)


def few(numbers: Iterable[int]) -> str:
    """As `spans`, with the middle of a long list left out."""
    parts = spans(numbers).split(", ")
    return ", ".join(parts if len(parts) <= 8 else [*parts[:5], "...", *parts[-2:]])


def some(names: Sequence[object], most: int = 3) -> str:
    """The first of `names`, and how many more there are."""
    shown = ", ".join(map(str, names[:most]))
    return Text("{names} and {count} more", names=shown, count=len(names) - most) if names[most:] else shown


def ranks_text(ranks: Iterable[int]) -> str:
    numbers = set(ranks)
    return (
        Text("rank {rank}", rank=min(numbers))
        if len(numbers) == 1
        else Text("ranks {ranks}", ranks=spans(numbers))
    )


def amount(size: int) -> str:
    return f"{size / 2**30:.2f} GiB" if size >= 1 << 30 else f"{size / 2**20:.1f} MiB"


def joined(parts: Sequence[str]) -> str:
    """A list whose parts stay translatable."""
    return parts[0] if len(parts) == 1 else Text("{one}; {rest}", one=parts[0], rest=joined(parts[1:]))
