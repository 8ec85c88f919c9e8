"""Each example goes from its log to the cure, by typing only what the last command printed."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from rich.cells import cell_len

from torchmend.cli import output
from torchmend.report.terminal import Terminal

EXAMPLES = Path(__file__).parent.parent / "examples"
# The cards stand in for `--here`; the commands taken; the cause once it is settled; the rehearsal's status.
WALKS = {
    "device-guard": ("2xV100", "explain explain fix fix rehearse", "missing-device-guard", 2),
    "arch-flag": ("T4", "explain explain fix fix rehearse", "extension-wrong-arch", 2),
    "chunk-sizes": ("2xV100", "explain explain fix fix rehearse", "batch-split-mismatch", 0),
    "mask-values": ("T4", "explain labels labels rehearse", "label-out-of-range", 0),
    "old-torch": ("RTX-4090", "explain explain plan fix fix rehearse", "gpu-newer-than-torch", 0),
}


@pytest.fixture
def enter(tmp_path, monkeypatch):
    def copy(name):
        monkeypatch.chdir(shutil.copytree(EXAMPLES / name, tmp_path / name))

    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(output, "terminal", lambda stream=None: Terminal(80, is_brief=True))
    return copy


def next_command(printed):
    _, step = printed.split("next: ")
    return re.search(r"^ +(torchmend .*)", step, re.MULTILINE)[1]


@pytest.mark.parametrize("name", WALKS)
def test_an_example_is_mended_by_following_the_output(cli, enter, name):
    pytest.importorskip("torch")
    cards, route, cause, last_status = WALKS[name]
    enter(name)
    blanks = {
        "--here": f"--gpu {cards}",
        "--gpu NAME": f"--gpu {cards}",
        "PATH --classes N": "masks --classes 2",
        "COMMAND": "python train.py masks_repaired",
    }
    line, causes = "torchmend explain train.log", []
    for expected in route.split():
        for blank, value in blanks.items():
            line = line.replace(blank, value)
        words = shlex.split(line)[1:]
        assert words[0] == expected, line
        status, out, err = cli(*words)
        causes += re.findall(r"^error\[(.*?)\]", out + err, re.MULTILINE)[:1]
        line = next_command(out + err)
    assert (causes[-1], status) == (cause, last_status), err
    assert line.startswith("torchmend run --guard -- python train.py")
    assert cli("check", ".", "--gpu", cards, "--format", "json")[1].count(f'"cause": "{cause}"') == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", WALKS)
def test_an_example_fails_its_rehearsal_as_shipped(cli, enter, name):
    pytest.importorskip("torch")
    cards, _, cause, _ = WALKS[name]
    enter(name)
    status, _, err = cli("rehearse", "--repo", ".", "--gpu", cards, "--", "python", "train.py")
    assert status == 1
    assert f"error[{'removed-torch-api' if name == 'old-torch' else cause}]" in err


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("name", WALKS)
def test_the_cause_and_the_next_command_fit_a_screen(cli, enter, name, language):
    enter(name)
    for more in ([], ["--repo", ".", "--gpu", WALKS[name][0]]):
        lines = cli("explain", "train.log", *more, "--lang", language)[1].splitlines()
        rows = [line for line in lines for _ in range(max(-(-cell_len(line) // 80), 1))]
        assert re.match(r"\w+\[[a-z-]+\]: ", rows[0])
        assert any(row.lstrip().startswith("torchmend ") for row in rows)
        assert len(rows) <= Terminal.height


def test_the_next_command_keeps_what_was_typed(cli, enter, tmp_path):
    enter("arch-flag")
    repo = Path.cwd().rename(tmp_path / "my $repo")
    typed = ["--gpu", "Tesla T4", "--driver", "580", "--lang", "zh"]
    out = cli("explain", repo / "train.log", "--repo", repo, *typed, "--format", "json")[1]
    assert shlex.split(json.loads(out)["next"]["command"]) == ["torchmend", "fix", str(repo), *typed]


def test_cards_from_the_log_reach_the_next_command(cli, enter):
    enter("chunk-sizes")
    Path("two.log").write_text("GPU 0: Tesla T4\nGPU 1: Tesla T4\n" + Path("train.log").read_text())
    assert 'torchmend fix . --unsafe --gpu "2xTesla T4"' in cli("explain", "two.log", "--repo", ".")[1]


def test_standard_input_is_not_asked_for_again(cli, enter, monkeypatch):
    enter("arch-flag")
    with Path("train.log").open() as log:
        monkeypatch.setattr(sys, "stdin", log)
        assert next_command(cli("explain")[1]) == "torchmend check ."


@pytest.mark.parametrize("command", [["run"], ["rehearse", "--gpu", "T4"]])
def test_a_report_file_has_the_next_step(cli, enter, command):
    enter("arch-flag")
    Path("fails.py").write_text("import cv2_of_no_one\n")
    cli(*command, "--report", "report.json", "--", sys.executable, "fails.py")
    report = json.loads(Path("report.json").read_text())
    assert report["findings"][0]["cause"] == "package-missing"
    assert report["next"]["text"]


def test_a_blank_that_was_not_filled_in_is_named(cli, enter):
    enter("arch-flag")
    assert "put your own command" in cli("rehearse", "--gpu", "T4", "--", "COMMAND")[2]
