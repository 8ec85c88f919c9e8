"""The report on a watched run: for `run` at its end, and for `explain` on its folder at any time."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from torchmend.causes.guard import Guard
from torchmend.commands.arguments import PathLike, is_strict
from torchmend.commands.cells import in_cells, saved_in
from torchmend.commands.check import observe
from torchmend.commands.diagnosing import report_on, with_repository
from torchmend.diagnosis.job import learning
from torchmend.diagnosis.job.pace import pace_of
from torchmend.evidence.machine import privacy
from torchmend.evidence.machine.files import is_file, is_folder
from torchmend.launch import flight, recorded
from torchmend.launch import folder as layout
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts
from torchmend.model.findings import Finding, Report
from torchmend.model.job import JobEvent
from torchmend.model.machine import Machine
from torchmend.model.observations import Observations
from torchmend.model.run import Run, RunReport
from torchmend.model.text import Text

if TYPE_CHECKING:
    from torchmend.model.flight import Flight
    from torchmend.model.log import Log

Logs = Sequence[Path | tuple[str, bytes]]  # files, or a name and what memory still holds


def checked(machine: Machine, repo: PathLike | None, command: Sequence[str]) -> Report:
    """What `check` says."""
    return report_on(with_repository(Observations(machine=machine), repo, command=command))


def learning_findings(events: Sequence[JobEvent], root: str) -> tuple[Finding, ...]:
    """On a job that is still running."""
    return learning.findings(events, root, Guard(is_strict()))


def _read(logs: Logs) -> Log | None:
    """None if the job printed nothing, or no text."""
    from torchmend.causes import catalogue
    from torchmend.evidence.flight.recognising import looks_like_a_dump
    from torchmend.evidence.logs import reader, sources

    with suppress(InputError):
        opened = [
            replace(source, in_folder=True)
            for log in logs
            for source in (
                sources.from_path(log) if isinstance(log, Path) else [sources.from_text(log[1], log[0])]
            )
            if source.size and not looks_like_a_dump(source)
        ]
        return reader.read(opened, catalogue.all_signs(), lambda _: None) if opened else None
    return None


def run_report(
    run: Run,
    logs: Logs,
    machine: Machine | None,
    *,
    given: Facts | None = None,
    repo: PathLike | None = None,
    check: Report | None = None,
    dumps: Flight | None = None,
) -> RunReport:
    """`check` is what `checked` gave, if the caller has it already."""
    seen = Observations(
        given=given or Facts(),
        log=cache(lambda: _read(logs)),
        flight=dumps,
        machine=machine,
        run=run,
        foreseen=check.findings if check else None,
    )
    report = in_cells(report_on(with_repository(seen, repo)), dict if repo is None else saved_in(repo))
    status = run.ending.data.status if run.ending else None
    hosts = {one.event.host for one in run.processes} | {one.event.host for one in run.started}
    return RunReport(
        facts=report.facts,
        findings=report.findings,
        notes=report.notes,
        doubt=report.doubt,
        terminal=report.terminal,
        private_names=(*report.private_names, *privacy.private_names(), *sorted(hosts)),
        folder=run.folder,
        status=(128 + status.signal if status.signal else status.code) if status else None,
        pace=pace_of(run),
    )


def ran_elsewhere(run: Run) -> bool:
    """As with `run -- srun ...` on a login node, whose GPUs and driver say nothing of the job's."""
    hosts = {one.event.host for one in run.processes}
    return bool(hosts and run.started) and hosts.isdisjoint(one.event.host for one in run.started)


def explain_folders(
    folders: Sequence[Path],
    more_logs: Sequence[Path],
    given: Facts,
    machine: Machine | None,
    repo: PathLike | None,
) -> RunReport:
    """The run's own snapshot and repository serve, unless others are given."""
    run = recorded.read_run(folders)
    if repo is not None and not is_folder(os.fspath(repo)):
        raise InputError(Text("the repository `{path}` is not a folder", path=repo))
    for start in run.started[:1] if repo is None else ():
        if start.event.host == layout.host() and start.data.repo and is_folder(start.data.repo):
            repo = start.data.repo
    if machine is None and is_file(snapshot := folders[0] / layout.SNAPSHOT) and not ran_elsewhere(run):
        machine = observe(given, machine=snapshot)
    logs = [*(log for folder in folders for log in recorded.logs_in(folder)), *more_logs]
    if not (run.started or run.processes or logs):
        raise InputError(Text("{path} holds no log", path=folders[0]))
    dumps = flight.read(folders, more_logs)
    return run_report(run, logs, machine, given=given, repo=repo, dumps=dumps)
