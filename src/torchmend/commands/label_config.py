"""`check REPO --config FILE`: the labels that a config names."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace

from torchmend.causes.labels import judge
from torchmend.causes.labels.naming import files
from torchmend.causes.topics import Heard
from torchmend.commands.labels import free_folder
from torchmend.evidence.labels import scan
from torchmend.evidence.labels.config import configured
from torchmend.model.findings import Checked, Finding, Location, Report, errors_first
from torchmend.model.labels import Survey
from torchmend.model.text import Text

_TITLE = Text("labels")


def _from_repository(finding: Finding, repo: str) -> Finding:
    """Places are given from the repository. Commands stay as the current folder needs them."""
    start = os.path.join(os.path.normpath(repo), "")

    def moved(place: Location) -> Location:
        return replace(place, path=place.path.removeprefix(start))

    return replace(
        finding,
        location=finding.location and moved(finding.location),
        related=tuple(map(moved, finding.related)),
        evidence=tuple(replace(one, origin=one.origin.removeprefix(start)) for one in finding.evidence),
    )


def _row(survey: Survey, findings: Iterable[Finding]) -> Checked:
    source, severities = survey.source, {finding.severity for finding in findings}
    text = Text(
        "{role}: {files} in `{path}`; classes: {count}",
        role=source.role,
        files=files(survey.files),
        path=source.listed_in or source.path,
        count=source.scheme.classes,
    )
    if not severities:
        return Checked("labels", _TITLE, "ok" if survey.files else "unknown", text)
    return Checked("labels", _TITLE, "error" if "error" in severities else "warning", text)


def with_labels(
    report: Report, repo: str, config: str, heard: Heard, progress: scan.Progress | None
) -> Report:
    found, name = configured(repo, config)
    findings = list(filter(None, map(heard, judge.judge_config(found, name))))
    notes, rows = list(found.notes), []
    for source in found.sources:
        survey = scan.survey(source, progress=progress)
        is_listed = source.kind == "yolo" and source.listed_in  # its labels may lie anywhere
        if is_listed:
            survey = replace(survey, source=replace(source, path=source.listed_in or source.path))
        judged = judge.judge(survey, None if is_listed else free_folder(source.path))
        own = [kept for finding in judged if (kept := heard(_from_repository(finding, repo)))]
        findings += own
        notes += [*survey.notes, *judge.remarks(survey)]
        rows.append(_row(survey, own))
    if not rows:
        rows.append(Checked("labels", _TITLE, "unknown", Text("none found by `{path}`", path=name)))
    return replace(
        report,
        findings=errors_first((*report.findings, *findings)),
        notes=(*report.notes, *notes),
        checked=(*report.checked, *rows),
    )
