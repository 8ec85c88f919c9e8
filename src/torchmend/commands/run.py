"""Run it for real, and tell me why if it dies, hangs or crawls."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from torchmend.commands.arguments import is_strict
from torchmend.evidence.machine.files import is_file, is_folder
from torchmend.launch import flight, notebooks, recorded
from torchmend.launch import folder as layout
from torchmend.launch.folder import RunFolder
from torchmend.launch.interpreter import interpreter_of
from torchmend.launch.process import NO_COMMAND
from torchmend.launch.relay import Relay
from torchmend.launch.supervisor import Listener, Supervisor, Watch
from torchmend.model import secrets, shell
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts
from torchmend.model.job import TELLING, JobEvent
from torchmend.model.run import Run, RunReport, Started
from torchmend.model.text import Text

if TYPE_CHECKING:
    from torchmend.model.findings import Location, Report
    from torchmend.model.machine import Machine

# Seconds to wait for the check of the machine, and then of the repository. It goes on beside the job.
_BRIEFLY, _AFTER_SUCCESS, _AFTER_FAILURE = (4, 1), (45, 1), (45, 45)
_OTHER_TASKS = 2  # seconds for the other tasks of an srun step to record their ends
_OF_A_PROJECT = (".git", "setup.py", "pyproject.toml", "requirements.txt", "README.md")


@dataclass(frozen=True)
class Outcome:
    status: int  # the command's, negative for a signal
    signal: int | None  # one that was sent to us, and that the command died of
    folder: RunFolder
    report: RunReport | None  # None: another task of the step reports, or making it failed


def warning_lines(report: Report) -> list[Text]:
    return [
        Text("warning[{cause}]: {message}", cause=one.cause, message=one.message)
        for one in report.findings
        if not one.is_aside
    ][:5]


def _repository(command: Sequence[str]) -> str | None:
    """The current folder, if it is a project's and the command runs something in it."""
    try:
        here = Path.cwd()
        is_project = here not in (Path.home(), here.parent) and any(
            (here / name).exists() for name in _OF_A_PROJECT
        )
    except (OSError, RuntimeError):
        return None
    scripts = (Path(word).absolute() for word in command if word.endswith((".py", ".sh")) and is_file(word))
    modules = (word for flag, word in pairwise(command) if flag == "-m")
    is_own = any(script.is_relative_to(here) for script in scripts) or any(
        is_folder(top := module.partition(".")[0]) or is_file(f"{top}.py") for module in modules
    )
    return str(here) if is_project and is_own else None


class _Check(threading.Thread):
    """A driver can hang and a repository can be large, and neither may hold up the job."""

    def __init__(
        self,
        command: Sequence[str],
        python: str | None,
        repo: str | None,
        folder: RunFolder,
        say: Callable[[str], None],
    ) -> None:
        super().__init__(daemon=True)
        self._python, self._repo, self._folder, self._say = python, repo, folder, say
        self._command = command
        self.machine: Machine | None = None
        self.report: Report | None = None
        self._has_machine = threading.Event()
        self.start()

    def wait(self, seconds: tuple[float, float]) -> None:
        if self._has_machine.wait(seconds[0]):
            self.join(seconds[1])

    def run(self) -> None:
        try:
            from torchmend.commands.check import observe
            from torchmend.commands.run_report import checked
            from torchmend.evidence.machine.snapshot import dumps

            self.machine = observe(Facts(), python=self._python, repo=self._repo)
            self._folder.keep(layout.SNAPSHOT, dumps(self.machine))
            self._has_machine.set()
            self.report = checked(self.machine, self._repo, self._command)
        except Exception as error:
            reason = error.message if isinstance(error, InputError) else repr(error)
            self._say(Text("the check was skipped: {reason}", reason=reason))
            self._has_machine.set()
            return
        for line in warning_lines(self.report):
            self._say(line)
        if warning_lines(self.report):
            words = [
                "torchmend",
                "check",
                *filter(None, [self._repo]),
                "--python",
                self.machine.environment.python,
            ]
            self._say(
                Text("for these warnings in full, run `{command}`", command=shell.local_command(*words))
            )


class _Alarm:
    """Speaks of training that learns wrongly while the job can still be stopped."""

    def __init__(self, root: str, say: Callable[[str], None]) -> None:
        self._root, self._say = root, say
        self._events: list[JobEvent] = []
        self._said: set[tuple[str, Location | None]] = set()

    def hear(self, events: Sequence[JobEvent]) -> None:
        self._events += events
        if not any(one.kind in TELLING for one in events):
            return
        from torchmend.commands.run_report import learning_findings

        for one in learning_findings(self._events, self._root):
            if (one.cause, one.location) not in self._said:
                self._said.add((one.cause, one.location))
                heading = f"{one.severity}[{one.cause}]"
                self._say(
                    Text(
                        "{heading} at {place}: {message}",
                        heading=heading,
                        place=one.location,
                        message=one.message,
                    )
                )
                self._say(Text("the job goes on; to cure this, {step}", step=one.help[0].text))


class _Session:
    def __init__(
        self,
        command: Sequence[str],
        folder: RunFolder,
        relay: Relay,
        python: str | None,
        repo: str | None,
        say: Callable[[str], None],
    ) -> None:
        self._command, self._folder, self._relay, self._repo = command, folder, relay, repo
        # A thousand tasks would read the same files and say the same thing.
        self._check = None if folder.task else _Check(command, python, repo, folder, say)

    def wait_for_check(self, seconds: tuple[float, float]) -> None:
        if self._check:
            self._check.wait(seconds)

    def _recorded(self) -> Run:
        return recorded.read_run([self._folder.path] if self._folder.path else [], self._folder.own)

    def _settle_interpreter(self, run: Run) -> None:
        """A script may have activated another environment than the one that was guessed."""
        local = [one for one in run.processes if one.event.host == layout.host()]
        used = (
            max(local, key=lambda one: (one.data.steps, one.data.started_at)).data.python if local else None
        )
        machine = self._check.machine if self._check else None
        is_wrong = used and machine and Path(used).parent != Path(machine.environment.python).parent
        if is_wrong or self._check is None or (used and machine is None and not self._check.is_alive()):
            self._check = _Check(self._command, used, self._repo, self._folder, lambda _: None)

    def report(self, patience: tuple[float, float]) -> RunReport:
        from torchmend.commands.run_report import Logs, ran_elsewhere, run_report
        from torchmend.model.findings import Report

        run = self._recorded()
        self._settle_interpreter(run)
        self.wait_for_check(patience)
        assert self._check is not None
        machine = None if ran_elsewhere(run) else self._check.machine
        logs: Logs = recorded.logs_in(self._folder.path) if self._folder.path else []
        if not self._relay.copy.is_whole:
            logs = [*(log for log in logs if log != self._folder.log), ("<output>", self._relay.copy.tail())]
        check = self._check.report or Report(facts=Facts(), findings=())
        dumps = flight.read([self._folder.path] if self._folder.path else [])
        return run_report(run, logs, machine, repo=self._repo, check=check, dumps=dumps)


def run(
    command: Sequence[str],
    watch: Watch,
    *,
    say: Callable[[str], None],
    show: Callable[[RunReport], None],
    repo: str | None = None,
    python: str | None = None,
    run_dir: str | None = None,
    total_steps: int | None = None,
    log_bytes: int = 64 << 20,
) -> Outcome:
    """Runs the command with this process's streams. Call it from the main thread.

    `say` hears our own remarks, and `show` the report on a hang. Raises InputError only before the
    command has started.
    """
    if not command:
        raise InputError(NO_COMMAND)
    if notebooks.named_in(command) is not None:
        raise InputError(
            Text("`run` starts no notebook by itself; name a runner, as in `-- jupyter execute train.ipynb`")
        )
    if repo is not None and not is_folder(repo):
        raise InputError(Text("the repository `{path}` is not a folder", path=repo))
    repo = os.path.realpath(repo) if repo else _repository(command)
    secrets.remember(secrets.values_in(os.environ, command))
    folder = RunFolder(run_dir)
    relay = Relay(folder.log, log_bytes)
    if folder.problem:
        reason = folder.problem.strerror
        say(
            Text("cannot keep the run there: {reason}; using `{path}`", reason=reason, path=folder.path)
            if folder.path
            else Text("cannot keep the run: {reason}", reason=reason)
        )
    folder.record("started", Started(tuple(command), os.path.realpath("."), repo, total_steps))
    session = _Session(command, folder, relay, python or interpreter_of(command), repo, say)

    def show_pace() -> None:
        from torchmend.diagnosis.job.pace import pace_notes, pace_of

        so_far = recorded.read_run([folder.path] if folder.path else [])
        for note in pace_notes(pace, so_far, Facts()) if (pace := pace_of(so_far)) else ():
            say(note)

    listener = Listener(
        say=say,
        hang=lambda: show(session.report(_BRIEFLY)),
        pace=show_pace,
        events=_Alarm(repo or os.path.realpath("."), say).hear,
    )
    supervisor = Supervisor(folder, relay, watch, listener)
    session.wait_for_check(_BRIEFLY)
    status = supervisor.run(command)
    report = None
    try:
        if folder.claim("report") if status else not folder.task and not folder.is_claimed("report"):
            time.sleep(_OTHER_TASKS if folder.task is not None else 0)
            report = session.report(
                _BRIEFLY if supervisor.signal else _AFTER_FAILURE if status else _AFTER_SUCCESS
            )
        if not relay.copy.is_whole and folder.path:
            say(Text("the log could not be kept in full; is the disk full?"))
    except KeyboardInterrupt:  # the job is over, and its status is what counts
        pass
    except Exception as error:
        if is_strict():
            raise
        say(Text("the report could not be made: {error}", error=repr(error)))
    return Outcome(status, supervisor.signal, folder, report)
