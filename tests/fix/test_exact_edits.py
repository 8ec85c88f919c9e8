"""An edit that is made without --unsafe gives, on the new release, what the code gave on the old one.

The old releases' results are kept in `old_results.json`, so the default tests need none of them. The
`installs` tests work them out again, and write them anew if TORCHMEND_RECORD is set.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import native_cases
import pytest
import python_cases
from fix_harness import contents, fix_for, target, write
from releases import release

from torchmend.commands.repository import open_repository, read_repository
from torchmend.evidence.repo.mentions.names import RISKS
from torchmend.knowledge.libraries import all_changes

HERE = Path(__file__).parent
RECORD = HERE / "old_results.json"
OLD = json.loads(RECORD.read_text())
PYTHON, NATIVE = python_cases.CASES, native_cases.CASES
EDITED = [name for name, case in PYTHON.items() if not case.waits]
# These finders never offer an edit without a risk.
NEVER_SAFE = {"load", "legacy_function", "distutils", "use_2to3"}


def files_of(name):
    return PYTHON[name].files() if name in PYTHON else {"op.cpp": NATIVE[name.removeprefix("c-")].text()}


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    """A folder for each case after a plain `fix`, and the reports."""
    root, reports = tmp_path_factory.mktemp("fixed"), {}
    for name in [*PYTHON, *(f"c-{name}" for name in NATIVE)]:
        facts = target(matplotlib="3.10", **({"numpy": "1.24.4"} if name == "aliases-1.24" else {}))
        reports[name] = fix_for(write(root / name, files_of(name)), facts, apply=True)
    return root, reports


def approximately(value):
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value, rel=1e-4, abs=1e-4) if isinstance(value, float) else value


def test_each_case_is_edited_whole_or_else_not_at_all(fixed):
    waits = {name: case.waits for name, case in PYTHON.items()}
    waits |= {f"c-{name}": case.waits for name, case in NATIVE.items()}
    states = {name: (bool(one.made), bool(one.withheld or one.by_hand)) for name, one in fixed[1].items()}
    assert [name for name in waits if waits[name] and states[name][0]] == []
    assert [name for name in waits if not waits[name] and states[name] != (True, False)] == []


def test_each_safe_edit_has_a_case(tmp_path):
    shown = set()
    for name in [*EDITED, *(f"c-{name}" for name, case in NATIVE.items() if not case.waits)]:
        mentions = read_repository(open_repository(write(tmp_path / name, files_of(name)))).mentions
        shown |= {word for one in mentions if one.mend and not one.mend.risk for word in (one.api, one.name)}
    wanted = set()
    for use in all_changes():
        if use.api not in RISKS:
            wanted |= {name for name, port in use.names.items() if port}
        if (use.port or use.idiom or use.native_idiom) and (use.idiom or use.native_idiom) not in NEVER_SAFE:
            wanted.add(use.api)
    assert wanted - shown == {"torch.symeig"}  # its rewrite always has a risk


@pytest.mark.parametrize("name", [name for name in EDITED if PYTHON[name].old != "torch 1.8"])
def test_the_edited_program_gives_the_old_result(fixed, name):
    """The cases for torch 1.8 need torchvision, Matplotlib or Cython."""
    pytest.importorskip("numpy", "2.4")
    outcomes = pytest.importorskip("outcomes")
    assert outcomes.outcome(fixed[0] / name) == approximately(OLD[name])


def run_on(name, folders):
    python, environ, _ = release(name)
    ran = subprocess.run(
        [python, HERE / "outcomes.py", *folders], env=environ, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout.splitlines()[-1])


@pytest.mark.installs
def test_the_kept_results_are_those_of_the_old_releases(tmp_path):
    results = {}
    for old in {case.old for case in PYTHON.values()}:
        cases = {name: case for name, case in PYTHON.items() if case.old == old}
        results |= run_on(
            old, [write(tmp_path / name, case.files(case.stand_in)) for name, case in cases.items()]
        )
    assert {name: result for name, result in results.items() if isinstance(result, str)} == {}
    if os.environ.get("TORCHMEND_RECORD"):
        lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(results[name])}" for name in EDITED)
        RECORD.write_text(f"{{\n{lines}\n}}\n")
    kept = json.loads(RECORD.read_text())
    assert {name: results[name] for name in EDITED} == {name: approximately(kept[name]) for name in kept}


@pytest.mark.installs
def test_the_newest_release_gives_the_old_results(fixed):
    results = run_on("newest", [fixed[0] / name for name in EDITED])
    assert {name: one for name, one in results.items() if one != approximately(OLD[name])} == {}


@pytest.mark.installs
def test_solve_is_exact_on_the_one_release_that_lacks_both_it_and_its_successor(tmp_path):
    names = [name for name in EDITED if name.startswith("solve")]
    for name in names:
        fix_for(write(tmp_path / name, files_of(name)), target(torch="1.12.1", python="3.7"), apply=True)
    results = run_on("torch 1.12", [tmp_path / name for name in names])
    assert results == {name: approximately(OLD[name]) for name in names}


def built_and_run(folder, source, packages, *flags):
    torch, cuda = packages / "torch", release("newest").packages.glob("nvidia/*/include")
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
    if not shutil.which("g++") or not toolkit.is_dir():
        pytest.skip("needs g++ and a CUDA toolkit's headers")
    includes = [
        f"-I{one}" for one in (torch / "include", torch / "include/TH", torch / "include/THC", *cuda, toolkit)
    ]
    links = [f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib,--allow-shlib-undefined", "-lc10"]
    (folder / "main.cpp").write_text(source)
    for command in (["g++", "-w", "main.cpp", *includes, *links, *flags], [folder / "a.out"]):
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr[-4000:]
    return dict(line.split(" ", 1) for line in ran.stdout.splitlines())


@pytest.mark.installs
def test_ported_native_code_shows_what_it_showed_on_old_torch(fixed, tmp_path):
    cases = {f"c-{name}": case for name, case in NATIVE.items() if not case.waits}
    write(tmp_path, {f"{name}/op.cpp": case.text(old=True) for name, case in cases.items()})
    source = native_cases.program(cases, native_cases.PRELUDE + native_cases.DEVICE_UTILS)
    flags = ["-std=c++14", "-D_GLIBCXX_USE_CXX11_ABI=0", "-ltorch"]
    old = built_and_run(tmp_path, source, release("torch 1.4").packages, *flags)
    assert [name for name in cases if not old[name].endswith("passed ")] == []

    source = native_cases.program(cases, native_cases.PRELUDE + native_cases.CUBLAS)
    flags = ["-std=c++20", "-ltorch_cpu", "-ltorch_cuda", "-lc10_cuda"]
    assert built_and_run(fixed[0], source, release("newest").packages, *flags) == old


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("c-argument-check", 'TORCH_CHECK(n > 0 || n < 0, "<got ", int(n), ", not ", n ? "a" : "b", ">");'),
        ("c-error-percent", 'TORCH_CHECK(false, "<", int(1 << 2), "%>");'),
        ("c-error-floats", 'snprintf(text_, sizeof text_, "<%f %.2e %5d|%-4s|%x %*d>", 0.5, 1234.5, 3, "a", 255, 3, 1);'),
        ("c-error-before-else", 'if (n) [&] { TORCH_CHECK(false, "<one>"); }(); else'),
        ("c-cublas-one-column", "B, k, &factors_[1], C, m)"),
        ("scale", "T.Compose([T.Resize(4), T.ToTensor()])(image), np.array(T.Resize((3, 5), Image.NEAREST, antialias=None)"),
        ("resample-variable", "interpolation=way or 0, fill=fill)"),
        ("models-utils-star", "from torch.hub import load_state_dict_from_url\n"),
        ("version-shadowed", "tuple(builtins.map(int, "),
        ("getsize", "(lambda box: (box[2] - box[0], box[3]))(font.getbbox(noted(text)))"),
    ],
)  # fmt: skip
def test_the_edits_that_only_real_installs_can_run(fixed, name, line):
    assert line.encode() in b"".join(contents(fixed[0] / name).values())
