"""The port on which rank 0 holds the roll call."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.distributed._nodes import of_ranks
from torchmend.causes.distributed.port_in_use import CAUSE
from torchmend.model.cluster import Cluster
from torchmend.model.findings import Finding, Help
from torchmend.model.text import Text


@rule(turn=0)
def cannot_listen(cluster: Cluster) -> Iterator[Finding]:
    seat, gathered = cluster.seat, cluster.gathered
    if gathered.cannot_listen:
        message = Text(
            "rank 0 cannot listen on port {port}: {reason}", port=seat.port, reason=gathered.cannot_listen
        )
        yield of_ranks(CAUSE, message, [0], help=[Help(Text("give every rank another port, with `--port`"))])
