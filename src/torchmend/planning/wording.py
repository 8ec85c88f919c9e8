"""Lists and ranges inside sentences, kept translatable."""

from collections.abc import Iterable, Sequence

from torchmend.model.text import Text
from torchmend.model.versions import numbers


def joined(parts: Sequence[str]) -> str:
    """`a`, `a and b`, or `a, b and c`."""
    text = parts[0]
    for part in parts[1:-1]:
        text = Text("{first}, {second}", first=text, second=part)
    return Text("{first} and {second}", first=text, second=parts[-1]) if len(parts) > 1 else text


def range_of(versions: Iterable[str]) -> str:
    low, *_, high = sorted([*versions] * 2, key=numbers)
    return low if low == high else Text("{low} to {high}", low=low, high=high)
