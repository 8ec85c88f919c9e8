"""Where the tables end. What lies beyond is unknown, which is not the same as absent."""

import re
from functools import cache

from torchmend.knowledge.cuda import builds, cards, toolkits
from torchmend.model.facts import Gpu
from torchmend.model.span import release
from torchmend.model.versions import major_minor, numbers

_GEFORCE = re.compile(r"(?:nvidia)?\W?(?:geforce)?\W?rtx\W?([1-9])0[5-9]0(?!\d)", re.IGNORECASE | re.ASCII)


@cache
def newest(package: str) -> str:
    """The last release in the tables of torch, of a companion or of Python."""
    if package == "python":
        return max((major_minor(one) for build in builds.all_builds() for one in build.python), key=numbers)
    return max((str(getattr(build, package)) for build in builds.all_builds()), key=numbers)


def is_later(package: str, version: str | None) -> bool:
    if not version:
        return False
    if package == "python":
        return numbers(version)[:2] > numbers(newest(package))
    return release(version) > release(newest(package))


def may_follow(torch: str) -> bool:
    """Whether this may have come out since: a later series, or a patch of the tables' last two."""
    series = sorted({release(build.torch)[:2] for build in builds.all_builds()})
    return series[-2] <= release(torch)[:2] < (series[-1][0] + 2, 0)


def next_series(torch: str) -> str:
    major, minor = release(torch)[:2]
    return f"{major}.{minor + 1}"


@cache
def _newest_geforce() -> int:
    return max(int(match[1]) for card in cards.all_cards() if (match := _GEFORCE.match(card.name)))


def is_later_gpu(gpu: Gpu) -> bool:
    """A capability from Blackwell's on that no toolkit knows, or the name of a later GeForce series."""
    if gpu.arch:
        return gpu.arch >= 100 and not toolkits.compiling(gpu.arch)
    match = _GEFORCE.match(gpu.name)
    return match is not None and int(match[1]) > _newest_geforce()
