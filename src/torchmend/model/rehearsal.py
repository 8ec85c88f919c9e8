"""A rehearsal: its cards, how it ended, and its report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from torchmend.model.facts import Gpu
from torchmend.model.findings import Report
from torchmend.model.job import JobEvent
from torchmend.model.text import Text

# Of each card, for the CUDA context and the libraries' handles. An assumption, not a measurement.
ALLOWANCE = 512 << 20
USES = ("parameters", "gradients", "optimizer", "activations")


def no_room(folder: object) -> Text:
    return Text(
        "the temporary folder `{folder}` is full; make room there, or name another in `TMPDIR`", folder=folder
    )


class VirtualCard(NamedTuple):
    gpu: Gpu
    memory: int | None  # bytes; None if unknown, and then nothing is refused


class Change(NamedTuple):
    """What the job did to a file. `kept` is a download that stays, and `refused` a write that failed."""

    action: Literal["created", "changed", "removed", "kept", "refused"]
    path: str


Sandbox = Literal["overlay", "copy", "none"]


class Ending(NamedTuple):
    """`stopped`: every rank had made its steps. `halted`: a process reported a fatal error.

    `full`: the temporary folder took no more.
    """

    how: Literal["exited", "stopped", "halted", "stalled", "timed-out", "full"]
    status: int | None  # the command's own, if it exited
    events: tuple[JobEvent, ...]
    changes: tuple[Change, ...] = ()
    sandbox: Sandbox = "none"
    temporary: str = ""  # the folder that took the job's writes


class Peak(NamedTuple):
    """The tensor bytes on one card at its fullest, in the order of USES."""

    card: VirtualCard
    split: tuple[int, ...]

    @property
    def total(self) -> int:
        return sum(self.split)


@dataclass(frozen=True, kw_only=True)
class RehearsalReport(Report):
    steps: int = 0  # that every rank made
    ran_to_end: bool = False  # the command ended by itself, and successfully
    tier: Literal["full", "reduced"] | None = None
    peaks: tuple[Peak, ...] | None = None  # one for each card; None where memory was not counted
    unfinished: str | None = None  # why nothing can be said of the rest of the run
    sandbox: Sandbox = "none"
    changes: tuple[Change, ...] = ()

    @property
    def status(self) -> int:
        return 1 if self.failed else 2 if self.unfinished else 0
