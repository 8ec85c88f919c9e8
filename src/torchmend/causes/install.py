"""The help that installs another torch, or rebuilds an extension, filled in for the user's machine."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from torchmend.knowledge.cuda import horizon
from torchmend.model import shell
from torchmend.model.facts import Facts
from torchmend.model.findings import Finding, Help
from torchmend.model.text import Text

if TYPE_CHECKING:
    from torchmend.model.plan import Installer, Project

REBUILD = Help(
    Text(
        "delete the extension's `build` folder and old binaries, then build it again from its source folder"
    ),
    "python -m pip install --no-build-isolation --no-deps --force-reinstall .",
)
KERNEL_RUNS = Help(
    Text("to check, run a kernel; this should print 2.0"),
    "python -c \"import torch; print(torch.ones(2, device='cuda').sum().item())\"",
)
SHOW_VERSIONS = Help(
    Text("to check, list the versions that this environment really has"), "python -m torch.utils.collect_env"
)
SHOW_NVCC = Help(
    Text("to check, ask the nvcc that the build uses: the one under `CUDA_HOME`, else the first on `PATH`"),
    "nvcc --version",
)
JETSON_BUILD = Help(
    Text("install NVIDIA's build of torch for your JetPack, or use its container; this shows the release"),
    "cat /etc/nv_tegra_release",
)


def pip(*words: str) -> str:
    return shell.command("python", "-m", "pip", "install", *words)


@dataclass(frozen=True)
class _Planned(Help):
    """A step of `torch_help`. It keeps its facts, so that it can be planned again when more is known."""

    facts: Facts = field(default_factory=Facts, compare=False, repr=False)


def torch_help(facts: Facts) -> list[Help]:
    """Install what `plan` would, near the installed release. Empty if no torch could ever suit."""
    return [_Planned(step.text, step.command, facts) for step in _steps(facts, None, "pip", "python")]


def replanned(
    finding: Finding, project: Callable[[], Project | None], installer: Installer, interpreter: str
) -> Finding:
    """`finding` with its `torch_help` made for this environment. Only then is `project` asked for."""
    planned = [(at, step) for at, step in enumerate(finding.help) if isinstance(step, _Planned)]
    if not planned:
        return finding
    at, first = planned[0]
    steps = [step for step in finding.help if not isinstance(step, _Planned)]
    steps[at:at] = list(_steps(first.facts, project(), installer, interpreter)) or [
        step for _, step in planned
    ]
    return replace(finding, help=tuple(steps))


def _steps(facts: Facts, project: Project | None, installer: Installer, interpreter: str) -> Iterator[Help]:
    from torchmend.model.plan import Impasse, PlanOptions  # most reports need no plan
    from torchmend.planning.planner import plan_for

    options = PlanOptions(installer=installer, interpreter=interpreter, mending=True)
    plan = plan_for(facts, project, options, near=facts.torch)
    if isinstance(plan, Impasse):
        if plan.jetson:
            yield JETSON_BUILD
        if plan.jetson or not plan.ways_out:
            return
        way = plan.ways_out[0]
        yield Help(Text("no torch suits as things are, so first {change}", change=way.text))
        if "python" in way.kinds:
            facts, options = replace(facts, python=way.python), replace(options, interpreter=None)
        if "driver" in way.kinds:
            facts = replace(facts, driver=way.driver)
        plan = plan_for(facts, project, options, near=facts.torch)
        if isinstance(plan, Impasse):
            return
    if plan.is_presumed:
        text = Text(
            "try torch {torch}, which is newer than the tables; pytorch.org/get-started names its builds "
            "for each CUDA",
            torch=plan.torch,
        )
    else:
        text = Text(
            "install torch {torch} built for CUDA {cuda}, then rebuild any CUDA extensions",
            torch=plan.torch,
            cuda=plan.toolkit,
        )
    yield Help(text, "\n".join(plan.commands))
    if not plan.is_presumed and horizon.is_later("torch", facts.torch):
        yield Help(
            Text(
                "that is older than your torch {torch}, whose other builds the tables do not know; one of "
                "those may suit too",
                torch=facts.torch,
            )
        )
    for fix in (*plan.required_fixes, *plan.manual_fixes):
        yield Help(Text("{what} ({place})", what=fix.text, place=fix.locations[0]))
