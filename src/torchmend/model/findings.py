"""Findings and the report that holds them. docs/json.md describes their JSON form."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from torchmend.model.facts import Facts
from torchmend.model.secrets import MARK, hide
from torchmend.model.text import Text

Severity = Literal["error", "warning"]
Confidence = Literal["confirmed", "likely", "possible"]

SCHEMA = 1


@dataclass(frozen=True)
class Location:
    path: str
    line: int | None = None

    def __str__(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"


@dataclass(frozen=True)
class Evidence:
    text: str
    origin: str


@dataclass(frozen=True)
class Help:
    """A secret in the command gives way to a word in capitals, which no shell takes for a redirection."""

    text: str
    command: str | None = None

    def __post_init__(self) -> None:
        if self.command and (hidden := hide(self.command)) != self.command:
            text = Text("{step}; put your own value in place of `SECRET`", step=self.text)
            object.__setattr__(self, "text", text)
            object.__setattr__(self, "command", hidden.replace(MARK, "SECRET"))


@dataclass(frozen=True)
class Frame:
    """One frame of a Python traceback."""

    path: str
    line: int | None
    function: str
    code: str
    is_user: bool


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
    related: tuple[Location, ...] = ()
    ranks: tuple[int, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    ruled_out: tuple[Evidence, ...] = ()
    notes: tuple[str, ...] = ()
    help: tuple[Help, ...] = ()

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
    next: Help | None = None  # the one step to take now; only the command line sets it

    @property
    def failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def own_data(self) -> dict[str, object]:
        """The keys that a kind of report adds to the JSON."""
        return {}
