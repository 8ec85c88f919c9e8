"""Chooses a torch that can be had here, and builds the environment of `--create`."""

import datetime
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torchmend.commands.mend.bench import Request
from torchmend.commands.plan import facts_for_a_new_environment
from torchmend.evidence.repo.project import read_project
from torchmend.knowledge.cuda.builds import PYTORCH_WHEELS
from torchmend.launch.scratch import entered
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts
from torchmend.model.needs import Created
from torchmend.model.plan import Impasse, Plan, PlanOptions, Project
from torchmend.model.text import Text, some
from torchmend.model.usage import Reach, Use
from torchmend.model.versions import major_minor, numbers
from torchmend.planning.commands import at_mirror
from torchmend.planning.planner import plan_for
from torchmend.remedies import environment, installer

# The last Python with wheels of NumPy 1.23, and with distutils and imp, on which much older code leans.
_LAST_FOR_OLD_CODE = 11
_LAST_LINES = 30


def project_of(request: Request) -> Project:
    """Without what only the scripts of other top folders import, which may take an hour to compile.

    Should the command need such a package after all, a round installs it.
    """
    with entered(request.start, {}):
        project = read_project(request.root, whole=True, command=request.command)
    if not project.needs:
        return project

    def top(use: Use) -> str:
        return use.spot.location.path.rpartition("/")[0].partition("/")[0]

    usage = project.needs.usage
    near = {top(use) for use in usage.uses if use.reach is Reach.MAIN} or set(map(top, usage.uses))
    imports = {
        name: kept
        for name, uses in usage.imports.items()
        if (kept := tuple(one for one in uses if top(one) in near))
    }
    usage = replace(usage, imports=imports, uses=tuple(one for one in usage.uses if top(one) in near))
    is_openmmlab = any(name.startswith("mm") for name in imports)
    uses = frozenset(one for one in project.uses if is_openmmlab or not one.startswith("mmcv"))
    return replace(project, uses=uses, needs=project.needs._replace(usage=usage))


def _plan(facts: Facts, project: Project, options: PlanOptions) -> Plan | Impasse:
    """Old source that no suitable torch takes is no dead end: it may be ported, replaced or never run."""
    found = plan_for(facts, project, options, near=facts.torch)
    if isinstance(found, Plan):
        return found
    bounds = tuple(one for one in project.bounds if not (one.hard and one.span.below))
    return plan_for(facts, replace(project, bounds=bounds), options, near=facts.torch)


def _can_reach(plan: Plan, options: PlanOptions, runner: installer.Runner) -> bool:
    words = [word for step in plan.installs for word in step]
    if not (
        source := next((one for one in words if one.startswith(at_mirror(PYTORCH_WHEELS, options))), None)
    ):
        return True
    (runner.folder / "one.in").write_text("torch", encoding="utf-8")
    quick = replace(runner, variables={**runner.variables, "UV_HTTP_RETRIES": "0"})
    only = ("--no-index", "--find-links", source) if source.endswith(".html") else ("--index-url", source)
    return bool(
        quick.ask("uv", "pip", "compile", "one.in", "--no-deps", "--python-version", plan.python, *only)
    )


def reachable_plan(
    request: Request, facts: Facts, project: Project, options: PlanOptions, runner: installer.Runner
) -> Plan | Impasse:
    found = _plan(facts, project, options)
    if isinstance(found, Impasse) or _can_reach(found, options, runner):
        return found
    request.announce(
        Text(
            "PyTorch's own index, which has torch {torch}, cannot be reached, so a build from PyPI is taken",
            torch=f"{found.torch}+{found.variant}",
        )
    )
    return _plan(facts, project, replace(options, only_pypi=True))


def _pythons(at_hand: str, day: datetime.date | None) -> Iterator[str | None]:
    """One that is no newer than the code, then the one at hand, then whichever suits."""
    then = max(day.year - 2012, _LAST_FOR_OLD_CODE) if day else None  # 3.N came out late in 2011 + N
    if then and numbers(at_hand)[:2] > (3, then):
        yield f"3.{then}"
    yield from (at_hand, None)


def _has_python(version: str, base: str, runner: installer.Runner) -> bool:
    return bool(
        environment.find_python(version, base)
        or runner.ask("uv", "python", "find", "--no-project", version)
        or not runner.run(("uv", "python", "install", "--no-bin", version))[0]
    )


def _best_plan(
    request: Request, python_version: str | None, options: PlanOptions
) -> tuple[Plan | Impasse, str]:
    project = project_of(request)
    facts, base = facts_for_a_new_environment(request.rehearsal.gpus, request.driver)
    first = _plan(facts, project, options)
    day = first.date.day if isinstance(first, Plan) and first.date else None
    with tempfile.TemporaryDirectory(prefix="torchmend-") as empty:
        runner = installer.Runner(Path(empty), installer.variables([base]), show=lambda _: None)
        for python in [python_version] if python_version else _pythons(facts.python or "3", day):
            found = reachable_plan(request, replace(facts, python=python), project, options, runner)
            if isinstance(found, Plan) and _has_python(major_minor(found.python), base, runner):
                return found, base
    if isinstance(found, Plan):
        raise InputError(
            Text(
                "the project needs Python {python}, which is not on this machine and could not be downloaded",
                python=found.python,
            )
        )
    return found, base


def create(
    request: Request, folder: Path, python_version: str | None, options: PlanOptions
) -> Created | Impasse:
    environment.require_new(folder)
    plan, base = _best_plan(request, python_version, options)
    if isinstance(plan, Impasse):
        return plan
    names = [one.name or one.address for step in plan.steps for one in step.packages]
    request.announce(
        Text(
            "making `{folder}` with Python {python}. It downloads torch {torch}, of about 3 GB, and {others}",
            folder=folder,
            python=plan.python,
            torch=f"{plan.torch}+{plan.variant}",
            others=some(names, 40) or Text("nothing else"),
        )
    )
    lines: deque[str] = deque(maxlen=_LAST_LINES)
    try:
        made = environment.create(plan, folder, options, base, show=lines.append)
    except InputError:
        sys.stderr.writelines(lines)
        raise
    for one in made.left_out:
        request.announce(Text("{package} was left out: {reason}", package=one.name, reason=one.reason))
    return made
