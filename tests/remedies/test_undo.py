"""An apply is whole or can be taken back, whatever stops it, and an undo is exact."""

import base64
import itertools
import json
import os
import shutil
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
from interrupting import DONE, FULL_DISK, REFUSED, UNDISTURBED, in_child, needs_fork, needs_root, state

import torchmend
from torchmend import InputError
from torchmend.commands.fix import fix_portable
from torchmend.model.edits import Edit
from torchmend.remedies import swap
from torchmend.remedies.undo import apply_with_undo, undo_latest

pytestmark = needs_fork
EDITS = [
    Edit("train.py", b"x = 1\r\ny = 2\nz = 3", b"x = 4\r\n"),
    Edit("lib/run.sh", b"old\n", b"a longer text\n"),
    Edit("new/deep/__init__.py", None, b""),
    Edit("gone.py", b"gone\n", None),
]
MODES = {"train.py": 0o400, "lib/run.sh": 0o2775, "gone.py": 0o640}
WRAPPER = "import top_pool\ndef run(x):\n    return top_pool.forward(x)[0], top_pool.backward(x, x)[0]\n"
ALICE, BOB, LAB = 4001, 4002, 4000


def project(root):
    (root / "lib").mkdir(parents=True)
    for edit in EDITS:
        if edit.before is not None:
            (root / edit.path).write_bytes(edit.before)
    if os.geteuid() == 0:
        for path in (root, *root.rglob("*")):
            os.chown(path, ALICE, LAB)
    for name, mode in MODES.items():
        (root / name).chmod(mode)
    return root


@pytest.fixture
def root(tmp_path):
    return project(tmp_path / "repo")


def held(root):
    return [(root / edit.path).read_bytes() if (root / edit.path).exists() else None for edit in EDITS]


def test_an_apply_keeps_modes_and_owners_and_its_undo_is_exact(root):
    before = state(root)
    apply_with_undo(root, EDITS)
    after = state(root)
    assert held(root) == [edit.after for edit in EDITS]
    assert [after[name][1:] for name in ("train.py", "lib/run.sh")] == [
        before[name][1:] for name in ("train.py", "lib/run.sh")
    ]
    assert {entry[2:] for entry in after.values()} == {before["train.py"][2:]}
    assert {after[f".torchmend/undo-1.{ending}"][1] & 0o777 for ending in ("json", "patch")} == {0o600}
    assert undo_latest(root).paths == tuple(edit.path for edit in EDITS)
    assert (state(root), undo_latest(root)) == (before, None)


@pytest.mark.slow
@pytest.mark.parametrize("undoing", [False, True], ids=["apply", "undo"])
@pytest.mark.parametrize("blows", ["SIGKILL", "SIGTERM SIGINT SIGHUP SIGUSR1", FULL_DISK])
def test_a_blow_at_any_step_can_be_recovered_from(tmp_path, blows, undoing):
    each = itertools.cycle([blows] if blows == FULL_DISK else [signal.Signals[one] for one in blows.split()])
    for step, blow in enumerate(each):
        root = project(tmp_path / str(step))
        before = state(root)
        if undoing:
            apply_with_undo(root, EDITS)
        status = in_child(
            lambda root=root: undo_latest(root) if undoing else apply_with_undo(root, EDITS),
            step=step,
            blow=blow,
        )
        if status == UNDISTURBED:
            break
        assert status in ((DONE, REFUSED) if blow == FULL_DISK else (-blow,))
        assert all(now in (edit.before, edit.after) for now, edit in zip(held(root), EDITS, strict=True))
        if blow != signal.SIGKILL:
            assert held(root) in ([edit.before for edit in EDITS], [edit.after for edit in EDITS])
            assert not list(root.rglob("*.part"))
        if status == REFUSED and not undoing:
            assert state(root) == before
        undo_latest(root)
        assert state(root) == before, step
    assert step > 20


def test_a_real_limit_on_the_disk_changes_nothing(root):
    import resource

    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8))
        apply_with_undo(root, EDITS)

    before = state(root)
    assert (in_child(limited), state(root)) == (REFUSED, before)


def test_a_disk_that_stays_broken_leaves_the_way_back(root, monkeypatch):
    before, replace = state(root), Path.replace

    def until_the_first_file(source, destination):
        if (root / "train.py").read_bytes() == EDITS[0].after:
            raise OSError(5, "Input/output error")
        return replace(source, destination)

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"to recover, run `.* --undo`"):
        patch.setattr(Path, "replace", until_the_first_file)
        apply_with_undo(root, EDITS)
    assert undo_latest(root).interrupted and state(root) == before


@pytest.mark.slow
@needs_root
def test_a_colleagues_file_keeps_its_owner_through_any_kill():
    edits = [Edit("a.py", b"one two three\n", b"1 2 3\n"), Edit("b.py", b"1\n", b"one\n")]
    with tempfile.TemporaryDirectory() as name:  # other users cannot reach pytest's folder
        root, bob = Path(name), (BOB, LAB)
        for edit in edits:
            (root / edit.path).write_bytes(edit.before)
        for path in (root, *root.iterdir()):
            os.chown(path, ALICE, LAB)
            path.chmod(0o770)
        before = state(root)
        for step in itertools.count():
            status = in_child(lambda: apply_with_undo(root, edits), step=step, blow=signal.SIGKILL, user=bob)
            assert [state(root)[edit.path][1:] for edit in edits] == [before[edit.path][1:] for edit in edits]
            if status == UNDISTURBED:
                assert [(root / edit.path).read_bytes() for edit in edits] == [edit.after for edit in edits]
            assert (in_child(lambda: undo_latest(root), user=bob), state(root)) == (DONE, before)
            if status != -signal.SIGKILL:
                break
        assert status == UNDISTURBED
        (root / "b.py").chmod(0o640)
        before = state(root)
        assert (in_child(lambda: apply_with_undo(root, edits), user=bob), state(root)) == (REFUSED, before)


def test_extended_attributes_and_access_lists_are_kept(root):
    entries = [(1, 7, -1), (2, 6, BOB), (4, 5, -1), (16, 7, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(root / "lib/run.sh", "user.origin", b"lab")
        os.setxattr(root / "lib/run.sh", "system.posix_acl_access", acl)
        os.setxattr(root, "system.posix_acl_default", acl)  # which train.py must not inherit
    except (AttributeError, OSError):
        pytest.skip("needs extended attributes")
    before = [swap.access_of(root / edit.path) for edit in EDITS[:2]]
    for act in (lambda: apply_with_undo(root, EDITS), lambda: undo_latest(root)):
        act()
        assert [swap.access_of(root / edit.path) for edit in EDITS[:2]] == before


def test_a_hard_link_in_a_backup_is_not_changed(root, tmp_path):
    (tmp_path / "backup.sh").hardlink_to(root / "lib/run.sh")
    apply_with_undo(root, EDITS)
    assert (tmp_path / "backup.sh").read_bytes() == b"old\n"


def test_applies_are_undone_from_the_latest_also_in_a_moved_repository(root, tmp_path):
    states = []
    for number in range(11):
        states.append(state(root))
        apply_with_undo(root, [Edit("n.py", b"%d" % (number - 1) if number else None, b"%d" % number)])
    root = root.rename(tmp_path / "moved")
    while states:
        assert (undo_latest(root).earlier, state(root)) == (len(states) - 1, states.pop())


@pytest.mark.parametrize("name", ["lib/run.sh", "new/deep/__init__.py", "gone.py"])
def test_a_later_change_stops_the_undo_until_it_is_moved_away(root, tmp_path, name):
    before = state(root)
    apply_with_undo(root, EDITS)
    (root / name).write_text("mine\n")
    edited = state(root)
    with pytest.raises(InputError, match=f"would be lost: {name}"):
        undo_latest(root)
    assert state(root) == edited
    (root / name).rename(tmp_path / "mine")
    undo_latest(root)
    assert held(root) == [edit.before for edit in EDITS] and state(root).keys() == before.keys()


def test_later_files_modes_and_runs_stay(root):
    apply_with_undo(root, EDITS)
    (root / "new/mine.py").touch()
    (root / ".torchmend/runs").mkdir()
    (root / "lib/run.sh").chmod(0o700)
    undo_latest(root)
    assert [name for name in sorted(state(root)) if name.startswith(("new", "."))] == [
        *(".torchmend", ".torchmend/.gitignore", ".torchmend/runs", "new", "new/mine.py")
    ]
    assert (root / "lib/run.sh").stat().st_mode & 0o7777 == 0o700


def forge(root, path, *, folders=(), access=None, ending="json"):
    file = {"path": path, "before": base64.b64encode(b"forged").decode(), "after": None, "access": access}
    (root / ".torchmend").mkdir(exist_ok=True)
    record = {"undo": 1, "files": [file], "folders": folders}
    (root / f".torchmend/undo-1.{ending}").write_text(json.dumps(record))


@pytest.mark.parametrize(
    "forged",
    [
        *({"path": path} for path in ("../x", "lib/../../x", "away/x", "dangling", "", "a\0", "\ud800", 7)),
        *({"path": path} for path in (".git/hooks/x", "lib/.GIT./x", "hooks/x", ".torchmend/undo-9.json")),
        {"path": "{outside}/x"},
        {"path": "x", "folders": ["../outside"]},
        {"path": "x", "access": ["rwx"]},
    ],
    ids=ascii,
)
def test_a_record_from_a_clone_writes_only_source(root, tmp_path, forged):
    (tmp_path / "outside").mkdir()
    (root / ".git/hooks").mkdir(parents=True)
    for name, target in {"away": "../outside", "dangling": "../x", "hooks": ".git/hooks"}.items():
        (root / name).symlink_to(target)
    if forged["path"] == "{outside}/x":
        forged = {"path": f"{tmp_path}/outside/x"}
    forge(root, **forged)
    before = state(tmp_path)
    with pytest.raises(InputError, match="nothing was changed"):
        undo_latest(root)
    assert state(tmp_path) == before


def test_a_record_from_a_clone_sets_no_user_id(root):
    forge(root, "shell", access=[0o6755, 0, 0])
    undo_latest(root)
    assert (root / "shell").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize("name", [".torchmend", ".torchmend/.gitignore", ".torchmend/undo-1.patch"])
def test_links_in_our_own_folder_are_not_written_through(root, tmp_path, name):
    (outside := tmp_path / "outside").mkdir()
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).symlink_to(outside if name == ".torchmend" else outside / "x")
    if name == ".torchmend":
        with pytest.raises(InputError, match="is a link or a file"):
            apply_with_undo(root, EDITS)
    else:
        assert apply_with_undo(root, EDITS) and undo_latest(root)
    assert (list(outside.iterdir()), held(root)) == ([], [edit.before for edit in EDITS])


def test_an_apply_at_work_is_not_taken_for_a_killed_one(root, monkeypatch):
    monkeypatch.setattr(swap, "_SECONDS_TO_WAIT", 0)
    with swap.alone_in(root), pytest.raises(InputError, match="another torchmend is writing"):
        undo_latest(root)


def test_the_command_recovers_and_says_what_it_did(cli, tmp_path):
    (tmp_path / "op.py").write_text(WRAPPER)
    before = state(tmp_path)
    assert cli("fix", tmp_path, "--undo") == (0, "", "nothing to undo\n")
    assert cli("fix", tmp_path, "--undo", "--apply")[0] == 2

    def killed_half_way():
        replace = Path.replace
        Path.replace = lambda old, new: (
            os.kill(os.getpid(), signal.SIGKILL) if new.name == "top_pool.py" else replace(old, new)
        )
        fix_portable(tmp_path, apply=True)

    assert in_child(killed_half_way) == -signal.SIGKILL
    assert "an apply was interrupted" in cli("fix", tmp_path, "--portable")[2]
    status, out, _ = cli("fix", tmp_path, "--undo", "--format", "json")
    undone = {"files": ["portable_corner_pools.py"], "packages": [], "interrupted": True, "earlier": 0}
    assert (status, json.loads(out)["undone"], state(tmp_path)) == (0, undone, before)

    assert in_child(killed_half_way) == -signal.SIGKILL
    assert "taken back first" in cli("fix", tmp_path, "--portable", "--apply")[2]
    assert torchmend.undo(tmp_path).undone.paths == ("portable_corner_pools.py", "top_pool.py")
    assert state(tmp_path) == before


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_a_patch_without_a_record_is_left_to_git(cli, root):
    patch = apply_with_undo(root, EDITS[:2])
    (root / patch).with_suffix(".json").unlink()
    status, _, err = cli("fix", root, "--undo")
    assert status == 2
    subprocess.run(err.split("`")[-2], shell=True, check=True, capture_output=True)
    assert held(root) == [edit.before for edit in EDITS]
