"""`--format sarif`, and the pre-commit hook."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from notebook_kit import OLD, write

ROOT = Path(__file__).parents[2]
BROKEN = "import numpy as np\n\nx = np.float(1)\ny = np.float(2)\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "my code" / "train.ipynb", *OLD)
    (tmp_path / "my code" / "训练 [1].py").write_text(BROKEN)
    return tmp_path


def sarif(cli, *words):
    status, out, _ = cli(*words, "--format", "sarif")
    return status, json.loads(out)


def test_each_finding_is_a_result_at_its_file_and_line(cli, project):
    status, log = sarif(cli, "check", "my code", "--latest")
    (run,) = log["runs"]
    assert (status, log["version"], run["invocations"][0]["executionSuccessful"]) == (1, "2.1.0", True)
    found = {}
    for result in run["results"]:
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
        for one in (*result["locations"], *result["relatedLocations"]):
            place = one["physicalLocation"]
            found.setdefault(place["artifactLocation"]["uri"], []).append(place["region"]["startLine"])
    assert found.pop("my%20code/%E8%AE%AD%E7%BB%83%20%5B1%5D.py") == [3, 4]
    lines = (project / "my code" / "train.ipynb").read_text(encoding="utf-8").split("\n")
    quoted = sorted(lines[number - 1] for number in found.pop("my%20code/train.ipynb"))
    assert "torch._six" in quoted[0] and "astype(np.float)" in quoted[1] and not found


def test_an_edit_above_a_finding_keeps_its_fingerprint(cli, tmp_path):
    marks = []
    for lead in ("", "# one more line\n"):
        (tmp_path / "train.py").write_text(lead + BROKEN)
        marks += [
            one["partialFingerprints"]
            for one in sarif(cli, "check", tmp_path, "--latest")[1]["runs"][0]["results"]
        ]
    assert marks[0] == marks[1]


def test_a_check_that_read_nothing_did_not_succeed(cli, tmp_path):
    status, log = sarif(cli, "check", tmp_path, "--latest")
    assert (status, log["runs"][0]["invocations"][0]["executionSuccessful"]) == (2, False)


@pytest.mark.skipif(
    "TORCHMEND_SARIF_SCHEMA" not in os.environ, reason="needs OASIS's schema in $TORCHMEND_SARIF_SCHEMA"
)
@pytest.mark.parametrize(
    "words",
    [
        ["check", "my code", "--latest", "--lang", "zh"],
        ["check", ".", "--gpu", "2xV100"],
        ["check", str(ROOT / "examples" / "arch-flag"), "--gpu", "T4"],
        ["explain", str(ROOT / "examples" / "train.log")],
        ["fix", ".", "--torch", "2.13.0"],
        ["fix", ".", "--undo"],
        ["plan", "--gpu", "T4"],
        ["labels", str(ROOT / "examples" / "mask-values" / "masks"), "--classes", "2"],
    ],
)
def test_it_is_valid_by_the_official_schema(cli, project, words):
    schema = json.loads(Path(os.environ["TORCHMEND_SARIF_SCHEMA"]).read_bytes())
    jsonschema.validate(sarif(cli, *words)[1], schema, format_checker=jsonschema.FormatChecker())


def test_the_hook_fails_old_code_and_passes_it_once_fixed(cli, project):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    words = shlex.split(hook["entry"])[1:]
    assert re.search(hook["files"], "a/train.ipynb") and not re.search(hook["files"], "README.md")
    status, out, _ = cli(*words)
    assert status == 1
    (command,) = set(re.findall(r"torchmend (fix .*)", out))
    cli(*shlex.split(command), "--apply")
    assert cli(*words)[0] == 0


def test_a_saved_log_replaces_only_one_of_its_own(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved = tmp_path / "found.sarif"
    words = ["run", "--format", "sarif", "--report", saved, "--", sys.executable, "-c", "import no_such"]
    for _ in range(2):
        assert cli(*words)[0] == 1
        result = json.loads(saved.read_bytes())["runs"][0]["results"][0]
        assert "no_such" in result["message"]["text"] and result["locations"]
    foreign = saved.read_text().replace('"name": "torchmend"', '"name": "another"')
    saved.write_text(foreign)
    assert cli(*words)[0] == 2 and saved.read_text() == foreign
