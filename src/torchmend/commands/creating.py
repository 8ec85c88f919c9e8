"""Builds a plan's environment, and finds out whether the project's imports load in it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from torchmend.commands.check import check
from torchmend.commands.explain import explain_files
from torchmend.evidence.machine.loading import failed_imports
from torchmend.knowledge.import_names import is_standard
from torchmend.model.findings import UNEXPLAINED, Finding
from torchmend.model.needs import FailedImport, Needs
from torchmend.model.plan import Plan, PlanOptions, PlanReport
from torchmend.model.text import Text, shorten
from torchmend.model.usage import Reach, Use, When, surest_first
from torchmend.remedies import environment
from torchmend.remedies.installer import Announce

_MOST_SHOWN = 5


def _to_try(needs: Needs, python: str) -> list[Use]:
    """The imports at the top of every file that a script reaches, and those that a main one comes to."""
    imports = (
        use for name, uses in needs.usage.imports.items() if not is_standard(name, python) for use in uses
    )
    wanted = (
        use for use in imports if use.is_certain or (use.reach <= Reach.SIDE and use.when is When.ALWAYS)
    )
    return sorted(wanted, key=surest_first)


def _distinct(failures: Sequence[FailedImport]) -> list[FailedImport]:
    first = {one.error: one for one in reversed(failures)}
    return [one for one in failures if first[one.error] is one]


def _explained(
    failures: Sequence[FailedImport], python: str, gpus: Sequence[str], driver: str | None
) -> Iterator[Finding]:
    """Each traceback is kept in the environment's folder, and explained as any log would be."""
    for number, failure in enumerate(failures[:_MOST_SHOWN], 1):
        log = Path(python).parents[1] / f"import-error-{number}.log"
        log.write_text(failure.traceback, encoding="utf-8", errors="replace")
        yield from explain_files(log, python=python, gpus=gpus, driver=driver).findings[:1]


def _notes(failures: Sequence[FailedImport]) -> Iterator[str]:
    for one in failures[:_MOST_SHOWN]:
        yield Text(
            "`{name}` ({place}) does not load, but no main script needs it to start: {error}",
            name=one.use.name,
            place=one.use.spot.location,
            error=shorten(one.error, 160),
        )
    if failures[_MOST_SHOWN:]:
        yield Text("{count} more imports of other scripts do not load", count=len(failures) - _MOST_SHOWN)


def created(
    report: PlanReport,
    plan: Plan,
    needs: Needs | None,
    folder: Path,
    options: PlanOptions,
    *,
    base: str,
    gpus: Sequence[str],
    driver: str | None,
    announce: Announce | None,
) -> PlanReport:
    """`report` with the verdict on the new environment."""
    made = environment.create(plan, folder, options, base, announce)
    checked = check(python=made.python, gpus=gpus, driver=driver)
    failures = list(failed_imports(made.python, _to_try(needs, plan.python))) if needs else []
    blocking = _distinct([one for one in failures if one.use.is_certain])
    others = [one for one in _distinct(failures) if not one.use.is_certain]
    explained = list(_explained(blocking, made.python, gpus, driver))
    said = [one.message for one in explained]  # Two imports may well fail on one line of a third package.
    causes = [
        one for n, one in enumerate(explained) if one.cause == UNEXPLAINED or one.message not in said[:n]
    ]
    there = replace(plan.terminal, python=made.python)
    return replace(
        report,
        facts=checked.facts,
        findings=(*checked.findings, *causes),
        notes=(*report.notes, *checked.notes, *_notes(others)),
        checked=checked.checked,
        terminal=checked.terminal,
        plan=replace(plan, own_installs=tuple(replace(one, terminal=there) for one in plan.own_installs)),
        created=made.python,
        environment=made,
        failed_imports=tuple(failures),
    )
