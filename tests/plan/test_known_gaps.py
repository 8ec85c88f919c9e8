"""Builds that have kernels for a GPU, or a wheel for a Python, and still do not serve."""

import sys

import pytest
from machine_kit import Env
from plan_support import machine, planned, project, stuck

import torchmend
from torchmend.knowledge.cuda import builds
from torchmend.knowledge.cuda.compatibility import Fit, judge_torch
from torchmend.model.plan import PlanOptions
from torchmend.planning.aim import Aim
from torchmend.planning.commands import installs
from torchmend.planning.constraints import Request

INDEX = "https://download.pytorch.org/whl"
WITH_AUDIO = {"a.py": "import torchaudio\n"}
ARM_SERVER = ("sm_80", "sm_90", "sm_100", "sm_110", "sm_120")


def build_of(plan):
    return f"{plan.torch}+{plan.variant}"


@pytest.mark.parametrize("system", ["linux", "windows"])
def test_kepler_ends_with_cudnn_8(tmp_path, system):
    found = project(tmp_path, {"requirements.txt": "torch==2.6.0"})
    assert build_of(planned(machine("K80", system=system), found)) == "2.3.1+cu118"
    assert stuck(machine("K80", system=system), torch="2.4").ways_out[0].torch == "2.3.1"


@pytest.mark.skipif(sys.platform != "linux", reason="builds an environment for Linux")
def test_check_and_explain_know_that_cudnn_9_has_dropped_kepler(tmp_path):
    env = Env(tmp_path / "env")
    env.install_torch("2.5.1+cu118", "11.8")
    log = "RuntimeError: GET was unable to find an engine to execute this computation\n"
    for report in (
        torchmend.check(python=str(env), gpus="K80", driver="470.82"),
        torchmend.explain(log, gpus="K80", torch="2.5.1+cu118"),
    ):
        finding = report.findings[0]
        assert (finding.cause, finding.severity) == ("gpu-older-than-torch", "error")
        assert any("torch==2.3.1+cu118" in (step.command or "") for step in finding.help)


def test_nccl_counts_only_with_several_gpus():
    alone = planned(machine("GTX 980"))
    assert build_of(alone) == "2.14.1+cu126"
    assert any("NCCL" in note for note in alone.cautions)
    assert build_of(planned(machine("Tesla M40", "Tesla M40"))) == "2.10.0+cu126"
    assert build_of(planned(machine("Tesla M40", "Tesla M40", system="windows"))) == "2.14.1+cu126"


def test_torch_compile_is_warned_of_before_volta(tmp_path):
    found = project(tmp_path, {"a.py": "import torch\nmodel = torch.compile(model)\n"})
    warned = [
        gpu
        for gpu in ("P100", "V100")
        if any("Triton" in note for note in planned(machine(gpu), found).cautions)
    ]
    assert warned == ["P100"]


@pytest.mark.parametrize(
    ("gpu", "pinned", "expected"),
    [
        ("B300", "2.7.1", "2.8.0+cu129"),
        ("GB300", "2.9.1", "2.9.1+cu130"),
        ("DGX Spark", "2.10.0", "2.10.0+cu130"),
        ("B200", "2.10.0", "2.10.0+cu128"),
        ("sm_107", "2.14.1", "2.15.0+cu134"),
    ],
)
def test_the_cuda_must_know_the_gpu_to_compile_at_run_time(tmp_path, gpu, pinned, expected):
    found = project(tmp_path, {"requirements.txt": f"torch=={pinned}"})
    assert build_of(planned(machine(gpu), found)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("platform", [None, "linux-aarch64", "linux-x86_64", "windows-x86_64"])
@pytest.mark.parametrize(
    ("gpu", "driver"),
    [
        ("Jetson AGX Orin", None),
        ("Orin (nvgpu)", "540.4.0"),
        ("Jetson Xavier NX", None),
        ("Jetson Nano", None),
    ],
)
def test_a_jetson_is_sent_to_nvidias_builds(gpu, driver, platform):
    report = torchmend.plan(gpus=gpu, driver=driver, platform=platform, python_version="3.10")
    assert report.plan is None
    assert "NVIDIA's build of torch for your JetPack" in report.findings[0].help[0].text


def test_jetpack_7_runs_the_builds_for_arm_servers():
    assert build_of(planned(machine("Orin", driver="595.78"), torch="2.12")) == "2.12.1+cu132"
    assert build_of(planned(machine("NVIDIA Thor", driver="580.00"), torch="2.9")) == "2.9.1+cu130"
    assert stuck(machine("Orin", driver="580.00")).ways_out[0].driver == "595"
    for cuda, fit in (("13.0", Fit.CARD_TOO_NEW), ("13.2", Fit.RUNS)):
        facts = machine("Orin", torch="2.14.1", torch_cuda=cuda, torch_archs=ARM_SERVER, machine="aarch64")
        assert judge_torch(facts, facts.gpus[0]).fit is fit


@pytest.mark.parametrize("driver", [None, "540.4.0"])
def test_nvidias_build_stays_on_its_jetson(driver):
    installed = {"torch": "2.5.0a0", "torch_cuda": "12.6", "torch_backend": "cuda", "torch_archs": ("sm_87",)}
    plan = planned(machine("Orin", driver=driver, python="3.10.12", **installed))
    assert plan.installs == (("torch==2.5.0a0",),)


def test_a_gpu_that_comes_with_an_arm_processor_is_planned_for_arm():
    assert torchmend.plan(gpus="GB10", python_version="3.12").facts.machine == "aarch64"
    assert torchmend.plan(gpus="T4G").findings[0].cause == "gpu-older-than-torch"


@pytest.mark.parametrize("caps", [(), ("numpy<2",)])
@pytest.mark.parametrize("mirror", [None, "https://pypi.test/simple"])
def test_pypi_is_out_of_reach_wherever_it_has_another_build_of_the_version(tmp_path, caps, mirror):
    found = project(tmp_path, WITH_AUDIO)
    for build in builds.all_builds():
        if build.package != "wheel" or build.pypi_default:
            continue
        request = Request(machine(), found if build.torchaudio else None, PlanOptions(mirror=mirror), Aim())
        steps = installs(request, build, caps)
        assert not any({"--no-index", "--index-url"} <= set(step) for step in steps)
        first = steps[0]
        if "--find-links" in first:  # an index's own page lists projects, and no wheels
            assert first[first.index("--find-links") + 1].endswith(".html")
        is_closed = "--no-index" in first or (first[-2] == "--index-url" and first[-1].startswith(INDEX))
        for name in ("torch", "torchvision"):
            assert (
                is_closed
                or not build.shares_source(name)
                or f"{build.pin(name, tagged=False)}+{build.variant}" in first
            )


@pytest.mark.parametrize(
    ("torch", "steps"),
    [
        ("2.5.1", [f"torch==2.5.1 torchvision==0.20.1 --index-url {INDEX}/cu124"]),
        ("2.4.0", [f"torch==2.4.0 --index-url {INDEX}/cu124", "torch==2.4.0 torchvision==0.19.0"]),
    ],
)
def test_the_first_builds_for_arm_come_from_the_index(torch, steps):
    assert [" ".join(step) for step in planned(machine("GH200"), torch=torch).installs] == steps


def test_torchaudio_came_to_windows_with_0_6_and_to_pypi_later(tmp_path):
    found = project(tmp_path, WITH_AUDIO | {"requirements.txt": "torch==1.4.0"})
    assert planned(machine("T4"), found).torchaudio == "0.4.0"
    plan = planned(machine("T4", system="windows"), found)
    assert plan.torchaudio == "0.6.0"
    assert plan.installs[-1][-2:] == ("--find-links", f"{INDEX}/torch_stable.html")
    ways = stuck(machine("T4", system="windows"), found, torch="1.5").ways_out
    assert "do without torchaudio" in [way.text for way in ways]


def test_windows_has_no_torchvision_for_torch_1_10_with_cuda_11_1(tmp_path):
    found = project(tmp_path, {"README.md": "```\nconda install pytorch==1.10.0 cudatoolkit=11.1\n```\n"})
    assert planned(machine("RTX 3090"), found).variant == "cu111"
    assert planned(machine("RTX 3090", system="windows"), found).variant == "cu113"


@pytest.mark.parametrize(
    ("python", "torch", "expected"),
    [
        ("3.14.1", None, "2.10.0"),
        ("3.14.2", "2.16", "2.16.0"),
        ("3.6.0", None, "1.4.0"),
        ("3.6.1", None, "1.7.0"),
        ("3.6.15", None, "1.10.2"),
    ],
)
def test_a_patch_of_python_that_wheels_refuse(python, torch, expected):
    plan = planned(machine("T4", python=python), torch=torch)
    assert plan.torch == expected
    assert any(f"refuse Python {python}" in note for note in plan.cautions) == python.endswith((".0", ".1"))


def test_the_way_out_of_such_a_python_is_its_next_patch():
    ways = stuck(machine("T4", python="3.14.1"), torch="2.16").ways_out
    assert "use a later release of Python 3.14" in [way.text for way in ways]


def test_conda_numbers_the_companions_of_2_0_0_differently(tmp_path):
    found, facts = project(tmp_path, WITH_AUDIO), machine("A100", python="3.10")
    conda = planned(facts, found, torch="2.0.0", installer="conda")
    assert (conda.torchvision, conda.torchaudio) == ("0.15.0", "2.0.0")
    assert " torchvision==0.15.0 torchaudio==2.0.0 " in conda.commands[-1]
    assert planned(facts, found, torch="2.0.0").installs[0][1:3] == (
        "torchvision==0.15.1",
        "torchaudio==2.0.1",
    )
    assert builds.companion("2.0.0", "torchvision") == "0.15.1"


def test_the_cuda_12_6_build_of_2_6_needs_a_new_glibc():
    facts = machine("A100", glibc="2.17", nvcc="12.6", torch="2.6.0", torch_cuda="12.6")
    assert build_of(planned(facts)) == "2.6.0+cu124"
