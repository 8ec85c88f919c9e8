"""What would go wrong, by the machine, the source and the labels alone."""

from torchmend.causes.guard import Guard
from torchmend.model.findings import Report, errors_first
from torchmend.model.observations import Observations
from torchmend.model.silences import Silences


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
    findings = errors_first(one for part in parts for one in part.findings)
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
