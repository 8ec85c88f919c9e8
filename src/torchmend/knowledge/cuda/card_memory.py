"""How much memory a GPU is sold with, and how much of that torch sees.

The table `capacities` lists the totals that CUDA gave on Linux, with ECC as it comes from the factory.
Newer drivers keep more for themselves, so a GPU's least figure counts. GPUs that the table lacks follow a
rule that is fitted to it.
"""

import re
import statistics
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

from torchmend.knowledge import table
from torchmend.knowledge.cuda import cards
from torchmend.model.machine import Card
from torchmend.model.versions import numbers

Kind = Literal["before-turing", "from-turing", "shared", "slice"]

_MIB = 1 << 20
# Data-centre GPUs with GDDR come with ECC on, which takes a sixteenth of it. HBM has extra room for it.
_ECC_ON_GDDR = re.compile(
    r"Tesla (?:K\d+|M\d+|P40?|T4)|NVIDIA (?:T4G|A2|A10[GM]?|A16|A40|L20?|L4|L40S?)", re.ASCII
)
_SOLD_IN_DECIMAL_GB = re.compile(r"NVIDIA G?B[23]00.*")
_SHARES_THE_HOSTS = re.compile(r"Jetson .*|.*(?:GB10|Spark|Thor).*")
_GPUS_ON_A_BOARD = {"Tesla K80": 2, "Tesla M60": 2, "NVIDIA A16": 4}
_STATED = re.compile(r"(?<![\w.])(\d{1,3}) ?g(?:i?b)?\b", re.IGNORECASE)
_SLICE = re.compile(r"(?<![a-z0-9])[1-7]g[. ](\d{1,3})gb", re.IGNORECASE)


class Capacity(NamedTuple):
    advertised: float  # GB, as on the box
    seen: int  # bytes: `total_memory` in torch


class Measured(NamedTuple):
    name: str  # as in the table `cards`, or a family's followed by "MIG"
    advertised: float
    seen_mib: int


@cache
def measurements() -> tuple[Measured, ...]:
    return tuple(
        Measured(row["name"], float(row["memory_gb"]), min(map(int, row["seen_mib"].split())))
        for row in table.rows("capacities")
    )


@cache
def _rows() -> dict[str, dict[str, str]]:
    return {row["name"]: row for row in table.rows("cards")}


def _kind(name: str, capability: str | None = None) -> Kind:
    if name.endswith(" MIG"):
        return "slice"
    if _SHARES_THE_HOSTS.fullmatch(name):
        return "shared"
    capability = capability or _rows().get(name, {}).get("capability")
    return "before-turing" if capability and numbers(capability) < (7, 5) else "from-turing"


def _installed_mib(name: str, advertised: float) -> float:
    if _SOLD_IN_DECIMAL_GB.fullmatch(name):
        return advertised * 1e9 / _MIB
    return advertised * (960 if _ECC_ON_GDDR.fullmatch(name) else 1024)


def _reserved_mib(kind: Kind, installed_mib: float, known: Sequence[Measured]) -> float:
    """What the driver keeps, or the system where it shares the memory.

    This is Theil and Sen's straight line through the GPUs of that kind, which an odd one cannot pull aside.
    """
    sizes = [(_installed_mib(*one[:2]), one.seen_mib) for one in known if _kind(one.name) == kind]
    kept = [(size, size - seen) for size, seen in sizes]
    slope = statistics.median((b - a) / (y - x) for x, a in kept for y, b in kept if y > x)
    return max(0, statistics.median(amount + slope * (installed_mib - size) for size, amount in kept))


def estimate_mib(name: str, advertised: float, known: Sequence[Measured]) -> int:
    """What torch would see on the GPU of that row, going by the `known` ones."""
    installed = _installed_mib(name, advertised)
    return max(0, round(installed - _reserved_mib(_kind(name), installed, known)))


@cache
def _capacity(name: str, advertised: float) -> Capacity:
    own = [one.seen_mib for one in measurements() if one[:2] == (name, advertised)]
    return Capacity(advertised, (own[0] if own else estimate_mib(name, advertised, measurements())) * _MIB)


def _sold_with(name: str) -> list[float]:
    listed = [float(size) for size in _rows()[name]["memory_gb"].split()]
    return listed or [one.advertised for one in measurements() if one.name == name]


def slice_named(name: str) -> Capacity | None:
    """The MIG slice in a name such as "A100 MIG 1g.10gb"."""
    if not (part := _SLICE.search(name)):
        return None
    advertised, variants = float(part[1]), cards.variants_of(name)
    for one in measurements():
        if _kind(one.name) == "slice" and one.advertised == advertised:
            family = cards.variants_of(one.name.removesuffix(" MIG"))
            if set(family) & set(variants):
                return _capacity(one.name, advertised)
    return _capacity("another MIG", advertised)


def _of_stated_size(rows: Sequence[str], size: float) -> list[Capacity]:
    """People state the size on the box, or the one that they saw: a B200 has 192 GB, or 180."""
    sold = [(row, _capacity(row, advertised)) for row in rows for advertised in _sold_with(row)]
    return (
        [one for row, one in sold if size / one.advertised in (1, _GPUS_ON_A_BOARD.get(row))]
        or [one for _, one in sold if one.seen >> 30 <= size < one.advertised]
        or [_capacity(rows[0] if rows else "", size)]
    )


def capacities_of(name: str) -> list[Capacity]:
    """Smallest first: one if the name settles the size, none if the tables do not know it."""
    name = name.replace("_", " ")
    if part := slice_named(name):
        return [part]
    known, variants = cards.identify(name).name, [card.name for card in cards.variants_of(name)]
    own = [row for row in variants if row.endswith(known) and _sold_with(row)][:1]
    stated = _STATED.search(name)
    if stated and not (own and stated[0].lower() in known.lower()):  # a GH200 480GB has that on its CPU
        found = _of_stated_size(own or variants, float(stated[1]))
    else:
        found = [_capacity(row, advertised) for row in own or variants for advertised in _sold_with(row)]
    # Variants of one size differ little, and a figure that was seen outranks the rule's.
    seen = {one.seen_mib * _MIB for one in measurements() if one.name in variants}
    best = {one.advertised: one for one in sorted(found, key=lambda one: (one.seen in seen, -one.seen))}
    return sorted(best.values())


def capacity_of_probed(card: Card) -> int | None:
    """The bytes that torch sees on a GPU that the driver has described. None if it did not give the size.

    The driver's total has lost what ECC takes. From driver 510 on, it includes what the driver keeps.
    """
    if card.mig_instances:
        return card.mig_memory_mib << 20 if card.mig_memory_mib else None
    total = card.memory_mib
    if not total:
        return None
    kept = _reserved_mib(_kind("", card.gpu.capability), total, measurements())
    usual = [one.seen for one in capacities_of(card.gpu.name) if total - 2 * kept <= one.seen >> 20 <= total]
    return usual[0] if usual else max(0, round(total - kept)) * _MIB
