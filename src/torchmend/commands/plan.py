"""What should I install?"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from torchmend.commands.arguments import PathLike, listed
from torchmend.commands.cells import in_cells, saved_in
from torchmend.commands.check import observe, require_known_cards
from torchmend.commands.diagnosing import report_on
from torchmend.commands.given import given_facts
from torchmend.evidence.machine.files import which
from torchmend.evidence.machine.privacy import private_names
from torchmend.knowledge import wheels
from torchmend.knowledge.cuda import builds, cards, horizon
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts, Origin, Trust
from torchmend.model.machine import Environment, Machine
from torchmend.model.observations import Observations
from torchmend.model.plan import Impasse, PlanOptions, PlanReport
from torchmend.model.remedies import Installer
from torchmend.model.text import Text, shorten
from torchmend.model.versions import major_minor
from torchmend.planning.commands import check_mirror
from torchmend.planning.planner import plan_for

PLATFORMS = ("linux-x86_64", "linux-aarch64", "windows-x86_64")
_OF_THE_MACHINE = ("gpus", "gpu_count", "driver", "driver_cuda", "nvcc", "gcc", "system", "machine", "glibc")


def _one_of(option: str, value: str | None, known: Sequence[str]) -> None:
    if value is not None and value not in known:
        raise InputError(
            Text(
                "{option} takes one of {known}, not `{value}`",
                option=option,
                known=", ".join(known),
                value=shorten(value, 60),
            )
        )


def options_of(
    installer: Installer | None, mirror: str | None, torch_mirror: str | None, torch: str | None
) -> PlanOptions:
    _one_of("--installer", installer, get_args(Installer))
    for option, address in (("--mirror", mirror), ("--torch-mirror", torch_mirror)):
        if address is not None:
            check_mirror(option, address)
    if torch is not None and not (
        re.fullmatch(r"\d\.\d\d?(\.\d\d?)?", torch, re.ASCII)
        and (builds.of_release(torch) or horizon.may_follow(torch))
    ):
        raise InputError(
            Text(
                "here --torch takes a release or a series from {first} on, such as 1.10, not `{value}`",
                first=builds.all_builds()[0].torch,
                value=shorten(torch, 60),
            )
        )
    return PlanOptions(
        installer=installer or "pip", interpreter=None, mirror=mirror, torch_mirror=torch_mirror, torch=torch
    )


def _only(facts: Facts, *names: str) -> Facts:
    origins = {name: origin for name, origin in facts.origins.items() if name in names}
    return Facts(**{name: getattr(facts, name) for name in origins}, origins=origins)


def _observed(given: Facts, python: PathLike | None, machine: PathLike | None) -> Machine:
    """Someone who asks what to install may have no Python yet. Then ours serves to read the machine."""
    hardware = _only(given, "gpus", "gpu_count", "driver")
    if python is not None or machine is not None or which("python") or which("python3"):
        return observe(hardware, python=python, machine=machine)
    ours = observe(hardware, python=sys.executable)
    return Machine(_only(ours.facts, *_OF_THE_MACHINE), Environment(sys.executable))


def facts_for_a_new_environment(gpus: Sequence[str], driver: str | None) -> tuple[Facts, str]:
    """Those of this machine and its Python, and that Python."""
    observed = _observed(given_facts(gpus=gpus, driver=driver), None, None)
    return _only(observed.facts, *_OF_THE_MACHINE, "python"), observed.environment.python


def _is_another_python(given: str, observed: str) -> bool:
    """Patch releases count as one Python, but for those few that some wheels refuse."""
    is_shunned = wheels.is_shunned(given) or wheels.is_shunned(observed)
    return given != observed if is_shunned else major_minor(given) != major_minor(observed)


def _target(
    observed: Machine, given: Facts, platform: str | None, said_by: str, is_new: bool
) -> tuple[Facts, bool]:
    """The facts to plan with, and whether the plan is for the observed environment itself."""
    facts = observed.facts
    if platform and platform != f"{facts.system}-{facts.machine}":
        system, machine = platform.split("-")
        origin = Origin(said_by, Trust.GIVEN)
        elsewhere = Facts(system=system, machine=machine, origins={"system": origin, "machine": origin})
        return given.overridden_by(elsewhere), False
    if given.python and _is_another_python(given.python, facts.python or ""):
        return _only(facts, *_OF_THE_MACHINE).overridden_by(_only(given, "python")), False
    return (_only(facts, *_OF_THE_MACHINE, "python"), False) if is_new else (facts, True)


def _in_place(
    options: PlanOptions, observed: Machine, named: bool, installer: Installer | None
) -> PlanOptions:
    """A system Python without torch belongs to the system, so it gets a new environment beside it."""
    environment = observed.environment
    if environment.kind == "system" and observed.torch is None and not named:
        return options
    installer = installer or ("uv" if environment.kind == "uv" else "pip")  # uv's environments have no pip
    # A path that is not of this machine is left to the user.
    is_plain = environment.on_path or not environment.started or environment.python.startswith("~")
    return replace(options, interpreter="python" if is_plain else environment.python, installer=installer)


def plan(
    repo: PathLike | None = None,
    *,
    python: PathLike | None = None,
    machine: PathLike | None = None,
    gpus: str | Iterable[str] = (),
    driver: str | None = None,
    python_version: str | None = None,
    platform: str | None = None,
    torch: str | None = None,
    installer: Installer | None = None,
    mirror: str | None = None,
    torch_mirror: str | None = None,
    ignore: str | Iterable[str] = (),
    create: PathLike | None = None,
    announce: Callable[[Sequence[str]], None] | None = None,
) -> PlanReport:
    """Choose a torch for the machine, and all else that `repo` needs.

    Nothing changes unless `create` is given. The arguments mean what the options of `torchmend plan` do.
    `announce` hears each command that `create` runs.
    Raises InputError for a bad argument, or if the new environment cannot be built.
    """
    gpus, ignore = listed(gpus), listed(ignore)
    given = given_facts(gpus=gpus, driver=driver, python_version=python_version)
    require_known_cards(given, or_later=True)
    installer = installer or ("uv" if create is not None else None)
    options = options_of(installer, mirror, torch_mirror, torch)
    _one_of("--platform", platform, PLATFORMS)
    if ignore and repo is None:
        raise InputError(Text("--ignore names parts of a repository, and no repository was given"))
    if create is not None and (machine is not None or platform is not None):
        raise InputError(
            Text("--create builds on this machine, so it cannot go with --machine or --platform")
        )

    project = None
    if repo is not None:
        from torchmend.evidence.repo.project import read_project

        project = read_project(repo, ignore, whole=True)
    observed = _observed(given, python, machine)
    said_by = "--platform"
    if (platform, python, machine, create) == (None,) * 4 and any(map(cards.only_on_arm, given.gpus)):
        platform, said_by = "linux-aarch64", "--gpu"
    facts, in_place = _target(observed, given, platform, said_by, create is not None or installer == "conda")
    if in_place:
        options = _in_place(options, observed, python is not None, installer)

    outcome = plan_for(facts, project, options)
    report = PlanReport(
        facts=facts,
        findings=(),
        notes=project.notes if project else (),
        private_names=private_names(),
        plan=None,
    )
    scripts = dict if repo is None else saved_in(repo)
    if isinstance(outcome, Impasse):
        findings = report_on(Observations(given=facts, impasse=outcome)).findings
        return in_cells(replace(report, findings=findings, impasse=outcome), scripts)
    if create is None:
        return in_cells(replace(report, plan=outcome), scripts)

    from torchmend.commands.creating import created

    folder = Path(os.path.expanduser(create))  # noqa: PTH111 - never raises
    needs, base = project.needs if project else None, observed.environment.python
    made = created(
        report, outcome, needs, folder, options, base=base, gpus=gpus, driver=driver, announce=announce
    )
    return in_cells(made, scripts)
