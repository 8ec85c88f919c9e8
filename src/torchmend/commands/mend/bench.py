"""The scratch copy and the scratch environment together, and rehearsals of the command in them."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from torchmend.commands.cells import in_cells, saved_in
from torchmend.commands.explain import explain_sources
from torchmend.commands.mend.trial import Trial
from torchmend.commands.rehearse import RehearsalOptions, Stage, observe_for, rehearse_on
from torchmend.commands.repository import open_repository, read_repository
from torchmend.evidence.logs import sources
from torchmend.evidence.repo.texts import Texts
from torchmend.launch.interpreter import is_python, program_in
from torchmend.launch.rehearsal import Output
from torchmend.launch.scratch import Scratch, entered
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts
from torchmend.model.findings import Finding, Location
from torchmend.model.machine import Machine
from torchmend.model.mend import State, Stop
from torchmend.model.rewriting import rewritten
from torchmend.model.source import Source
from torchmend.model.text import Text
from torchmend.remedies.draft import old_lines
from torchmend.remedies.layered import Layered
from torchmend.remedies.rewrite import layout_of
from torchmend.remedies.site import Site

T = TypeVar("T")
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

    def started_in(self, folder: Path) -> "Request":
        """Each word that is the path of a file, or that has a slash and is a folder's, still leads there."""

        def word_for(word: str) -> str:
            option, sign, value = word.rpartition("=")
            path = self.start / value
            is_a_path = os.path.isfile(path) or (os.sep in value and os.path.isdir(path))  # noqa: PTH112, PTH113
            is_relative = is_a_path and not Path(value).is_absolute()
            return option + sign + os.path.relpath(path, folder) if is_relative else word

        return replace(self, start=folder, command=list(map(word_for, self.command)))


class Bench:
    def __init__(self, request: Request, base: Site, folder: Path, log: Path) -> None:
        self.asked = self.request = request  # as the user gave it, and as it is rehearsed
        self.log = log
        self.scratch = Scratch(request.root, request.start, folder)
        self.layered = Layered(base, folder / "env", self.scratch.moved)
        self.scratch.lead(base.data, self.layered.site.data)
        self.folder, self.state, self.rounds = folder, State(), 0
        self.waited = 0.0  # the seconds spent on installers, compilers and the job itself
        self.command = self._command()
        self._machine: Machine | None = None
        self._read: tuple[Texts, Source] | None = None

    def _command(self) -> list[str]:
        words = self.request.command
        program = program_in(words)
        return [self._word(word, at == program) for at, word in enumerate(words)]

    def _word(self, word: str, is_program: bool) -> str:
        """The environment's own programs become the scratch environment's, and so do the project's files."""
        path, layered, root = Path(self.request.start, word), self.layered, self.request.root
        is_its_own = os.sep in word and os.path.realpath(path.parent) == os.path.realpath(
            layered.base.scripts
        )
        if is_python(word) and (is_its_own or (is_program and os.sep not in word)):
            return str(layered.site.python)
        if is_its_own and (twin := layered.site.scripts / path.name).exists():
            return str(twin)
        if os.path.isabs(word):  # noqa: PTH117 - It may lead to the project by a link.
            spelled = (str(one) for one in (path, *path.parents) if os.path.realpath(one) == str(root))
            word = word.replace(next(spelled, str(root)), str(root), 1)
        return self.scratch.moved(word)

    def hold(self, state: State) -> None:
        old, self.state = self.state, state
        self.scratch.hold(state.files)
        self.layered.hold(state.packages)
        if state.start != old.start:
            asked = self.asked
            self.request = asked if state.start is None else asked.started_in(asked.root / state.start)
            self.scratch.start_in(self.request.start)
            self.command = self._command()
        if (state.files, state.start) != (old.files, old.start):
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
        lines = old_lines(layout_of(path, before).text, layout_of(path, self.state.files[path]).text)
        return lines[min(line, len(lines)) - 1]

    def places(self, trial: Trial) -> list[tuple[Location, str]]:
        """The project's own lines in the traceback, the outermost first, each with its function."""
        frames = (one for one in (trial.event.frames if trial.event else ()) if one.is_user)
        return [(Location(path, one.line), one.function) for one in frames if (path := self.inside(one.path))]

    def _stop(self, trial: Trial) -> Stop:
        places = tuple(
            (place.path, function, self.line_at_first(place.path, place.line or 0))
            for place, function in self.places(trial)
        )
        return Stop(_PASSING.sub("#", trial.error), places, trial.job.steps)

    def rehearse(self) -> Trial:
        self.rounds += 1
        stage, options = self.stage, self.request.rehearsal
        left = max(self.request.deadline - time.monotonic(), 1)
        with self.entered(), self.log.open("wb+") as log:
            options = options._replace(timeout=min(options.timeout, left))
            report, job = rehearse_on(
                stage, self.command, options, output=Output(log.fileno(), self._at_home)
            )
            log.seek(max(log.seek(0, os.SEEK_END) - _TAIL, 0))
            output = log.read().decode(errors="replace")
        self.waited += job.ending.seconds
        trial = Trial(report, job, self._at_home(output))
        self._require_own_python(trial)
        return trial if trial.has_passed else trial._replace(stop=self._stop(trial))

    def _require_own_python(self, trial: Trial) -> None:
        """What another environment's Python does says nothing of this one."""
        job, ours = trial.job, str(self.layered.site.data)
        prefixes = {event.process: event.values["prefix"] for event in job.of["python"]}
        telling = [*job.of["step"], *filter(None, [trial.event])] or job.of["python"]
        found = [prefixes.get(event.process, ours) for event in telling]
        is_the_same = (
            not self.state.packages and found and Path(found[0]).resolve() == self.layered.base.data.resolve()
        )
        if found and not is_the_same and not any(one.endswith(ours) for one in found):
            raise InputError(
                Text(
                    "the command chooses the Python of `{used}` by itself, where `mend` cannot try its "
                    "changes to `{mended}`; let it start plain `python`, and name the environment with "
                    "`--python`",
                    used=found[0],
                    mended=self.layered.base.data,
                )
            )

    def explained(self, output: str) -> list[Finding]:
        """The errors that have a known cause, in what a build or a job printed."""
        if not output.strip():
            return []
        log = [sources.from_text(output, str(self.log))]
        found = explain_sources(log, Facts(), machine=self.machine, repo=self.scratch.root).findings
        return [one for one in found if one.severity == "error" and not one.is_vague]

    def announce(self, sentence: str) -> None:
        self.request.announce(in_cells(self.at_home(sentence), saved_in(self.request.root)))

    def at_home(self, value: T) -> T:
        """With the user's paths in place of the scratch layer's."""
        return rewritten(value, lambda one: self._at_home(one) if type(one) is str else one)

    def _at_home(self, text: str) -> str:
        site, base = self.layered.site, self.layered.base
        for ours, theirs in (
            (site.packages, base.packages),
            (site.python, base.python),
            (site.data, base.data),
        ):
            text = text.replace(str(ours), str(theirs))
        return self.scratch.at_home(text)
