"""Which toolkit builds for the GPUs: one that is there, NVIDIA's wheels, or none."""

from dataclasses import replace

import pytest
from machine_kit import commands, put_headers, verdict

from torchmend import check
from torchmend.commands.given import given_facts
from torchmend.evidence.machine.probe import probe
from torchmend.evidence.machine.toolchain import lacks_python_h
from torchmend.knowledge.cuda import toolkit_wheels
from torchmend.planning.toolkit import Usable, toolkit_for

LIBRARIES = toolkit_wheels.LIBRARY_HEADERS
COMPILERS = tuple(name for name in toolkit_wheels.headers() if name not in LIBRARIES)


@pytest.fixture
def machine(env, program):
    """torch as its wheels install it, and a gcc."""

    def make(cuda="13.0", gcc=12):
        env.install_torch("2.9.1", cuda)
        put_headers(env.site / "nvidia/cu13", ("cuda_runtime.h", *LIBRARIES))
        for name in ("gcc", "g++"):
            program(name, f"print('gcc (GCC) {gcc}.2.0 Free Software Foundation')")
        return env

    return make


def choice(env, gpu="RTX 5090"):
    found = probe(str(env), ask_driver=False)
    return toolkit_for(found._replace(facts=replace(found.facts, gpus=given_facts(gpus=[gpu]).gpus)))


def test_the_wheels_are_held_to_torchs_release_and_then_found(machine, toolkit):
    env = machine()
    names = ("cuda-nvcc", "nvvm", "cuda-crt", "cuda-runtime", "cuda-cccl")
    assert choice(env).packages == tuple(f"nvidia-{name}==13.0.*" for name in names)
    home = toolkit("13.0", COMPILERS, env.site / "nvidia/cu13")
    assert choice(env) == Usable(home, "13.0", "12.0")


def test_cccl_has_its_own_numbers_from_13_3_and_stays_if_it_is_there():
    assert toolkit_wheels.requirements("13.4")[-1] == "nvidia-cuda-cccl>=13.3,<14"
    assert not any("cccl" in one for one in toolkit_wheels.requirements("13.2", ["nv/target"]))


def test_a_toolkit_that_torch_would_not_find_is_taken_if_it_fits(machine, toolkit, tmp_path):
    toolkit("11.8")
    home = toolkit("12.8", COMPILERS, tmp_path / "no-toolkit-12.8")
    assert choice(machine("12.8")) == Usable(home, "12.8", "12.0", LIBRARIES)


@pytest.mark.parametrize(
    ("torch", "nvcc", "headers", "gcc", "gpu", "reason"),
    [
        ("12.8", None, (), 12, "RTX 5090", "only for CUDA 13"),
        ("12.8", "13.0", COMPILERS, 12, "RTX 5090", "torch was built with 12.8"),
        ("12.8", "12.4", COMPILERS, 12, "RTX 5090", "does not know your"),
        ("12.8", "12.8", (), 12, "RTX 5090", "lacks crt/host_config.h"),
        ("13.0", None, (), 12, "V100", "no longer compiles"),
        ("13.0", "13.0", COMPILERS, 16, "RTX 5090", "accepts gcc up to 15"),
        (None, "13.0", COMPILERS, 12, "RTX 5090", "not built for CUDA"),
    ],
)
def test_it_says_why_there_is_none(machine, toolkit, torch, nvcc, headers, gcc, gpu, reason):
    if nvcc:
        toolkit(nvcc, headers)
    assert reason in choice(machine(torch, gcc), gpu)


@pytest.mark.parametrize(
    ("cuda", "headers", "advice"),
    [("13.0", COMPILERS, "CPATH="), ("13.0", (), "nvidia-cuda-nvcc==13.0.*"), ("12.8", (), "")],
)
def test_a_compiler_without_its_headers_is_not_ok(machine, toolkit, repo, cuda, headers, advice):
    toolkit(cuda, headers)
    env = machine(cuda)
    assert verdict(check(repo, python=env.root, gpus="RTX 5090")) == []
    (repo / "kernel.cu").touch()
    (found,) = check(repo, python=env.root, gpus="RTX 5090").findings
    assert (found.cause, found.severity) == ("toolkit-missing", "error")
    assert "cusparse.h" in found.message
    assert advice in commands(found)


def test_pythons_own_headers_are_looked_for_beside_its_library(tmp_path):
    library = tmp_path / "lib/python3.9"
    library.mkdir(parents=True)
    (library / "os.py").touch()
    put_headers(tmp_path, ["python3.9/pyconfig.h", "python3.8/Python.h"])
    assert lacks_python_h([library])
    put_headers(tmp_path, ["python3.9/Python.h"])
    assert not lacks_python_h([library])
