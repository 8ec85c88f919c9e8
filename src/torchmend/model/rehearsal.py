"""A rehearsal: its GPUs, how it ended, and its report."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from torchmend.model.facts import Gpu
from torchmend.model.findings import Location, Report
from torchmend.model.job import JobEvent
from torchmend.model.text import Text

# Of each GPU, for the CUDA context and the libraries' handles. An assumption, not a measurement.
ALLOWANCE = 512 << 20
USES = ("parameters", "gradients", "optimizer", "activations")
TIGHT = 0.9  # of the room, above which another layout of the blocks may overflow
_PARTS = ("frozen", "frozen_over_4_bits", "state_over_8_bits", "float32_activations", "of_the_step")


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
    seconds: float = 0  # for which the job ran


class Tensors(NamedTuple):
    """Activations that were alive at the peak, and alike but for the number of their layer."""

    module: str | None
    operator: str
    shape: Sequence[int]
    dtype: str
    count: int  # type: ignore[assignment]
    bytes: int


class Peak(NamedTuple):
    """The bytes on one GPU at its fullest."""

    card: VirtualCard
    split: tuple[int, ...]  # those allocated, in the order of USES
    reserved: int  # the most that the caching allocator held
    margin: int  # what cuDNN's workspaces may add
    largest: tuple[Tensors, ...]
    parts: Mapping[str, int]  # those that each way of saving memory bears on, such as `frozen`
    savings: frozenset[str]  # the ways that the job uses already

    @property
    def total(self) -> int:
        return sum(self.split)

    @property
    def is_in_the_step(self) -> bool:
        """Whether the temporaries are mostly the optimiser's, which no smaller batch would shrink."""
        return 2 * self.parts["of_the_step"] > self.split[-1]

    @property
    def room(self) -> int | None:
        return self.card.memory and self.card.memory - ALLOWANCE


def _peak(card: VirtualCard, accounts: Sequence[Mapping[str, Any]]) -> Peak:
    """Adds up the processes that share a GPU."""

    def total(name: str) -> int:
        return sum(one.get(name, 0) for one in accounts)

    largest = sorted(
        (Tensors(**one) for each in accounts for one in each["largest"]), key=lambda one: -one.bytes
    )
    return Peak(
        card,
        tuple(map(total, USES)),
        total("reserved"),
        total("margin"),
        tuple(largest),
        {name: total(name) for name in _PARTS},
        frozenset(name for one in accounts for name in one["savings"]),
    )


def _up_to_our_fault(ending: Ending) -> Ending:
    """Once the virtual GPUs themselves have failed, the later failures of any process follow from it."""
    ours = [one for one in ending.events if one.values.get("reason") == "own-fault"]
    if not ours:
        return ending
    when = min(one.time for one in ours)
    earlier = (one for one in ending.events if one.time <= when and one.kind != "died")
    return ending._replace(events=tuple(earlier))


class Rehearsal:
    """What a rehearsed job did. `root` is the folder that its paths are given from."""

    def __init__(self, ending: Ending, gpus: Sequence[VirtualCard], root: str) -> None:
        self.ending = ending = _up_to_our_fault(ending)
        self.gpus, self.root = gpus, root
        self.of: dict[str, list[JobEvent]] = defaultdict(list)
        for event in ending.events:
            self.of[event.kind].append(event)
        made = {event.process: 0 for event in self.of["joined"]}
        made |= {event.process: event.values["count"] for event in self.of["step"]}
        self.steps: int = min(made.values(), default=0)
        self.ranks: int = max((one.values["world"] for one in self.of["joined"]), default=1)
        self.never_stepped = bool(self.of["optimizer"]) and not (self.of["step"] or self.of["backward"])
        self.deaths = list(self._unwanted_deaths())
        self.went_well = (
            (ending.how == "stopped" or (ending.how == "exited" and ending.status == 0))
            and not self._hid_a_crash()
            and not self.deaths
        )
        self.peaks = self._peaks()

    def _hid_a_crash(self) -> bool:
        """`| tee`, a script's last line and a parent that ignores its child all lose the status."""
        users = {event.process for event in self.of["card-used"]}
        return any(
            (one.process in users or not users) and (one.values["where"] != "thread" or self.never_stepped)
            for one in self.of["crash"]
        )

    def _unwanted_deaths(self) -> Iterator[JobEvent]:
        """A probe may answer by its status, and a pool ends its workers. One that trains has no excuse."""
        users = {event.process for event in self.of["card-used"]}
        trainers = {event.process for kind in ("step", "backward", "joined") for event in self.of[kind]}
        dismissed = {event.values["target"] for event in self.of["signalled"]}
        for event in self.of["died"]:
            if "status" in event.values:
                if event.process in users or not users:
                    yield event
            elif event.values["signal"] or event.process in trainers or event.pid not in dismissed:
                yield event

    def _peaks(self) -> tuple[Peak, ...] | None:
        if not any(event.values["tier"] == "full" for event in self.of["virtual"]):
            return None
        latest = {event.process: event.values["peaks"] for event in self.of["memory"]}
        return tuple(
            _peak(card, [peaks[str(at)] for peaks in latest.values() if str(at) in peaks])
            for at, card in enumerate(self.gpus)
        )

    def with_its_peak(self, event: JobEvent) -> JobEvent:
        """The account of an overflow comes after it, since shapes alone go on."""
        if event.kind != "gpu-out-of-memory" or not self.peaks:
            return event
        return replace(
            event, values={**event.values, "peak": self.peaks[event.values["card"]], "ranks": self.ranks}
        )


class Reach(NamedTuple):
    """How far the findings of `check` bear on a rehearsal."""

    holds: Callable[[Location], bool]  # whether the job loaded that file, or what is built from it
    has_builds: bool  # it imported an extension that the repository builds
    is_their_machine: bool  # the machine is a snapshot of the one that will train


@dataclass(frozen=True, kw_only=True)
class RehearsalReport(Report):
    steps: int = 0  # that every rank made
    ran_to_end: bool = False  # the command ended by itself, and successfully
    tier: Literal["full", "reduced"] | None = None
    peaks: tuple[Peak, ...] | None = None  # one for each GPU; None where memory was not counted
    largest: int | None = None  # the largest N that fits, if that was asked
    sandbox: Sandbox = "none"
    changes: tuple[Change, ...] = ()

    @property
    def status(self) -> int:
        return 1 if self.failed else 2 if self.unfinished else 0
