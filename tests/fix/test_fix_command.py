"""`torchmend fix` as a user meets it."""

import json
import os
import platform
import sys
from pathlib import Path

import pytest
from fix_harness import assert_parses, contents, fix_for, mended, target, write
from hypothesis import given, settings
from hypothesis import strategies as st
from old_extension import OLD_EXTENSION
from old_programs import PROGRAMS

import torchmend
from torchmend.causes.cause import rule
from torchmend.evidence.repo.project import read_project
from torchmend.model.edits import Change
from torchmend.model.findings import Location
from torchmend.model.plan import PlanOptions
from torchmend.model.source import Splice
from torchmend.planning.planner import plan_for

TRAIN = "import torch\nfrom torch._six import inf  # 无穷\nstate = torch.load(path)\n"
FIXED = TRAIN.replace("torch._six", "math")


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    path = tmp_path_factory.mktemp("machine") / "machine.json"
    path.write_text(torchmend.snapshot(python=sys.executable, gpus="A100", driver="580.1"), encoding="utf-8")
    return path


@pytest.fixture
def fix(cli, tmp_path, machine):
    write(tmp_path, {"train.py": TRAIN})
    return lambda *options, torch="2.14.1": cli(
        "fix", tmp_path, "--machine", machine, "--torch", torch, *options
    )


def test_the_diff_is_alone_on_standard_output_and_nothing_is_written(fix, tmp_path):
    status, diff, notes = fix()
    assert (status, contents(tmp_path)) == (0, {"train.py": TRAIN.encode()})
    assert [line for line in diff.splitlines() if line[0] in "+-"] == [
        "--- a/train.py",
        "+++ b/train.py",
        "-from torch._six import inf  # 无穷",
        "+from math import inf  # 无穷",
    ]
    assert "only with `--unsafe`:\n  - replace `torch.load(f)`" in notes
    assert "can run any code" in notes


def test_unsafe_makes_the_rest_and_still_says_why(fix, tmp_path):
    _, out, notes = fix("--apply", "--unsafe")
    assert (out, "can run any code" in notes) == ("", True)
    assert (tmp_path / "train.py").read_text("utf-8") == FIXED.replace("(path)", "(path, weights_only=False)")
    assert fix("--apply", "--unsafe")[2] == "nothing to change\n"


def test_the_target_decides_what_changes(fix, tmp_path):
    assert fix(torch="1.13.1") == (0, "", "nothing to change\n")
    write(tmp_path, {"train.py": "import numpy as np\nnp.NaN\nfrom torchvision.transforms import Scale\n"})
    assert fix("--package", "numpy==1.26", torch="1.10.2")[1] == ""
    assert "+np.nan" in fix("--package", "NumPy==2.0", torch="1.10.2")[1]
    assert "Resize as Scale" in fix(torch="1.11.0")[1]


def test_a_torch_too_new_for_this_python_stands_for_a_new_environment(cli, tmp_path, machine):
    old = json.loads(machine.read_text("utf-8"))
    text = json.dumps(old).replace(f'"{platform.python_version()}"', '"3.7.9"')
    write(
        tmp_path, {"old.snapshot": text, "a.py": "import numpy\nfrom collections import Sized\nnumpy.Inf\n"}
    )
    options = ["--machine", tmp_path / "old.snapshot", "--torch", "2.14.1", "--format", "json"]
    data = json.loads(cli("fix", tmp_path, *options)[1])
    assert (data["facts"]["python"], len(data["changes"])) == ("3.10", 2)


def test_a_terminal_gets_no_escapes_or_secrets_from_the_source(fix, tmp_path, monkeypatch):
    source = 'from torch._six import inf  # \x1b[2J\nlogin("hf_abcdefghijklmnop")  # \x9b\x07\b\u202e\n'
    write(tmp_path, {"train.py" if os.name == "nt" else "\x1b]0;title\x07\x9b.py": source})
    assert set(source.splitlines()) <= {line[1:] for line in fix()[1].splitlines()}
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "+from math import inf  #  [2J\n" in fix()[1]
    for options in ([], ["--format", "json"], ["--format", "markdown"], ["--apply"], ["--undo"]):
        shown = "".join(fix(*options)[1:])
        assert shown.replace("\n", "").isprintable() and "hf_abcdefghijklmnop" not in shown


def test_a_package_of_unknown_release_is_named(fix, tmp_path):
    write(tmp_path, {"train.py": "import mmcv.runner\n"})
    assert "the release of mmcv is unknown" in fix()[2]


def test_an_error_that_remains_is_status_1_and_is_placed_in_the_file_as_saved(fix, tmp_path):
    write(tmp_path, {"train.py": "from torch._six import inf, nan, queue\nimport torch.legacy\n"})
    for options, line in (([], 2), (["--apply"], 4)):
        status, out, _ = fix("--format", "json", *options)
        data = json.loads(out)
        assert (status, data["files"], data["facts"]["torch"]) == (1, ["train.py"], "2.14.1")
        assert [one["location"]["line"] for one in data["findings"]] == [line]
        assert [(one["state"], one["location"]["line"]) for one in data["changes"]] == [
            *[("made", 1)] * 3,
            ("by-hand", line),
        ]


def test_markdown_holds_the_diff_and_the_reasons(fix):
    page = fix("--format", "markdown")[1]
    assert f"```diff\n{fix()[1]}```" in page
    assert "  - needs a look: " in page


def test_markdown_hides_the_secrets_in_the_lines_around_a_change(fix, tmp_path):
    write(tmp_path, {"train.py": f'login("hf_abcdefghijklmnop")\n{TRAIN}path = "/home/alice/a.pt"\n'})
    page = fix("--format", "markdown")[1]
    assert " login(" in page and "hf_abcdefghijklmnop" not in page
    assert ' path = "~/a.pt"' in page
    assert "hf_abcdefghijklmnop" in fix()[1]  # the patch must apply


@pytest.mark.parametrize("option", [["--ignore", "train.py"], ["--silence", "removed-torch-api:train.py"]])
def test_what_is_ignored_or_silenced_is_not_changed(fix, option):
    assert fix(*option) == (0, "", "nothing to change\n")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["--package", "numpy"], "such as numpy==2.1"),
        (["--package", "easydict==1"], "the packages: "),
        (["--driver", "new"], "such as 535.104.05"),
        (["--torch", "newest"], "such as 2.1.0+cu118"),
        (["--gpu", "RTX 9999"], "is called `RTX 9999`"),
        (["--python", "python"], "cannot go with --python"),
    ],
)
def test_a_bad_option_is_status_2(fix, tmp_path, option, message):
    status, out, error = fix("--apply", *option)
    assert (status, out, message in error, contents(tmp_path)) == (2, "", True, {"train.py": TRAIN.encode()})


def test_python_gets_the_same_report(tmp_path, machine):
    report = torchmend.fix(write(tmp_path, {"train.py": TRAIN}), machine=machine, torch="2.14.1", apply=True)
    assert (report.paths, report.undo, report.failed) == (("train.py",), ".torchmend/undo-1.patch", False)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "big5", "utf-16"])
def test_the_encoding_and_the_line_ends_are_kept(tmp_path, encoding, ending):
    def saved(text):
        return ("# 模型\n" + text.replace("无穷", "中文")).replace("\n", ending).encode(encoding)

    mended(tmp_path, {"train.py": saved(TRAIN)}, left=["removed-torch-api"])
    assert (tmp_path / "train.py").read_bytes() == saved(FIXED)


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links and file modes")
def test_a_link_stays_a_link_and_a_script_stays_executable(tmp_path):
    write(tmp_path, {"lib/a.py": "from torch._six import inf\n"})
    (tmp_path / "lib/a.py").chmod(0o755)
    (tmp_path / "b.py").symlink_to("lib/a.py")
    report = fix_for(tmp_path, target(), apply=True)
    assert (report.paths, report.by_hand, report.findings) == (("lib/a.py",), (), ())
    assert (tmp_path / "b.py").is_symlink()
    assert os.access(tmp_path / "lib/a.py", os.X_OK)


def test_a_failed_write_leaves_every_file_as_it_was(tmp_path, monkeypatch):
    before, replace = contents(write(tmp_path, OLD_EXTENSION)), Path.replace

    def failing(source, destination):
        if destination.name == "host.cpp":
            raise PermissionError(13, "Permission denied")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(torchmend.InputError, match="Permission denied; nothing was changed"):
        fix_for(tmp_path, target(), apply=True)
    assert (contents(tmp_path), (tmp_path / ".torchmend").exists()) == (before, False)


@pytest.mark.parametrize(("text", "message"), [("# again\n", "does not settle"), ("(", "would not parse")])
def test_a_faulty_fixer_changes_nothing(tmp_path, monkeypatch, text, message):
    def fixer(situation):
        if "(" not in situation.text("a.py"):
            yield Change(cause="x", location=Location("a.py", 1), what="", splices=(Splice(0, 0, text),))

    monkeypatch.setattr("torchmend.causes.catalogue.rules", lambda part: [rule()(fixer)] * (part == "fix"))
    with pytest.raises(torchmend.InputError, match=message):
        fix_for(write(tmp_path, {"a.py": "x = 1\n"}), target(), apply=True)
    assert contents(tmp_path) == {"a.py": b"x = 1\n"}


def test_a_plan_asks_of_fix_only_what_fix_does(tmp_path):
    files = {
        "a.py": "import torch\nfrom torch._six import inf\ntorch.solve(b, a)[0]\nx, lu = torch.solve(b, a)\ntorch.symeig(a)\n"
    }
    plan = plan_for(
        target("H100", torch=None, python="3.10"), read_project(write(tmp_path, files)), PlanOptions()
    )
    report = fix_for(tmp_path, target(torch=plan.torch), unsafe=True)
    for planned, changes, lines in (
        (plan.required_fixes, report.made, {2, 3, 5}),
        (plan.manual_fixes, report.by_hand, {4}),
    ):
        assert (
            {place.line for one in planned for place in one.locations}
            == {one.location.line for one in changes}
            == lines
        )
    assert [one.api for one in plan.required_fixes if "--unsafe" in one.text] == ["torch.symeig"]
    assert plan.manual_fixes[0].text.startswith("by hand, ")


_SOURCES = [*OLD_EXTENSION.items(), *(("a.py", program.text) for program in PROGRAMS.values())]


@settings(max_examples=int(os.environ.get("TORCHMEND_ROUNDS", 40)))
@given(
    st.sampled_from(_SOURCES),
    st.integers(0, 1500),
    st.integers(0, 40),
    st.sampled_from(["", "(", "'", "\n", "é", ",", "\\\n", " # x\n"]),
)
def test_a_damaged_file_settles_and_stays_as_readable_as_it_was(
    tmp_path_factory, source, start, length, filler
):
    name, text = source
    root = write(tmp_path_factory.mktemp("damaged"), {name: text})
    text = (root / name).read_text("utf-8")
    start %= len(text)
    text = text[:start] + filler + text[start + length :]
    (root / name).write_bytes(text.encode())
    fix_for(root, target(), unsafe=True, apply=True)
    assert fix_for(root, target(), unsafe=True).diff == b""
    try:
        assert_parses(name, text)
    except (AssertionError, SyntaxError):
        return
    assert_parses(name, (root / name).read_text("utf-8"))
