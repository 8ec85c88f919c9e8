"""Secrets stay out of every report, and the text of training code stays as it is."""

import json
import os
import shlex
import subprocess
import textwrap
from pathlib import Path

import pytest
import real_installs
from hypothesis import given
from hypothesis import strategies as st
from secret_samples import KEYS, LOOK_ALIKES, OF_A_KEY, OF_A_PASSWORD, PASSWORDS, TOKENS, drawn

import torchmend
from torchmend.causes import catalogue
from torchmend.model import secrets, shell
from torchmend.model.findings import Help
from torchmend.model.secrets import hide, hide_across, hide_in
from torchmend.model.text import shorten

FAILURE = (
    'Traceback (most recent call last):\n  File "train.py", line 12, in <module>\n    {}\nValueError: {}\n'
)
FORMATS = ["text", "json", "markdown"]


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})


def shows(text, secret):
    """Whether any six characters of it are left."""
    return any(secret[at : at + 6] in text for at in range(len(secret) - 5))


@pytest.mark.parametrize(
    ("forms", "values"), [(OF_A_PASSWORD, PASSWORDS), (OF_A_KEY, KEYS), (["401 for {} at last"], TOKENS)]
)
def test_each_form_loses_its_secret_once(forms, values):
    for form in forms:
        for value in values:
            hidden = hide(form.format(value))
            assert not shows(hidden, value)
            assert hidden[:4] == form.format("<secret>")[:4]
            assert hide(hidden) == hidden


def test_what_stands_around_a_secret_stays():
    for form in (*OF_A_PASSWORD, *OF_A_KEY):
        if "Cookie" not in form and "Credential" not in form:  # whose whole value goes
            assert hide(form.format(KEYS[0])) == form.format("<secret>")


def test_training_text_and_the_catalogues_logs_are_unchanged():
    logs = [log for cause in catalogue.all_causes().values() for log in cause.seen]
    assert [text for text in (*LOOK_ALIKES, *logs) if hide(text) != text] == []


@pytest.mark.parametrize("joint", ["\n", "\\n", "\n[rank0]: ", " "])
@pytest.mark.parametrize("kept", [slice(None), slice(4), slice(1, None)], ids=["whole", "no end", "no start"])
def test_a_private_key_goes_and_its_lines_stay(joint, kept):
    body = [drawn(64), drawn(64), drawn(64), drawn(10) + "=="]
    lines = ["-----BEGIN RSA PRIVATE KEY-----", *body, "-----END RSA PRIVATE KEY-----"][kept]
    text = joint.join(lines) + "\nRuntimeError: CUDA error: out of memory"
    hidden = hide(text)
    assert not any(shows(hidden, line) for line in body[:3])
    assert (hidden.count("\n"), hidden[-20:]) == (text.count("\n"), text[-20:])


@pytest.mark.parametrize(
    ("form", "value"),
    [
        ('Client(key="{}")', "hunter22"),
        ('Client(key="{}")', "correct-horse-battery"),
        ('load(token="{}")', "letmein"),
        ("password={}", "pa(ss)word99"),
        ("password: {}", "correct horse battery"),
        ("password: {}", "dGVzdA=="),
        ("['env', 'PGPASSWORD={}', 'psql']", "two words"),
        ("get(url, cookies={})", "{'sid': 'abc'}"),
    ],
)
def test_a_secret_that_a_person_chose_goes_too(form, value):
    assert hide(form.format(value)) == form.format("<secret>")


def test_a_named_secret_is_also_hidden_where_it_stands_alone():
    assert hide(f"--token {KEYS[2]}\n401 for {KEYS[2]}") == "--token <secret>\n401 for <secret>"


def test_the_values_of_variables_are_known_by_their_names():
    environment = {
        "SERVICE_PASSWORD": "swordfish",
        "PIP_INDEX_URL": "https://me:hunter22@example.org/simple",
        "PGPASSWORD": "postgres",
        "HOME": "/home/postgres",
        "PWD": "/data/project",
        "TOKENIZERS_PARALLELISM": "false",
        "HF_TOKEN_PATH": "/data/token",
    }
    found = secrets.values_in(environment, ["train.py", "--password", "two words", "--lr", "0.000001"])
    assert found == ["swordfish", "hunter22", "two words"]


def test_one_line_of_a_long_log_is_enough():
    lines = [f"step {step} tokens/s: {step * 7}\n" for step in range(3000)]
    lines[1500] = f"retry with --token {KEYS[0]}\n"
    assert hide_across(lines) == [*lines[:1500], "retry with --token <secret>\n", *lines[1501:]]


def test_no_cut_leaves_a_piece_of_a_secret():
    for text in (f"git clone https://me:{KEYS[0]}@example.org/a/b/c", f"401 for {TOKENS[0]} at last"):
        cuts = [shorten(text, limit) for limit in range(5, len(text))]
        assert not any(shows(cut, KEYS[0]) or shows(cut, TOKENS[0]) for cut in cuts)


def test_a_secret_that_a_terminal_has_wrapped_goes_whole():
    line = f'model = load("organisation/model", revision="main", token="{TOKENS[0]}", fast=True)'
    for width in range(66, 96):
        assert not shows(hide(f"{line[:width]}\n{line[width:]}").replace("\n", ""), TOKENS[0])


@given(
    st.lists(st.sampled_from([*"\"'=: \n@\\", "token", "--secret", "://", "\x1b[0m", "\udc80", "İ", KEYS[2]]))
)
def test_any_text_keeps_its_lines(pieces):
    text = "".join(pieces)
    assert hide(text).count("\n") == text.count("\n")
    assert len(hide_across(pieces)) == len(pieces)


def test_the_words_of_a_command_are_judged_together():
    words = ["train.py", "--password", "abc", "--tokenizer", "gpt2", "--token", "--fast"]
    assert hide_in({"command": words})["command"] == [*words[:2], "<secret>", *words[3:]]


def test_a_command_to_paste_says_what_to_put_back():
    words = ["python", "train.py", "--password=a b", "--token", KEYS[0], "https://me:hunter2@example.org"]
    step = Help("run it", shell.command(*words))
    assert shlex.split(step.command)[2:] == [
        "--password=SECRET",
        "--token",
        "SECRET",
        "https://me:SECRET@example.org",
    ]
    assert step.text == "run it; put your own value in place of `SECRET`"
    assert Help(step.text, step.action) == step and "hunter2" not in repr(step)


@pytest.mark.parametrize("form", FORMATS)
def test_no_format_shows_a_secret_of_a_log(cli, tmp_path, monkeypatch, form):
    monkeypatch.setenv("STORE_PASSWORD", "swordfish")
    code = f'load("org/model", token="{TOKENS[0]}", key="{KEYS[2]}", max_new_tokens=512)'
    (log := tmp_path / "train.log").write_text(
        FAILURE.format(code, f"swordfish was refused: ?a=1&sig={KEYS[0]}")
    )
    status, out, _ = cli("explain", log, "--format", form)
    assert (status, "max_new_tokens=512" in out, "was refused" in out) == (1, True, True)
    assert not any(shows(out, secret) for secret in (TOKENS[0], KEYS[0], KEYS[2], "swordfish"))


def test_the_python_api_gives_none_either():
    report = torchmend.explain(FAILURE.format(f"login(token='{KEYS[0]}')", f"MYSQL_PWD={KEYS[1]}"))
    assert report.findings[0].frame.code == "login(token='<secret>')"
    assert not shows(repr(report), KEYS[1])


def test_an_error_message_hides_what_was_typed(cli):
    status, _, err = cli("explain", f"https://example.org/train.log?X-Amz-Signature={KEYS[1]}")
    assert (status, "X-Amz-Signature=<secret> does not exist" in err) == (2, True)


def test_markdown_keeps_a_commit_and_hides_a_bare_key(cli, tmp_path):
    commit = drawn(40, "0123456789abcdef")
    (log := tmp_path / "train.log").write_text(f"ValueError: commit {commit} refused {KEYS[1]}")
    assert f"commit {commit} refused <secret>" in cli("explain", log, "--format", "markdown")[1]


@pytest.mark.installs
def test_the_rules_give_the_same_on_python_3_6():

    root = os.environ.get("TORCHMEND_INSTALLS") or pytest.skip("set TORCHMEND_INSTALLS")
    folder = real_installs.install(root, "t17", os.environ) or pytest.skip("its Python is not here")
    texts = [*(form.format(KEYS[0]) for form in (*OF_A_PASSWORD, *OF_A_KEY)), *TOKENS, *LOOK_ALIKES]
    program = """
        import json, sys
        sys.path.insert(0, sys.argv[1])
        import secrets
        print(json.dumps([secrets.hide(text) for text in json.load(sys.stdin)]))
    """
    words = [folder / "bin/python", "-B", "-c", textwrap.dedent(program), Path(secrets.__file__).parents[1]]
    done = subprocess.run(words, input=json.dumps(texts), capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == [hide(text) for text in texts]
