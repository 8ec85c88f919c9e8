"""Judges a repository's source, and a machine in the light of it."""

from dataclasses import replace

from torchmend.causes import catalogue
from torchmend.causes.guard import Guard
from torchmend.causes.in_source import OPTIONAL, UNUSED
from torchmend.diagnosis.source_rows import ENVIRONMENT_ROWS, ROWS
from torchmend.diagnosis.topics import Heard, judge_topics
from torchmend.model.facts import Facts
from torchmend.model.findings import Finding, Help, Location, Report
from torchmend.model.machine import Machine
from torchmend.model.remedies import EditSource
from torchmend.model.silences import EVERY_CAUSE, Silences
from torchmend.model.source import Source
from torchmend.model.text import Text


def _offering_portable(finding: Finding, source: Source) -> Finding:
    """A fault in an extension that plain PyTorch can replace has that way out too."""
    path = finding.location and finding.location.path
    if not path or not any(
        one.portable == "offered" and path in (*one.files, one.script) for one in source.builds
    ):
        return finding
    text = Text("or put plain PyTorch in this extension's place, which is slower but needs no compiler")
    return replace(finding, help=(*finding.help, Help(text, EditSource(portable=True))))


def judge_source(source: Source, facts: Facts, guard: Guard) -> Report:
    """Silenced places are taken out of each finding here, so a rule need not look for them."""
    findings, rows = judge_topics(
        ROWS, catalogue.rules("source"), (source, facts), source.silences.heard, guard
    )
    findings = tuple(_offering_portable(one, source) for one in findings)
    return Report(
        facts=facts, findings=findings, notes=source.notes, checked=rows if source.has_code else rows[:1]
    )


def judge_environment(source: Source, machine: Machine, guard: Guard) -> Report:
    """Holds the source's imports against what is installed."""
    findings, rows = judge_topics(
        ENVIRONMENT_ROWS, catalogue.rules("environment"), (source, machine), source.silences.heard, guard
    )
    return Report(facts=machine.facts, findings=findings, checked=rows)


def beside_source(machine: Machine, source: Source) -> tuple[Machine, Heard]:
    """The machine to judge, and how to hear of files that are left out, silenced or not used."""
    left_out = Silences(frozenset((EVERY_CAUSE, Location(path)) for path in source.ignored))
    used = {path for build in source.builds if build.needed or not build.modules for path in build.files}
    idle = {path for build in source.builds for path in build.files} - used
    required = {path for build in source.builds if not build.optional for path in build.files} & used
    spare = idle | (used - required)
    if machine.repository:  # a finding about the toolkit is placed at the first of these
        kept = [one for one in machine.repository.cuda_sources if not left_out.covers("", Location(one))]
        kernels = sorted((path for path in used if path.endswith(".cu")), key=lambda one: (one in spare, one))
        first = kernels[:1] if spare.issuperset(kept) else []
        sources = (*first, *sorted(kept, key=spare.__contains__))
        machine = machine._replace(repository=machine.repository._replace(cuda_sources=sources))

    def heard(finding: Finding) -> Finding | None:
        places = [one.path for one in (finding.location, *finding.related) if one]
        if places and all(map(source.is_dead, places)):
            finding = replace(finding, severity="warning", notes=(*finding.notes, UNUSED))
        elif finding.location and finding.location.path in spare:
            why = UNUSED if finding.location.path in idle else OPTIONAL
            finding = replace(finding, severity="warning", notes=(*finding.notes, why))
        return (source.silences | left_out).heard(_offering_portable(finding, source))

    return machine, heard
