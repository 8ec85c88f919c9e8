"""`torchmend plan` from the outside, and its command in the findings of `explain` and `check`."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from machine_kit import PYTHON, Env
from plan_support import OLD_DETECTOR, write

import torchmend

A4000 = ("--gpu", "RTX A4000", "--driver", "470.86", "--python-version", "3.7")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="plans for the system that it runs on")


@pytest.fixture
def detector(tmp_path):
    return write(tmp_path / "detector", OLD_DETECTOR)


@pytest.fixture
def env(tmp_path):
    return Env(tmp_path / "my env")


@pytest.fixture
def as_json(cli):
    def run(*words):
        status, out, _ = cli(*words, "--format", "json")
        return status, json.loads(out)

    return run


def test_json_holds_the_plan(as_json, detector):
    status, report = as_json("plan", detector, *A4000, "--platform", "linux-x86_64")
    plan = report["plan"]
    assert (status, report["findings"], report["facts"]["driver"]) == (0, [], "470.86")
    assert [plan[key] for key in ("python", "torch", "variant", "torchvision")] == [
        "3.7",
        "1.8.1",
        "cu111",
        "0.9.1",
    ]
    assert plan["required_fixes"] == [
        "replace `torch._six.PY3`, gone from torch 1.8, with `True` (det/loading.py:3)"
    ]
    assert "torch==1.8.1+cu111" in plan["commands"][-2]
    assert [one["name"] for one in plan["packages"]][:2] == ["yacs", "matplotlib"]
    assert all(choice["reason"] for choice in plan["choices"])


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_each_command_stands_on_a_line_of_its_own(cli, as_json, detector, output_format):
    status, out, _ = cli("plan", detector, *A4000, "--format", output_format)
    lines = [line.strip() for line in out.splitlines()]
    assert status == 0
    assert set(as_json("plan", detector, *A4000)[1]["plan"]["commands"]) <= set(lines)
    assert "export TORCH_CUDA_ARCH_LIST=8.6" in lines
    assert "no failure found" not in out


def test_the_manual_shows_real_output(cli):
    root = Path(__file__).parents[2]
    machine = ["--gpu", "RTX 4090", "--python-version", "3.10", "--platform", "linux-x86_64"]
    out = cli("plan", root / "examples/old-torch", *machine)[1]
    manual = (root / "docs/plan.md").read_text(encoding="utf-8")
    shown = manual.split("```text\n")[1].split("```")[0].splitlines()
    assert [line for line in shown if line.strip(" .") not in out] == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--gpu", "RTX 5090", "--driver", "535"], "driver-too-old"),
        (["--gpu", "K80", "--driver", "535"], "driver-unavailable"),
        (["--gpu", "RTX 5090", "--driver", "580", "--python-version", "3.7"], "no-wheel-for-platform"),
        (["--gpu", "GTX 760", "--driver", "470"], "gpu-older-than-torch"),
        (["--gpu", "RTX 5090", "--driver", "580", "--torch", "2.5"], "gpu-newer-than-torch"),
        (["REPO", "--gpu", "H100", "--driver", "580", "--python-version", "3.8"], "gpu-newer-than-torch"),
        (
            ["REPO", "--gpu", "T4", "--driver", "580", "--python-version", "3.8", "--torch", "2.0"],
            "removed-torch-api",
        ),
    ],
)
def test_no_plan_is_a_finding(as_json, detector, words, cause):
    status, report = as_json("plan", *(detector if word == "REPO" else word for word in words))
    assert (status, report["plan"], [finding["cause"] for finding in report["findings"]]) == (
        1,
        None,
        [cause],
    )
    assert len(report["findings"][0]["evidence"]) == len(report["impasse"]["collisions"]) > 0


def test_ignoring_a_folder_lifts_its_bound(detector):
    arguments = {"gpus": "H100", "driver": "580", "python_version": "3.8"}
    assert torchmend.plan(detector, **arguments).plan is None
    assert torchmend.plan(detector, **arguments, ignore=["det/csrc"]).plan.torch == "2.0.1"


def test_the_plan_is_for_the_named_environment_and_the_newest_whatever_it_holds(env):
    env.install_torch("2.1.0+cu118")
    env.install("torchaudio", "2.1.0")
    plan = torchmend.plan(python=str(env), gpus="V100", driver="580").plan
    assert (plan.python, plan.torch, plan.variant, plan.torchaudio) == (PYTHON, "2.14.1", "cu126", "2.11.0")
    assert shlex.split(plan.commands[0])[:4] == [f"{env}/bin/python", "-m", "pip", "install"]


def test_with_no_python_on_path_the_plan_chooses_one(detector, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    plan = torchmend.plan(detector, gpus="T4", driver="580").plan
    assert plan.commands[0] == "python3.7 -m venv torch-1.4.0-cu101"


def test_an_environment_made_by_uv_gets_uvs_commands(env):
    with (env.root / "pyvenv.cfg").open("a") as file:
        file.write("uv = 0.9.0\n")
    assert (
        torchmend.plan(python=str(env), gpus="T4", driver="580").plan.commands[0].startswith("uv pip install")
    )


def test_another_platform_takes_nothing_from_this_machine():
    report = torchmend.plan(platform="windows-x86_64", gpus="V100")
    assert (report.facts.python, report.facts.nvcc, report.plan.variant) == (None, None, "cu126")


def test_a_snapshot_gives_the_same_build(tmp_path, env):
    snapshot = tmp_path / "machine.json"
    snapshot.write_text(torchmend.snapshot(python=str(env), gpus="RTX 5090", driver="570.133"))
    plan = torchmend.plan(machine=snapshot).plan
    assert (plan.python, plan.torch, plan.variant) == (PYTHON, "2.11.0", "cu128")


def commands_of(finding):
    return "\n".join(step.command or "" for step in finding.help)


def test_explain_carries_the_plans_command():
    log = "GPU 0: NVIDIA GeForce RTX 3090\ntorch==1.4.0\nPython 3.7.9\nRuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED\n"
    assert 'torch==1.8.1+cu111 torchvision==0.9.1+cu111 "numpy<2"' in commands_of(
        torchmend.explain(log).findings[0]
    )


def test_explain_never_advises_another_build_with_the_same_gap():
    log = "GPU 0: NVIDIA GeForce RTX 4090\ntorch==1.13.1+cu117\nPython 3.7.9\nRuntimeError: cuFFT error: CUFFT_INTERNAL_ERROR\n"
    finding = torchmend.explain(log).findings[0]
    assert any("first use Python 3.10" in step.text for step in finding.help)
    assert "torch-2.0.1-cu118/bin/python -m pip install torch==2.0.1+cu118" in commands_of(finding)


def test_check_carries_the_plan_for_its_repository(tmp_path, env):
    env.install_torch("2.14.1+cu130", "13.0")
    repo = write(
        tmp_path / "repo",
        {"requirements.txt": "torch==2.5.1\n", "a.py": "from torch._utils import _accumulate\n"},
    )
    arguments = {"python": str(env), "gpus": "V100", "driver": "580"}
    finding = torchmend.check(repo, **arguments).findings[0]
    assert finding.cause == "gpu-older-than-torch"
    assert torchmend.plan(repo, **arguments).plan.commands[0] in commands_of(finding)
    assert any("_accumulate" in step.text for step in finding.help)
    assert "torch==2.14.1+cu126" in commands_of(torchmend.check(**arguments).findings[0])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--gpu", "RTX 3099"], "3090"),
        (["--torch", "1.99"], "such as 1.10"),
        (["--torch", "2.1.0+cu118"], "such as 1.10"),
        (["--mirror", "tsinghua"], "starts with https://"),
        (["absent-repository"], "does not exist"),
        (["--ignore", "x"], "no repository was given"),
        (["--python", "absent-python"], "no interpreter"),
        (["--create", "."], "exists already"),
        (["--create", ""], "exists already"),
        (["--create", "x", "--machine", "m.json"], "cannot go with"),
    ],
)
def test_bad_input_is_named(cli, words, message):
    status, out, err = cli("plan", "--gpu", "T4", "--driver", "580", *words)
    assert (status, out, message in err) == (2, "", True), err


def python_3_7():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in (*pyenv.glob("versions/3.7*/bin/python"), shutil.which("python3.7")):
        if python and subprocess.run([python, "-V"], capture_output=True, check=False).returncode == 0:
            return python
    pytest.skip("needs Python 3.7")


@pytest.mark.installs
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_plan_from_pypi_is_created_and_imports(as_json, tmp_path, installer):
    """Downloads torch 1.0.1, 560 MB. Its torchvision imports only with the plan's cap on Pillow."""
    if installer == "uv" and not shutil.which("uv"):
        pytest.skip("needs uv")
    repo = write(tmp_path / "repo", {"requirements.txt": "torch==1.0.1\n"})
    words = ("--gpu", "V100", "--driver", "470.86", "--python", python_3_7(), "--installer", installer)
    status, report = as_json("plan", repo, *words, "--create", tmp_path / "env")
    assert (status, report["facts"]["torch"], report["facts"]["torch_cuda"]) == (0, "1.0.1", "9.0")
    program = "import torch, torchvision; print(torch.__version__, torch.ones(2).sum().numpy())"
    assert subprocess.check_output([report["created"], "-c", program], text=True) == "1.0.1 2.0\n"
    shutil.rmtree(tmp_path / "env")
