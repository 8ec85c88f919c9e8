"""The imports of a repository that the environment lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchmend.causes.cause import rule
from torchmend.causes.in_source import FIX, placed
from torchmend.causes.installation._lacking_uses.faults import Fault, faults, installed_of
from torchmend.causes.installation.package_missing import CAUSE
from torchmend.causes.installation.package_missing.lacking import Finder, Lack
from torchmend.knowledge.history import PYTHON, library_of
from torchmend.knowledge.import_names import normalised
from torchmend.knowledge.libraries import missing
from torchmend.model.findings import Confidence, Details, Evidence, Finding, Help
from torchmend.model.machine import Machine
from torchmend.model.source import Source
from torchmend.model.text import Text, some
from torchmend.model.usage import Reach

_MOST_NAMED = 40
_UNREACHED = Text("no entry point seems to import this code, so it matters only if you do")


def _names(lacks: Sequence[Lack]) -> str:
    return some([one.module for one in lacks], _MOST_NAMED)


def _details(lacks: Sequence[Lack]) -> Details:
    details: Details = {"missing_module": lacks[0].module, "values": [one.module for one in lacks]}
    if lacks[0].supplier:
        details["package"] = lacks[0].name
    return details


def _heard(source: Source, machine: Machine, finder: Finder) -> Iterator[Lack]:
    """A module that has left an installed library, or that a written rule knows, has a finding of its own."""
    written = {
        one.name.partition(".")[0]
        for one in missing(source.mentions, machine.facts)
        if one.package == "python"
    }
    written |= {one.name for one in missing(source.mentions, machine.facts)}
    for lack in finder.lacks(source.usage()):
        uses = tuple(one for one in lack.uses if not source.silences.covers(CAUSE.id, one.spot.location))
        installed = installed_of(library_of(lack.module) or PYTHON, machine.facts)
        has_left = (
            installed
            and installed.package != PYTHON
            and not installed.known.may_have(lack.module, installed.judged_as)
        )
        if uses and lack.module not in written and not has_left:
            yield lack._replace(uses=uses)


def _finding(lacks: Sequence[Lack], source: Source, machine: Machine, finder: Finder) -> Finding:
    # It loads the tables of releases, which most checks do not need.
    from torchmend.causes.installation.package_missing.installing import Installing

    installing, is_required = Installing(source, machine, finder), lacks[0].uses[0].is_required
    help_ = list(installing.help(lacks))
    is_sure = any(one.supplier for one in lacks) and not (machine.modules and machine.modules.has_hooks)
    confidence: Confidence = "confirmed" if is_sure else "likely"
    message = Text("the environment lacks `{names}`, which the program imports", names=_names(lacks))
    started = Text("a run starts at {scripts}", scripts=some(source.usage().main))
    if not is_required:
        confidence = "possible"
        message = Text(
            "the environment lacks `{names}`, which only some options or scripts need", names=_names(lacks)
        )
    # With no torch, the Python that happens to be on PATH is probably not the one for this project.
    is_elsewhere = machine.torch is None and machine.environment.on_path
    is_elsewhere &= "torch" in source.usage().imports
    finding = CAUSE.finding(
        message,
        Evidence(Text("the import path holds no such module"), machine.environment.python),
        severity="error" if is_required and not is_elsewhere else "warning",
        confidence=confidence,
        notes=[*[started] * is_required, *installing.notes],
        help=help_,
        details=_details(lacks),
    )
    return placed(
        replace(finding, yields_to_a_run=True, is_aside=not is_required), [one.uses[0].spot for one in lacks]
    )


def _installed_by_notebooks(lacks: Sequence[Lack], source: Source) -> list[Lack]:
    notebooks = [path for path in source.usage().main if path.endswith(".ipynb")]
    if not (lacks and notebooks):
        return []
    names = {one.name for one in source.declared() if one.location and one.location.path in notebooks}
    return [one for one in lacks if not names.isdisjoint(map(normalised, (one.name, one.module)))]


def _yet_to_come(lacks: Sequence[Lack], source: Source, machine: Machine, finder: Finder) -> Finding:
    message = Text("the environment lacks `{names}` until the notebook installs them", names=_names(lacks))
    found = _finding(lacks, source, machine, finder)
    return replace(found, message=message, severity="warning", is_aside=True)


def _unreached(lacks: Sequence[Lack], misused: Sequence[Fault]) -> Finding:
    names = [*(one.module for one in lacks), *dict.fromkeys(str(one.need) for one in misused)]
    details: Details = {"name": names[0], "package": misused[0].installed.package} if misused else {}
    finding = (CAUSE if lacks else misused[0].cause).finding(
        Text(
            "code that seems unused needs `{names}`, which the environment lacks",
            names=some(names, _MOST_NAMED),
        ),
        severity="warning",
        confidence="possible",
        notes=[_UNREACHED],
        help=[
            Help(Text("to hear no more of it, leave its folder out with `--ignore`")),
            *[FIX] * bool(misused),
        ],
        details=_details(lacks) if lacks else details,
    )
    return placed(
        replace(finding, is_aside=True),
        [*(one.uses[0].spot for one in lacks), *(one.use.spot for one in misused)],
    )


@rule("imports")
def missing_packages(source: Source, machine: Machine) -> Iterator[Finding]:
    """Gives at most an error for the main scripts, a warning for the rest, and one for unreached code."""
    required: list[Lack] = []
    sometimes: list[Lack] = []
    unreached: list[Lack] = []
    if machine.modules:
        finder = Finder(machine.modules, machine.facts.python)
        lacks = list(_heard(source, machine, finder))
        if coming := _installed_by_notebooks(lacks, source):
            yield _yet_to_come(coming, source, machine, finder)
        for lack in (one for one in lacks if one not in coming):
            first = lack.uses[0]
            (required if first.is_required else unreached if first.reach is Reach.NONE else sometimes).append(
                lack
            )
        yield from (_finding(lacks, source, machine, finder) for lacks in (required, sometimes) if lacks)
    found = faults(source, machine.facts)
    reported = {one.group for one in found if one.use.reach < Reach.NONE}
    misused = [one for one in found if one.group not in reported]
    if unreached or misused:
        yield _unreached(unreached, misused)
