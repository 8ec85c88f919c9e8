"""What `mend` has changed so far, what it tried, and its report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torchmend.model.findings import Help, Location, Report
from torchmend.model.rehearsal import RehearsalReport
from torchmend.model.remedies import Remedy

Outcome = Literal["runs", "needs-data", "stuck"]


class RefusedError(Exception):
    """A remedy could not be carried out."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Staged(NamedTuple):
    """A distribution that waits in a folder of its own, outside every environment."""

    version: str
    info: str  # the path of its .dist-info


@dataclass(frozen=True)
class State:
    """How the scratch layer differs from the user's repository and environment."""

    files: Mapping[str, bytes] = field(default_factory=dict)
    packages: Mapping[str, Staged] = field(default_factory=dict)
    variables: Mapping[str, str | None] = field(default_factory=dict)  # None takes one away
    pins: tuple[str, ...] = ()  # the requirements that have helped, which later installs must respect
    built: tuple[str, ...] = ()  # the modules that were compiled from the sources as they stand
    cured: tuple[tuple[str, bytes], ...] = ()  # the file and the text of each line that had failed
    start: str | None = None  # the folder of the project in which to start, if not the user's
    is_unsafe: bool = False


@dataclass(frozen=True)
class Action:
    cause: str
    remedy: Remedy
    text: str  # what was done
    kept: bool = False
    result: str = ""  # why it was not kept


class Stop(NamedTuple):
    """Where a rehearsal ended, in terms that stay the same when the source is edited."""

    error: str  # the last line, without its numbers and addresses
    places: tuple[tuple[str, str, int], ...]  # the project's own frames: file, function, line before any edit
    steps: int

    @property
    def is_importing(self) -> bool:
        return all(function == "<module>" for _, function, _ in self.places)


class Lacking(NamedTuple):
    """A data set or a checkpoint that only the user has."""

    paths: tuple[str, ...]  # empty if the script names none
    error: str
    hints: tuple[tuple[Location, str], ...] = ()  # the lines of the project's docs about it


@dataclass(frozen=True, kw_only=True)
class MendReport(Report):
    """The findings are those of the last rehearsal."""

    outcome: Outcome
    actions: tuple[Action, ...] = ()
    rounds: int = 0
    paths: tuple[str, ...] = ()  # of the files that change, compiled ones included
    diff: bytes = b""
    requirements: tuple[str, ...] = ()  # every release in the environment that was rehearsed
    moved: tuple[tuple[str, str | None, str], ...] = ()  # each package that changes: its old and new version
    settings: Mapping[str, str | None] = field(default_factory=dict)
    python: str = ""
    command: str = ""  # for the real run
    proved: tuple[str, ...] = ()
    unproved: tuple[str, ...] = ()
    reason: str = ""  # why it is stuck
    lacking: Lacking | None = None
    ways_on: tuple[Help, ...] = ()  # what it was not allowed to do
    is_applied: bool = False
    is_pending: bool = False  # there is something for `--apply` to write
    rehearsal: RehearsalReport | None = None
    log: str = ""  # the file with the output of the last rehearsal

    @property
    def failed(self) -> bool:
        return self.outcome != "runs"
