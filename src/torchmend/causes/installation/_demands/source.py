"""The machine falls short of what the repository asserts or requires."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.in_source import PLAN
from torchmend.causes.installation import companion_version_mismatch, no_wheel_for_platform, removed_torch_api
from torchmend.model.facts import Facts
from torchmend.model.findings import Evidence, Finding
from torchmend.model.source import Demand, Source
from torchmend.model.text import Text
from torchmend.model.versions import numbers

_CAUSES = {"mmcv": companion_version_mismatch.CAUSE, "python": no_wheel_for_platform.CAUSE}


def _message(demand: Demand, version: str) -> Text:
    values = {"wanted": f"{demand.package}{demand.span}", "version": version}
    if demand.kind == "asserted":
        return Text("the code asserts `{wanted}`, and this is {version}", **values)
    if demand.kind == "listed":
        return Text("the code supports only `{wanted}`, and takes a fallback on {version}", **values)
    return Text("the repository requires `{wanted}`, and this is {version}", **values)


@rule("demands")
def unmet(source: Source, facts: Facts) -> Iterator[Finding]:
    """One finding for each package. Code often runs a little below its declared floor, so that only warns."""
    reported = set()
    for demand in source.demands:
        version, fact = facts.version_of(demand.package)
        if (
            not version
            or numbers(version) <= (0, 0, 0)
            or version in demand.span
            or demand.package in reported
        ):
            continue
        reported.add(demand.package)
        is_top = (
            demand.location.path.removeprefix("src/").count("/") <= 1
        )  # a deeper one may never be imported
        stops = demand.kind == "asserted" and is_top
        yield _CAUSES.get(demand.package, removed_torch_api.CAUSE).finding(
            _message(demand, version),
            Evidence(
                Text("{package} is {version}", package=demand.package, version=version), facts.where(fact)
            ),
            severity="error" if stops else "warning",
            confidence="confirmed" if stops else "possible",
            details={
                "package": demand.package,
                "version": version,
                "requirement": f"{demand.package}{demand.span}",
            },
            at=[demand.location],
            help=[PLAN],
        )
