"""`check`, `snapshot`, `--deep`, and `explain` joined with a machine, as the user meets them."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest
from machine_kit import A100, A4000, GONE_SYMBOL, T4, row, verdict

from torchmend import check, explain

NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"
CUDNN = "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED\n"


def test_the_table_is_in_all_three_formats(cli, healthy):
    run = ("check", "--python", healthy, "--gpu", "2xT4", "--driver", "535.104")
    status, text, _ = cli(*run, "--all")
    assert cli(*run)[1].startswith("ok: Python, GPUs, driver, torch")
    assert status == 0
    assert ["ok", "GPUs", "2", "x"] in [line.split()[:4] for line in text.splitlines()]
    assert "| torch | ok | 2.1.0 for CUDA 11.8 |" in cli(*run, "--format", "markdown")[1]
    data = json.loads(cli(*run, "--format", "json")[1])
    assert (data["findings"], data["facts"]["torch_cuda"], data["facts"]["gpu_count"]) == ([], "11.8", 2)
    assert {"topic": "driver", "status": "ok", "text": "535.104"} in data["checked"]


def test_exit_statuses(cli, healthy, tmp_path):
    assert cli("check", "--python", healthy, "--gpu", "K40")[0] == 1
    for words, message in (
        (["check", tmp_path / "nowhere"], "is not a folder"),
        (["check", "--machine", tmp_path / "nowhere"], "cannot read the snapshot"),
        (["check", "--machine", "m.json", "--python", healthy], "cannot go with --python"),
        (["check", "--machine", "m.json", "--deep"], "cannot go with --machine"),
        (["explain", "--machine", "m.json", "--here", "log"], "cannot go with --python or --here"),
        (["snapshot", "--python", "nowhere"], "no interpreter"),
    ):
        status, out, err = cli(*words)
        assert (status, out, message in err) == (2, "", True)


def test_markdown_hides_the_account(cli, healthy, monkeypatch):
    monkeypatch.setenv("USER", healthy.root.parent.name)
    assert (
        healthy.root.parent.name
        not in cli("check", "--python", healthy, "--gpu", "K40", "--format", "markdown")[1]
    )


def test_explain_takes_a_snapshot_or_this_machine(cli, env, plug_in, tmp_path, monkeypatch):
    env.install_torch("1.4.0", "10.1")
    plug_in(A4000, driver="470.86", cuda=11040)
    (tmp_path / "log").write_text(CUDNN)
    (tmp_path / "m.json").write_text(cli("snapshot", "--python", env)[1])
    monkeypatch.setenv("PATH", str(env.root / "bin"))

    def best(*options):
        data = json.loads(cli("explain", tmp_path / "log", "--format", "json", *options)[1])
        return [(one["cause"], one["confidence"]) for one in data["findings"]], data["facts"]["driver"]

    assert best()[1] is None
    for options in (["--here"], ["--python", env], ["--machine", tmp_path / "m.json"]):
        assert best(*options) == ([("gpu-newer-than-torch", "confirmed")], "470.86")


def test_the_machine_names_the_extension_that_a_log_cannot(healthy, plug_in):
    plug_in(T4)
    path = healthy.extension("ops/_C.so", "sm_80")
    (found,) = explain(NO_KERNEL, python=healthy.root).findings
    assert (found.cause, found.confidence, found.location.path) == (
        "extension-wrong-arch",
        "confirmed",
        "<log>",
    )
    assert str(path) in [one.origin for one in found.evidence]


def test_a_fault_that_did_not_end_the_run_is_only_a_warning(healthy):
    healthy.extension("ops/_C.so", calls=[GONE_SYMBOL])
    report = explain("RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\n", python=healthy.root)
    assert verdict(report) == [("gpu-out-of-memory", "error"), ("extension-abi-mismatch", "warning")]


def test_a_log_from_another_torch_keeps_its_own(healthy, plug_in):
    plug_in(A100)
    report = explain(
        f"PyTorch version: 1.4.0\nCUDA used to build PyTorch: 10.1\n{CUDNN}", python=healthy.root
    )
    assert (report.facts.torch, report.findings[0].cause) == ("1.4.0", "gpu-newer-than-torch")
    assert "the log is from torch 1.4.0" in report.notes[-1]


def test_explain_alone_imports_nothing_that_reads_a_machine(tmp_path):
    (tmp_path / "log").write_text(CUDNN)
    words = [sys.executable, "-X", "importtime", "-m", "torchmend", "explain", tmp_path / "log"]
    imported = subprocess.run(words, capture_output=True, text=True).stderr
    assert "torchmend.evidence.logs" in imported
    assert [
        name for name in ("evidence.machine", "causes.machine", "model.machine", "pynvml") if name in imported
    ] == []


@pytest.mark.parametrize(
    ("source", "cause", "words"),
    [
        (
            "raise OSError('libcudnn.so.8: cannot open shared object file: No such file or directory')",
            "cuda-library-missing",
            "`import` failed on cuda:0",
        ),
        ("raise KeyError('mine')", "unexplained", "KeyError"),
        ("import os; os._exit(0)", "unexplained", "`import` failed on cuda:0"),
        ("import time; time.sleep(60)", "unexplained", "had not finished after"),
    ],
)
def test_deep_explains_a_torch_that_does_not_start(env, plug_in, monkeypatch, source, cause, words):
    env.install_torch(files={"torch/__init__.py": source})
    plug_in(T4, T4)
    monkeypatch.setenv("TORCHMEND_DEEP_TIMEOUT", "1" if "sleep" in source else "60")
    tried = []
    report = check(python=env.root, deep=True, progress=tried.append)
    found = report.findings[0]
    assert (found.cause, found.severity, row(report, "deep").status, tried) == (
        cause,
        "error",
        "error",
        ["cuda:0"],
    )
    assert words in " ".join([found.message, *(one.text for one in found.evidence)])


def test_deep_tries_each_card_and_joins_what_was_found(env, plug_in):
    source = f"import types\nmatmul = None\nnn = types.SimpleNamespace(functional=types.SimpleNamespace(conv2d=None))\nmanual_seed = id\ndef randn(*shape):\n    raise RuntimeError({NO_KERNEL[14:-1]!r})\n"
    env.install_torch("1.7.0", "10.2", files={"torch/__init__.py": source})
    plug_in(A100, A100)
    (found,) = check(python=env.root, deep=True).findings
    assert found.cause == "gpu-newer-than-torch"
    assert [one.text[:25] for one in found.evidence[-2:]] == [
        "`matmul` failed on cuda:0",
        "`matmul` failed on cuda:1",
    ]


@pytest.mark.live
@pytest.mark.skipif(find_spec("torch") is None, reason="needs torch")
def test_deep_passes_on_a_real_torch_and_admits_that_it_used_the_cpu():
    report = check(python=sys.executable, deep=True)
    assert not report.failed
    assert (row(report, "deep").status, "only on the CPU" in row(report, "deep").text) == ("unknown", True)
