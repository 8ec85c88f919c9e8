"""What is newer than the tables is not refused, downgraded in silence or said not to exist."""

import sys

import pytest
from machine_kit import Env
from plan_support import machine, planned, project, stuck

import torchmend
from torchmend.diagnosis.no_plan import finding_of
from torchmend.knowledge.cuda import builds, horizon, toolkits
from torchmend.model.errors import InputError
from torchmend.model.versions import major_minor, numbers

NEWEST = horizon.newest("torch")
NEXT = horizon.next_series(NEWEST)
PATCH = f"{major_minor(NEWEST)}.{numbers(NEWEST)[2] + 1}"
MAJOR = f"{numbers(NEWEST)[0] + 1}.0"
PYTHON = horizon.newest("python")
NEXT_PYTHON = horizon.next_series(PYTHON)
NEXT_VISION = horizon.next_series(horizon.newest("torchvision"))
LAST_KIT = toolkits.all_toolkits()[-1]
CUDA = next(build.cuda for build in builds.of_release(NEWEST) if build.pypi_default)
NEXT_CUDA = f"{numbers(LAST_KIT.cuda)[0] + 1}.0"
NEXT_ARCH = (max(LAST_KIT.archs) // 10 + 1) * 10
NEXT_DRIVER = f"{LAST_KIT.driver_branch + 30}.12"
NEXT_GEFORCE = next(
    name for series in range(1, 10) if horizon.is_later_gpu(machine(name := f"RTX {series}090").gpus[0])
)


def having(torch, cuda=CUDA, gpu="H100", archs=("sm_80", "sm_90"), **facts):
    facts = {"python": "3.12", "driver": NEXT_DRIVER, "torch_backend": "cuda"} | facts
    return machine(gpu, torch=torch, torch_cuda=cuda, torch_archs=archs, **facts)


def says_presumed(plan):
    return plan.is_presumed and any(f"the tables end at torch {NEWEST}" in note for note in plan.cautions)


@pytest.mark.parametrize(
    ("torch", "asked"),
    [(NEXT, f'"torch=={NEXT}.*"'), (PATCH, f"torch=={PATCH}"), (f"{MAJOR}.1", f"torch=={MAJOR}.1")],
)
def test_a_later_release_can_be_asked_for(torch, asked):
    plan = torchmend.plan(gpus="H100", python_version=PYTHON, torch=torch, platform="linux-aarch64").plan
    assert plan.commands[-1].endswith(f"pip install {asked} torchvision")
    assert says_presumed(plan)


@pytest.mark.parametrize("torch", ["1.14", "2.4.7", "0.3", f"{numbers(NEWEST)[0] + 2}.0"])
def test_a_release_that_cannot_have_come_since_is_still_refused(torch):
    with pytest.raises(InputError, match="--torch takes a release"):
        torchmend.plan(gpus="H100", torch=torch)


def test_windows_takes_a_later_release_from_an_index_with_cuda():
    plan = planned(machine("RTX 5090", system="windows"), torch=NEXT)
    assert plan.installs[0][-2] == "--index-url"
    assert plan.installs[0][-1].startswith("https://download.pytorch.org/whl/cu")


@pytest.mark.parametrize(
    ("requirements", "asked"),
    [
        (
            f"torch=={NEXT}.0\ntorchvision=={NEXT_VISION}.0",
            (f"torch=={NEXT}.0", f"torchvision=={NEXT_VISION}.0"),
        ),
        (f"torch=={PATCH}", (f"torch=={PATCH}", "torchvision")),
        (f"torch>={MAJOR}", (f"torch>={MAJOR}", "torchvision")),
        (f"torchvision>={NEXT_VISION}", (f"torch>={NEXT}", f"torchvision>={NEXT_VISION}")),
    ],
)
def test_a_repository_gets_the_later_release_that_it_asks_for(tmp_path, requirements, asked):
    plan = planned(machine("A100"), project(tmp_path, {"requirements.txt": requirements}))
    assert plan.installs == (asked,)
    assert says_presumed(plan)
    assert not any("remove" in note for note in plan.cautions)


def test_a_later_release_still_needs_the_edits_of_the_listed_ones(tmp_path):
    files = {"a.py": "from torchvision.transforms import functional_tensor\nfrom torch._six import inf\n"}
    found = project(tmp_path, files)
    plans = [planned(machine("A100"), found, torch=torch) for torch in (NEWEST, NEXT)]
    listed, later = ({fix.api for fix in (*plan.required_fixes, *plan.manual_fixes)} for plan in plans)
    assert later == listed != set()


@pytest.mark.parametrize(
    "facts",
    [machine("A100", python=NEXT_PYTHON), machine(f"sm_{NEXT_ARCH}"), machine(NEXT_GEFORCE, "A100")],
)
def test_a_later_python_or_gpu_gets_any_later_release(facts):
    plan = planned(facts)
    assert plan.installs == ((f"torch>={NEXT}", "torchvision"),)
    assert says_presumed(plan)


def test_the_name_of_a_later_series_is_taken_and_a_mistyped_one_is_not():
    assert torchmend.plan(gpus=NEXT_GEFORCE, platform="windows-x86_64").plan.is_presumed
    with pytest.raises(InputError, match="RTX 3009"):
        torchmend.plan(gpus="RTX 3009")


def test_a_later_driver_rules_nothing_out():
    for facts in (machine("A100", driver=NEXT_DRIVER), machine("A100", driver_cuda=NEXT_CUDA)):
        assert (planned(facts).torch, planned(facts).is_presumed) == (NEWEST, False)


@pytest.mark.parametrize("requirements", [None, "numpy", "torch>=2.0", f"torch>={NEXT},<9"])
@pytest.mark.parametrize(
    "facts",
    [
        having(f"{NEXT}.0"),
        having(f"{NEXT}.0.dev20990101"),
        having(f"{NEXT}.1", NEXT_CUDA, f"sm_{NEXT_ARCH}", (f"sm_{NEXT_ARCH}",), python=NEXT_PYTHON),
        having(f"{NEXT}.0", LAST_KIT.cuda, archs=()),
    ],
)
def test_a_later_torch_that_works_stays(tmp_path, facts, requirements):
    plan = planned(facts, requirements and project(tmp_path, {"requirements.txt": requirements}))
    assert (plan.torch, plan.toolkit, plan.is_presumed) == (facts.torch, facts.torch_cuda, False)
    assert plan.installs == ((f"torch=={facts.torch}",),)


@pytest.mark.parametrize(("torch", "cuda"), [(PATCH, CUDA), (NEWEST, NEXT_CUDA), (NEWEST, "13.4")])
def test_another_build_of_the_newest_series_stays(torch, cuda):
    plan = planned(having(torch, cuda))
    assert (plan.torch, plan.toolkit) == (torch, cuda)


@pytest.mark.parametrize(
    ("facts", "files"),
    [
        (having(f"{NEXT}.0"), {"requirements.txt": "torch==2.5.1"}),
        (having(f"{NEXT}.0"), {"requirements.txt": "torchvision==0.20.1"}),
        (having(NEWEST), {"a.py": "from torch._utils import _accumulate"}),
        (having(f"{NEXT}.0", gpu="V100", driver="580.65"), {}),
        (having(f"{NEXT}.0", driver="550.54"), {}),
    ],
)
def test_a_step_back_is_announced(tmp_path, facts, files):
    plan = planned(facts, project(tmp_path, files))
    assert numbers(plan.torch) < numbers(facts.torch)
    assert f"this replaces the installed torch {facts.torch} with an older release" in plan.cautions


def test_a_later_cpu_build_gives_way_to_the_same_release():
    plan = planned(having(f"{NEXT}.0", None, archs=(), torch_backend="cpu"))
    assert plan.installs == ((f"torch=={NEXT}.0", "torchvision", "--force-reinstall"),)


@pytest.mark.parametrize(
    ("facts", "options"),
    [
        (machine("V100", python=NEXT_PYTHON), {}),
        (machine("A100", python=PYTHON, driver="550.54"), {}),
        (machine("A100", driver="550.54"), {"torch": NEXT}),
        (machine(f"sm_{NEXT_ARCH}", python="3.8"), {}),
        (machine(NEXT_GEFORCE, python="3.8"), {}),
    ],
)
def test_a_dead_end_at_the_tables_end_is_never_confirmed(facts, options):
    finding = finding_of(stuck(facts, **options), facts)
    assert finding.confidence == "likely"
    assert finding.message.startswith("the tables know no torch build")


def test_old_code_on_a_later_python_is_a_real_dead_end(tmp_path):
    facts = machine("T4", python=NEXT_PYTHON)
    impasse = stuck(facts, project(tmp_path, {"a.cu": "#include <THC/THC.h>\n"}))
    assert finding_of(impasse, facts).confidence == "confirmed"


@pytest.mark.skipif(sys.platform != "linux", reason="builds an environment for Linux")
def test_check_judges_a_later_cuda_by_its_major_version(tmp_path):
    env = Env(tmp_path / "env")
    env.install_torch(f"{NEXT}.0+cu{NEXT_CUDA.replace('.', '')}", NEXT_CUDA)
    assert torchmend.check(python=str(env), gpus=NEXT_GEFORCE, driver=NEXT_DRIVER).findings == ()
    (finding,) = torchmend.check(python=str(env), gpus="H100", driver="580.65").findings
    assert finding.cause == "driver-too-old"
    assert any(f"torch=={NEXT}.0" in (step.command or "") for step in finding.help)


def test_explain_sends_a_later_gpu_forward():
    log = (
        f"NVIDIA Next with CUDA capability sm_{NEXT_ARCH} is not compatible with the current PyTorch "
        "installation.\nThe current PyTorch install supports CUDA capabilities sm_80 sm_90 sm_120.\n"
        "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"
    )
    for torch, following in ((NEWEST, NEXT), (f"{NEXT}.0", horizon.next_series(NEXT))):
        finding = torchmend.explain(log, torch=torch).findings[0]
        assert finding.cause == "gpu-newer-than-torch"
        assert f'"torch>={following}"' in finding.help[0].command
