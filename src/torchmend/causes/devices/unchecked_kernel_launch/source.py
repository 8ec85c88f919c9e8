"""Extensions that ignore their launches' errors."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.devices.unchecked_kernel_launch import CAUSE
from torchmend.causes.in_source import FIX, once_each, placed
from torchmend.causes.install import REBUILD
from torchmend.model.facts import Facts
from torchmend.model.findings import Evidence, Finding
from torchmend.model.source import NativeBuild, Source
from torchmend.model.text import Text


def unchecked_in(build: NativeBuild) -> Finding:
    count, printed = len(build.unchecked), sum(launch.printed for launch in build.unchecked)
    text = Text("launches whose error nothing reads: {count}", count=count)
    if printed:
        text = Text(
            "launches whose error is not raised: {count}; only printed: {printed}",
            count=count,
            printed=printed,
        )
    found = CAUSE.finding(
        Text("`{name}` ignores its launch errors, so a later call gets the blame", name=build.name),
        Evidence(text, str(build.unchecked[0].spot.location)),
        severity="warning",
        confidence="likely",
        details={"extension": build.name},
        help=[FIX, REBUILD],
    )
    return placed(found, [launch.spot for launch in build.unchecked])


@rule("launches", turn=1)
def unchecked(source: Source, facts: Facts) -> Iterator[Finding]:
    return (
        unchecked_in(build)
        for build in once_each(
            source, (one for one in source.builds if one.unchecked), lambda one: one.unchecked
        )
    )
