"""What would go wrong, by the machine, the source and the labels alone."""

from dataclasses import replace

from torchmend.causes import catalogue
from torchmend.causes.cause import Trait
from torchmend.causes.guard import Guard
from torchmend.causes.in_source import ASIDE
from torchmend.model.findings import Finding, Report, errors_first
from torchmend.model.observations import Observations
from torchmend.model.silences import Silences

_OF_A_BUILD = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".pyx", "setup.py")


def _with_its_bearing(finding: Finding) -> Finding:
    is_aside = finding.severity == "warning" and not ASIDE.isdisjoint(finding.notes)
    return replace(finding, is_aside=True) if is_aside else finding


def _moment(finding: Finding) -> tuple[bool, int]:
    """When the user meets it: in choosing torch, installing, building, importing, or running."""
    cause, path = catalogue.cause(finding.cause), finding.location.path if finding.location else ""
    is_of_the_installation = catalogue.is_of_the_installation(cause.id)
    if cause.id == "package-missing":
        moment = 1
    elif Trait.COMPILING in cause.traits or ("name" in finding.details and path.endswith(_OF_A_BUILD)):
        moment = 2
    elif is_of_the_installation and not path:
        moment = 0
    elif is_of_the_installation and (Trait.ON_IMPORT in cause.traits or "name" in finding.details):
        moment = 3
    else:
        moment = 4 if path else 0
    return finding.is_aside, moment


def judge(seen: Observations, guard: Guard) -> Report:
    machine, source = seen.machine, seen.source() if seen.source else None
    facts = machine.facts if machine else seen.given
    parts: list[Report] = []
    if source:  # each kind of observation pays only for its own rules
        from torchmend.diagnosis.source import beside_source, judge_environment, judge_source

        if machine:
            parts.append(judge_environment(source, machine, guard))
        parts.append(judge_source(source, facts, guard))
    if machine:
        from torchmend.diagnosis.machine import judge_machine, with_trials

        judged, heard = beside_source(machine, source) if source else (machine, lambda finding: finding)
        parts.insert(0, judge_machine(judged, guard, heard, seen.project))
    found = (one for part in parts for one in part.findings)
    findings = errors_first(sorted(map(_with_its_bearing, found), key=_moment))
    if machine:
        findings = with_trials(findings, machine, seen, guard)
    if seen.labels:
        from torchmend.diagnosis.labels import judge_labels

        parts.append(judge_labels(seen.labels, source.silences if source else Silences(), facts, guard))
        findings = errors_first((*findings, *parts[-1].findings))
    return Report(
        facts=facts,
        findings=findings,
        notes=tuple(note for part in parts for note in part.notes),
        checked=tuple(row for part in parts for row in part.checked),
    )
