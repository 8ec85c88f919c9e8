"""Ranks of a rehearsed job that take the same GPU."""

from collections import defaultdict
from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.distributed.duplicate_gpu_rank import CAUSE
from torchmend.causes.in_job import event_finding
from torchmend.model.findings import Finding
from torchmend.model.job import JobEvent
from torchmend.model.rehearsal import Rehearsal
from torchmend.model.text import Text


@rule()
def shared(rehearsal: Rehearsal) -> Iterator[Finding]:
    claims: dict[tuple[str, int], dict[int | None, JobEvent]] = defaultdict(dict)
    for event in rehearsal.of["rank-card"]:
        claims[event.values["group"], event.values["card"]].setdefault(event.rank, event)
    for (_, card), ranks in claims.items():
        if len(ranks) > 1:
            message = Text("{count} ranks use GPU {card}, which NCCL refuses", count=len(ranks), card=card)
            yield event_finding(CAUSE, list(ranks.values()), message, root=rehearsal.root)
            return
