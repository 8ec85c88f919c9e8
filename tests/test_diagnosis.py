"""A rule that crashes costs only itself, and every remedy is a value that is written for its terminal."""

import json
import pickle
from dataclasses import replace

import pytest
from fix_harness import fix_for, target, write
from PIL import Image
from repo_kit import KERNEL, extension

import torchmend
from torchmend.causes import catalogue
from torchmend.causes.cause import Rule
from torchmend.commands.diagnosing import report_on
from torchmend.diagnosis import machine_rows
from torchmend.model.facts import Facts
from torchmend.model.machine import Environment, Machine
from torchmend.model.observations import Observations
from torchmend.model.remedies import EditSource, Install, Pip, Rebuild, Setting, Terminal, pip_install

NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"


def crash(*_):
    yield 1 / 0


@pytest.fixture
def broken(monkeypatch):
    """Puts a rule that crashes ahead of the others of one part."""
    monkeypatch.delenv("TORCHMEND_STRICT")
    rules = catalogue.rules
    return lambda name: monkeypatch.setattr(
        catalogue, "rules", lambda part: [Rule(crash, "", 0)] * (part == name) + rules(part)
    )


def crashes(report):
    return sum("ZeroDivisionError" in note for note in report.notes)


def test_advice_that_crashes_gives_way_to_the_catalogues(monkeypatch):
    monkeypatch.delenv("TORCHMEND_STRICT")
    cause = catalogue.cause("gpu-newer-than-torch")
    monkeypatch.setitem(catalogue.all_causes(), cause.id, replace(cause, advise=crash))
    report = torchmend.explain(NO_KERNEL, gpus="RTX 5090", torch="2.5.1+cu124")
    assert (report.findings[0].cause, report.findings[0].help) == (cause.id, (*cause.fix, cause.check))
    assert [cause.id in note for note in report.notes] == [True]


@pytest.mark.parametrize("part", ["source", "fix"])
def test_a_crash_over_the_source_leaves_the_other_edits(tmp_path, broken, part):
    broken(part)
    report = fix_for(write(tmp_path, extension(kernel=KERNEL)), target(["A100", "A100"]))
    assert {one.cause for one in report.made} == {"missing-device-guard", "unchecked-kernel-launch"}
    assert crashes(report) == 1


def test_a_crash_over_labels_leaves_the_other_findings(tmp_path, broken):
    broken("labels")
    Image.new("L", (4, 4), 7).save(tmp_path / "a.png")
    report = torchmend.labels(tmp_path, 2)
    assert (report.findings[0].cause, crashes(report)) == ("label-out-of-range", 1)


def test_a_row_that_crashes_is_unknown(monkeypatch):
    monkeypatch.delenv("TORCHMEND_STRICT")
    monkeypatch.setattr(machine_rows, "loadable", lambda _: 1 / 0)
    report = report_on(Observations(machine=Machine(Facts(), Environment("python"))))
    assert {row.topic: row.status for row in report.checked}["extensions"] == "unknown"
    assert crashes(report) == 1


UV, WINDOWS = Terminal(python="/my env/python", installer="uv"), Terminal("windows", r"C:\env\python.exe")


@pytest.mark.parametrize(
    ("action", "terminal", "command"),
    [
        (pip_install("numpy<2"), Terminal(), 'python -m pip install "numpy<2"'),
        (pip_install("numpy<2"), UV, 'uv pip install --python "/my env/python" "numpy<2"'),
        (pip_install("a<9,!=7"), WINDOWS, r'C:\env\python.exe -m pip install "a<9,!=7"'),
        (pip_install("a"), Terminal(python="~/my env/python"), '~/"my env/python" -m pip install a'),
        (Pip("uninstall", "torch"), UV, 'uv pip uninstall --python "/my env/python" torch'),
        (Setting({"A": "8.0;8.6", "B": None}), Terminal(), 'export A="8.0;8.6"\nunset B'),
        (Setting({"A": "8.0;8.6", "B": None}), WINDOWS, 'set "A=8.0;8.6"\nset B='),
        (Rebuild(in_place=True), UV, '"/my env/python" setup.py build_ext --inplace --force'),
        (EditSource(unsafe=True), Terminal(repo="code", options=(("fix", ("--gpu", "T4")),)), "torchmend fix code --unsafe --gpu T4"),
        (Install((("a",), ("b",)), python="3.9", name="new", arch_list="8.0"), UV,
         "uv venv --python 3.9 new\nuv pip install --python new/bin/python a\nexport TORCH_CUDA_ARCH_LIST=8.0\nuv pip install --python new/bin/python b"),
    ],
)  # fmt: skip
def test_an_action_is_written_for_its_terminal(action, terminal, command):
    assert action.command(terminal) == command


def test_an_install_names_its_packages_without_their_sources():
    install = Install(
        (("torch==2.1.0", "--index-url", "https://example.org", "--no-deps"),), ("-y", "mkl", "-c", "x")
    )
    assert install.packages == ("mkl", "torch==2.1.0")


@pytest.mark.parametrize(
    ("log", "details", "remedy"),
    [
        ("AttributeError: module 'numpy' has no attribute 'float'.", {"package": "numpy", "name": "np.float", "requirement": "numpy<1.24"}, {"kind": "install", "packages": ["numpy<1.24"]}),
        ("ImportError: libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4", {}, {"kind": "setting", "variables": {"LD_LIBRARY_PATH": None}}),
        ("ModuleNotFoundError: No module named 'ops._ext'", {"extension": "ops._ext", "missing_module": "ops._ext"}, {"kind": "rebuild", "in_place": True}),
        ("IndexError: Target 21 is out of bounds.", {"values": ["21"]}, {"kind": "manual"}),
    ],
)  # fmt: skip
def test_the_json_has_the_details_and_the_remedy(cli, tmp_path, log, details, remedy):
    (tmp_path / "log").write_text(log)
    found = json.loads(cli("explain", tmp_path / "log", "--format", "json")[1])["findings"][0]
    *cures, check = [step["remedy"] for step in found["help"]]
    assert (found["details"], check) == (details, None)
    assert any(remedy.items() <= cure.items() for cure in cures)


def test_a_report_survives_being_passed_between_processes():
    report = torchmend.explain(NO_KERNEL, gpus="RTX 5090", torch="2.5.1+cu124")
    assert pickle.loads(pickle.dumps(report)) == report
