"""Every test here starts on a machine with no driver, no compiler and none of the user's settings."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from machine_kit import Env, put_headers, tool, uuid

from torchmend.evidence.machine import probe, toolchain
from torchmend.knowledge.cuda import toolkit_wheels
from torchmend.model.machine import Host

SETTINGS = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDA_HOME",
    "CUDA_PATH",
    "CC",
    "CXX",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "LD_PRELOAD",
    "PYTHONPATH",
)


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("builds Linux environments")
    for name in (
        *SETTINGS,
        "TORCH_EXTENSIONS_DIR",
        "XDG_CACHE_HOME",
        "SLURM_JOB_ID",
        "KUBERNETES_SERVICE_HOST",
    ):
        monkeypatch.delenv(name, raising=False)
    for name in ("bin", "driver", "home", "temp"):
        (tmp_path / name).mkdir()
    (tmp_path / "driver/libnvidia-ml.so.1").touch()  # fails to load, and so hides a real one
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    monkeypatch.setattr(toolchain, "USUAL_TOOLKIT", tmp_path / "no-toolkit")
    monkeypatch.setattr(toolchain, "SYSTEM_HEADERS", ())
    monkeypatch.setattr(probe, "read_host", Host)


@pytest.fixture
def env(tmp_path):
    return Env(tmp_path / "env")


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo").mkdir()
    return tmp_path / "repo"


@pytest.fixture
def program(tmp_path):
    """Writes a Python script as a program, on PATH unless a folder is given."""

    def write(name, source, folder=tmp_path / "bin"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"#!{os.path.realpath(sys.executable)} -IS\nimport sys, time\n{source}\n")
        (folder / name).chmod(0o755)
        return folder / name

    return write


@pytest.fixture
def toolkit(tmp_path, program):
    """Writes an nvcc and its headers, with the nvcc on PATH unless a home is given."""

    def write(cuda, headers=None, home=tmp_path):
        program("nvcc", f"print('Cuda compilation tools, release {cuda}, V{cuda}.1')", home / "bin")
        put_headers(home, toolkit_wheels.headers() if headers is None else headers)
        return str(home)

    return write


@pytest.fixture(scope="session")
def nvml_double(tmp_path_factory):
    path = tmp_path_factory.mktemp("nvml") / "libnvidia-ml.so.1"
    tool("gcc", "-shared", "-fPIC", Path(__file__).with_name("nvml_double.c"), "-o", path)
    return path


@pytest.fixture
def plug_in(nvml_double, tmp_path, monkeypatch):
    """Gives the machine a driver and cards."""

    def plug(*cards, driver="580.65.06", cuda=13000, status=0):
        rows = [
            f"{c.error} {c.capability} {c.mode} {c.processes} {c.ecc} {c.mig} {uuid(index)} {c.name}\n"
            for index, c in enumerate(cards)
        ]
        (tmp_path / "cards").write_text(f"{status} {driver} {cuda}\n{''.join(rows)}")
        (tmp_path / "driver/libnvidia-ml.so.1").write_bytes(nvml_double.read_bytes())
        monkeypatch.setenv("NVML_DOUBLE", str(tmp_path / "cards"))

    return plug


@pytest.fixture(scope="session")
def nvcc_libraries(tmp_path_factory):
    """`sm_86` is compiled and linked apart, as build systems do. `mixed` is compressed."""
    known = tool("nvcc", "--help")
    if "sm_90a" not in known or "sm_75" not in known:
        pytest.skip("needs an nvcc that knows sm_75 and sm_90a")
    folder = tmp_path_factory.mktemp("nvcc")
    source = folder / "kernel.cu"
    source.write_text(
        "__global__ void fill(float *x) { x[0] = 1; }\nvoid run(float *x) { fill<<<1, 1>>>(x); }\n"
    )
    flags = {
        "sm_86": ["-gencode=arch=compute_86,code=sm_86"],
        "mixed": [
            "-gencode=arch=compute_75,code=sm_75",
            "-gencode=arch=compute_90a,code=sm_90a",
            "-gencode=arch=compute_80,code=compute_80",
            "-Xfatbin=-compress-all",
        ],
    }
    for name, options in flags.items():
        tool("nvcc", "-Xcompiler=-fPIC", *options, "-c", source, "-o", folder / f"{name}.o")
        tool("nvcc", "-shared", folder / f"{name}.o", "-o", folder / f"{name}.so")
    return {name: folder / f"{name}.so" for name in flags}


@pytest.fixture(scope="session")
def compiled_torch(tmp_path_factory):
    env = Env(tmp_path_factory.mktemp("compiled"))
    env.compile_torch()
    return env.site


@pytest.fixture
def healthy(env, compiled_torch):
    """torch 2.1.0 for CUDA 11.8, with kernels for 5.0 to 9.0."""
    env.install_torch()
    shutil.copytree(compiled_torch, env.site, dirs_exist_ok=True)
    return env


@pytest.fixture
def host(monkeypatch):
    return lambda **fields: monkeypatch.setattr(probe, "read_host", lambda: Host(**fields))
