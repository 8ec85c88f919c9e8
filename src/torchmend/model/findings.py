"""Findings and the report that holds them. docs/json.md describes their JSON form."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, TypedDict, TypeVar

from torchmend.model.facts import Facts
from torchmend.model.remedies import Doing, Manual, Remedy, Terminal
from torchmend.model.secrets import MARK, hide
from torchmend.model.text import Text

Severity = Literal["error", "warning"]
Confidence = Literal["confirmed", "likely", "possible"]

SCHEMA = 1
UNEXPLAINED = "unexplained"  # the id of a failure that no cause fits


@dataclass(frozen=True)
class Location:
    path: str
    line: int | None = None
    cell: int | None = None  # of a notebook, counted from 1. The line is then one of that cell.

    def __str__(self) -> str:
        place = f"{self.path}:cell {self.cell}" if self.cell else self.path
        return place if self.line is None else f"{place}:{self.line}"


@dataclass(frozen=True)
class Evidence:
    text: str
    origin: str


@dataclass(frozen=True)
class Help:
    """A step toward the cure. `command` is its action, written for the terminal.

    A secret in the command gives way to a word in capitals, which no shell takes for a redirection.
    """

    text: str
    action: Doing | None = field(default=None, repr=False)
    terminal: Terminal = field(default=Terminal(), compare=False, repr=False)
    command: str | None = field(init=False)

    def __post_init__(self) -> None:
        action = self.action
        command = action if action is None or isinstance(action, str) else action.command(self.terminal)
        command = command and self.terminal.typed(command)
        if command and (hidden := hide(command)) != command:
            command = hidden.replace(MARK, "SECRET")
            if "`SECRET`" not in self.text:  # it is written again for another terminal
                text = Text("{step}; put your own value in place of `SECRET`", step=self.text)
                object.__setattr__(self, "text", text)
        object.__setattr__(self, "command", command)

    @property
    def remedy(self) -> Remedy | None:
        return self.action if isinstance(self.action, Remedy) else Manual()


class Check(Help):
    """A step that only finds something out."""

    @property
    def remedy(self) -> None:
        return None


class Details(TypedDict, total=False):
    """A finding's own values. A key means the same in every cause, as docs/json.md describes."""

    package: str
    version: str
    requirement: str
    name: str
    missing_module: str
    extension: str
    library: str
    gpu: str
    arch: int
    driver: str
    cuda: str
    variable: str
    operator: str
    values: list[str]
    limit: int
    requested: int
    node: str
    device: str
    peer: str
    xid: int
    step: int


def agree(one: Details, other: Details) -> bool:
    """Whether two findings of one cause can be about the same fault, and not about different packages."""
    for key in ("package", "missing_module"):
        names = {re.sub(r"[-_]", "", str(each.get(key, ""))).lower() for each in (one, other)}
        if "" not in names:
            return len(names) == 1
    return True


@dataclass(frozen=True)
class Frame:
    """One frame of a Python traceback."""

    path: str
    line: int | None
    function: str
    code: str
    is_user: bool
    cell: int | None = None  # as in a `Location`


@dataclass(frozen=True, kw_only=True)
class Finding:
    cause: str
    severity: Severity
    confidence: Confidence
    message: str
    location: Location | None
    excerpt: str | None = None  # the log line at `location`
    frame: Frame | None = None  # the innermost frame in the user's own code
    rival: bool = False  # another explanation of the first finding's failure
    yields_to_a_run: bool = False  # It rests on a reading of the source that a job that ran outweighs.
    is_met: bool = False  # A rehearsal ran into it, and it was not only foreseen.
    is_aside: bool = False  # It is a warning about code that a usual run does not come to.
    is_silent: bool = False  # It stops nothing: the job runs, and learns wrongly.
    is_general: bool = False  # It rests on words that any program can fail in.
    related: tuple[Location, ...] = ()
    ranks: tuple[int, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    ruled_out: tuple[Evidence, ...] = ()
    notes: tuple[str, ...] = ()
    help: tuple[Help, ...] = ()
    details: Details = field(default_factory=Details, hash=False)

    @property
    def is_vague(self) -> bool:
        """Whether any other account of the failure would say more."""
        return self.is_general or self.cause == UNEXPLAINED

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", self.cause):
            raise ValueError(f"not a cause id: {self.cause!r}")
        if self.excerpt:
            object.__setattr__(self, "excerpt", hide(self.excerpt))
        if self.frame:
            object.__setattr__(self, "frame", replace(self.frame, code=hide(self.frame.code)))


def errors_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Each severity keeps its order."""
    return tuple(sorted(findings, key=lambda one: one.severity != "error"))


@dataclass(frozen=True)
class Checked:
    """A row in the table of what `check` looked at."""

    topic: str
    title: str
    status: Literal["ok", "unknown", "warning", "error"]
    text: str


@dataclass(frozen=True, kw_only=True)
class Report:
    facts: Facts
    findings: tuple[Finding, ...]  # best first
    notes: tuple[str, ...] = ()  # about the input or the tables, not about one finding
    private_names: tuple[str, ...] = ()  # hosts and accounts seen in the input; Markdown hides them
    checked: tuple[Checked, ...] = ()
    doubt: str = ""  # why "no failure found" would claim too much, although there is no error
    unfinished: str | None = None  # why the command could not do its whole job
    terminal: Terminal = field(default=Terminal())  # for which the commands are written
    next: Help | None = None  # the one step to take now; only the command line sets it

    @property
    def failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def own_data(self) -> dict[str, object]:
        """The keys that a kind of report adds to the JSON."""
        return {}


R = TypeVar("R", bound=Report)


def written_for(report: R, terminal: Terminal) -> R:
    """The same findings, with their commands as they are typed in that terminal."""
    findings = (
        replace(one, help=tuple(replace(step, terminal=terminal) for step in one.help))
        for one in report.findings
    )
    return replace(report, findings=tuple(findings), terminal=terminal)
