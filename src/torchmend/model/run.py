"""What is recorded of a watched run. docs/run.md describes the folder that holds it.

Each `Stored` class is the `values` of one kind of event. A new field needs a default, so that older folders
still load.
"""

from dataclasses import dataclass
from typing import Generic, TypeVar

from torchmend.model.findings import Report
from torchmend.model.job import JobEvent
from torchmend.model.stored import Stored

T = TypeVar("T")


class Started(Stored, frozen=True):
    """By the torchmend that started the command. Under srun there is one for each task."""

    command: tuple[str, ...]
    cwd: str
    repo: str | None = None
    total_steps: int | None = None


class Vitals(Stored, frozen=True):
    """By each process that imports torch, every second or two. An idle one adds its stack."""

    parent: int = 0
    python: str | None = None
    torch: str | None = None
    cores: int | None = None
    cuda: bool = False  # it has started CUDA
    started_at: float = 0
    progress_at: float = 0  # its last step, batch or collective
    still_since: float = 0  # its stack has not changed since
    busy: float = 0  # cores in use since the last beat
    ended: bool = False  # the interpreter came to its end, as it does not after a signal
    world: int | None = None  # None: it has joined no process group
    left: bool = False  # it has destroyed the group
    backend: str | None = None
    entered: int | None = None  # collectives begun on the default group; old torch does not count
    collectives: int = 0
    batches: int = 0
    steps: int = 0
    stepped_at: float = 0
    timed_steps: int = 0  # those after the warm-up
    timed_seconds: float = 0
    data_seconds: float = 0
    median_step: float | None = None
    workers: int | None = None


class Uncaught(Stored, frozen=True):
    type: str
    message: str
    output: str  # the traceback as Python prints it


class Status(Stored, frozen=True):
    """Of the process `child`, as its parent saw it. One of `code` and `signal` is set."""

    child: int
    code: int | None = None
    signal: int | None = None


class Crash(Stored, frozen=True):
    name: str  # SIGSEGV


class Hang(Stored, frozen=True):
    """Each process's `Vitals` follow, as `stalled` events with the same time."""

    seconds: float
    stopped: bool = False


class Memory(Stored, frozen=True):
    """The machine's, while the command ran. None: this system does not say."""

    own_oom_kills: int | None = None  # in the command's control group
    oom_kills: int | None = None  # on the whole machine
    limit: int | None = None  # bytes: the control group's, else the machine's
    least_free: int | None = None
    shm_size: int | None = None
    shm_least_free: int | None = None


class Ended(Stored, frozen=True):
    status: Status
    memory: Memory = Memory()
    interrupted_at: float | None = None  # when we were signalled, or stopped the command


class Load(Stored, frozen=True):
    """Of the GPUs that the job uses on one node, while it made steps."""

    cards: int
    percent: float | None
    used_mib: int  # at the peak, on the fullest GPU
    total_mib: int


class OperatorCall(Stored, frozen=True):
    operator: str
    cards: tuple[int, ...]
    current: int
    library: str | None = None
    error: str = ""
    raised: bool = False  # by the operator itself


@dataclass(frozen=True)
class Record(Generic[T]):
    """An event whose values have been checked."""

    event: JobEvent
    data: T


Process = Record[Vitals]


@dataclass(frozen=True, kw_only=True)
class Run:
    """Each collection is in the order of time."""

    folder: str | None
    started: tuple[Record[Started], ...] = ()
    ended: tuple[Record[Ended], ...] = ()
    processes: tuple[Process, ...] = ()  # as each was last seen
    uncaught: tuple[Record[Uncaught], ...] = ()
    statuses: tuple[Record[Status], ...] = ()
    crashes: tuple[Record[Crash], ...] = ()
    hang: Record[Hang] | None = None  # one that the job has not come out of
    stalled: tuple[Process, ...] = ()
    pauses: int = 0  # those that it did come out of
    loads: tuple[Record[Load], ...] = ()
    operators: tuple[Record[OperatorCall], ...] = ()
    others: tuple[JobEvent, ...] = ()
    damaged: int = 0

    @property
    def root(self) -> str | None:
        """The folder that locations are relative to."""
        return (self.started[0].data.repo or self.started[0].data.cwd) if self.started else None

    @property
    def ending(self) -> Record[Ended] | None:
        """The first bad one. None until there is one, or every command has ended."""
        bad = (one for one in self.ended if one.data.status.code != 0)
        return next(bad, self.ended[-1] if len(self.ended) >= max(len(self.started), 1) else None)


@dataclass(frozen=True, kw_only=True)
class Pace:
    steps: int
    seconds_per_step: float  # the mean, with evaluation and saving in it
    median_step: float | None
    data_share: float | None  # None: no DataLoader was seen
    workers: int | None
    load: Load | None
    total_steps: int | None

    @property
    def projected_seconds(self) -> float | None:
        return self.total_steps * self.seconds_per_step if self.total_steps else None

    def data(self) -> dict[str, object]:
        load = self.load
        return {
            "steps": self.steps,
            "seconds_per_step": self.seconds_per_step,
            "median_step_seconds": self.median_step,
            "data_wait_share": self.data_share,
            "num_workers": self.workers,
            "gpu_load_percent": load.percent if load else None,
            "gpu_spare_mib": load.total_mib - load.used_mib if load else None,
            "total_steps": self.total_steps,
            "projected_seconds": self.projected_seconds,
        }


@dataclass(frozen=True, kw_only=True)
class RunReport(Report):
    folder: str | None
    status: int | None  # as a shell gives it; None while the command runs
    pace: Pace | None

    def own_data(self) -> dict[str, object]:
        return {"run": {"folder": self.folder, "status": self.status}, "pace": self.pace and self.pace.data()}
