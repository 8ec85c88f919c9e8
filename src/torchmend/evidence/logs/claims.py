"""Collects what a log claims about each fact, and settles on the most trusted value."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from torchmend.evidence.logs.page import Page
from torchmend.model.facts import Facts, Origin, Trust

_MATCHES_PER_PATTERN = 300


class Claim(NamedTuple):
    fact: str  # a field of Facts, or `packages.NAME`
    value: Any
    trust: Trust
    where: str


def find(page: Page, needs: str, pattern: str) -> Iterator[re.Match[str]]:
    """Searches the lower-cased page. `needs` lists words, one of which any match must hold.

    Compiling every pattern would take longer than reading a short log, so `needs` is tried first.
    """
    if any(word in page.lower for word in needs.split("|")):
        matches = re.finditer(pattern, page.lower, re.ASCII | re.MULTILINE)
        yield from (match for match, _ in zip(matches, range(_MATCHES_PER_PATTERN), strict=False))


def _refines(value: object, other: object) -> bool:
    return isinstance(value, str) and isinstance(other, str) and value.startswith(f"{other}.")


def settle(claims: Iterable[Claim]) -> Facts:
    """Takes the first of the most trusted claims, or another that gives the same version with more digits."""
    by_fact: dict[str, list[Claim]] = {}
    for claim in claims:
        by_fact.setdefault(claim.fact, []).append(claim)
    values: dict[str, Any] = {}
    origins = {}
    for fact, rivals in by_fact.items():
        best = max(rivals, key=lambda claim: claim.trust)
        best = next((c._replace(trust=best.trust) for c in rivals if _refines(c.value, best.value)), best)
        disputed = any(
            claim.trust == best.trust and claim.value != best.value and not _refines(best.value, claim.value)
            for claim in rivals
        )
        origins[fact] = Origin(best.where, best.trust, disputed)
        if fact.startswith("packages."):
            values.setdefault("packages", {})[fact.removeprefix("packages.")] = best.value
        else:
            values[fact] = best.value
    return Facts(**values, origins=origins)
