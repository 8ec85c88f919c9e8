"""Finds the build that suits the GPUs, the driver, the Python, the platform and the repository at once."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from torchmend.knowledge.cuda.builds import CONDA_MKL
from torchmend.model.facts import Facts
from torchmend.model.findings import Help, Location
from torchmend.model.plan import Choice, Impasse, Plan, PlanOptions, Project, Rest
from torchmend.model.remedies import Terminal, pip_install
from torchmend.model.text import Text
from torchmend.model.versions import major_minor
from torchmend.planning import commands, compiling, packages, reasons
from torchmend.planning.aim import aim_of
from torchmend.planning.constraints import Candidate, Request, candidates, constraints, meeting
from torchmend.planning.impasse import impasse
from torchmend.planning.ranking import Merit, best


def _with_another_python(request: Request, merit: Merit) -> Iterator[str]:
    """The Python on PATH is often an accident, and can push the plan far from what the code needs."""
    if not request.facts.python or not request.project or not (request.aim.pins or request.aim.ceiling):
        return
    others = [test for test in constraints(request) if test.kind != "python"]
    candidate, theirs = best(list(meeting(others, candidates(request))), request)
    if theirs.nearness > merit.nearness or theirs.has_mmcv > merit.has_mmcv:
        yield Text(
            "Python {python} would allow torch {torch}, which is nearer to what the repository "
            "needs; try `--python-version {python}`",
            python=candidate.python,
            torch=candidate.build.torch,
        )


def _within_the_tables(request: Request, chosen: Candidate) -> Iterator[str]:
    """What to fall back on if a presumed release is not out yet."""
    if chosen.build.basis != "presumed" or request.options.torch:
        return
    tests = [test for test in constraints(request) if test.kind != "python"]
    if listed := [one for one in meeting(tests, candidates(request)) if one.build.basis == "listed"]:
        candidate, _ = best([one for one in listed if one.python == chosen.python] or listed, request)
        yield Text(
            "if pip finds no such release, the nearest in the tables is torch {torch}; try `--torch {torch} "
            "--python-version {python}`",
            torch=candidate.build.torch,
            python=candidate.python,
        )


def _own_installs(project: Project | None, terminal: Terminal) -> Iterator[Help]:
    """Their requirements are in the plan already, and their own pins would undo it."""
    if project is None or project.needs is None:
        return
    options = ("--no-deps", *("--no-build-isolation",) * bool(project.cuda_source), "-e")
    folders: dict[str, Location] = {}
    for one in project.needs.declared:
        if one.folder and one.firmness != "aside":
            folders.setdefault(one.folder, one.location)
    for folder, place in folders.items():
        text = Text("{place} installs this folder, which runs its build script", place=place)
        yield Help(text, pip_install(*options, _joined(project.needs.root, folder)), terminal)


def _joined(root: str, folder: str) -> str:
    """As an installer tells a folder from a package's name, and from an option."""
    path = posixpath.normpath(posixpath.join(root, folder))
    return path if re.match(r"[/\\]|\.\.?(?:/|$)|[A-Za-z]:", path) else f"./{path}"


def _plan(request: Request, candidate: Candidate, merit: Merit) -> Plan:
    build, project = candidate.build, request.project
    wish = packages.mmcv_wish(request)
    mmcv = wish.for_build(build) if wish else None
    caps = packages.caps(candidate, project, mmcv)
    requirements = [cap.name + cap.value for cap in caps]
    arch_list = compiling.arch_list(candidate, request.cards)
    options = request.options
    twin = commands.conda_twin(request, candidate)
    companions = commands.companions(request, twin or build)
    choices = [*reasons.choices(request, candidate, merit, companions, mmcv), *caps]
    if twin:
        reason = Text("conda's torch needs `iJIT_NotifyEvent`, which later releases lack")
        choices.append(Choice("mkl", CONDA_MKL.removeprefix("mkl"), reason))
    if build.basis != "presumed":
        reason = Text("only to compile extensions; it must match torch's CUDA")
        choices.append(Choice("toolkit", build.cuda, reason))
    if arch_list:
        reason = Text("the nearest targets to your GPUs that this toolkit and this torch both know")
        choices.append(Choice("TORCH_CUDA_ARCH_LIST", arch_list, reason))
    rest = Rest(steps=tuple(commands.mmcv_steps(request, build, requirements, mmcv)))
    if request.whole:
        from torchmend.planning.rest import rest_of

        rest = rest_of(request, request.whole, candidate, caps, mmcv)
        choices = [one for one in choices if one.name not in {later.name for later in rest.choices}]
    compiles = (project and project.cuda_source) or (mmcv and mmcv.from_source) or rest.needs_nvcc
    edits = packages.required_fixes(candidate, project, mmcv)
    install = commands.remedy(request, candidate, requirements, rest.steps, arch_list)
    terminal = Terminal(request.facts.system, options.interpreter or "python", options.installer)
    return Plan(
        python=candidate.python,
        torch=build.torch,
        variant=build.variant,
        torchvision=companions.get("torchvision"),
        torchaudio=companions.get("torchaudio"),
        mmcv=mmcv.requirement if mmcv else None,
        caps=tuple(requirements),
        toolkit=build.cuda,
        arch_list=arch_list,
        installs=tuple(commands.installs(request, build, requirements)),
        install=install,
        terminal=terminal,
        rebuild=tuple(compiling.rebuild_steps(request, candidate)) if compiles else (),
        required_fixes=tuple(edit for edit in edits if not edit.by_hand),
        manual_fixes=tuple(edit for edit in edits if edit.by_hand),
        choices=(*choices, *rest.choices),
        cautions=(
            *reasons.cautions(request, candidate, mmcv),
            *rest.cautions,
            *_with_another_python(request, merit),
            *_within_the_tables(request, candidate),
        ),
        is_presumed=build.basis == "presumed",
        packages=rest.packages,
        steps=rest.steps,
        left_out=rest.left_out,
        date=request.whole.date if request.whole else None,
        own_installs=tuple(_own_installs(project, replace(terminal, python=install.interpreter(terminal)))),
    )


def plan_for(
    facts: Facts, project: Project | None = None, options: PlanOptions | None = None, near: str | None = None
) -> Plan | Impasse:
    """The plan nearest to what `project` was written for, else to the release `near`, else the newest.

    Unknown facts constrain nothing, but for the platform, which is then Linux on x86-64.
    """
    options = options or PlanOptions()
    installed = facts.torch if options.interpreter is not None and not options.torch else None
    whole = None
    if project and project.needs:
        from torchmend.planning.whole import Whole  # It loads the libraries' histories.

        whole = Whole(project, project.needs, facts)
        project = replace(project, bounds=tuple(map(whole.weighed, project.bounds)))
    aim = aim_of(project, near, installed, whole.torch_then if whole else None)
    request = Request(facts, project, options, aim, whole)
    python = major_minor(facts.python) if facts.python else None
    possible = list(meeting(constraints(request), candidates(request, python)))
    return _plan(request, *best(possible, request)) if possible else impasse(request)
