"""Compares what the workers of each loader have read and drawn."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning._common import noticed_at
from torchmend.causes.learning.workers_share_data import CAUSE
from torchmend.model.job import JobEvent
from torchmend.model.text import Text


def compared(events: Sequence[JobEvent]) -> Iterator[JobEvent]:
    """The workers of a stream may rightly shuffle alike, and then each take their own share."""
    workers: dict[str, list[Values]] = {}
    for event in (one for one in events if one.kind == "worker"):
        workers.setdefault(event.values["loader"], []).append(event.values)
    for loader in (one for one in events if one.kind == "loader"):
        for one, other in pairwise(workers.get(loader.values["loader"], ())):
            same = [
                name for name, states in one["generators"].items() if other["generators"].get(name) == states
            ]
            if one["is_stream"] and one["batches"] == other["batches"] and len(set(one["batches"])) > 1:
                yield noticed_at(loader, CAUSE, "samples")
            elif same and not one["is_stream"]:
                yield noticed_at(loader, CAUSE, "numbers", generator=same[0])


def noticed(values: Values) -> Said:
    if values["form"] == "samples":
        message = Text("every worker of this loader reads the same samples, so each is seen several times")
        seen = Text("two workers gave the same first two batches")
        return Said(message, [seen], CAUSE.fix[:1], severity="warning")
    message = Text("every worker of this loader draws the same random numbers")
    seen = Text(
        "`{generator}` was in the same state in two workers after each of their first two batches",
        generator=values["generator"],
    )
    return Said(message, [seen], CAUSE.fix[1:], severity="warning")
