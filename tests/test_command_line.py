"""Help, completion and wrong command lines, for every command."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from rich.cells import cell_len

from torchmend.cli import torchmend
from torchmend.knowledge.cuda import cards

CONTEXT = click.Context(torchmend)
COMMANDS = torchmend.list_commands(CONTEXT)


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("name", COMMANDS)
def test_help_fits_80_columns(cli, name, language):
    status, out, _ = cli(name, "--lang", language, "--help")
    prose = [line for line in out.splitlines() if not line.startswith("  torchmend ")]
    assert status == 0
    assert max(map(cell_len, prose)) <= 80


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse(cli, name):
    examples = cli(name, "--help")[1].split("Examples:\n")[1].split("\n\n")[0].splitlines()
    assert any(f"torchmend {name}" in example for example in examples)
    for example in examples:
        chosen, *words = shlex.split(example.rpartition("torchmend ")[2].partition(" > ")[0])
        torchmend.get_command(CONTEXT, chosen).make_context(chosen, words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["explian", "x.log"], "try `torchmend explain`"),
        (["CHECK"], "try `torchmend check`"),
        (["doctor"], "try `torchmend check`"),
        (["help"], "try `torchmend --help`"),
        ([__file__], "try `torchmend explain "),
        (["\x1b[2Jxyzzy"], "the commands: mend, explain, check"),
        (["explain", "--gpus", "T4"], "the nearest: --gpu"),
        (["explain", "--format", "xml"], "one of: text, json, markdown"),
        (["explain", "--gpu"], "'--gpu' requires an argument"),
        (["runtime"], "`--into` is required"),
        (["explian", "--lang", "zh"], "没有名为 `explian` 的命令"),
    ],
)
def test_a_wrong_command_line_suggests_the_right_one(cli, words, message):
    status, out, err = cli(*words)
    assert (status, out) == (2, "")
    assert message in err
    assert "\x1b" not in err


def test_the_language_may_come_before_the_command(cli):
    assert cli("--lang", "zh", "causes") == cli("causes", "--lang", "zh")


def completions(line):
    """What bash offers after `line`, through the script that users install."""
    script = (
        'eval "$(_TORCHMEND_COMPLETE=bash_source torchmend)"; compopt() { echo "$2"; }; '
        "COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _torchmend_completion torchmend; "
        'printf "%s\\n" "${COMPREPLY[@]}"'
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    words = ["bash", "-c", script, "bash", line]
    return subprocess.check_output(words, env={**os.environ, "PATH": path}, text=True).split()


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("torchmend ex", ["explain"]),
        ("torchmend explain --for", ["--format"]),
        ("torchmend explain tr", ["default"]),  # bash's own completion of file names
        ("torchmend causes gpu-n", ["gpu-newer-than-torch"]),
        ("torchmend check --gpu rtx-309", ["RTX-3090", "RTX-3090-Ti"]),
    ],
)
def test_bash_completes(line, offered):
    assert completions(line) == offered


def test_a_card_is_known_by_its_completed_name():
    for card in cards.all_cards():
        assert cards.identify(card.name.replace(" ", "-")).capability == card.capability
