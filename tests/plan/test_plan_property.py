"""Every plan, once installed, passes the rules of `check` for the machine that it was made for."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from torchmend.commands.diagnosing import report_on
from torchmend.knowledge.cuda import builds, toolkits
from torchmend.knowledge.cuda.cards import all_cards, machine_of
from torchmend.knowledge.cuda.choice import driver_of
from torchmend.knowledge.cuda.compatibility import Fit, judge_build
from torchmend.knowledge.libraries import all_changes
from torchmend.model.facts import Facts, Gpu, Origin, Trust
from torchmend.model.findings import Location
from torchmend.model.machine import (
    Code,
    Companion,
    Environment,
    Extension,
    Machine,
    Repository,
    Tool,
    Torch,
    TorchCopy,
)
from torchmend.model.observations import Observations
from torchmend.model.plan import Bound, Impasse, Pin, Plan, Project, Standing
from torchmend.model.span import Span
from torchmend.model.versions import major_minor, numbers
from torchmend.planning.planner import plan_for

CARDS = [Gpu(card.name, card.capability, card.certainty) for card in all_cards()]
ONE_OF_EACH = list({gpu.arch: gpu for gpu in CARDS}.values())
RELEASES = sorted({build.torch for build in builds.all_builds()}, key=numbers)
HERE = Location("a.py", 1)


def suits(build, facts):
    """A second statement of the rules, apart from the planner's."""
    if build.platform != f"{facts.system or 'linux'}-{facts.machine or 'x86_64'}":
        return False
    if facts.python and major_minor(facts.python) not in build.python:
        return False
    kit, driver = toolkits.toolkit(build.cuda), driver_of(facts)
    if kit is None or (driver and not kit.runs_on(driver, facts.system)):
        return False
    for arch in {gpu.arch for gpu in facts.gpus if gpu.arch}:
        last = toolkits.last_driver_branch(arch)
        if judge_build(build, arch).fit is not Fit.RUNS or (
            last and not kit.runs_on(str(last), facts.system)
        ):
            return False
    return True


def installed(plan: Plan, facts: Facts) -> Machine:
    """The machine after the plan's commands, with an extension built as the plan says."""
    numpy = next(
        v
        for v in ("2.4.0", "1.26.4", "1.19.5")
        if all(v in Requirement(c).specifier for c in plan.caps if c.startswith("numpy"))
    )
    facts = replace(
        facts,
        python=plan.python,
        torch=plan.torch,
        torch_cuda=plan.toolkit,
        torch_backend="cuda",
        installer="wheel",
        nvcc=plan.toolkit,
        packages={"numpy": numpy},
    )
    facts = replace(
        facts, origins={name: Origin("probe", Trust.PRINTED) for name, value in vars(facts).items() if value}
    )
    targets = [
        f"{'compute' if entry.endswith('+PTX') else 'sm'}_{entry.removesuffix('+PTX').replace('.', '')}"
        for entry in plan.arch_list.split(";")
    ]
    assert {int(target.partition("_")[2]) for target in targets} <= toolkits.toolkit(plan.toolkit).archs
    return Machine(
        facts,
        Environment("python"),
        torch=Torch(TorchCopy("torch", f"{plan.torch}+{plan.variant}")),
        companions=(Companion("torchvision", plan.torchvision, plan.variant, compiled=True),),
        extensions=(Extension("ops.so", "repository", code=Code(tuple(targets)), links_torch=True),),
        nvcc=Tool("nvcc", plan.toolkit),
        repository=Repository(".", ("ops.cu",)),
    )


def errors(machine: Machine):
    return [
        (one.cause, one.message)
        for one in report_on(Observations(machine=machine)).findings
        if one.severity == "error"
    ]


@pytest.mark.slow
def test_every_card_gets_a_plan_that_passes_unless_no_build_has_its_code():
    for gpu in CARDS:
        facts = Facts(gpus=(gpu,), system="linux", machine=machine_of(Facts(gpus=(gpu,))))
        plan = plan_for(facts)
        if isinstance(plan, Plan):
            assert errors(installed(plan, facts)) == [], gpu
        else:
            # Early Kepler, Jetsons with builds of their own, and a Turing on Arm.
            assert gpu.arch in (30, 53, 62, 72, 87) or gpu.name == "NVIDIA T4G", gpu


@pytest.mark.parametrize("gpu", [Gpu("K40c", "3.5"), Gpu("RTX 5090", "12.0")])
def test_the_rules_do_refuse_a_plan_made_for_another_card(gpu):
    facts = Facts(gpus=(Gpu("V100", "7.0"),), system="linux", machine="x86_64")
    assert errors(installed(plan_for(facts), replace(facts, gpus=(gpu,))))


machines = st.builds(
    lambda gpus, driver, python, platform: Facts(
        gpus=tuple(gpus), driver=driver, python=python, system=platform[0], machine=platform[1]
    ),
    st.lists(st.sampled_from(ONE_OF_EACH), min_size=1, max_size=2),
    st.none()
    | st.sampled_from(["418.67", "450.51", "470.86", "525.105", "550.54", "570.133", "580.65", "610.43"]),
    st.none() | st.sampled_from(["3.6", "3.7", "3.8", "3.10", "3.11", "3.12", "3.14", "3.14.1", "3.15"]),
    st.sampled_from([("linux", "x86_64"), ("linux", "x86_64"), ("windows", "x86_64"), ("linux", "aarch64")]),
)
projects = st.none() | st.builds(
    lambda pins, uses: Project(
        pins=tuple(Pin("torch", Span.starting_with(torch), HERE, standing) for torch, standing in pins),
        bounds=tuple(
            Bound(
                package=u.package, span=u.span, api=u.api, hard=u.hard, instead=u.instead, locations=(HERE,)
            )
            for u in uses
        ),
        cuda_source=HERE,
    ),
    st.lists(st.tuples(st.sampled_from(RELEASES), st.sampled_from(Standing)), max_size=2),
    st.lists(st.sampled_from([one for one in all_changes() if one.is_in_source]), max_size=3, unique=True),
)


@pytest.mark.slow
@settings(max_examples=300)
@given(machines, projects)
def test_a_plan_passes_and_a_way_out_leads_to_one(facts, project):
    outcome = plan_for(facts, project)
    if isinstance(outcome, Impasse):
        assert outcome.collisions
        for way in outcome.ways_out:
            if set(way.kinds) <= {"python", "driver"}:
                changed = replace(facts, **{kind: getattr(way, kind) for kind in way.kinds})
                assert errors(installed(plan_for(changed, project), changed)) == []
        return
    assert errors(installed(outcome, facts)) == []
    (build,) = [b for b in builds.matching(installed(outcome, facts).facts) if b.package == "wheel"]
    assert outcome.python in build.python
    assert suits(build, facts) or any("fail" in caution for caution in outcome.cautions)
    for bound in project.bounds_of("torch") if project else ():
        if not bound.hard:
            assert (outcome.torch not in bound.span) == (
                bound.api in [fix.api for fix in outcome.required_fixes]
            )
