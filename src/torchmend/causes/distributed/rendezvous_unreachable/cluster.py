"""The ranks that did not answer the roll call."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.distributed._nodes import listed, names_of, of_ranks
from torchmend.causes.distributed.rendezvous_unreachable import CAUSE
from torchmend.model.cluster import Cluster
from torchmend.model.findings import Evidence, Finding
from torchmend.model.text import Text, ranks_text, spans

_ROLL_CALL = Text("roll call")


def _absent_nodes(cluster: Cluster) -> str:
    seat, present = cluster.seat, {node.first.host.partition(".")[0] for node in cluster.nodes}
    if present <= {name.partition(".")[0] for name in seat.nodes}:  # Slurm's names are the hosts' own
        return listed(name for name in seat.nodes if name.partition(".")[0] not in present)
    if size := seat.per_node:
        numbers = {rank // size for rank in cluster.missing}
        numbers -= {one.rank // size for one in cluster.gathered.members}
        return Text("node {number}", number=spans(numbers)) if numbers else ""
    return ""


@rule(turn=1)
def attendance(cluster: Cluster) -> Iterator[Finding]:
    seat, gathered = cluster.seat, cluster.gathered
    where = f"{seat.host}:{seat.port}"
    if gathered.unreachable:
        message = Text(
            "{node} cannot reach rank 0 at {address}: {reason}",
            node=names_of(cluster.nodes),
            address=where,
            reason=gathered.unreachable,
        )
        yield of_ranks(CAUSE, message, [seat.rank])
    if cluster.missing:
        who = ranks_text(cluster.missing)
        if nodes := _absent_nodes(cluster):
            who = Text("{node} ({ranks})", node=nodes, ranks=who)
        heard = Text("these answered: {nodes}", nodes=names_of(cluster.nodes))
        note = Text("if it was started, its own output says why it could not connect")
        message = Text("{who} never reached rank 0 at {address}", who=who, address=where)
        yield of_ranks(CAUSE, message, cluster.missing, [Evidence(heard, _ROLL_CALL)], notes=[note])
    if gathered.twice:
        message = Text("two processes were both started as {ranks}", ranks=ranks_text(gathered.twice))
        yield of_ranks(CAUSE, message, gathered.twice)
