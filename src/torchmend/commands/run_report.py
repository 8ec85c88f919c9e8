"""The report on a watched run: for `run` at its end, and for `explain` on its folder at any time."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from torchmend.causes.live import pace
from torchmend.commands.arguments import PathLike
from torchmend.commands.check import observe, report_on
from torchmend.evidence.machine import privacy
from torchmend.evidence.machine.files import is_file, is_folder
from torchmend.launch import folder as layout
from torchmend.launch import recorded
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts
from torchmend.model.findings import Finding, Report
from torchmend.model.machine import Machine
from torchmend.model.run import Run, RunReport
from torchmend.model.text import Text

if TYPE_CHECKING:
    from torchmend.evidence.logs.sources import Source

Logs = Sequence[Path | tuple[str, bytes]]  # files, or a name and what memory still holds


def checked(machine: Machine, repo: PathLike | None) -> Report:
    """What `check` says. Its errors count as such only if the job then fails of them."""
    source = None
    if repo is not None:
        from torchmend.commands.repository import open_repository, read_repository

        source = read_repository(open_repository(repo))
    return report_on(machine, repo, source)


def _opened(logs: Logs) -> list[Source]:
    from torchmend.evidence.logs import sources

    opened = (
        replace(source, in_folder=True)
        for log in logs
        for source in (
            sources.from_path(log) if isinstance(log, Path) else [sources.from_text(log[1], log[0])]
        )
    )
    return [source for source in opened if source.size]


def _is_untroubled(run: Run, logs: Logs) -> bool:
    """Then nothing need be joined with the repository, which may be large."""
    end = run.ending
    if run.hang or run.uncaught or run.crashes or run.statuses or run.operators:
        return False
    if end and end.data.interrupted_at is not None:  # what a job prints as it is stopped is no cause
        return True
    if (end and end.data.status.code != 0) or any(one.kind == "vanished" for one in run.others):
        return False
    from torchmend.commands.explain import explain_sources

    try:
        return not explain_sources(_opened(logs), Facts()).failed
    except InputError:  # the job printed nothing, or no text
        return True


def _diagnosed(run: Run, logs: Logs, given: Facts, machine: Machine | None, repo: PathLike | None) -> Report:
    from torchmend.causes.live.masked import judge_whatever_the_status as judge
    from torchmend.commands.explain import explain_sources
    from torchmend.evidence.logs import sources

    def explained(opened: Sequence[sources.Source]) -> Report:
        try:
            return explain_sources(opened, given, machine=machine, repo=repo)
        except InputError:  # the job printed nothing, or no text
            return Report(facts=machine.facts if machine else given, findings=())

    def errors(report: Report) -> list[Finding]:
        return [one for one in report.findings if one.severity == "error"]

    logged = explained(_opened(logs))
    found = judge(run, errors(logged), lambda text: errors(explained([sources.from_text(text, "traceback")])))
    if not any(one.severity == "error" for one in found):
        return replace(logged, findings=tuple(found))
    return replace(logged, findings=(*found, *(one for one in logged.findings if one.severity == "warning")))


def _stall_of_old_torch(run: Run, found: Sequence[Finding], check: Sequence[Finding]) -> list[Finding]:
    """A torch that predates the card compiles its kernels at the first call: minutes of silence."""
    is_busy = any(one.data.busy > 0.5 or not one.event.frames for one in run.stalled)
    if not (found and found[0].cause == "unexplained" and is_busy) or any(
        one.data.steps for one in run.stalled
    ):
        return list(found)
    stall = found[0]
    return [
        replace(one, severity="error", confidence="likely", notes=(stall.message, *one.notes))
        for one in check
        if one.cause == "gpu-newer-than-torch"
    ][:1] or list(found)


def _notes(run: Run) -> list[str]:
    notes: list[str] = []
    if run.ending is None:
        notes.append(Text("the command has not ended, or torchmend was killed before it did"))
    elif run.ending.data.interrupted_at and not (run.hang and run.hang.data.stopped):
        notes.append(Text("the command was interrupted by a signal"))
    if run.pauses:
        notes.append(
            Text("pauses longer than `--hang-timeout` that the job came out of: {count}", count=run.pauses)
        )
    if run.damaged:
        notes.append(Text("damaged records that were skipped: {count}", count=run.damaged))
    hooks = {
        str(one.values.get("hook")): one.values.get("error")
        for one in run.others
        if one.kind == "hook-failed"
    }
    notes += (
        Text("`{hook}` could not be set up in the job: {error}", hook=hook, error=error)
        for hook, error in hooks.items()
    )
    if run.ending and not (run.processes or run.uncaught or run.crashes):
        notes.append(
            Text(
                "no process was seen to import torch, so only the output was watched; a script that sets "
                "`PYTHONPATH` must keep what was in it"
            )
        )
    return notes


def _doubt(run: Run, found: Sequence[Finding]) -> str:
    """What to say in place of an all-clear, if no error was found."""
    if run.ending is None:
        return Text("the end of the run was not seen, and no error was found up to there")
    if run.ending.data.status.code != 0 or run.ending.data.interrupted_at:
        return Text("the run was cut short, and no error was found before that")
    if found or run.uncaught or run.crashes:
        return Text("the command exited with status 0, but a part of the job reported trouble")
    return ""


def run_report(
    run: Run,
    logs: Logs,
    machine: Machine | None,
    *,
    given: Facts | None = None,
    repo: PathLike | None = None,
    check: Report | None = None,
) -> RunReport:
    """`check` is `checked(machine, repo)`, if the caller has it already."""
    given = given or Facts()
    report = Report(facts=machine.facts if machine else given, findings=())
    if not _is_untroubled(run, logs):
        report = _diagnosed(run, logs, given, machine, repo)
    before = (check or checked(machine, repo)).findings if machine else ()
    findings = _stall_of_old_torch(run, report.findings, before)
    causes = {one.cause for one in findings}
    findings += (replace(one, severity="warning") for one in before if one.cause not in causes)
    findings = list({(one.cause, one.message): one for one in reversed(findings)}.values())[::-1]
    speed = pace.pace_of(run)
    has_failed = any(one.severity == "error" for one in findings)
    figures = pace.pace_notes(speed, run, report.facts) if speed and not has_failed else []
    status = run.ending.data.status if run.ending else None
    hosts = {one.event.host for one in run.processes} | {one.event.host for one in run.started}
    return RunReport(
        facts=report.facts,
        findings=tuple(findings),
        notes=(*(report.notes if has_failed else ()), *_notes(run), *figures),
        private_names=(*report.private_names, *privacy.private_names(), *sorted(hosts)),
        folder=run.folder,
        status=(128 + status.signal if status.signal else status.code) if status else None,
        pace=speed,
        doubt=_doubt(run, report.findings),
    )


def ran_elsewhere(run: Run) -> bool:
    """As with `run -- srun ...` on a login node, whose cards and driver say nothing of the job's."""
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
    return run_report(run, logs, machine, given=given, repo=repo)
