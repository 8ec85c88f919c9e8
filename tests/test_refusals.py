"""When the system refuses something, the user gets one sentence and status 2."""

import sys
from pathlib import Path

import pytest
from interrupting import needs_fork

pytestmark = needs_fork


@pytest.mark.parametrize(
    "command",
    [
        *("explain a.log", "check .", "labels . --classes 2", "plan", "snapshot", "fix", "fix --undo"),
        *("rehearse -- true", "run -- true", "cluster", "runtime --into ."),
    ],
)
def test_a_deleted_working_folder_is_named(cli, tmp_path, monkeypatch, command):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    status, out, err = cli(*command.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and "working folder has been deleted" in err


@pytest.mark.parametrize("place", ["file/x", "loop", "loop/x", "x" * 300], ids=lambda place: place[:9])
@pytest.mark.parametrize("command", ["runtime --into", "labels a.txt --classes 1 --map 1=0 --repair"])
def test_a_place_that_cannot_be_written_is_named(cli, tmp_path, monkeypatch, command, place):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("1 0.5 0.5 0.2 0.2\n")
    Path("file").touch()
    Path("loop").symlink_to("loop")
    status, _, err = cli(*command.split(), place)
    assert (status, err.count("\n"), place in err, len(list(tmp_path.iterdir()))) == (2, 1, True, 3)


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (
            PermissionError(13, "Permission denied", "data"),
            "torchmend: cannot use `data`: Permission denied\n",
        ),
        (OSError(24, "Too many open files"), "torchmend: the system refused: Too many open files\n"),
        (ValueError("\x1b[2J hf_abcdefghijklmnop"), "ValueError:  [2J <secret>\ntorchmend: this is a fault"),
    ],
)
def test_only_a_fault_of_ours_gives_a_traceback(cli, monkeypatch, error, said):
    def fail(_):
        raise error

    monkeypatch.setattr("torchmend.cli.runtime.copy_runtime", fail)
    status, _, err = cli("runtime", "--into", ".")
    assert (status, said in err, "Traceback" in err) == (2, True, isinstance(error, ValueError))


def test_closed_streams_do_not_stop_the_work(cli, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        patch.setattr(sys, "stderr", None)
        assert cli("runtime", "--into", tmp_path)[0] == 0
    assert (tmp_path / "torchmend_runtime").is_dir()
