"""What the rules about a cluster share."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from torchmend.causes.cause import Cause
from torchmend.model.cluster import Cluster, Member, Node
from torchmend.model.findings import Evidence, Finding
from torchmend.model.text import Text, some

STAGES = ("starting", "ready", "card", "joining", "all-reduce", "timing", "done")

_NAMED = 6


def listed(names: Iterable[str]) -> str:
    return some(list(dict.fromkeys(names)), _NAMED)


def names_of(nodes: Iterable[Node]) -> str:
    return listed(node.name for node in nodes)


def ranks_of(nodes: Iterable[Node]) -> list[int]:
    return [rank for node in nodes for rank in node.ranks]


def of_ranks(
    cause: Cause,
    message: Text,
    ranks: Iterable[int],
    evidence: Iterable[Evidence] = (),
    **more: Any,  # noqa: ANN401
) -> Finding:
    """`more` are those of `Cause.finding`. Help defaults to the catalogue's."""
    found = cause.finding(message, *list(evidence)[: 2 * _NAMED], **more)
    return replace(found, ranks=tuple(sorted(set(ranks))), help=found.help or cause.fix)


def unfinished(cluster: Cluster) -> list[Member]:
    """The ranks that began the test and did not get through an all-reduce."""
    tested = [one for one in cluster.gathered.members if one.rank in cluster.gathered.tested]
    return [one for one in tested if one.stage not in STAGES[-2:] or (one.failed and one.stage != "done")]


def not_started(cluster: Cluster) -> list[Member]:
    """The ranks that answered, and have yet to have anything to do with the others."""
    gathered = cluster.gathered
    if gathered.unreachable or gathered.cannot_listen:
        return []
    return [one for one in gathered.members if one.stage in STAGES[:3] and not one.lost]
