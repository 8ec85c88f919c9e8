import json
import shutil
import subprocess

import pytest

WRAPPER = "import top_pool\ndef run(x):\n    return top_pool.forward(x)[0], top_pool.backward(x, x)[0]\n"
ADDED = ["portable_corner_pools.py", "top_pool.py"]


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "my repo").mkdir()
    (tmp_path / "my repo" / "op.py").write_text(WRAPPER)
    return tmp_path / "my repo"


def python_files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.py")}


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
@pytest.mark.parametrize("inside_a_checkout", [False, True])
def test_the_diff_is_what_apply_writes_and_undo_removes(cli, repo, inside_a_checkout):
    if inside_a_checkout:
        subprocess.run(["git", "init", "-q", repo.parent], check=True)
    before = python_files(repo)
    status, diff, notes = cli("fix", repo, "--portable")
    assert (status, [path.name for path in repo.iterdir()]) == (0, ["op.py"])
    assert "called at op.py:3" in notes

    status, _, notes = cli("fix", repo, "--portable", "--apply")
    after = python_files(repo)
    assert (status, sorted(after)) == (0, ["op.py", *ADDED])
    assert f'torchmend fix "{repo}" --undo\n' in notes
    assert cli("fix", repo, "--portable", "--apply")[2].endswith("nothing to change\n")

    git_apply = ["git", "-c", "core.autocrlf=false", "-C", repo, "apply"]
    subprocess.run([*git_apply, ".torchmend/undo-1.patch"], check=True)
    assert python_files(repo) == before
    subprocess.run(git_apply, input=diff.encode(), check=True)
    assert python_files(repo) == after


def test_other_formats_carry_the_same_diff(cli, repo):
    diff = cli("fix", repo, "--portable")[1]
    data = json.loads(cli("fix", repo, "--portable", "--format", "json")[1])
    assert (data["files"], data["diff"], data["undo"]) == (ADDED, diff, None)
    assert diff in cli("fix", repo, "--portable", "--format", "markdown")[1]


def test_a_repository_without_extensions_is_told_so(cli, tmp_path):
    status, diff, notes = cli("fix", tmp_path, "--portable", "--apply")
    assert (status, diff, list(tmp_path.iterdir())) == (0, "", [])
    assert notes.startswith("found no extension that has")


def test_what_cannot_be_done_has_status_2(cli, repo):
    (repo / ADDED[0]).write_text("MINE = True\n")
    for args, message in [
        (["fix", repo / "op.py"], "is not a folder"),
        (["fix", repo / "op.py", "--portable"], "is not a folder"),
        (["fix", repo, "--portable", "--apply"], "exists already"),
        (["runtime", "--into", repo / "op.py"], "is not a folder"),
    ]:
        status, out, error = cli(*args)
        assert (status, out) == (2, "")
        assert message in error
    assert sorted(python_files(repo)) == ["op.py", ADDED[0]]


def test_runtime_copies_once(cli, tmp_path):
    assert cli("runtime", "--into", tmp_path)[1].startswith("wrote ")
    assert (tmp_path / "torchmend_runtime" / "ops" / "deform3d.py").is_file()
    assert cli("runtime", "--into", tmp_path)[1].endswith("is up to date\n")
