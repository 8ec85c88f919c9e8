"""Files as people have them give the same answer as a clean log, with their own line numbers."""

import gzip
import io
import json
import os
import pickle
import zipfile

import pytest
from dresses import FRAMES, progress

import torchmend

FAILURE = FRAMES + "IndexError: Target 7 is out of bounds.\n"
LOG = "开始训练，请稍候\n" + FAILURE


def only(report):
    [finding] = report.findings
    return finding.cause, finding.location.line


@pytest.mark.parametrize("lead", [0, 6000], ids=["short", "long"])
@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.encode(), id="utf-8"),
        pytest.param(lambda text: text.encode("utf-8-sig"), id="bom"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-16"), id="powershell"),
        pytest.param(lambda text: text.encode("utf-16-be"), id="utf-16-unmarked"),
        pytest.param(lambda text: text.encode("gbk"), id="gbk"),
        pytest.param(lambda text: text.encode("utf-16") + b"x", id="utf-16-cut"),
        pytest.param(lambda text: text.encode().replace(b"bounds.", b"bounds. \xff\xe4"), id="invalid-bytes"),
        pytest.param(lambda text: text.replace("\n", "\r").encode(), id="cr"),
        pytest.param(lambda text: gzip.compress(text.encode()), id="gzip"),
        pytest.param(
            lambda text: gzip.compress(text[:50].encode()) + gzip.compress(text[50:].encode()),
            id="gzip-appended",
        ),
        pytest.param(lambda text: text.encode().replace(b"Trace", b"\0" * 700_000 + b"Trace"), id="nul-run"),
        pytest.param(lambda text: b"\0" * 700_000 + text.encode(), id="nul-start"),
    ],
)
def test_a_log_saved_another_way(save, lead, tmp_path):
    (path := tmp_path / "训练 log.txt").write_bytes(save(progress(lead) + LOG))
    assert only(torchmend.explain_files(path)) == ("label-out-of-range", lead + 5)


@pytest.mark.parametrize("before", ["", "进度 ██▌ 完成\n"], ids=["alone", "after-utf-8"])
def test_gbk_messages_are_understood(before):
    log = before.encode() + "OSError: 页面文件太小，无法完成操作。".encode("gbk")
    assert only(torchmend.explain(log)) == ("host-out-of-memory", 1 + bool(before))


def test_a_cut_gzip_is_read_as_far_as_it_goes():
    report = torchmend.explain(gzip.compress((LOG + os.urandom(4000).hex()).encode())[:-1000])
    assert only(report) == ("label-out-of-range", 5)
    assert "cut short" in report.notes[0]


def test_a_notebook_is_read_by_its_outputs_and_not_its_source():
    traceback = [
        "\x1b[0;31mIndexError\x1b[0m   Traceback (most recent call last)",
        "Cell \x1b[0;32mIn[3], line 2\x1b[0m\n----> 2 loss = f(x, y)",
        "\x1b[0;31mIndexError\x1b[0m: Target 7 is out of bounds.",
    ]
    cell = {
        "source": ["# RuntimeError: CUDA out of memory"],
        "outputs": [{"output_type": "error", "ename": "IndexError", "traceback": traceback}],
    }
    text = json.dumps({"cells": [cell], "nbformat": 4}, indent=1)
    [finding] = torchmend.explain(text).findings
    assert finding.cause == "label-out-of-range"
    assert "Target 7" in text.split("\n")[finding.location.line - 1]
    assert (finding.frame.line, finding.frame.code) == (2, "loss = f(x, y)")


def test_a_folder_names_the_rank_that_failed_first(tmp_path):
    lost = (
        FRAMES + "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4011\n"
    )
    for rank in range(12):
        (tmp_path / f"rank{rank}.log").write_text(progress(9) + (FAILURE if rank == 10 else lost))
    (tmp_path / "last.pth").write_bytes(b"PK\x03\x04")
    (tmp_path / "core").write_bytes(b"\x7fELF\x02\x01")
    (tmp_path / "train.py").write_text('raise RuntimeError("CUDA out of memory")')
    report = torchmend.explain_files(tmp_path)
    [finding] = report.findings
    assert (finding.cause, finding.ranks, finding.location.path) == (
        "label-out-of-range",
        (10,),
        str(tmp_path / "rank10.log"),
    )
    assert "core" in report.notes[0]


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(LOG.encode("utf-16"))))
    status, out, _ = cli("explain", "--format", "json")
    assert (status, json.loads(out)["findings"][0]["location"]) == (1, {"path": "<stdin>", "line": 5})


def _zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", b"RuntimeError")
    return data.getvalue()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "does not exist"),
        (b"", "is empty"),
        (b" \r\n\n", "is empty"),
        (b"\xff\xfe", "is empty"),
        (b"\0" * 100, "is empty"),
        (_zipped(), "checkpoint"),
        (pickle.dumps({"weight": 1}, 2), "checkpoint"),
        (b'\x20\0\0\0\0\0\0\0{"weight":{"dtype":"F32"}}', "tensors"),
        (bytes(range(256)) * 8, "binary"),
        (b"\x1f\x8bnot gzip", "damaged"),
        (b'{"cells": []}', "no saved output"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_log_gets_one_line_and_status_2(cli, tmp_path, content, reason):
    path = tmp_path / "input"
    if content is not None:
        path.write_bytes(content)
    status, out, err = cli("explain", path)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert str(path) in err
    assert reason in err


def test_a_flood_of_asserts_is_one_finding_and_hides_nothing():
    flood = "".join(
        f"Loss.cu:250: block: [{n},0,0], thread: [{n % 32},0,0] Assertion `t >= 0 && t < n_classes` failed.\n"
        for n in range(40_000)
    )
    [finding] = torchmend.explain(
        flood + FRAMES + "RuntimeError: CUDA error: device-side assert triggered\n"
    ).findings
    assert (finding.cause, finding.location.line, finding.frame.line) == ("label-out-of-range", 1, 41)


def test_a_failure_inside_one_huge_line():
    bars = "step 1 ok " * 300_000
    assert only(torchmend.explain(bars + "RuntimeError: CUDA out of memory. " + bars)) == (
        "gpu-out-of-memory",
        1,
    )
