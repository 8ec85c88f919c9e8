"""The node whose start, link or GPU is slower than the rest."""

from collections.abc import Iterator
from statistics import median

from torchmend.causes.cause import rule
from torchmend.causes.distributed._nodes import listed, not_started, of_ranks
from torchmend.causes.distributed.slow_node import CAUSE
from torchmend.model.cluster import Cluster
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.text import Text

_SLOW_LINK, _SLOW_CARD = 4, 2  # times the usual
_NOISE = 0.02  # seconds
_MORE_TIME = Help(Text("if the node is only slow, as with an environment on a busy disk, raise `--timeout`"))


@rule(turn=4)
def late_nodes(cluster: Cluster) -> Iterator[Finding]:
    tested = cluster.gathered.tested
    late = [
        one
        for one in not_started(cluster)
        if not one.failed and (one.stage != "ready" or (tested and one.rank not in tested))
    ]
    if late:
        message = Text(
            "{node} did not get torch and its GPU ready in time", node=listed(one.host for one in late)
        )
        yield of_ranks(CAUSE, message, (one.rank for one in late), confidence="possible", help=[_MORE_TIME])


@rule(turn=8)
def slow_links(cluster: Cluster) -> Iterator[Finding]:
    """A node is slow if both its links are. One slow link does not say which end is at fault."""
    times = {
        frozenset((one.rank, link.peer)): link.seconds
        for one in cluster.gathered.members
        for link in one.links
    }
    for node in cluster.nodes:
        own = [seconds for pair, seconds in times.items() if not pair.isdisjoint(node.ranks)]
        others = [seconds for pair, seconds in times.items() if pair.isdisjoint(node.ranks)]
        if len(own) > 1 and others and min(own) > max(_SLOW_LINK * (usual := median(others)), usual + _NOISE):
            message = Text(
                "the network link of {node} is {times} times as slow as the others",
                node=node.name,
                times=round(min(own) / max(usual, 1e-6)),
            )
            seen = Text(
                "an all-reduce of two nodes takes {own} ms with it, and {usual} ms without",
                own=f"{min(own) * 1000:.1f}",
                usual=f"{usual * 1000:.1f}",
            )
            yield of_ranks(
                CAUSE,
                message,
                node.ranks,
                [Evidence(seen, Text("measured"))],
                severity="warning",
                confidence="likely",
            )


@rule(turn=9)
def slow_cards(cluster: Cluster) -> Iterator[Finding]:
    """Only GPUs of one model are compared."""
    models: dict[str | None, list[float]] = {}
    for one in cluster.gathered.members:
        if one.matmul_seconds:
            models.setdefault(one.card_name, []).append(one.matmul_seconds)
    usual = {name: sorted(times)[(len(times) - 1) // 2] for name, times in models.items()}
    for one in cluster.gathered.members:
        if one.matmul_seconds and (ratio := one.matmul_seconds / usual[one.card_name]) > _SLOW_CARD:
            message = Text(
                "the GPU of rank {rank} on {node} is {times} times as slow as the others of its model",
                rank=one.rank,
                node=one.host,
                times=f"{ratio:.1f}",
            )
            yield of_ranks(CAUSE, message, [one.rank], severity="warning", confidence="likely")
