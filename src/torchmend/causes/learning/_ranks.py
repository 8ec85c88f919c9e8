"""What each rank reported of its steps, set side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from torchmend.causes.in_job import Values
from torchmend.model.job import JobEvent


@dataclass
class Rank:
    number: int
    steps: dict[int, Values] = field(default_factory=dict)  # by the steps made before
    trains: JobEvent | None = None  # where
    reads: JobEvent | None = None

    def beside(self, other: "Rank") -> list[tuple[Values, Values]]:
        return [
            (values, other.steps[step]) for step, values in sorted(self.steps.items()) if step in other.steps
        ]


def generations(events: Sequence[JobEvent]) -> list[list[Rank]]:
    """The ranks of each job, in order. A script may start several, and torchrun may start one again."""
    by_number: dict[int, dict[tuple[str, int], Rank]] = {}
    for event in events:
        if event.kind.startswith("replica") and event.rank is not None:
            rank = by_number.setdefault(event.rank, {}).setdefault(event.process, Rank(event.rank))
            if event.kind == "replica":
                rank.steps[event.values["step"]] = event.values
            elif event.kind == "replica-trains":
                rank.trains = event
            else:
                rank.reads = event
    columns = (by_number[number].values() for number in sorted(by_number))
    return [list(filter(None, ranks)) for ranks in zip_longest(*columns)]
