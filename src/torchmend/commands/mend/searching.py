"""Where the tables do not know which release of a library suits the code, its releases are tried."""

import datetime
import re
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from packaging.version import InvalidVersion, Version

from torchmend.commands.mend.bench import Bench
from torchmend.commands.mend.trial import Trial
from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.knowledge.import_names import normalised
from torchmend.model.remedies import Install, pip_install
from torchmend.remedies.resolving import Resolver

_MOST_SUSPECTS, _MOST_TRIES, _MOST_SERIES = 2, 8, 40
_YEARS = (0, 1, -1, 2, 3, -2, 4)
_OF_A_NAME = re.compile(r"(?:Import|ModuleNotFound|Attribute|Type)Error\b")
_NAMED = re.compile(r"(?:module|named|from) '(\w+)")


def _tops(bench: Bench, trial: Trial) -> Iterator[str]:
    """The top-level imports that the failure may lie with, the likeliest first."""
    site, event = bench.layered.site.packages, trial.event
    is_of_a_name = bool(_OF_A_NAME.match(trial.error))
    for frame in reversed(event.frames if event else ()):
        if frame.is_user:
            break
        if (path := Path(frame.path)).is_relative_to(site):
            yield from _NAMED.findall(trial.error) if is_of_a_name else ()
            yield path.relative_to(site).parts[0].partition(".")[0]
    if is_of_a_name and event and (user := event.user_frame):
        place, words = bench.inside(user.path), set(re.findall(r"\w+", trial.error))
        uses = [one for one in bench.stage.source.usage().uses if one.spot.location.path == place]
        yield from (one.package for one in uses if one.name.rpartition(".")[2] in words)
        yield from _NAMED.findall(trial.error)
        yield from (one.package for one in uses if one.spot.location.line == user.line)


def suspects(bench: Bench, trial: Trial) -> list[str]:
    private = {one.name for one in bench.stage.source.declared() if one.may_be_private}
    installed = {
        name: one
        for name, one in bench.layered.installed().items()
        if one.is_from_an_index and name not in private
    }
    named = (normalised(one.details.get("package", "")) for one in trial.met)
    owners = (
        name
        for top in dict.fromkeys(_tops(bench, trial))
        for name, one in installed.items()
        if one.supplies(top)
    )
    found = (name for name in dict.fromkeys((*named, *owners)) if name in installed and name not in FAMILY)
    return list(islice(found, _MOST_SUSPECTS))


def _older_series(resolver: Resolver, name: str, installed: str, options: tuple[str, ...]) -> Iterator[str]:
    """The last release of the 1st, 2nd, 3rd, 5th and 9th series before the installed one, and so on."""
    wanted, version = {1, *(2**power + 1 for power in range(6))}, installed
    for number in count(1):
        try:
            series = ".".join(map(str, Version(version).release[:2]))
        except InvalidVersion:
            return
        older = resolver.newest(name, series, *options) if number <= _MOST_SERIES else None
        if older is None:
            yield version
            return
        if number in wanted:
            yield older
        version = older


def _versions(
    resolver: Resolver, name: str, installed: str, day: datetime.date | None
) -> Iterator[str | None]:
    """A release that has no wheel is taken only from a package that never has one."""
    options = ("--only-binary", name) if resolver.newest(name, "", "--only-binary", name) else ()
    for years in _YEARS if day else ():
        if day and (then := day + datetime.timedelta(days=365 * years)) < datetime.date.today():
            yield resolver.newest(name, "", *options, "--exclude-newer", str(then))
    yield resolver.newest(name, installed, *options)
    yield resolver.newest(name, "", *options)
    yield from _older_series(resolver, name, installed, options)


def releases(resolver: Resolver, name: str, installed: str, day: datetime.date | None) -> Iterator[Install]:
    """First those of the code's `day` and the years around it, as far as the index keeps dates."""
    seen = {None, installed}
    for version in _versions(resolver, name, installed, day):
        if version not in seen:
            seen.add(version)
            yield pip_install(f"{name}=={version}")
        if len(seen) >= _MOST_TRIES + 2:
            return
