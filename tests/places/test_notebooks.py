"""Notebooks are read, edited and rehearsed as source, and a place in one is a cell and a line."""

import json
import os
import subprocess
import sys

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from notebook_kit import OLD, notebook, sources, write

import torchmend
from torchmend.model import magics
from torchmend.model import notebook as model
from torchmend.model.syntax import syntax_tree_if_valid

NEW = {"torch": "2.13.0", "packages": ["numpy==2.4"], "gpus": "T4"}


def places(report):
    return {one["details"].get("name"): one["location"] for one in report["findings"] if one["location"]}


@pytest.mark.parametrize(
    "source",
    [
        "!ls -l | head\nx = 1",
        "if True:\n    !echo a \\\n  b\n    %cd ..\nelse:\n    files = !ls",
        "a, b = %env HOME\n%time x = f(1,\n  2)",
        "x = (1\n% 2)\ny = (1\n!= 2)\nz = 1 \\\n% 2",
        'text = """\n!not a command\n%nor this\n"""\n!this is',
        "# it's a comment (\n!echo",
        "torch.nn?\n??len",
        "pip install torch",
        "\n%%capture\n!pip install x\nimport x",
        "%%writefile a.txt\nany (text",
    ],
)
def test_magics_become_python_line_for_line_and_come_back(source):
    python = magics.as_python(source)
    assert syntax_tree_if_valid("\n".join(python)) is not None
    assert "\n".join(map(magics.as_written, python)) == source


def test_what_only_looks_like_a_magic_stays():
    for source in ("x = (1\n% 2)", 's = """\n!a\n"""', "ls = [1]", "cd", "run(1)"):
        assert magics.as_python(source) == source.split("\n")


@settings(max_examples=150)
@given(st.lists(st.text("a =!%\\\"'(#)\n训", max_size=25), min_size=1, max_size=3), st.booleans())
def test_an_added_line_changes_nothing_else(cells, is_ascii):
    text = json.dumps(json.loads(notebook("x = 1", *cells)), ensure_ascii=is_ascii, indent=2)
    script = model.script_of(text)
    assert model.with_script(text, script) == text
    assert sources(model.with_script(text, script.replace("x = 1\n", "x = 2\nz\n", 1))) == [
        "x = 2\nz",
        *cells,
    ]


def test_check_names_the_cell_and_the_line(cli, tmp_path):
    write(tmp_path / "my work" / "train it.ipynb", *OLD)
    status, out, _ = cli("check", tmp_path, "--latest", "--format", "json")
    assert status == 1
    assert places(json.loads(out)) == {
        "torch._six.container_abcs": {"path": "my work/train it.ipynb", "cell": 3, "line": 3},
        "numpy.float": {"path": "my work/train it.ipynb", "cell": 5, "line": 5},
    }
    assert "--> my work/train it.ipynb:cell 3:3\n" in cli("check", tmp_path, "--latest")[1]


def test_a_demo_beside_a_training_script_stops_nothing(cli, tmp_path):
    write(tmp_path / "demo.ipynb", *OLD)
    (tmp_path / "train.py").write_text("import torch\n")
    status, out, _ = cli("check", tmp_path, "--latest", "--format", "json")
    assert (status, {one["severity"] for one in json.loads(out)["findings"]}) == (0, {"warning"})
    assert torchmend.plan(tmp_path, gpus="T4", python_version="3.11").plan.torch.startswith("2.")


def test_a_package_that_the_notebook_installs_is_not_missing(tmp_path):
    write(tmp_path / "a.ipynb", "%pip install opencv-python", "import cv2\nimport timm")
    found = torchmend.check(tmp_path, python=sys.executable).findings
    missing = {one.details["values"][0]: one for one in found if one.cause == "package-missing"}
    assert (missing["cv2"].severity, missing["timm"].severity) == ("warning", "error")
    assert str(missing["timm"].location) == "a.ipynb:cell 2:2"


def test_plan_takes_the_pins_of_install_lines(tmp_path):
    write(tmp_path / "a.ipynb", "import torch, einops", "!pip install torch==2.1.2 \\\n  einops==0.6.1")
    plan = torchmend.plan(tmp_path, gpus="T4", python_version="3.10").plan
    (einops,) = (one for one in plan.packages if one.name == "einops")
    assert (plan.torch, einops.requirement, str(einops.location)) == (
        "2.1.2",
        "einops==0.6.1",
        "a.ipynb:cell 2:1",
    )


def _as_colab(text):
    return json.dumps(json.loads(text), separators=(",", ":")).replace("<", "\\u003c")


def _as_one_string(text):
    saved = json.loads(text)
    for cell in saved["cells"]:
        cell["source"] = "".join(cell["source"])
    return json.dumps(saved, indent="\t", ensure_ascii=False)


SAVINGS = {
    "jupyter": lambda text: text,
    "compact": _as_colab,
    "strings": _as_one_string,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "returns": lambda text: text.replace('\\n"', '\\r\\n"').replace("bash\\r", "bash"),
}


@pytest.mark.parametrize("saved", SAVINGS.values(), ids=list(SAVINGS))
def test_fix_changes_only_its_lines_and_is_undone(tmp_path, saved):
    before = saved(notebook(*OLD))
    (path := tmp_path / "train.ipynb").write_bytes(before.encode())
    report = torchmend.fix(tmp_path, apply=True, **NEW)
    assert sorted(str(one.location) for one in report.made) == [
        "train.ipynb:cell 3:3",
        "train.ipynb:cell 5:5",
    ]
    expected = before.replace("astype(np.float)", "astype(float)")
    expected = expected.replace(
        "from torch._six import container_abcs", "from collections import abc as container_abcs"
    )
    assert path.read_bytes() == expected.encode()
    torchmend.undo(tmp_path)
    assert path.read_bytes() == before.encode()


def test_an_import_that_an_edit_needs_goes_below_a_cell_magic(tmp_path):
    path = write(tmp_path / "a.ipynb", "%%bash\nls", "", "%%time\nimport torch._six\nx = torch._six.inf")
    torchmend.fix(tmp_path, apply=True, **NEW)
    *others, last = sources(path.read_text())
    assert others == ["%%bash\nls", ""] and last.startswith("%%time\n") and "_six" not in last


def test_an_old_format_is_read_and_left_to_the_user(tmp_path):
    old = nbformat.writes(nbformat.reads(notebook(*OLD), 4), version=3)
    (path := tmp_path / "a.ipynb").write_text(old, encoding="utf-8")
    report = torchmend.fix(tmp_path, apply=True, **NEW)
    assert (report.made, len(report.by_hand), path.read_text(encoding="utf-8")) == ((), 2, old)


@pytest.mark.parametrize(
    "text", ["", "{", "[]", '{"nbformat": 4}', '{"nbformat": 4, "cells": [3], "metadata": {}}']
)
def test_a_check_that_read_nothing_is_no_pass(cli, tmp_path, text):
    (tmp_path / "a.ipynb").write_text(text)
    (tmp_path / "README.md").write_text("# A project")
    status, out, _ = cli("check", tmp_path, "--latest")
    assert status == 2
    assert "`a.ipynb` was not read: it is no Jupyter notebook" in out
    assert "the project was not checked" in out and "ok" not in out.split()


def test_a_missing_notebook_and_run_are_refused(cli, tmp_path):
    status, _, err = cli("rehearse", "--gpu", "T4", "--", tmp_path / "a.ipynb")
    assert status == 2 and "does not exist" in err
    status, _, err = cli("run", "--", write(tmp_path / "a.ipynb", "x = 1"))
    assert status == 2 and "jupyter execute" in err


def _torchmend(folder, *words):
    pytest.importorskip("torch")
    env = os.environ | {"XDG_CACHE_HOME": str(folder.parent / "cache")}
    command = [sys.executable, "-m", "torchmend", words[0], "--gpu", "T4", "--python", sys.executable]
    report = folder.parent / "report.json"
    done = subprocess.run(
        [*command, "--report", report, *words[1:]], cwd=folder, env=env, capture_output=True, text=True
    )
    return done, json.loads(report.read_text())


@pytest.mark.slow
def test_rehearse_fails_at_the_cell(tmp_path):
    cells = [
        "import torch\n\ndef loss(x):\n    return x.cuda() + torch.ones(2)",
        "%weird\n!pip install x\nloss(torch.ones(2))",
    ]
    write(tmp_path / "work" / "sub" / "a.ipynb", *cells)
    done, report = _torchmend(tmp_path / "work", "rehearse", "--", "sub/a.ipynb")
    first = report["findings"][0]
    assert (done.returncode, first["cause"]) == (1, "tensors-on-different-devices")
    assert first["location"] == {"path": "sub/a.ipynb", "cell": 1, "line": 4}
    assert 'a.ipynb", cell 2, line 3' in done.stderr
    assert "`pip install x`" in " ".join(report["notes"]) and "`%weird`" in " ".join(report["notes"])


@pytest.mark.slow
def test_mend_takes_a_notebook_to_a_step(tmp_path):
    path = write(tmp_path / "work" / "train.ipynb", *OLD)
    done, report = _torchmend(path.parent, "mend", "--apply", "--", "train.ipynb")
    assert (done.returncode, report["mend"]["outcome"], report["rehearsal"]["steps"]) == (0, "runs", 3), (
        done.stderr
    )
    assert "at train.ipynb:cell 3:3: `ModuleNotFoundError" in done.stderr
    assert "train.ipynb:cell 3:3" in report["mend"]["actions"][0]["text"]
    assert "astype(float)" in sources(path.read_text(encoding="utf-8"))[4]
    assert not (path.parent / "made.txt").exists()
