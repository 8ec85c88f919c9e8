"""However a repair ends, no folder with some of the copies passes for the whole."""

import itertools
import signal

import pytest
from interrupting import DONE, FULL_DISK, REFUSED, UNDISTURBED, in_child, needs_fork

import torchmend
from torchmend.remedies import label_files, swap

pytestmark = needs_fork
NAMES = ("a.txt", "train/b.txt", "val/c.txt")


@pytest.fixture
def labels(tmp_path):
    for name in NAMES:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text("1 0.5 0.5 0.2 0.2\n")
    return tmp_path / "in"


def repair(labels, out):
    report = torchmend.labels(labels, 1, mapping="1=0", repair=out)
    assert report.failed or report.repair.written == len(NAMES)
    return report


@pytest.mark.slow
@pytest.mark.parametrize("exists", [False, True], ids=["new", "empty"])
@pytest.mark.parametrize("blows", ["SIGKILL", "SIGTERM SIGINT SIGHUP SIGUSR1", FULL_DISK])
def test_a_blow_at_any_step_leaves_all_or_nothing(labels, tmp_path, blows, exists):
    repair(labels, tmp_path / "imports")
    each = itertools.cycle([blows] if blows == FULL_DISK else [signal.Signals[one] for one in blows.split()])
    for step, blow in enumerate(each):
        out = tmp_path / str(step) / "out"
        (out if exists else out.parent).mkdir(parents=True)
        status = in_child(lambda out=out: repair(labels, out), step=step, blow=blow)
        if status == UNDISTURBED:
            break
        assert status in ((DONE, REFUSED) if blow == FULL_DISK else (-blow,))
        if status == DONE:  # the blow hit a read, which the report tells of
            continue
        there = [name for name in NAMES if (out / name).exists()]
        if len(there) == len(NAMES):
            assert {(out / name).read_text() for name in NAMES} == {"0 0.5 0.5 0.2 0.2\n"}
            continue
        for folder in (out, out / "train"):
            with pytest.raises(torchmend.InputError):
                torchmend.labels(folder, 1)
        if blow != signal.SIGKILL:
            assert list(out.parent.rglob("*")) == [out] * exists
        if there:
            assert exists
        elif blow == signal.SIGKILL:
            assert not repair(labels, out).failed
            assert not list(out.parent.rglob(".*"))
    assert step > 10


def test_a_second_repair_leaves_the_first_alone(labels, tmp_path, monkeypatch):
    monkeypatch.setattr(swap, "_SECONDS_TO_WAIT", 0)
    with label_files.new_folder(str(tmp_path / "out")) as copies:
        copies.write("first.txt", b"")
        with pytest.raises(torchmend.InputError, match="another torchmend is writing"):
            repair(labels, tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["first.txt"]


@pytest.mark.parametrize("exists", [False, True], ids=["new", "empty"])
def test_a_file_that_appears_meanwhile_stays(tmp_path, exists):
    out = tmp_path / "out"
    if exists:
        out.mkdir()
    with pytest.raises(torchmend.InputError, match="is in use"), label_files.new_folder(str(out)) as copies:
        copies.write("a.txt", b"ours")
        out.mkdir(exist_ok=True)
        (out / "a.txt").write_text("mine")
    assert (out / "a.txt").read_text() == "mine"
