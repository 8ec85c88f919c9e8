"""`check` on real installs, held against what those installs do when they are imported.

TORCHMEND_INSTALLS=~/torchmend-installs pytest -m installs
"""

import os
import re
import subprocess
from collections import Counter

import pytest
from machine_kit import A4000, ENVIRON, T4, library, row, tool, verdict
from real_installs import INSTALLS, install

from torchmend import check, plan, snapshot
from torchmend.evidence.machine.binaries import fatbin
from torchmend.evidence.machine.binaries.opening import open_image
from torchmend.knowledge.cuda import builds

pytestmark = pytest.mark.installs
PILLOW = ("dependency-too-new", "error")


def real(name):
    if "TORCHMEND_INSTALLS" not in ENVIRON:
        pytest.skip("TORCHMEND_INSTALLS must name a folder with 10 GB free")
    return install(os.path.realpath(ENVIRON["TORCHMEND_INSTALLS"]), name, ENVIRON) or pytest.skip(
        f"needs Python {INSTALLS[name][0]}"
    )


def site(name):
    return next(real(name).glob("lib/*/site-packages"))


def run(name, source):
    return subprocess.run([real(name) / "bin/python", "-c", source], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "gpu", "driver", "expected"),
    [
        ("t14", "RTX A4000", "470.86", [("gpu-newer-than-torch", "error"), PILLOW]),
        ("t14", "K40c", "470.86", [("gpu-older-than-torch", "error"), PILLOW]),
        ("t14", "T4", "470.86", [PILLOW]),
        ("t17", "GTX 1080 Ti", "440.33", []),
        ("t17", "RTX 3090", "470.86", [("gpu-newer-than-torch", "error")]),
        ("t17", "T4", "418.67", [("driver-too-old", "error")]),
        ("t213cpu", (), None, []),
        ("t213cpu", "T4", None, [("cpu-only-torch", "error")]),
        ("t214", (), None, []),
        ("t214", ["T4", "RTX 4090", "RTX 5090"], "580.65", []),
        ("t214", "V100", "580.65", [("gpu-older-than-torch", "error")]),
        ("t214", "A100", "535.104", [("driver-too-old", "error")]),
        ("t216", ["T4", "RTX 4090", "B300", "RTX 5090"], "580.65", []),
        ("t216", "V100", "580.65", [("gpu-older-than-torch", "error")]),
        ("t216", "A100", "570.133", [("driver-too-old", "error")]),
    ],
)
def test_verdicts_here_and_from_a_snapshot(tmp_path, name, gpu, driver, expected):
    assert verdict(check(python=real(name), gpus=gpu, driver=driver)) == expected
    (tmp_path / "m.json").write_text(snapshot(python=real(name)))
    assert verdict(check(machine=tmp_path / "m.json", gpus=gpu, driver=driver)) == expected


@pytest.mark.parametrize("name", ["t24", "t214", "t216"])
def test_the_tables_describe_the_real_build(name):
    facts = check(python=real(name)).facts
    (build,) = builds.matching(facts)
    assert build.pypi_default
    assert [f"sm_{arch}" for arch in build.sass] == list(facts.torch_archs)
    assert facts.packages.get("torchvision", build.torchvision) == build.torchvision


def test_a_plan_leaves_the_newest_release_as_it_is(repo):
    (repo / "requirements.txt").write_text("torch>=2.0\n")
    found = plan(repo, python=real("t216"), gpus="H100", driver="595.45").plan
    assert (found.torch, found.variant, found.torchvision) == ("2.16.0", "cu132", "0.29.2")


def test_a_probed_a4000_is_refused_too(plug_in):
    plug_in(A4000, driver="470.86", cuda=11040)
    found = check(python=real("t14")).findings[0]
    assert (found.cause, found.confidence) == ("gpu-newer-than-torch", "confirmed")


def test_the_pillow_break_is_real():
    assert "PILLOW_VERSION" in run("t14", "import torchvision").stderr


@pytest.mark.parametrize("name", ["t17", "t214", "t216"])
def test_the_targets_are_those_that_torch_lists(name):
    listed = run(name, "import torch; print(torch._C._cuda_getArchFlags())").stdout.split()
    assert list(check(python=real(name)).facts.torch_archs) == listed


def test_torchvisions_code_is_read_as_cuobjdump_reads_it():
    path = next(site("t214").glob("torchvision/_C*.so"))
    entries = re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)", tool("cuobjdump", path))
    expected = Counter(f"{'sm' if kind == 'elf' else 'compute'}_{arch}" for kind, arch in entries)
    assert (
        Counter(target for one in fatbin.containers(open_image(path)) for target in one.targets) == expected
    )


@pytest.mark.parametrize("name", [name for name in INSTALLS if name != "trackers"])
def test_deep_runs_on_every_release(name):
    assert "only on the CPU" in row(check(python=real(name), deep=True), "deep").text


def test_deep_finds_out_that_the_card_is_not_real(plug_in):
    if run("t17", "import torch; assert not torch.cuda.is_available()").returncode:
        pytest.skip("needs a machine without a GPU")
    plug_in(T4)
    assert verdict(check(python=real("t17"), deep=True))[0] == ("driver-unavailable", "error")


@pytest.mark.parametrize(
    ("name", "loads"), [("t14", False), ("t17", False), ("t213cpu", False), ("t214", True)]
)
def test_an_extension_is_refused_exactly_where_it_does_not_load(repo, name, loads):
    (repo / "_C.so").symlink_to(next(site("t214").glob("torchvision/_C*.so")))
    assert (run(name, f"import ctypes, torch; ctypes.CDLL({str(repo / '_C.so')!r})").returncode == 0) is loads
    assert row(check(repo, python=real(name), gpus="T4"), "extensions").status == ("ok" if loads else "error")


def test_ld_library_path_does_not_shadow_a_torch_that_guards_against_it(tmp_path, monkeypatch):
    other = library(tmp_path / "toolkit/libnvJitLink.so.13")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/driver:{other.parent}")
    assert (
        run("t214", f"import torch; assert {str(other)!r} not in open('/proc/self/maps').read()").returncode
        == 0
    )
    assert verdict(check(python=real("t214"))) == []
