"""The diagnosis of a run that was watched."""

from collections.abc import Sequence
from dataclasses import replace

from torchmend.causes.guard import Guard
from torchmend.causes.installation import gpu_newer_than_torch
from torchmend.diagnosis import foresight, logs
from torchmend.diagnosis.job import learning, standstill
from torchmend.diagnosis.job.masked import judge_whatever_the_status
from torchmend.diagnosis.job.pace import pace_notes, pace_of
from torchmend.diagnosis.job.verdict import Inquiry
from torchmend.model.findings import UNEXPLAINED, Finding, Report, errors_first
from torchmend.model.observations import Observations
from torchmend.model.run import Run
from torchmend.model.text import Text


def _is_untroubled(run: Run, seen: Observations, guard: Guard) -> bool:
    """Then nothing need be joined with the repository, which may be large."""
    end = run.ending
    if run.hang or run.uncaught or run.crashes or run.statuses or run.operators:
        return False
    if end and end.data.interrupted_at is not None:  # what a job prints as it is stopped is no cause
        return True
    if (end and end.data.status.code != 0) or any(one.kind == "vanished" for one in run.others):
        return False
    return not logs.judge(Observations(), seen.log and seen.log(), guard).failed


def _diagnosed(run: Run, seen: Observations, guard: Guard) -> Report:
    logged = logs.judge(seen, seen.log and seen.log(), guard)
    errors = [one for one in logged.findings if one.severity == "error"]
    inquiry = Inquiry(errors, lambda text: logs.errors_in(text, "traceback", seen, guard), guard)
    found = guard.call(judge_whatever_the_status, run, inquiry)
    found = errors if found is None else found
    found = guard.call(standstill.explained, found, errors, run, seen.flight, guard) or found
    if not any(one.severity == "error" for one in found):
        return replace(logged, findings=tuple(found))
    return replace(logged, findings=(*found, *(one for one in logged.findings if one.severity == "warning")))


def _stall_of_old_torch(run: Run, found: Sequence[Finding], check: Sequence[Finding]) -> list[Finding]:
    """A torch that predates the GPU compiles its kernels at the first call: minutes of silence."""
    is_busy = any(one.data.busy > 0.5 or not one.event.frames for one in run.stalled)
    if not (found and found[0].cause == UNEXPLAINED and is_busy) or any(
        one.data.steps for one in run.stalled
    ):
        return list(found)
    stall = found[0]
    return [
        replace(one, severity="error", confidence="likely", notes=(stall.message, *one.notes))
        for one in check
        if one.cause == gpu_newer_than_torch.CAUSE.id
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
    notes += learning.notes(run.others)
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


def judge(seen: Observations, run: Run, guard: Guard) -> Report:
    """What `check` foresaw counts as an error only if the job then fails of it."""
    report = Report(facts=seen.machine.facts if seen.machine else seen.given, findings=())
    if not _is_untroubled(run, seen, guard):
        report = _diagnosed(run, seen, guard)
    before = seen.foreseen if seen.machine else ()
    before = foresight.judge(seen, guard).findings if before is None else before
    findings = _stall_of_old_torch(run, report.findings, before)
    has_failed = any(one.severity == "error" for one in findings)
    silent = learning.findings(run.others, run.root, guard)
    # A log shows only that the loss was NaN, and the job knows where that began.
    findings = [
        *errors_first([*(one for one in findings if one.cause not in {one.cause for one in silent}), *silent])
    ]
    causes = {one.cause for one in findings}
    findings += (replace(one, severity="warning") for one in before if one.cause not in causes)
    findings = list({(one.cause, one.message): one for one in reversed(findings)}.values())[::-1]
    speed = pace_of(run)
    figures = pace_notes(speed, run, report.facts) if speed and not has_failed else []
    return replace(
        report,
        findings=tuple(findings),
        notes=(*(report.notes if has_failed else ()), *_notes(run), *figures),
        doubt=_doubt(run, report.findings),
    )
