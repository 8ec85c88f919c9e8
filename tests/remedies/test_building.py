"""`build` runs real compilers on small projects."""

import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from torchmend.evidence.machine.probe import probe
from torchmend.model.facts import Gpu
from torchmend.model.remedies import Rebuild
from torchmend.planning.toolkit import Usable, toolkit_for
from torchmend.remedies.building import build
from torchmend.remedies.cuda_home import assemble

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc")

MODULE = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "%s", -1};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""
PLAIN = """
from distutils.core import setup, Extension
setup(name='fast', ext_modules=[Extension(%r, ['fast.c'])])
"""
WAITS = """
import subprocess, sys, time
compiler = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
open("pid", "w").write(f"{compiler.pid}\\n")
time.sleep(60)
"""
IN_PLACE = Rebuild(True, "ops")


def project(root, script, **files):
    (root / "repo/ops").mkdir(parents=True, exist_ok=True)
    for name, text in {"setup.py": script, **{f"fast.{kind}": one for kind, one in files.items()}}.items():
        (root / "repo/ops" / name).write_text(text)
    return root / "repo/ops"


def built(root, rebuild=IN_PLACE, python=sys.executable, toolkit=None, seconds=600):
    return build(
        rebuild,
        repo=root / "repo",
        python=Path(python),
        toolkit=toolkit,
        arch_list="12.0",
        out=root / "out",
        seconds=seconds,
    )


def printed(folder, code, python=sys.executable):
    return subprocess.check_output([python, "-c", code], cwd=folder, text=True).strip()


def has_ended(folder):
    status = Path("/proc", (folder / "pid").read_text().strip(), "status")
    for _ in range(100):
        if not status.exists() or "zombie" in status.read_text():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.slow
def test_a_stale_build_has_no_say(tmp_path):
    folder = project(tmp_path, PLAIN % "fast", c=MODULE % "old")
    subprocess.run([sys.executable, "setup.py", "-q", "build_ext", "--inplace"], cwd=folder, check=True)
    project(tmp_path, PLAIN % "fast", c=MODULE % "new")
    os.utime(folder / "fast.c", (1e9, 1e9))
    result = built(tmp_path)
    assert result.files == tuple(f"ops/{path.name}" for path in folder.glob("*.so")), result.log
    assert printed(folder, "import fast; print(fast.__doc__)") == "new"


def test_a_wheel_is_built_and_the_repository_is_left_clean(tmp_path):
    folder = project(tmp_path, PLAIN % "ops.fast", c=MODULE % "")
    result = built(tmp_path, Rebuild(False, "ops"))
    assert result.ok, result.log
    assert result.wheel.is_relative_to(tmp_path / "out")
    assert any(name.startswith("ops/fast.") for name in zipfile.ZipFile(result.wheel).namelist())
    assert sorted(path.name for path in folder.iterdir()) == ["fast.c", "setup.py"]


def test_a_wheels_sources_are_compiled_once(tmp_path):
    project(tmp_path, PLAIN.replace("distutils.core", "setuptools") % "fast", c=MODULE % "")
    assert built(tmp_path, Rebuild(False, "ops")).log.count("running build_ext") == 1


def test_a_folder_to_build_into_is_made(tmp_path):
    folder = project(tmp_path, PLAIN % "inner.fast", c=MODULE % "here")
    assert built(tmp_path, Rebuild(True, "ops", ("inner",))).ok
    assert printed(folder, "from inner import fast; print(fast.__doc__)") == "here"


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (PLAIN % "fast", "absent.h"),
        ("from setuptools import setup\nsetup(name='none')", "compiled no module"),
        ("input()", "EOFError"),
    ],
)
def test_a_failure_comes_with_its_log(tmp_path, script, said):
    project(tmp_path, script, c="#include <absent.h>")
    result = built(tmp_path)
    assert not result.ok
    assert said in result.log


def test_a_missing_folder_is_a_failure(tmp_path):
    assert "could not start" in built(tmp_path).log


@pytest.mark.slow
def test_the_compilers_end_when_the_time_is_up(tmp_path):
    folder = project(tmp_path, WAITS)
    assert "stopped after 3 seconds" in built(tmp_path, seconds=3).log
    assert has_ended(folder)


@pytest.mark.slow
@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_the_compilers_end_with_us(tmp_path, number):
    folder = project(tmp_path, WAITS)
    code = f"import runpy, pathlib; runpy.run_path({__file__!r})['built'](pathlib.Path({str(tmp_path)!r}))"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as ours:
        while ours.poll() is None and not ((folder / "pid").exists() and (folder / "pid").read_text()):
            time.sleep(0.05)
        ours.send_signal(getattr(signal, number))
    assert has_ended(folder)


def test_a_toolkit_in_pieces_gets_the_usual_layout(tmp_path):
    files = ("kit/bin/nvcc", "kit/include/cuda.h", "site/nvidia/cu13/include/cuda.h")
    files += ("site/nvidia/cu13/include/cccl/thrust/sort.h", "site/nvidia/cu13/lib/libcudart.so.13")
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    assemble(tmp_path / "kit", [tmp_path / "site"], tmp_path / "home")
    usual = ("bin/nvcc", "include/cuda.h", "include/thrust/sort.h", "lib64/libcudart.so")
    assert [(tmp_path / "home" / name).read_text() for name in usual] == [*files[:2], *files[3:]]


ASKS_FOR_A_GPU = """
import torch
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CUDAExtension
assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (12, 0)
module = CUDAExtension("fast", ["fast.cu"], runtime_library_dirs=[CUDA_HOME + "/lib64"])
setup(name="fast", ext_modules=[module], cmdclass={"build_ext": BuildExtension})
"""
KERNEL = "#include <cusparse.h>\n__global__ void twice(float *x) { *x *= 2; }\n"


@pytest.mark.live
def test_kernels_are_built_for_a_gpu_that_is_not_there(tmp_path):
    python = Path(os.environ.get("TORCHMEND_INSTALLS", "")) / "t214/bin/python"
    if not python.exists():
        pytest.skip("needs t214 in TORCHMEND_INSTALLS")
    machine = probe(str(python), ask_driver=False)
    kit = toolkit_for(machine._replace(facts=replace(machine.facts, gpus=(Gpu("RTX 5090", "12.0"),))))
    if not isinstance(kit, Usable):
        pytest.skip("needs nvcc 13")
    folder = project(tmp_path, ASKS_FOR_A_GPU, cu=KERNEL + MODULE % "kernels")
    result = built(tmp_path, python=python, toolkit=Path(kit.home))
    assert result.ok, result.log
    shutil.rmtree(tmp_path / "out")
    assert printed(folder, "import torch, fast; print(fast.__doc__)", python) == "kernels"
    found = probe(str(python), str(tmp_path / "repo"), ask_driver=False).extensions
    assert [one.code.targets for one in found if one.place == "repository"] == [("sm_120",)]
    dynamic = subprocess.check_output(["readelf", "-d", tmp_path / "repo" / result.files[0]], text=True)
    assert str(tmp_path / "out") not in dynamic
