"""Finds the build that suits the GPUs, the driver, the Python, the platform and the repository at once."""

from collections.abc import Iterator

from torchmend.knowledge.cuda.builds import CONDA_MKL
from torchmend.model.facts import Facts
from torchmend.model.plan import Choice, Impasse, Plan, PlanOptions, Project
from torchmend.model.remedies import Terminal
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


def _plan(request: Request, candidate: Candidate, merit: Merit) -> Plan:
    build, project = candidate.build, request.project
    wish = packages.mmcv_wish(project)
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
    compiles = (project and project.cuda_source) or (mmcv and mmcv.from_source)
    edits = packages.required_fixes(candidate, project, mmcv)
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
        installs=tuple(commands.installs(request, build, requirements, mmcv)),
        install=commands.remedy(request, candidate, requirements, mmcv, arch_list),
        terminal=Terminal(request.facts.system, options.interpreter or "python", options.installer),
        rebuild=tuple(compiling.rebuild_steps(request, candidate)) if compiles else (),
        required_fixes=tuple(edit for edit in edits if not edit.by_hand),
        manual_fixes=tuple(edit for edit in edits if edit.by_hand),
        choices=tuple(choices),
        cautions=(
            *reasons.cautions(request, candidate, mmcv),
            *_with_another_python(request, merit),
            *_within_the_tables(request, candidate),
        ),
        is_presumed=build.basis == "presumed",
    )


def plan_for(
    facts: Facts, project: Project | None = None, options: PlanOptions | None = None, near: str | None = None
) -> Plan | Impasse:
    """The plan nearest to what `project` was written for, else to the release `near`, else the newest.

    Unknown facts constrain nothing, but for the platform, which is then Linux on x86-64.
    """
    options = options or PlanOptions()
    installed = facts.torch if options.interpreter is not None and not options.torch else None
    request = Request(facts, project, options, aim_of(project, near, installed))
    python = major_minor(facts.python) if facts.python else None
    possible = list(meeting(constraints(request), candidates(request, python)))
    return _plan(request, *best(possible, request)) if possible else impasse(request)
