"""Lets a repository's source move the weight of a cause, and say where in it the cause lies."""

from collections.abc import Callable
from dataclasses import replace

from torchmend.causes import catalogue, symptoms
from torchmend.causes.case import Case, Repository
from torchmend.causes.cause import Lead
from torchmend.causes.devices import unchecked_kernel_launch
from torchmend.causes.devices.unchecked_kernel_launch.source import unchecked_in
from torchmend.causes.guard import Guard
from torchmend.causes.tracing import last_call, on_a_frame
from torchmend.diagnosis.source import judge_source
from torchmend.model.facts import Facts, Origin, Trust
from torchmend.model.findings import Frame, Report
from torchmend.model.log import Hit
from torchmend.model.source import Source, Trace
from torchmend.model.text import Text

_MOST_TRACEBACKS = 20


def repository(
    source: Source, trace: Callable[[tuple[Frame, ...]], Trace], facts: Facts, guard: Guard
) -> Repository:
    if "gpus" in facts.origins:  # beside a log, one `--gpu` says only which kind the GPUs are
        facts = replace(facts, origins={**facts.origins, "gpus": Origin(facts.where("gpus"), Trust.PRINTED)})
    if not facts.firm("gpu_count"):
        facts = replace(facts, gpu_count=None)
    own = {
        cause: one
        for part in catalogue.parts("source")
        for cause, one in vars(part).get("LOCATE", {}).items()
    }

    def locate(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
        own.get(lead.cause, on_a_frame)(case, repo, hit, lead)

    return Repository(source, judge_source(source, facts, guard).findings, trace, locate)


def completed(case: Case, repo: Repository, report: Report) -> Report:
    """Puts frames in the repository's terms, and adds what else the source shows, as warnings.

    Of the source's own warnings, only that about the launches which hid this error has to do with the run.
    """
    traces = [repo.trace(one.frames) for one in case.log.tracebacks[:_MOST_TRACEBACKS]]
    places = {frame: spot.location for trace in traces for frame, spot in trace.places.items()}
    findings = [
        replace(one, frame=replace(one.frame, path=at.path, line=at.line))
        if one.frame and (at := places.get(one.frame))
        else one
        for one in report.findings
    ]
    late = [hit for hit in case.log.hits if hit.sign.late or hit.sign is symptoms.NO_KERNEL][:1]
    call = last_call(case, repo, late[0]) if late else None
    if call and call.build and call.build.unchecked:
        hidden = repo.source.silences.heard(unchecked_in(call.build))
        findings = [one for one in findings if one.cause != unchecked_kernel_launch.CAUSE.id] + (
            [hidden] if hidden else []
        )
    named = {(one.cause, place) for one in findings for place in (one.location, *one.related)}
    findings += [
        replace(
            one,
            severity="warning",
            notes=(Text("the log does not show this, but the source does"), *one.notes),
        )
        for one in repo.findings
        if one.severity == "error" and (one.cause, one.location) not in named
    ]
    notes = repo.source.notes
    if not places and any(one.user_frame for one in case.log.tracebacks):
        notes += (Text("no line of the traceback was found in the repository; it may be another version"),)
    return replace(report, findings=tuple(findings), notes=(*report.notes, *notes))
