"""All that is wrong with some sets of labels, or with the config that names them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from torchmend.causes import catalogue
from torchmend.causes.data import _recipe, class_never_labelled, label_file_unreadable, label_out_of_range
from torchmend.causes.data._label_files import files
from torchmend.causes.guard import Guard
from torchmend.model.facts import Facts
from torchmend.model.findings import Checked, Finding, Help, Location, Report, errors_first
from torchmend.model.labels import Configured, Flaw, Survey
from torchmend.model.observations import Labels
from torchmend.model.silences import Silences
from torchmend.model.text import Text

_TITLE = Text("labels")
_OF_VALUES = (label_out_of_range.CAUSE.id, class_never_labelled.CAUSE.id)


def _in_context(finding: Finding, survey: Survey) -> Finding:
    source, is_about_values = survey.source, finding.cause in _OF_VALUES
    if source.stated and is_about_values:
        finding = replace(finding, evidence=(*finding.evidence, source.stated))
    if source.doubt is None:
        return finding
    only_numbering = is_about_values and not survey.groups.keys() & {Flaw.BLENDED, Flaw.NOISY, Flaw.HIDDEN}
    finding = replace(finding, notes=(*finding.notes, source.doubt.text))
    if source.doubt.excuses == "everything" or (source.doubt.excuses == "numbering" and only_numbering):
        return replace(finding, severity="warning", confidence="possible")
    return replace(finding, confidence="likely") if finding.confidence == "confirmed" else finding


def _of_config(configured: Configured, config: str) -> Iterator[Finding]:
    for setting in configured.conflicts:
        yield Finding(
            cause=label_out_of_range.CAUSE.id,
            severity="error",
            confidence="likely",
            message=setting.message,
            location=setting.location,
            help=(Help(setting.help),),
        )
    if configured.absent:
        yield Finding(
            cause=label_file_unreadable.CAUSE.id,
            severity="warning",
            confidence="confirmed",
            message=Text("some data that the config names is not here"),
            location=Location(config),
            evidence=configured.absent,
            help=(
                Help(Text("put the data there or correct the path; a relative one starts at the repository")),
            ),
        )


def _from_repository(finding: Finding, start: str) -> Finding:
    """Places are given from the repository. Commands stay as the current folder needs them."""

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


def _of_survey(survey: Survey, free_folder: str | None, guard: Guard) -> tuple[Finding, ...]:
    """Errors come first, and among them what crashes a run."""
    repair = (free_folder and guard.call(_recipe.repair_help, survey, free_folder)) or ()
    found = (one for rule in catalogue.rules("labels") for one in guard.each(rule.run, survey, repair) or ())
    return errors_first(_in_context(one, survey) for one in found)


def judge_labels(labels: Labels, silences: Silences, facts: Facts, guard: Guard) -> Report:
    if labels.configured is None:
        judged = (one for survey, free in labels.surveys for one in _of_survey(survey, free, guard))
        return Report(facts=facts, findings=tuple(judged))
    findings = list(filter(None, map(silences.heard, _of_config(labels.configured, labels.config))))
    notes, rows = list(labels.configured.notes), []
    for survey, free in labels.surveys:
        moved = (_from_repository(one, labels.root) for one in _of_survey(survey, free, guard))
        own = list(filter(None, map(silences.heard, moved)))
        findings += own
        notes += [*survey.notes, *_recipe.remarks(survey)]
        rows.append(_row(survey, own))
    if not rows:
        rows.append(Checked("labels", _TITLE, "unknown", Text("none found by `{path}`", path=labels.config)))
    return Report(facts=facts, findings=tuple(findings), notes=tuple(notes), checked=tuple(rows))
