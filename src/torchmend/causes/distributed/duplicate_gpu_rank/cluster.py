"""Whether each rank has a GPU of its own."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.distributed._nodes import of_ranks
from torchmend.causes.distributed.duplicate_gpu_rank import CAUSE
from torchmend.model.cluster import Cluster, Member
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.text import Text, ranks_text


@rule(turn=6)
def shared_cards(cluster: Cluster) -> Iterator[Finding]:
    users: dict[str, list[Member]] = {}
    for member in cluster.gathered.members:
        if member.card_uuid:
            users.setdefault(member.card_uuid, []).append(member)
    if crowded := [group for group in users.values() if len(group) > 1]:
        first = crowded[0]
        message = Text(
            "{ranks} share one GPU on {node}",
            ranks=ranks_text(one.rank for one in first),
            node=first[0].host,
        )
        evidence = [
            Evidence(
                Text(
                    "rank {rank} takes GPU {card} of the {count} that it sees",
                    rank=one.rank,
                    card=one.card,
                    count=one.cards,
                ),
                one.host,
            )
            for group in crowded
            for one in group
        ]
        advice = Help(Text("start no more ranks on a node than it has GPUs, and let each rank see its own"))
        yield of_ranks(
            CAUSE,
            message,
            (one.rank for group in crowded for one in group),
            evidence,
            help=[advice],
        )
