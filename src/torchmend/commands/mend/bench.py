"""The scratch copy and the scratch environment together, and rehearsals of the command in them."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torchmend.commands.explain import explain_sources
from torchmend.commands.rehearse import RehearsalOptions, Stage, observe_for, rehearse_on
from torchmend.commands.repository import open_repository, read_repository
from torchmend.evidence.logs import sources
from torchmend.evidence.repo.texts import Texts
from torchmend.launch.interpreter import is_python
from torchmend.launch.scratch import Scratch, entered
from torchmend.model.facts import Facts
from torchmend.model.findings import UNEXPLAINED, Finding
from torchmend.model.job import JobEvent
from torchmend.model.machine import Machine
from torchmend.model.mend import State, Stop
from torchmend.model.rehearsal import Rehearsal, RehearsalReport
from torchmend.model.source import Source
from torchmend.remedies.draft import old_lines
from torchmend.remedies.layered import Layered
from torchmend.remedies.rewrite import Layout
from torchmend.remedies.site import Site

_TAIL = 64 << 10
_PASSING = re.compile(r"0x[0-9a-f]+|\btmp\w{8}\b|\d+")


@dataclass(frozen=True, kw_only=True)
class Request:
    """`root` and `start`, the folder in which the command starts, are real paths."""

    root: Path
    start: Path
    command: Sequence[str]
    rehearsal: RehearsalOptions
    driver: str | None
    unsafe: bool
    rounds: int
    deadline: float  # by `time.monotonic`
    announce: Callable[[str], object]


class Trial(NamedTuple):
    report: RehearsalReport
    job: Rehearsal
    event: JobEvent | None  # the first failure
    stop: Stop | None  # None: the command made its steps, or ended well
    output: str  # the end of what it printed

    @property
    def met(self) -> tuple[Finding, ...]:
        """What the failure may be, the best first."""
        return tuple(one for one in self.report.findings if one.is_met and one.severity == "error")

    @property
    def error(self) -> str:
        """In the job's own words, if it left any."""
        headline = str(self.event.values.get("headline", "")) if self.event else ""
        said = headline.splitlines()[-1] if "Original Traceback" in headline else headline
        return said or next((one.message for one in self.met), self.report.unfinished or "")


def _first_failure(job: Rehearsal) -> JobEvent | None:
    """A launcher's own traceback has no line of the project in it."""
    failures = (one for one in job.ending.events if one.kind == "crash" or one.values.get("fatal"))
    return min(failures, key=lambda one: (one.user_frame is None, one.time), default=None)


def _has_passed(report: RehearsalReport, job: Rehearsal) -> bool:
    if (
        not job.went_well
        or job.never_stepped
        or any(one.is_met and one.severity == "error" for one in report.findings)
    ):
        return False
    is_limited = job.of["cannot-rehearse"] or job.of["hook-failed"]
    return not report.unfinished or not (job.of["card-used"] or is_limited)


class Bench:
    def __init__(self, request: Request, base: Site, folder: Path, log: Path) -> None:
        self.request, self.log = request, log
        self.scratch = Scratch(request.root, request.start, folder)
        self.layered = Layered(base, folder / "env", self.scratch.moved)
        self.folder, self.state, self.rounds = folder, State(), 0
        self.waited = 0.0  # the seconds spent on installers, compilers and the job itself
        self.command = [self._word(word) for word in request.command]
        self._machine: Machine | None = None
        self._read: tuple[Texts, Source] | None = None

    def _word(self, word: str) -> str:
        """The environment's own programs become the scratch environment's."""
        path, layered = Path(self.request.start, word), self.layered
        is_its_own = os.sep in word and path.parent.resolve() == layered.base.scripts.resolve()
        if is_python(word) and (is_its_own or os.sep not in word):
            return str(layered.site.python)
        twin = layered.site.scripts / path.name
        return str(twin) if is_its_own and twin.exists() else self.scratch.moved(word)

    def hold(self, state: State) -> None:
        old, self.state = self.state, state
        self.scratch.hold(state.files)
        self.layered.hold(state.packages)
        if state.files != old.files:
            self._read = None
        if (state.packages, state.variables, state.built) != (old.packages, old.variables, old.built):
            self._machine = None

    @contextmanager
    def entered(self) -> Iterator[None]:
        site, base = self.layered.site, self.layered.base
        variables = {**os.environ, **self.state.variables}
        moved = {
            name: value and self.scratch.moved(value) for name, value in variables.items() if name != "PATH"
        }
        path = os.pathsep.join([str(site.scripts), str(base.scripts), os.environ.get("PATH", os.defpath)])
        with entered(self.scratch.start, {**moved, "PATH": path, "PWD": str(self.scratch.start)}):
            yield

    @contextmanager
    def waiting(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.waited += time.monotonic() - started

    @property
    def machine(self) -> Machine:
        if self._machine is None:
            request, python = self.request, self.layered.site.python
            with self.entered():
                self._machine = observe_for(
                    self.command, request.rehearsal.gpus, self.scratch.root, python, None, request.driver
                )
        return self._machine

    @property
    def stage(self) -> Stage:
        if self._read is None:
            texts = open_repository(self.scratch.root)
            with self.entered():
                self._read = texts, read_repository(texts, command=self.command)
        return Stage(self.machine, *self._read, repo=self.scratch.root)

    def inside(self, path: str) -> str | None:
        """The path from the project's top, of a file that the job named."""
        whole = Path(os.path.normpath(self.scratch.start / path))
        return (
            whole.relative_to(self.scratch.root).as_posix()
            if whole.is_relative_to(self.scratch.root)
            else None
        )

    def line_at_first(self, path: str, line: int) -> int:
        """The line of the user's own file that a line of the edited one is, replaces or follows."""
        before = self.scratch.before(path) if path in self.state.files else None
        if not before or line < 1:
            return line
        lines = old_lines(Layout(before).text, Layout(self.state.files[path]).text)
        return lines[min(line, len(lines)) - 1]

    def _stop(self, trial: Trial) -> Stop:
        frames = (one for one in (trial.event.frames if trial.event else ()) if one.is_user)
        places = tuple(
            (path, one.function, self.line_at_first(path, one.line or 0))
            for one in frames
            if (path := self.inside(one.path))
        )
        said = (
            trial.error
            if trial.event
            else f"{trial.error} {trial.output.strip()[-200:].rpartition(chr(10))[2]}"
        )
        return Stop(_PASSING.sub("#", said), places, trial.job.steps)

    def rehearse(self) -> Trial:
        self.rounds += 1
        stage, options = self.stage, self.request.rehearsal
        left = max(self.request.deadline - time.monotonic(), 1)
        with self.entered(), self.log.open("wb+") as log:
            options = options._replace(timeout=min(options.timeout, left))
            report, job = rehearse_on(stage, self.command, options, output=log.fileno())
            log.seek(max(log.seek(0, os.SEEK_END) - _TAIL, 0))
            output = log.read().decode(errors="replace")
        self.waited += job.ending.seconds
        trial = Trial(report, job, None, None, output)
        if _has_passed(report, job):
            return trial
        trial = trial._replace(event=_first_failure(job))
        return trial._replace(stop=self._stop(trial))

    def explained(self, output: str) -> list[Finding]:
        """The errors that have a known cause, in what a build or a job printed."""
        if not output.strip():
            return []
        log = [sources.from_text(output, str(self.log))]
        found = explain_sources(log, Facts(), machine=self.machine, repo=self.scratch.root).findings
        return [one for one in found if one.severity == "error" and one.cause != UNEXPLAINED]

    def at_home(self, text: str) -> str:
        """With the user's paths in place of the scratch layer's."""
        site, base = self.layered.site, self.layered.base
        for ours, theirs in (
            (site.packages, base.packages),
            (site.python, base.python),
            (site.data, base.data),
        ):
            text = text.replace(str(ours), str(theirs))
        return self.scratch.at_home(text)
