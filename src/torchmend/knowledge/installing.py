"""What the releases' own metadata does not say about installing them together."""

import datetime
from functools import cache
from pathlib import Path

import msgspec

from torchmend.model.versions import numbers


class Lore(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The comments in `installing.toml` say what each field means. Names are normalised."""

    brittle: frozenset[str]
    steady: frozenset[str]
    heavy: frozenset[str]
    makers: frozenset[str]
    settled: str
    conda: dict[str, str]
    implied: dict[str, str]
    bundled_from: dict[str, str]
    ready: dict[str, datetime.date]
    undeclared: dict[str, dict[str, list[str]]]


@cache
def lore() -> Lore:
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=Lore)


def ready_date(python: str) -> datetime.date:
    """When most packages had wheels for this Python. For one that is too young, no day is late enough."""
    later = (day for one, day in lore().ready.items() if numbers(one) >= numbers(python)[:2])
    return min(later, default=datetime.date.max)
