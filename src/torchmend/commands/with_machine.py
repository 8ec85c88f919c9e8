"""Explains a log in the light of the machine that it came from."""

from __future__ import annotations

from dataclasses import replace

from torchmend.causes import catalogue
from torchmend.causes.case import Case
from torchmend.causes.diagnosis import diagnose
from torchmend.causes.machine import joining, topics, trials
from torchmend.causes.machine.addressing import addressed
from torchmend.commands.arguments import PathLike, is_strict
from torchmend.evidence.logs import reader, sources
from torchmend.evidence.machine import privacy
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts
from torchmend.model.findings import Evidence, Finding, Report, errors_first
from torchmend.model.log import Log
from torchmend.model.machine import Machine, Trial
from torchmend.model.text import Text, shorten


def explain_log(log: Log, given: Facts, machine: Machine, repo: PathLike | None = None) -> Report:
    strict = is_strict()
    facts = joining.joined_facts(log.facts, machine.facts).overridden_by(given)
    source = None
    if repo is not None:
        from torchmend.commands.repository import for_log

        source = for_log(repo, facts)
    if note := joining.disagreement(log.facts, machine.facts):
        report = diagnose(Case(log, facts, repo=source), strict=strict)
        return replace(report, notes=(*report.notes, note))
    judged = topics.judge(machine._replace(facts=facts), strict=strict)
    report = diagnose(Case(log, facts, judged.findings, source), strict=strict)
    findings = joining.merged(report.findings, judged.findings)
    private = (*report.private_names, *privacy.private_names())
    report = replace(report, findings=findings, notes=(*report.notes, *judged.notes), private_names=private)
    return addressed(report, machine)


def add_trial(findings: list[Finding], trial: Trial, machine: Machine) -> None:
    """Explains a trial's output as a log. A cause that was found already gains it as evidence."""
    try:
        log = reader.read([sources.from_text(trial.output, "--deep")], catalogue.all_signs(), lambda _: None)
    except InputError:  # not text
        return
    report = diagnose(Case(log, machine.facts, findings), strict=is_strict())
    accounted = any(one.severity == "error" for one in findings)
    for one in report.findings:
        if one.severity != "error" or (one.cause == "unexplained" and accounted):
            continue
        quote = shorten(one.excerpt or trial.output.strip().rpartition("\n")[2], 160)
        seen = Evidence(Text("{outcome}: `{quote}`", outcome=trials.outcome(trial), quote=quote), "--deep")
        at = next((at for at, other in enumerate(findings) if other.cause == one.cause), None)
        if at is None:
            findings.append(replace(one, location=None, frame=None, evidence=(seen, *one.evidence)))
        elif not one.rival:
            findings[at] = replace(findings[at], severity="error", evidence=(*findings[at].evidence, seen))
    findings[:] = errors_first(findings)
