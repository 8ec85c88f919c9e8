"""One rehearsal, as the loop sees it: whether it passed, and else its first failure."""

import re
from typing import NamedTuple

from torchmend.model.findings import Finding
from torchmend.model.job import JobEvent, error_of
from torchmend.model.mend import Stop
from torchmend.model.rehearsal import Rehearsal, RehearsalReport
from torchmend.model.text import Text, shorten

# A pipe or a script's last line hides the status of a Python that never ran a line.
_NEVER_STARTED = re.compile(
    r"(?m)^\S*(?:python[\d.]*: (?:can't open file|No module named)|sh: .*: (?:command )?not found).*"
)
_OF_A_LAUNCHER = re.compile(r"[\w.]*ChildFailedError|[\w.]*CalledProcessError: Command '\['[^']*python")
_LAUNCHERS_OUTPUT = re.compile(
    r"(?m)^(?:[EW]\d{4} .*elastic/multiprocessing|ERROR:torch\.distributed|Traceback \(most)"
)


class Trial(NamedTuple):
    report: RehearsalReport
    job: Rehearsal
    output: str  # the end of what it printed
    stop: Stop | None = None  # None: the command made its steps, or ended well

    @property
    def event(self) -> JobEvent | None:
        """The first failure, unless it is only a launcher's word that a rank has gone."""
        failures = (one for one in self.job.ending.events if one.kind == "crash" or one.values.get("fatal"))
        own = (one for one in failures if not _OF_A_LAUNCHER.match(one.values.get("headline", "")))
        return min(own, key=lambda one: (one.user_frame is None, one.time), default=None)

    @property
    def met(self) -> tuple[Finding, ...]:
        """What the failure may be, the best first."""
        return tuple(
            one
            for one in self.report.findings
            if one.is_met and one.severity == "error" and not one.is_silent
        )

    @property
    def never_started(self) -> str:
        found = None if self.job.steps else _NEVER_STARTED.search(self.output)
        return found[0] if found else ""

    @property
    def has_passed(self) -> bool:
        """A command that does not train need not use a GPU."""
        job = self.job
        if not job.went_well or job.never_stepped or self.met or self.never_started:
            return False
        return not (
            self.report.unfinished
            and (job.of["card-used"] or job.of["cannot-rehearse"] or job.of["hook-failed"])
        )

    @property
    def said(self) -> str:
        """The exception's own words, also where a virtual GPU raised it; or else the job's last words."""
        if event := self.event:
            return error_of(event) or str(event.values.get("said", ""))
        own = _LAUNCHERS_OUTPUT.split(self.output)[0] if self.job.of["crash"] else self.output
        is_plain = self.job.ending.status and all(one.is_vague for one in self.met)
        return self.never_started or (own.strip().rpartition("\n")[2] if is_plain else "")

    @property
    def error(self) -> str:
        known = next((one.message for one in self.met), self.report.unfinished or "")
        return (error_of(self.event) if self.event else self.said) or known

    @property
    def brief(self) -> str:
        return (
            self.error if isinstance(self.error, Text) else Text("`{error}`", error=shorten(self.error, 200))
        )

    @property
    def is_a_limit(self) -> bool:
        """Whether it was the rehearsal that could not go on, and not the job."""
        return not (self.met or self.said) or any(
            one.values["fatal"] for one in self.job.of["cannot-rehearse"]
        )
