"""An apply that changes packages is whole or can be undone, wherever it is killed."""

import itertools
import json
import shutil
import signal
import subprocess

import pytest
from interrupting import DONE, FULL_DISK, REFUSED, UNDISTURBED, in_child, needs_fork
from mend_support import Place, on_linux

from torchmend import InputError, undo
from torchmend.model.edits import Edit
from torchmend.model.mend import Staged
from torchmend.remedies import exchange
from torchmend.remedies.layered import Layered
from torchmend.remedies.site import Package, for_interpreter, site_of
from torchmend.remedies.undo import apply_with_undo

pytestmark = [on_linux, needs_fork]


def distribution(site, version, files):
    info = site / f"gadget-{version}.dist-info"
    files = {**files, f"{info.name}/METADATA": f"Name: gadget\nVersion: {version}\n"}
    for name, text in {
        **files,
        f"{info.name}/RECORD": "".join(f"{one},,\n" for one in (*files, f"{info.name}/RECORD")),
    }.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    return info


@pytest.fixture
def place(tmp_path, monkeypatch):
    place = Place(tmp_path, monkeypatch)
    place.write({"train.py": "old"})
    script = "#!/elsewhere/python\nimport gadget\nprint(gadget.version)"
    old = distribution(
        place.site,
        "2.0",
        {"gadget/__init__.py": "version = 2", "gadget/late/part.py": "", "../../../bin/gadget": script},
    )
    (place.site / "gadget/late/__pycache__").mkdir()
    (place.site / "gadget/late/__pycache__/part.cpython-311.pyc").write_text("")
    new = distribution(
        tmp_path / "staged/lib/python3/site-packages",
        "1.0",
        {"gadget/__init__.py": "version = 1", "gadget/early/part.py": "", "../../../bin/gadget": script},
    )
    place.base, place.staged = site_of(str(place.python), [place.site]), {"gadget": Staged("1.0", str(new))}
    files = dict.fromkeys(Package(old).files.values()) | {
        place.base.path(name): one for name, one in Package(new).files.items()
    }
    place.apply = lambda: apply_with_undo(
        place.repo, [Edit("train.py", b"old", b"new")], exchange.exchange_in(place.base, files, ["gadget"])
    )
    return place


def test_the_old_release_leaves_no_importable_trace_and_comes_back_whole(place):
    before = place.both()
    place.apply()
    assert "ModuleNotFoundError" in place.asks("import gadget.late")
    assert subprocess.check_output([place.env / "bin/gadget"], text=True) == "1\n"
    assert (undo(place.repo).undone.packages, place.both()) == (("gadget",), before)


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGTERM, FULL_DISK])
def test_an_interrupted_apply_is_undone(place, blow):
    before = place.both()
    for step in itertools.count():
        status = in_child(place.apply, step=step, blow=blow)
        assert status in (DONE, UNDISTURBED, REFUSED) or status == -blow
        undo(place.repo)
        assert place.both() == before, step
        if status == UNDISTURBED:
            break
    assert step > 20


@pytest.mark.slow
def test_an_interrupted_undo_is_finished_by_the_next(place):
    before = place.both()
    for step in itertools.count():
        place.apply()
        status = in_child(lambda: undo(place.repo), step=step, blow=signal.SIGKILL)
        undo(place.repo)
        assert place.both() == before, step
        if status == UNDISTURBED:
            break
    assert step > 20


def test_a_package_that_was_replaced_since_is_not_overwritten(place):
    place.apply()
    shutil.move(place.site / "gadget-1.0.dist-info", place.site / "gadget-3.0.dist-info")
    after = place.both()
    with pytest.raises(InputError, match=r"gadget-1\.0"):
        undo(place.repo)
    assert place.both() == after


def test_the_files_are_still_undone_once_the_environment_has_gone(place):
    place.apply()
    shutil.rmtree(place.env)
    assert (undo(place.repo).undone.packages, (place.repo / "train.py").read_text()) == ((), "old")


def test_a_repository_that_has_moved_is_still_undone(place, tmp_path):
    before = place.both()[1]
    place.apply()
    undo(place.repo.rename(tmp_path / "moved"))
    assert place.both()[1] == before


@pytest.mark.parametrize("target", ["../env/pyvenv.cfg", ".git/hooks/pre-commit"])
def test_a_record_that_came_with_a_clone_cannot_reach_other_folders(place, target):
    moves = {"moves": 1, "names": [], "old": [str(place.repo / target)], "new": [], "folders": []}
    record = {"undo": 1, "files": [], "folders": [], "packages": str(place.repo / ".torchmend-undo-1")}
    place.write(
        {
            ".torchmend/undo-1.json": json.dumps(record),
            ".torchmend-undo-1/moves.json": json.dumps(moves),
            ".torchmend-undo-1/old/0": "theirs",
        }
    )
    before = place.both()
    with pytest.raises(InputError, match="not a record"):
        undo(place.repo)
    assert place.both() == before


def test_a_scratch_environment_changes_releases_and_writes_nothing_through(place, tmp_path):
    before = place.both()
    layered = Layered(place.base, tmp_path / "layered env", str)

    def seen():
        found = subprocess.check_output([layered.site.scripts / "gadget"], text=True).strip()
        return found, sorted(one.name for one in layered.site.packages.glob("gadget/[el]*"))

    assert seen() == ("2", ["late"])
    layered.hold(place.staged)
    assert seen() == ("1", ["early"])
    layered.hold({})
    assert (seen(), place.both()) == (("2", ["late"]), before)


def test_a_program_that_is_no_python_script_keeps_its_bytes(tmp_path):
    (program := tmp_path / "ninja").write_bytes(b"\x7fELF python")
    assert for_interpreter(program, tmp_path / "python") is None
