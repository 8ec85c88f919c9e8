"""What choosing a build goes by: the driver, and how far apart two releases are."""

from bisect import bisect_left
from functools import cache

from torchmend.knowledge.cuda import builds, toolkits
from torchmend.model.facts import Facts
from torchmend.model.versions import numbers


def driver_of(facts: Facts) -> str | None:
    return facts.driver or (toolkits.driver_for(facts.driver_cuda) if facts.driver_cuda else None)


@cache
def _all_series() -> list[tuple[int, ...]]:
    return sorted({numbers(build.torch)[:2] for build in builds.all_builds()})


def _place(torch: str | None) -> int:
    return bisect_left(_all_series(), numbers(torch)[:2]) if torch else len(_all_series()) - 1


def series_apart(torch: str, other: str | None) -> int:
    """How many X.Y steps lie between two releases: 1.13 and 2.0 are one apart. None is the newest."""
    return abs(_place(torch) - _place(other))
