import os
import shutil
import subprocess
from pathlib import Path

import pytest

from torchmend.model.edits import Edit
from torchmend.model.errors import InputError
from torchmend.remedies.edits import apply_edits, unified_diff
from torchmend.remedies.rewrite import rewrite
from torchmend.remedies.undo import apply_with_undo

EDITS = [
    Edit("train.py", "# 训练\r\nx = 1\r\ny = 2".encode("gbk"), "# 训练\r\nx = 3\r\ny = 2".encode("gbk")),
    Edit("new folder/deep/模型.py", None, b"a = 1\rb = 2\x0c\n"),
    Edit("old.py", b"gone\n", None),
]


def contents(root):
    return {
        path.relative_to(root).as_posix(): path.is_file() and path.read_bytes() for path in root.rglob("*")
    }


@pytest.fixture
def root(tmp_path):
    for edit in EDITS:
        if edit.before is not None:
            (tmp_path / edit.path).write_bytes(edit.before)
    return tmp_path


def test_a_diff_is_in_unified_form():
    assert unified_diff([Edit("a.py", b"x\ny", b"x\nz\n"), Edit("same.py", b"x", b"x")]) == (
        b"--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n x\n-y\n\\ No newline at end of file\n+z\n"
    )


def test_edits_are_made_once_and_keep_modes(root):
    (root / "train.py").chmod(0o750)
    mode = (root / "train.py").stat().st_mode
    assert apply_with_undo(root, EDITS) == ".torchmend/undo-1.patch"
    after = contents(root)
    assert [after.get(edit.path) for edit in EDITS] == [edit.after for edit in EDITS]
    assert (root / "train.py").stat().st_mode == mode
    assert apply_with_undo(root, EDITS) is None
    assert contents(root) == after
    assert apply_with_undo(root, [edit.reversed() for edit in EDITS]) == ".torchmend/undo-2.patch"


@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "-p1", "--binary", "-i"]], ids=["git", "patch"])
def test_the_undo_patch_restores_every_byte(root, tool):
    if not shutil.which(tool[0]):
        pytest.skip(f"{tool[0]} is not installed")
    before = contents(root)
    undo = apply_with_undo(root, EDITS)
    subprocess.run([*tool, undo], cwd=root, check=True, capture_output=True)
    shutil.rmtree(root / ".torchmend")
    assert contents(root) == before


@pytest.mark.parametrize("failure", [PermissionError(13, "Permission denied"), KeyboardInterrupt()])
@pytest.mark.parametrize("failing_move", range(5))
def test_a_failure_at_any_step_leaves_nothing_changed(root, monkeypatch, failing_move, failure):
    before, replace, moves = contents(root), Path.replace, iter(range(100))

    def flaky(source, destination):
        if next(moves) == failing_move:
            raise failure
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(InputError if isinstance(failure, OSError) else KeyboardInterrupt):
        apply_with_undo(root, EDITS)
    assert contents(root) == before


def test_a_refusal_names_the_folder_that_refused(root, monkeypatch):
    def refuse(source, destination):
        raise PermissionError(13, "Permission denied", str(root / "locked/a.py"))

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(InputError, match="locked`: Permission denied"):
        apply_with_undo(root, EDITS)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Edit("old.py", None, b"ours"), "exists already"),
        (Edit("old.py", b"stale", b"ours"), "has changed since"),
        (Edit("missing.py", b"stale", b"ours"), "has changed since"),
        (Edit("../outside.py", None, b"ours"), "lies outside"),
        (Edit("old.py/inner.py", None, b"ours"), "cannot (read|write)"),
    ],
)
def test_one_bad_edit_stops_all(root, edit, message):
    before = contents(root)
    with pytest.raises(InputError, match=message):
        apply_edits(root, [*EDITS[:2], edit])
    assert contents(root) == before


@pytest.mark.skipif(os.name == "nt", reason="links need privileges on Windows")
def test_links_are_not_written_through(root, tmp_path_factory):
    (root / "away").symlink_to(tmp_path_factory.mktemp("away"))
    (root / "link.py").symlink_to("old.py")
    with pytest.raises(InputError, match="lies outside"):
        apply_edits(root, [Edit("away/x.py", None, b"x")])
    with pytest.raises(InputError, match="is a link"):
        apply_edits(root, [Edit("link.py", b"gone\n", b"x")])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_rewrite_keeps_encoding_and_line_ends(tmp_path, encoding, ending):
    text = "import numpy as np\nx = np.float  # 浮点\ny = 1"

    def change(text):
        return text.replace("np.float  # 浮点\n", "float  # 浮点数\nz = 0\n")

    (tmp_path / "a.py").write_bytes(text.replace("\n", ending).encode(encoding))
    assert rewrite(tmp_path, "a.py", change).after == change(text).replace("\n", ending).encode(encoding)


def test_a_rewrite_keeps_an_unknown_code_page_and_mixed_line_ends(tmp_path):
    (tmp_path / "a.py").write_bytes(b"#!/bin/python\n# coding: cp1251\na = 1  # \xff\r\nb = 2\n")
    edit = rewrite(tmp_path, "a.py", lambda text: text.replace("a = 1", "a = 3"))
    assert edit.after == b"#!/bin/python\n# coding: cp1251\na = 3  # \xff\r\nb = 2\n"
    with pytest.raises(InputError, match="cannot hold"):
        rewrite(tmp_path, "a.py", lambda text: text + "# 中\n")
    (tmp_path / "a.py").write_bytes(b"a = 1\0\0")
    with pytest.raises(InputError, match="no text that can be edited"):
        rewrite(tmp_path, "a.py", str.upper)
