"""Compares the batches of the ranks that share a model."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from torchmend.causes.in_job import Said, Values
from torchmend.causes.learning._common import noticed_at
from torchmend.causes.learning._ranks import Rank, generations
from torchmend.causes.learning.ranks_share_data import CAUSE
from torchmend.model.job import JobEvent
from torchmend.model.text import Text

_STEPS = 3


def _agree(steps: Sequence[tuple[Values, Values]], key: str) -> bool:
    return all(one[key] is not None and one[key] == other[key] for one, other in steps)


def _varies(steps: Sequence[tuple[Values, Values]], key: str) -> bool:
    return len({one[key] for one, _ in steps}) > 1


def _read_the_same(one: Rank, other: Rank) -> bool:
    """Two things must agree: ranks may split a batch that all have read, and may gather their losses."""
    steps = one.beside(other)
    if len(steps) < _STEPS or other.number not in (steps[0][0]["sharing"] or ()):
        return False
    batch, target = (_agree(steps, key) and _varies(steps, key) for key in ("batch", "target"))
    loss = _agree(steps, "loss")
    is_loaded_alike = _agree(steps, "order") and _agree(steps, "batch")
    return (target and (batch or loss or _agree(steps, "order"))) or (loss and (batch or is_loaded_alike))


def compared(events: Sequence[JobEvent]) -> Iterator[JobEvent]:
    for ranks in generations(events):
        for one, other in pairwise(ranks):
            if one.reads and other.reads and _read_the_same(one, other):
                values = {"pair": [one.number, other.number], "steps": len(one.beside(other))}
                yield from (
                    noticed_at(rank.reads, CAUSE, "", **values) for rank in (one, other) if rank.reads
                )


def noticed(values: Values) -> Said:
    one, other = values["pair"]
    seen = [
        Text(
            "ranks {one} and {other} had the same batch at each of {steps} steps",
            one=one,
            other=other,
            steps=values["steps"],
        )
    ]
    if values["sampler"]:
        seen.append(Text("the loader's sampler is `{sampler}`", sampler=values["sampler"]))
    has_a_sampler = values["sampler"] and "Infinite" not in values["sampler"]
    return Said(CAUSE.title, seen, CAUSE.fix if has_a_sampler else CAUSE.fix[1:], severity="warning")
