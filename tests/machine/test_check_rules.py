"""What `check` concludes. Each fault has a look-alike that must pass."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from machine_kit import (
    A100,
    A4000,
    GONE_SYMBOL,
    K40,
    T4,
    FakeCard,
    commands,
    container,
    library,
    row,
    verdict,
)

from torchmend import InputError, check
from torchmend.causes import catalogue
from torchmend.causes.devices.device_index_out_of_range import machine as numbering
from torchmend.commands.diagnosing import report_on
from torchmend.commands.mend.account import is_elsewhere
from torchmend.model.facts import Facts, Gpu, Origin, Trust
from torchmend.model.machine import Code, Environment, Extension, Machine
from torchmend.model.observations import Observations
from torchmend.model.versions import capability_of

pytestmark = pytest.mark.slow  # most of these build an environment with compiled libraries

ERROR, WARNING = "error", "warning"
GCC = "print('gcc (GCC) {0}.2.0\\nCopyright Free Software Foundation')"


def test_a_healthy_machine_gives_a_table_and_no_finding(healthy, plug_in, host):
    plug_in(T4, A100)
    host(pci_cards=2, shm_bytes=8 << 30)
    healthy.install("torchvision", "0.16.0+cu118", requires=["torch (==2.1.0)", "torch (<1) ; extra == 'x'"])
    healthy.extension("torchvision/_C.so", "sm_75", "sm_80")
    healthy.install("numpy", "1.26.4")
    report = check(python=healthy.root)
    assert (report.findings, report.notes) == ((), ())
    assert {one.status for one in report.checked} == {"ok"}


def test_without_a_gpu_the_rest_is_checked_and_the_gap_is_named(healthy):
    healthy.install("numpy", "2.0.0")
    report = check(python=healthy.root)
    assert verdict(report) == [("dependency-too-new", ERROR)]
    assert "no NVIDIA GPU" in row(report, "gpus").text
    assert [row(report, topic).status for topic in ("gpus", "driver", "kernels")] == ["unknown"] * 3


def test_an_environment_without_torch_is_no_all_clear(env):
    report = check(python=env.root)
    assert row(report, "torch").status == "unknown"
    assert "has no torch" in report.notes[0]


def test_each_of_mixed_cards_is_judged(healthy, plug_in):
    plug_in(K40, T4, FakeCard("NVIDIA GeForce RTX 5090", "12.0"))
    report = check(python=healthy.root)
    assert verdict(report) == [("gpu-newer-than-torch", ERROR), ("gpu-older-than-torch", ERROR)]
    assert {one.confidence for one in report.findings} == {"confirmed"}


def test_a_hidden_card_is_not_judged(healthy, plug_in, monkeypatch):
    plug_in(K40, T4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert verdict(check(python=healthy.root)) == []


def test_a_release_newer_than_the_tables_is_judged_by_its_binaries(env):
    env.install_torch("9.0.0+cu150", "15.0")
    assert row(check(python=env.root, gpus="T4"), "kernels").status == "unknown"
    env.compile_torch(container("sm_90", "sm_100"))
    assert verdict(check(python=env.root, gpus="T4")) == [("gpu-older-than-torch", ERROR)]
    assert verdict(check(python=env.root, gpus="H100")) == []


def test_the_tables_stand_in_for_a_truncated_torch(healthy):
    path = healthy.site / "torch/lib/libtorch_cuda.so"
    path.write_bytes(path.read_bytes()[:5000])
    healthy.extension("ops/_C.so")
    report = check(python=healthy.root, gpus="RTX 5090")
    assert verdict(report) == [("gpu-newer-than-torch", ERROR), ("installed-package-edited", ERROR)]
    assert "by the tables" in row(report, "kernels").text


def test_a_known_partial_failure_is_a_warning(env):
    env.install_torch("1.13.1+cu117", "11.7")
    (found,) = check(python=env.root, gpus="RTX 4090").findings
    assert (found.cause, found.severity, "cuFFT" in found.message) == ("gpu-newer-than-torch", WARNING, True)


def test_an_old_driver(healthy, plug_in, tmp_path, monkeypatch):
    plug_in(T4, driver="440.33.01", cuda=10020)
    assert verdict(check(python=healthy.root)) == [("driver-too-old", ERROR)]
    assert verdict(check(python=healthy.root, driver="450.80.02")) == []
    library(tmp_path / "cuda/compat/libcuda.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/driver:{tmp_path}/cuda/compat")
    assert verdict(check(python=healthy.root)) == [("driver-too-old", WARNING)]


def test_a_driver_that_predates_the_card(healthy):
    assert verdict(check(python=healthy.root, gpus="RTX 4090", driver="470.86")) == [
        ("driver-too-old", ERROR)
    ]
    assert verdict(check(python=healthy.root, gpus="RTX 4090", driver="525.60")) == []


def test_a_cpu_build_is_a_fault_only_beside_a_card(env):
    env.install_torch("2.1.0+cpu", None)
    assert verdict(check(python=env.root)) == []
    (found,) = check(python=env.root, gpus="T4").findings
    assert found.cause == "cpu-only-torch"
    assert f"{env.root}/bin/python -m pip install" in commands(found)


@pytest.mark.parametrize("build", [{"hip": "6.1.4"}, {"xpu": "20250004"}])
def test_other_makers_builds_are_out_of_scope(env, plug_in, build):
    env.install_torch("2.7.0", None, **build)
    plug_in(status=18)
    for report in (check(python=env.root), check(python=env.root, gpus="K40", driver="390")):
        assert verdict(report) == []
        assert "out of scope" in row(report, "torch").text


@pytest.mark.parametrize(
    ("status", "around", "advice"),
    [
        (18, {}, "reboot"),
        (9, {"pci_cards": 1}, "reinstall it"),
        (9, {"wsl": True}, "on Windows only"),
        (9, {"slurm": True}, None),
        (0, {"container": "docker"}, "--gpus all"),
        (None, {"container": "docker", "pci_cards": 8}, "--gpus all"),
        (None, {"container": "docker", "pci_cards": 0}, None),
    ],
)
def test_an_unusable_driver_gets_advice_for_its_setting(healthy, plug_in, host, status, around, advice):
    if status is not None:
        plug_in(status=status)
    host(**around)
    report = check(python=healthy.root)
    assert verdict(report) == [("driver-unavailable", ERROR)] * bool(advice)
    assert not advice or advice in report.findings[0].help[0].text
    assert verdict(check(python=healthy.root, gpus="T4")) == []


def test_a_hanging_nvidia_smi_is_named_and_the_rest_is_checked(healthy, program, monkeypatch):
    program("nvidia-smi", "time.sleep(60)")
    monkeypatch.setenv("TORCHMEND_DRIVER_TIMEOUT", "1")
    report = check(python=healthy.root)
    assert report.findings[0].evidence[0].text == "nvidia-smi gave no answer in 1 s"
    assert row(report, "files").status == "ok"


@pytest.mark.parametrize(
    ("value", "severity"),
    [
        ("2", ERROR),
        ("0,0", ERROR),
        ("0,1,2,3", WARNING),
        ("", WARNING),
        ("-1", WARNING),
        ("1,-1", None),
        ("1", None),
    ],
)
def test_cuda_visible_devices_that_names_no_card(healthy, plug_in, monkeypatch, value, severity):
    plug_in(T4, T4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    assert verdict(check(python=healthy.root)) == [("device-index-out-of-range", severity)] * bool(severity)


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        (A100._replace(error=15), [("hardware-fault", ERROR)]),
        (A100._replace(ecc=2), [("hardware-fault", WARNING)]),
        (A100._replace(mode=2), [("gpu-busy", ERROR)]),
        (A100._replace(mode=3, processes=1), [("gpu-busy", ERROR)]),
        (A100._replace(mode=3), []),
        (A100._replace(processes=4), []),
        (A100._replace(mig=0), [("driver-unavailable", ERROR)]),
        (A100._replace(mig=3), []),
    ],
)
def test_the_state_of_a_card(healthy, plug_in, card, expected):
    plug_in(card)
    assert verdict(check(python=healthy.root)) == expected


def test_a_containers_default_shared_memory(healthy, host):
    host(container="docker", shm_bytes=64 << 20)
    (found,) = check(python=healthy.root).findings
    assert (found.cause, found.severity) == ("shared-memory-too-small", WARNING)
    assert "--shm-size" in found.help[0].text


@pytest.mark.parametrize(
    ("gpu", "fails"), [("T4", True), ("A100", True), ("RTX 4090", False), ("RTX A4000", False)]
)
def test_sm_86_from_real_nvcc(healthy, repo, nvcc_libraries, program, gpu, fails):
    shutil.copy(nvcc_libraries["sm_86"], repo / "ops.so")
    report = check(repo, python=healthy.root, gpus=gpu)
    assert verdict(report) == [("extension-wrong-arch", ERROR)] * fails
    assert not fails or (report.findings[0].confidence, report.findings[0].location.path) == (
        "confirmed",
        "ops.so",
    )


def test_one_fault_in_many_files_is_one_finding(healthy, repo):
    for name in ("a/one.so", "b/two.so"):
        healthy.extension(repo / name, "sm_80")
    (found,) = check(repo, python=healthy.root, gpus=["T4", "A100", "H100"]).findings
    assert [place.path for place in (found.location, *found.related)] == ["a/one.so", "b/two.so"]
    assert 'TORCH_CUDA_ARCH_LIST="7.5;8.0;9.0"' in commands(found)


def test_a_wheels_library_for_newer_cards_is_no_fault(healthy):
    healthy.extension("attention/_flash.so", "sm_80", "sm_90")
    assert verdict(check(python=healthy.root, gpus="T4")) == [("extension-wrong-arch", ERROR)]
    healthy.extension("attention/_C.so", "sm_70", "sm_75", "sm_80")
    assert verdict(check(python=healthy.root, gpus="T4")) == []


def test_of_a_library_for_each_cuda_only_torchs_counts(healthy):
    library(healthy.site / "quant/libquant_cuda110.so", code=container("sm_60"))
    library(healthy.site / "quant/libquant_cuda118.so", code=container("sm_75"))
    assert verdict(check(python=healthy.root, gpus="T4")) == []


def test_the_jit_cache_gives_warnings(healthy, tmp_path, monkeypatch):
    healthy.extension(tmp_path / "cache/fused/fused.so", "sm_60")
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "cache"))
    assert verdict(check(python=healthy.root, gpus="T4")) == [("extension-wrong-arch", WARNING)]


def test_ptx_needs_a_driver_as_new_as_its_toolkit(healthy):
    healthy.extension("ops/_C.so", "sm_70", "compute_70", isa=(7, 8))
    assert verdict(check(python=healthy.root, gpus="A100", driver="470.86")) == [("driver-too-old", ERROR)]
    assert verdict(check(python=healthy.root, gpus="A100", driver="520.61")) == []
    assert verdict(check(python=healthy.root, gpus="V100", driver="470.86")) == []


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data.replace(b"\x50\xed\x55\xba", b"oops"),
        lambda data: b"version https://git-lfs",
    ],
)
def test_a_damaged_library_is_a_warning(healthy, repo, spoil):
    for path in (healthy.extension(repo / "ops.so", "sm_75"), healthy.extension("pkg/_C.so", "sm_75")):
        path.write_bytes(spoil(path.read_bytes()))
    report = check(repo, python=healthy.root, gpus="T4")
    assert verdict(report) == [("extension-not-built", WARNING), ("installed-package-edited", WARNING)]


def test_an_extension_built_against_another_torch(healthy):
    healthy.extension("ops/_C.so", "sm_75", calls=[GONE_SYMBOL])
    (found,) = check(python=healthy.root).findings
    assert (found.cause, found.confidence) == ("extension-abi-mismatch", "confirmed")
    assert GONE_SYMBOL in found.evidence[0].text


def test_of_a_library_for_each_torch_release_only_the_installed_ones_is_judged(healthy):
    healthy.extension("graphs/libsparse_pytorch_1.13.0.so", calls=[GONE_SYMBOL])
    assert verdict(check(python=healthy.root)) == [("extension-abi-mismatch", ERROR)]
    healthy.extension("graphs/libsparse_pytorch_2.1.0.so")
    assert verdict(check(python=healthy.root)) == []


def test_mend_lets_a_packages_unloaded_library_pass_and_not_the_repositorys(healthy, repo):
    healthy.extension("graphs/sparse.so", calls=[GONE_SYMBOL])
    healthy.extension(repo / "ops.so", calls=[GONE_SYMBOL])
    findings = check(repo, python=healthy.root).findings
    assert {one.details["extension"]: is_elsewhere(one) for one in findings} == {"sparse": True, "ops": False}


def test_other_packages_of_torchs_own_wheel_are_not_extensions(healthy):
    healthy.extension("nvfuser/_C.so", calls=[GONE_SYMBOL])
    healthy.write("torch-2.1.0.dist-info/top_level.txt", "nvfuser\ntorch\n")
    assert verdict(check(python=healthy.root)) == []


@pytest.mark.parametrize(
    ("needed", "cause"),
    [
        ("libtorch_cuda_cu.so", "extension-abi-mismatch"),
        ("libcudart.so.9.0", "toolkit-torch-mismatch"),
        ("libcusparse.so.9.0", "cuda-library-missing"),
        ("libcusparse.so.12", None),
        ("libavcodec.so.58", None),
    ],
)
def test_an_extensions_missing_library(healthy, tmp_path, needed, cause):
    healthy.extension("ops/_C.so", needs=[library(tmp_path / "gone" / needed)])
    assert verdict(check(python=healthy.root)) == [(cause, ERROR)] * bool(cause)


def test_an_extension_for_another_python(healthy, repo):
    healthy.extension("unrelated/_C.so", "sm_75")
    healthy.extension(repo / "_C.cpython-36m-x86_64-linux-gnu.so", "sm_37", calls=[GONE_SYMBOL])
    assert verdict(check(repo, python=healthy.root, gpus="T4")) == [("extension-not-built", ERROR)]
    healthy.extension(repo / "_C.so", "sm_75")
    assert verdict(check(repo, python=healthy.root, gpus="T4")) == []


def test_an_extension_built_without_its_kernels(healthy, repo, program, toolkit):
    toolkit("11.8")
    program("gcc", GCC.format(11))
    healthy.extension(repo / "pkg/_C.so")
    healthy.extension("tokenizer/_C.so")
    assert verdict(check(repo, python=healthy.root, gpus="T4")) == []
    (repo / "pkg/nms.cu").touch()
    healthy.extension("mmcv/_ext.so")
    assert verdict(check(repo, python=healthy.root, gpus="T4")) == [("cpu-only-extension", ERROR)] * 2


@pytest.mark.parametrize(
    ("version", "requires", "severity"),
    [
        ("0.15.2", ["torch (==2.0.1)"], ERROR),
        ("0.16.2", ["torch==2.1.2"], WARNING),
        ("0.29.1", ["torch>=2.14.0"], ERROR),
        ("0.15.2", ["torch"], ERROR),
        ("0.16.0+cu121", ["torch==2.1.0"], ERROR),
        ("0.16.0+cu118", ["torch (==2.1.0+cu118)"], None),
        ("0.16.0", ["torch>=2.0,<2.2"], None),
        ("0.16.0", ["torch==what"], None),
    ],
)
def test_torchvision_must_pair_with_torch(healthy, version, requires, severity):
    healthy.install("torchvision", version, requires=requires)
    healthy.extension("torchvision/_C.so", "sm_75")
    report = check(python=healthy.root, gpus="T4")
    assert verdict(report) == [("companion-version-mismatch", severity)] * bool(severity)
    assert not severity or "torchvision==0.16.0" in commands(report.findings[0])


@pytest.mark.parametrize(
    ("pillow", "breaks"), [("6.2.2", False), ("7.0.0", True), ("8.4.0", False), ("9.5.0", True)]
)
def test_old_torchvision_and_pillow(env, pillow, breaks):
    env.install_torch("1.4.0", "10.1")
    env.install("Pillow", pillow)
    env.install(
        "torchvision",
        "0.2.1",
        {"torchvision/transforms/functional.py": "\nfrom PIL import Image, PILLOW_VERSION\n"},
    )
    assert verdict(check(python=env.root)) == [("dependency-too-new", ERROR)] * breaks
    env.write(
        "torchvision/transforms/functional.py",
        "from PIL import Image\nfrom PIL import __version__ as PILLOW_VERSION\n",
    )
    assert verdict(check(python=env.root)) == []


@pytest.mark.parametrize(
    ("version", "breaks"), [("69.5.1", False), ("70.3.0", True), ("75.1.0", False), ("82.0.0", True)]
)
def test_setuptools_and_torchs_extension_builder(env, version, breaks):
    env.install_torch(files={"torch/utils/cpp_extension.py": "from pkg_resources import packaging\n"})
    env.install("setuptools", version)
    assert verdict(check(python=env.root)) == [("dependency-too-new", WARNING)] * breaks


def test_numpy_2_suits_torch_from_2_3(env):
    env.install_torch("2.3.0+cu121", "12.1")
    env.install("numpy", "2.0.0")
    assert verdict(check(python=env.root)) == []


@pytest.mark.parametrize("has_symbol", [True, False])
def test_mkl_is_judged_by_the_symbol_that_torch_needs(env, has_symbol):
    env.install_torch()
    env.write("../../../conda-meta/mkl-2025.0.0-h1.json")
    mkl = library(env.root / "lib/libmkl_core.so.2", defines=["iJIT_NotifyEvent"] * has_symbol)
    cpu = library(
        env.site / "torch/lib/libtorch_cpu.so",
        calls=["iJIT_NotifyEvent"],
        needs=[mkl],
        rpath="$ORIGIN/../../../..",
    )
    library(env.site / "torch/lib/libtorch.so", needs=[cpu], rpath="$ORIGIN")
    assert verdict(check(python=env.root)) == [("dependency-too-new", ERROR)] * (not has_symbol)


def test_a_missing_nvidia_library(healthy, monkeypatch):
    monkeypatch.setattr("torchmend.evidence.machine.loader._system_cache", dict)
    shutil.rmtree(healthy.site / "nvidia/nvjitlink")
    (found,) = check(python=healthy.root).findings
    assert (found.cause, found.evidence[0].text) == (
        "cuda-library-missing",
        "`libnvJitLink.so.12` is needed by `libcusparse.so.12`",
    )


@pytest.mark.parametrize(
    ("name", "defines", "severity"),
    [
        ("libnvJitLink.so.12", "link_12_1", ERROR),
        ("libnvJitLink.so.12", "link_12_4", WARNING),
        ("stubs/libcuda.so.1", "cuInit", ERROR),
        ("libnvJitLink.so.11", "old", None),
    ],
)
def test_a_shadowed_library(healthy, tmp_path, monkeypatch, name, defines, severity):
    other = library(tmp_path / "toolkit" / name, defines=[defines])
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/driver:{other.parent}")
    assert verdict(check(python=healthy.root)) == [("cuda-library-shadowed", severity)] * bool(severity)


def test_edited_files(healthy):
    healthy.write("torch/__init__.py", "# the warning was here\n")
    (found,) = check(python=healthy.root).findings
    assert (found.cause, found.severity, found.location.path) == (
        "installed-package-edited",
        WARNING,
        str(healthy.site / "torch/__init__.py"),
    )


def test_two_torches_in_one_folder(healthy):
    healthy.write("torch-1.13.1.dist-info/METADATA")
    (found,) = check(python=healthy.root).findings
    assert found.cause == "two-torches-installed"
    assert "(1.13.1, 2.1.0)" in found.message


def test_a_torch_from_outside_hides_the_environments(healthy, tmp_path, monkeypatch):
    healthy.write(tmp_path / "outer/torch/__init__.py")
    healthy.write(tmp_path / "outer/torch/version.py", "__version__ = '1.4.0'\ncuda = '10.1'\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "outer"))
    report = check(python=healthy.root)
    assert report.facts.torch == "1.4.0"
    assert "1.4.0 from outside hides this environment's 2.1.0+cu118" in report.findings[0].message


@pytest.mark.parametrize(
    ("nvcc", "gcc", "gpu", "expected"),
    [
        ("11.8", 11, "A100", []),
        ("11.3", 10, "A100", []),
        (None, 11, "A100", [("toolkit-missing", ERROR)]),
        ("12.4", 11, "A100", [("toolkit-torch-mismatch", ERROR)]),
        ("11.8", 13, "A100", [("host-compiler-unsupported", ERROR)]),
        ("11.3", 10, "H100", [("nvcc-too-old-for-gpu", ERROR)]),
        ("11.3", 10, "RTX 4090", [("nvcc-too-old-for-gpu", WARNING)]),
        ("13.0", 11, "V100", [("toolkit-torch-mismatch", ERROR), ("nvcc-dropped-arch", ERROR)]),
    ],
)
def test_the_toolchain_matters_only_with_kernels_to_compile(
    healthy, repo, program, toolkit, nvcc, gcc, gpu, expected
):
    if nvcc:
        toolkit(nvcc)
    program("gcc", GCC.format(gcc))
    assert verdict(check(repo, python=healthy.root, gpus=gpu)) == []
    (repo / "kernel.cu").touch()
    assert verdict(check(repo, python=healthy.root, gpus=gpu)) == expected
    healthy.extension(repo / "built.so", "compute_50")
    assert not check(repo, python=healthy.root, gpus=gpu).failed


def test_commands_suit_an_environment_made_by_uv(healthy):
    healthy.install("numpy", "2.0.0")
    with (healthy.root / "pyvenv.cfg").open("a") as file:
        file.write("uv = 0.9.0\n")
    assert (
        commands(check(python=healthy.root).findings[0])
        == f'uv pip install --python {healthy.root}/bin/python "numpy<2"'
    )


def test_an_unknown_card_suggests_the_nearest():
    with pytest.raises(InputError, match=r"RTX 3091.*nearest.*RTX 3090"):
        check(gpus="RTX 3091")


def test_a_rule_that_crashes_is_named_and_the_others_carry_on(healthy, plug_in, monkeypatch):
    plug_in(A4000)
    healthy.install("numpy", "2.0.0")
    monkeypatch.setattr(numbering, "ready_driver", None)
    monkeypatch.delenv("TORCHMEND_STRICT")
    report = check(python=healthy.root)
    assert verdict(report) == [("dependency-too-new", ERROR)]
    assert "`device-index-out-of-range` failed" in report.notes[0]
    assert next(row.status for row in report.checked if row.topic == "gpus") == "unknown"


ARCHS = [37, 50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120, 121]


@given(
    st.sets(st.sampled_from(ARCHS), min_size=1),
    st.sets(st.sampled_from(ARCHS), max_size=1),
    st.sampled_from(ARCHS),
)
def test_an_extension_fails_exactly_when_no_code_reaches_the_card(sass, ptx, arch):
    targets = (*(f"sm_{one}" for one in sass), *(f"compute_{one}" for one in ptx))
    facts = Facts(gpus=(Gpu("card", capability_of(arch)),), origins={"gpus": Origin("--gpu", Trust.GIVEN)})
    machine = Machine(
        facts, Environment("python"), extensions=(Extension("a.so", "repository", code=Code(targets)),)
    )
    runs = any(one // 10 == arch // 10 and one <= arch for one in sass) or any(one <= arch for one in ptx)
    report = report_on(Observations(machine=machine))
    assert report.failed is not runs
    assert {one.cause for one in report.findings} <= set(catalogue.all_causes())


def test_the_target_advised_for_an_old_nvcc_is_no_jetsons(healthy, repo, program, toolkit):
    toolkit("11.7")
    program("gcc", GCC.format(11))
    (repo / "kernel.cu").touch()
    healthy.extension(repo / "ops.so", "sm_75")
    found = check(repo, python=healthy.root, gpus="RTX 4090").findings
    assert {one.cause for one in found} == {"extension-wrong-arch", "nvcc-too-old-for-gpu"}
    assert all("export TORCH_CUDA_ARCH_LIST=8.6" in commands(one) for one in found)
