"""What is read from an environment's files."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from machine_kit import ERROR_SYMBOL, GONE_SYMBOL, PYTHON, Env, container, library

from torchmend.evidence.machine import search
from torchmend.evidence.machine.packages import distributions
from torchmend.evidence.machine.probe import probe
from torchmend.evidence.machine.toolchain import compiler_of
from torchmend.model.errors import InputError
from torchmend.model.machine import Environment, Record, Tool


def read(env, repo=None):
    return probe(str(env), repo and str(repo), ask_driver=False)


def names(machine):
    return sorted(Path(one.path).name for one in machine.extensions)


def test_an_environment_is_named_by_folder_interpreter_or_path(env, monkeypatch):
    env.install_torch()
    monkeypatch.setenv("PATH", str(env.root / "bin"))
    for given in (str(env), str(env.root / "bin/python"), "python", None):
        machine = probe(given, ask_driver=False)
        assert (machine.facts.python, machine.facts.torch, machine.facts.torch_cuda) == (
            platform.python_version(),
            "2.1.0",
            "11.8",
        )
        assert machine.environment == Environment(str(env.root / "bin/python"), "venv", True, True)


def test_none_of_the_environments_code_runs(env, tmp_path, monkeypatch):
    mark = f"open({str(tmp_path / 'ran')!r}, 'w')"
    env.write("hook.pth", f"import os; {mark}\n")
    env.write("sitecustomize.py", mark)
    env.install_torch(files={"torch/__init__.py": mark})
    (tmp_path / "site.py").write_text(mark)
    monkeypatch.chdir(tmp_path)
    assert read(env).facts.torch == "2.1.0"
    assert not (tmp_path / "ran").exists()


def test_a_venv_whose_python_is_gone_is_still_read(env):
    env.install_torch()
    for link in (env.root / "bin").glob("python*"):
        link.unlink()
        link.symlink_to("/no/such/python")
    for given in (env, env.root / "bin/python"):
        machine = read(given)
        assert (machine.environment.started, machine.facts.python, machine.facts.torch) == (
            False,
            platform.python_version(),
            "2.1.0",
        )


def test_a_conda_folder_gives_python_installer_and_mkl(tmp_path):
    root = tmp_path / "conda"
    files = [
        "conda-meta/python-3.6.13-h12debd9_1.json",
        "conda-meta/pytorch-1.7.0-py3.6_cuda11.0.221_0.json",
        "conda-meta/mkl-2025.0.0-h1.json",
    ]
    for name in (
        *files,
        "lib/python3.6/site-packages/torch/__init__.py",
        "lib/python3.6/site-packages/torch-1.7.0-py3.6.egg-info/PKG-INFO",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    machine = read(root)
    facts = machine.facts
    assert (machine.environment.kind, facts.python, facts.torch, facts.installer) == (
        "conda",
        "3.6.13",
        "1.7.0",
        "conda",
    )
    assert (facts.packages["mkl"], facts.torch_backend) == ("2025.0.0", None)


def test_a_windows_environment_is_read_from_its_dlls(tmp_path):
    env = Env(tmp_path / "env", windows=True)
    env.install_torch()
    old = library(tmp_path / "c10.dll", defines=["kept", "removed"])
    runtime = library(tmp_path / "cudart64_102.dll", defines=["launch"])
    library(env.site / "torch/lib/c10.dll", defines=["kept"])
    library(
        env.site / "torch/lib/torch_cuda.dll", calls=["kept"], needs=[old], code=container("sm_61", "sm_86")
    )
    library(
        env.site / "ops/_ext.cp38-win_amd64.pyd",
        calls=["kept", "removed", "launch"],
        needs=[old, runtime],
        code=container("sm_75"),
    )
    machine = read(env)
    assert (machine.facts.system, machine.facts.python, machine.facts.torch_archs) == (
        "windows",
        "3.8.10",
        ("sm_61", "sm_86"),
    )
    (ops,) = machine.extensions
    assert (ops.built_for_python, ops.cuda_runtime, ops.code.targets) == ("3.8", "10.2", ("sm_75",))
    assert (ops.missing_symbols, ops.missing_libraries) == (("removed",), ("cudart64_102.dll",))


def test_bad_interpreters_get_a_clear_message(tmp_path, program):
    (tmp_path / "notes.txt").write_text("hello")
    for given, message in (
        (None, "no `python` on PATH"),
        ("", "no interpreter or environment"),
        (str(tmp_path / "nowhere"), "no interpreter or environment at"),
        (str(tmp_path / "home"), "not a venv or a conda environment"),
        (str(tmp_path / "notes.txt"), "does not run as a Python interpreter: Permission denied"),
        (
            str(program("other", "sys.exit('unknown option')")),
            "does not run as a Python interpreter: unknown option",
        ),
    ):
        with pytest.raises(InputError, match=message):
            probe(given)


@pytest.mark.parametrize(
    ("build", "backend"),
    [
        ({"version": "2.4.0+cpu", "cuda": None}, "cpu"),
        ({"version": "2.4.0+rocm6.1", "cuda": None, "hip": "6.1.40091-a8dbc0c19"}, "rocm"),
        ({"version": "2.7.0+xpu", "cuda": None, "xpu": "20250004"}, "xpu"),
        ({"version": "1.2.0", "cuda": "10.0.130"}, "cuda"),
    ],
)
def test_the_backend_is_read_from_version_py(env, build, backend):
    env.install_torch(**build)
    assert read(env).facts.torch_backend == backend


def test_torchs_own_targets_leave_out_the_vendors(env):
    env.install_torch()
    env.compile_torch(container("sm_37", "sm_75", "compute_37") * 3, container("sm_35", "sm_75") * 2)
    assert read(env).facts.torch_archs == ("sm_37", "sm_75", "compute_37")


def test_when_first_and_commonest_targets_differ_only_torchs_own_list_decides(env):
    env.install_torch()
    env.compile_torch(container("sm_37", "sm_75"), container("sm_35", "sm_75") * 2)
    assert read(env).facts.torch_archs == ()
    path = library(env.site / "torch/lib/libtorch_python.so")
    path.write_bytes(path.read_bytes() + b"\0sm_37 sm_75 compute_75\0")
    assert read(env).facts.torch_archs == ("sm_37", "sm_75", "compute_75")


def test_edits_are_found_even_at_the_same_size_and_time(env):
    env.install_torch(files={"torch/a.py": "x = 1\n", "torch/b.py": ""})
    before = (env.site / "torch/a.py").stat()
    os.utime(env.write("torch/a.py", "x = 2\n"), ns=(before.st_atime_ns, before.st_mtime_ns))
    (env.site / "torch/b.py").unlink()
    assert read(env).torch.record == Record(4, ("torch/a.py",), ("torch/b.py",))


def test_symbols_are_looked_up_in_torch_and_beside_the_extension(env):
    env.install_torch()
    env.compile_torch()
    env.extension("good/_C.so", calls=[ERROR_SYMBOL, "PyErr_Clear", "_ZN2at6helperEv"])
    library(env.site / "good/libhelper.so", defines=["_ZN2at6helperEv"])
    library(env.site / "old/_C.so", calls=[ERROR_SYMBOL, GONE_SYMBOL])  # lists no library, as up to torch 1.4
    library(env.site / "plain/_speedups.so", calls=["PyErr_Clear"])
    assert {one.package: one.missing_symbols for one in read(env).extensions} == {
        "good": (),
        "old": (GONE_SYMBOL,),
    }


@pytest.mark.parametrize(
    ("name", "variable", "shadowed"),
    [
        ("libnvJitLink.so.12", "LD_LIBRARY_PATH", True),
        ("libcusparse.so.12", "LD_LIBRARY_PATH", False),
        ("libcusparse.so.12", "LD_PRELOAD", True),
    ],
)
def test_shadowing_is_predicted_as_the_real_loader_does_it(
    env, tmp_path, monkeypatch, name, variable, shadowed
):
    """LD_LIBRARY_PATH comes before a RUNPATH, and after an RPATH."""
    env.install_torch()
    env.compile_torch()
    other = library(tmp_path / "toolkit" / name, defines=["link_12_4", *(f"more_{n}" for n in range(99))])
    monkeypatch.setenv(variable, str(other if variable == "LD_PRELOAD" else other.parent))
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"
    maps = subprocess.check_output(
        [sys.executable, "-c", script, env.site / "torch/lib/libtorch_cuda.so"], text=True
    )
    assert (str(other) in maps) is shadowed
    assert [one.loaded for one in read(env).torch.shadows] == [str(other)] * shadowed


def test_a_torch_that_preloads_its_libraries_is_not_shadowed(env, tmp_path, monkeypatch):
    env.install_torch(
        files={"torch/__init__.py": 'open("/proc/self/maps")\n("nvjitlink", "libnvJitLink.so.*[0-9]")\n'}
    )
    env.compile_torch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(library(tmp_path / "toolkit/libnvJitLink.so.12").parent))
    assert read(env).torch.shadows == ()


def test_extensions_are_found_wherever_python_would_load_them(env, repo, tmp_path):
    jit_source = "user_cache_dir\nbuild_folder\n"
    env.install_torch(files={"torch/utils/cpp_extension.py": jit_source})
    cache = tmp_path / "home/.cache/torch_extensions"
    built = library(tmp_path / "built.so", code=container("sm_75"))
    wanted = [
        env.site / "top.so",
        env.site / "ops-1.0-py3.egg/ops/egg.so",
        tmp_path / "developed/pkg/pth.so",
        tmp_path / "my project/pkg/hook.so",
        repo / "ops/in_place.so",
        repo / "ops/build/lib.linux-x86_64-3.7/only_built.so",
        cache / f"py{PYTHON.replace('.', '')}_cu118/fused/jit.so",
    ]
    unwanted = [
        env.site / "nvidia/cudnn/lib/libother.so",
        env.site / "pkg.libs/libnvjpeg.36e11081.so.13",
        repo / "build/lib.linux-x86_64-3.7/ops/in_place.so",
        repo / "venv/lib/other_env.so",
        cache / "py36_cu102/fused/other_python.so",
    ]
    for path in (*wanted, *unwanted):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(built, path)
    (repo / "venv/pyvenv.cfg").touch()
    (repo / "ops/loop").symlink_to(repo)
    (repo / "self.so").symlink_to(repo / "self.so")
    os.mkfifo(repo / "pipe.so")
    env.write("easy-install.pth", f"{tmp_path / 'developed'}\n{repo}\n")
    env.write(
        "hook-1.dist-info/direct_url.json",
        json.dumps({"url": (tmp_path / "my project").as_uri(), "dir_info": {"editable": True}}),
    )
    machine = read(env, repo)
    assert names(machine) == sorted(path.name for path in wanted)
    assert [one.place for one in machine.extensions if one.path.endswith(("jit.so", "in_place.so"))] == [
        "repository",
        "jit",
    ]


def test_a_search_that_is_cut_short_says_so(env, repo, monkeypatch):
    for number in range(30):
        (repo / str(number)).mkdir()
    monkeypatch.setattr(search, "_MOST_FOLDERS", 20)
    assert read(env, repo).unsearched == (str(repo),)


def test_cuda_home_outranks_path(env, program, tmp_path, monkeypatch):
    program("nvcc", "print('Cuda compilation tools, release 10.1, V10.1.243')")
    assert read(env).facts.nvcc == "10.1"
    program("nvcc", "print('Cuda compilation tools, release 11.3, V11.3.109')", tmp_path / "cuda/bin")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    assert read(env).facts.nvcc == "11.3"


@pytest.mark.parametrize(
    ("banner", "expected"),
    [
        (
            "gcc (Ubuntu 9.4.0-1ubuntu1~20.04.2) 9.4.0\nCopyright (C) 2019 Free Software Foundation, Inc.",
            ("9.4.0", "gcc"),
        ),
        (
            "gcc (GCC) 4.8.5 20150623 (Red Hat 4.8.5-44)\nCopyright © 2015 Free Software Foundation, Inc.",
            ("4.8.5", "gcc"),
        ),
        ("Debian clang version 14.0.6", ("14.0.6", "clang")),
        ("用于 x64 的 Microsoft (R) C/C++ 优化编译器 19.29.30133 版", ("19.29", "msvc")),
        ("no such option", (None, "")),
    ],
)
def test_compilers_are_told_by_their_banners(banner, expected):
    assert compiler_of("cc", banner) == Tool("cc", *expected)


@pytest.mark.parametrize(
    ("file", "asks", "expected"),
    [
        ("a-1.0.dist-info/METADATA", b"torch (==2.1.0)", "==2.1.0"),
        ("a-1.0.dist-info/METADATA", b"torch>=1.4 ; extra == 'x'", None),
        ("a-1.0.dist-info/METADATA", b"torchdata==0.7", None),
        ("a-1.0.dist-info/METADATA", b"torch=>1", None),
        ("a-1.0.dist-info/METADATA", b"torch==2 \xff", None),
        ("a-1.0.dist-info/RECORD", b"torch==2", None),
        ("a.egg-info/PKG-INFO", b"torch==2", "==2"),
        ("a.egg-info", b"torch==2", "==2"),
        ("a.egg/EGG-INFO/PKG-INFO", b"torch==2", "==2"),
    ],
)
def test_metadata_is_read_in_each_layout_and_damage_is_passed_over(tmp_path, file, asks, expected):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_bytes(b"Name: a\nVersion: 1.0\nRequires-Dist: " + asks + b"\n")
    [found] = distributions([tmp_path])
    assert (found.name, found.version, found.requirement_on("torch")) == ("a", "1.0", expected)
