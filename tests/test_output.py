"""The three formats, the exit status, and text from a log staying text."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from dresses import progress
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

import torchmend
from torchmend.model import shell
from torchmend.model.text import printable
from torchmend.report import as_markdown
from torchmend.report.terminal import Terminal, table

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "torchmend"]


@pytest.mark.parametrize("options", ["", "--lang zh", "--format json", "--format markdown"])
def test_the_example(cli, snapshot, monkeypatch, options):
    monkeypatch.chdir(ROOT)
    status, out, err = cli("explain", "examples/train.log", *options.split())
    assert (status, err) == (1, "")
    assert "gpu-newer-than-torch" in out
    assert out.replace(torchmend.__version__, "VERSION") == snapshot


@pytest.mark.parametrize(("name", "language"), [("README.md", "en"), ("README.zh.md", "zh")])
def test_the_readme_shows_the_real_output(cli, monkeypatch, name, language):
    monkeypatch.chdir(ROOT)
    shown = (ROOT / name).read_text(encoding="utf-8").split("```text\n")[-1].split("```")[0]
    assert set(shown.splitlines()) - {"  ..."} <= set(
        cli("explain", "examples/train.log", "--lang", language)[1].splitlines()
    )


def test_a_healthy_log_has_status_0_and_null_facts(cli, tmp_path):
    (log := tmp_path / "ok.log").write_text(progress(5))
    status, out, _ = cli("explain", log, "--format", "json")
    data = json.loads(out)
    assert (status, data["schema"], data["findings"]) == (0, 1, [])
    assert [data["facts"][name] for name in ("gpus", "driver", "python", "torch", "torch_cuda", "nvcc")] == [
        None
    ] * 6


@pytest.mark.parametrize(
    "option",
    [
        ("--gpu", "0xV100"),
        ("--gpu", " "),
        ("--driver", "latest"),
        ("--python-version", "3"),
        ("--torch", "2.1; rm x"),
    ],
)
def test_a_bad_option_is_named(cli, option):
    status, out, err = cli("explain", ROOT / "examples" / "train.log", *option)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert option[0] in err


def test_causes_lists_shows_and_suggests(cli):
    listed = json.loads(cli("causes", "--format", "json")[1])["causes"]
    assert all(page["id"] in cli("causes")[1] for page in listed[:: len(listed) - 1])
    assert "How to fix it" in cli("causes", "nccl-p2p")[1]
    assert cli("causes", "gpu-bussy")[::2] == (
        2,
        "torchmend: no cause is called `gpu-bussy`; the nearest: gpu-busy\n",
    )


HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e <img src=x> [link](http://x.test) ``` `a` **b** $(touch x)"


@pytest.mark.parametrize("form", ["text", "json", "markdown"])
def test_no_escape_reaches_the_terminal(cli, tmp_path, form):
    (log := tmp_path / "a\x1b[2J\u202e.log").write_text(
        f'  File "{HOSTILE}.py", line 1, in f\n    {HOSTILE}\nValueError: {HOSTILE}', encoding="utf-8"
    )
    assert cli("explain", log, "--format", form)[1].replace("\n", "").isprintable()


def test_no_markup_reaches_a_bug_tracker():
    log = f'  File "{HOSTILE}.py", line 1, in f\n    x.item() {HOSTILE}\nRuntimeError: CUDA error: device-side assert triggered {HOSTILE}'
    tokens = MarkdownIt().parse(
        as_markdown.render(torchmend.explain(log, name=HOSTILE, gpus=HOSTILE[25:70]), "en")
    )
    kinds = {part.type for token in tokens for part in (token, *(token.children or ()))}
    assert not kinds & {"html_inline", "html_block", "link_open", "image", "em_open"}


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("/home/lixia/data/a.png", "lixia"),
        ("/public/home/lixia/data", "lixia"),
        ("C:\\Users\\Li Xia\\data", "Xia"),
        ("/Users/lixia/data", "lixia"),
        ("hf_" + "aB3" * 11, "aB3aB3"),
        ("https://lixia:hunter22@git.example.org/x", "hunter22"),
        ("http://store.lab.example.org/x?token=abcd1234", "abcd1234"),
        ("http://store.lab.example.org/x", "example.org"),
        ("WANDB_API_KEY=" + "0f" * 20, "0f0f"),
        ("peer [10.20.30.40]:4011", "10.20"),
        ("on dgx-lab-07\n  host      : dgx-lab-07", "dgx-lab"),
        ("for lixia\n(env) lixia@dgx3:~/job$ python a.py", "lixia"),
    ],
)
def test_markdown_hides_private_names(text, secret):
    report = torchmend.explain(f"OSError: cannot open {text}", name="/home/lixia/train.log")
    markdown = as_markdown.render(report, "en")
    assert "cannot open" in markdown
    assert secret not in markdown


@given(st.text(max_size=20))
def test_a_quoted_word_stays_one_word(word):
    assert shlex.split(shell.command("echo", word)) == ["echo", printable(word)]


def test_chinese_wraps_by_its_width():
    lines = list(Terminal(40).labelled("help: ", "显卡的显存不足，请减小批量 batch size 后重试" * 4))
    assert len(lines) > 3
    assert max(map(cell_len, lines)) <= 40


def test_a_table_aligns_chinese_and_takes_no_markup():
    rows = [["显卡", "峰值"], ["[red]T4[/red] :smile:", "1"], ["e\u0301", "22"]]
    assert table(rows, left=0) == [
        "显卡                   峰值",
        "[red]T4[/red] :smile:     1",
        "e\u0301                        22",
    ]


def test_a_table_without_rows_has_no_lines():
    assert table([], left=0) == []


def test_a_process_with_an_ascii_console_and_no_torch():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "explain", "--lang", "zh", "--format", "json"],
        input="显存不足 RuntimeError: CUDA out of memory".encode(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert (run.returncode, json.loads(run.stdout)["findings"][0]["cause"]) == (1, "gpu-out-of-memory")
    assert not {line.split()[-1] for line in run.stderr.decode().splitlines()} & {
        "torch",
        "numpy",
        "packaging",
        "charset_normalizer",
        "rich.console",
    }


def test_a_long_input_shows_progress_on_a_terminal(cli, tmp_path, monkeypatch):
    (log := tmp_path / "long.log").write_text(progress(1000) * 160)
    assert cli("explain", log)[2] == ""
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr("torchmend.cli.progress._ON_A_TERMINAL", 0)
    monkeypatch.setenv("TERM", "xterm")
    assert "reading: 16/" in cli("explain", log)[2]
