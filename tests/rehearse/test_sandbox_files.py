"""A rehearsal leaves no trace, whatever program writes, and says what the real run would have written."""

import os
import sys
from pathlib import Path

import pytest
from programs.machine import SECOND_GROUP, USER
from sandbox_kit import MACHINES, World, changes

pytestmark = pytest.mark.slow

FILES = {"runs/a/best.pth": "weights", "runs/b/log.txt": "b", "train.log": "history\n", "old.txt": "old"}


@pytest.fixture(params=MACHINES)
def world(request, tmp_path):
    return World(tmp_path, request.param)


@pytest.fixture(params=["overlay", "overlay-user"])
def overlaid(request, tmp_path):
    return World(tmp_path, request.param)


def test_the_job_sees_its_own_writes_and_none_stays(world):
    world.write({**FILES, "../data/labels.txt": "cat"})
    (world.project / "latest.pth").symlink_to("runs/a/best.pth")
    world.give(world.files)
    done = world.shell("""
        cat ../data/labels.txt latest.pth
        rm -rf runs/a && mkdir runs/a && ls runs/a
        echo new > runs/a/step3.pth && ln -sfn runs/a/step3.pth latest.pth && cat latest.pth
        echo more >> train.log && cat train.log
        chmod 000 old.txt
        "$1" -c "import os; os.rename('runs/b', 'runs/c'); os.truncate('runs/c/log.txt', 0)" && ls runs
    """)
    assert done.out == "catweightsnew\nhistory\nmore\na\nc\n", done.err
    assert changes(done) == {
        ("removed", "runs/a/best.pth"),
        ("created", "runs/a/step3.pth"),
        ("changed", "latest.pth"),
        ("changed", "train.log"),
        ("removed", "runs/b"),
        ("created", "runs/c/log.txt"),
    }
    assert "the real run would remove: runs/a/best.pth, runs/b" in done.err


def test_writes_elsewhere_are_taken_too(world):
    world.write({"../home/.netrc": "mine", "../store/best.pth": "weights", "../store/log": "a"})
    world.write({f"data/{number}.jpg": "" for number in range(2001)})
    (world.project / "out").symlink_to(world.files / "store")
    shared = f"/dev/shm/torchmend-test-{os.getpid()}"
    done = world.shell(f"""
        rm ~/.netrc data/7.jpg; echo a > out/best.pth; echo b >> ../store/log; echo c > {shared}
        cat ../store/best.pth out/log {shared}
    """)
    assert done.out == "a\nab\nc\n" and not Path(shared).exists()
    assert changes(done) == {
        ("removed", f"{world.home}/.netrc"),
        ("removed", "data/7.jpg"),
        ("changed", f"{world.files}/store/best.pth"),
        ("changed", f"{world.files}/store/log"),
    }


def test_an_overlay_takes_writes_to_absolute_paths(overlaid):
    overlaid.write({"../store/best.pth": "weights"})
    done = overlaid.shell(f"cd /; rm -r {overlaid.files}/store; ls {overlaid.files}")
    assert (done.out, changes(done)) == ("home\nproject\n", {("removed", f"{overlaid.files}/store")})


def test_emptying_the_temporary_folder_does_not_blind_the_rehearsal(overlaid):
    done = overlaid.shell('ls -A "$TMPDIR"; rm -rf "$TMPDIR"/*; test -f "$TORCHMEND_REHEARSAL"; echo alive')
    assert done.out == "alive\n"


@pytest.mark.parametrize("machine", ["copy", "copy-user"])
def test_a_copy_refuses_every_change_by_an_absolute_path(tmp_path, machine):
    world = World(tmp_path, machine)
    world.write({"../store/best.pth": "weights", "mine.txt": "mine"})
    best = world.files / "store/best.pth"
    attempts = ["rm {}", "echo > {}", "chmod 000 {}", "touch {}", "truncate -s 0 {}", "mv {} a", "ln {} b"]
    attempts += ["mkdir {}.new", "chmod 000 /dev/fd/5 5< {}"]
    script = "".join(f"if ({one.format(best)}); then echo '{one}'; fi\n" for one in attempts)
    done = world.rehearse(
        "sh", "-c", script + 'echo new > "$1"; cat mine.txt', "sh", world.project / "mine.txt"
    )
    assert done.out == "new\n", done.err
    assert {("refused", str(best)), ("changed", "mine.txt")} <= changes(done)


def test_a_refused_write_is_not_blamed_on_the_script(tmp_path):
    world = World(tmp_path, "copy")
    done = world.rehearse(sys.executable, "-c", f"open('{world.files}/results.csv', 'w')")
    assert (done.status, done.errors) == (2, [])
    assert f"`{world.files}/results.csv` was refused" in done.report["rehearsal"]["unfinished"]


def test_a_project_that_a_group_shares(tmp_path):
    world = World(tmp_path, "overlay-user")
    world.write({**FILES, "../closed/theirs.txt": "theirs"})
    for path in (world.project, *world.project.rglob("*")):
        os.chown(path, USER + 1, SECOND_GROUP)
        path.chmod(0o2775 if path.is_dir() else 0o664)
    for path in (world.files, world.files / "closed", world.files / "closed/theirs.txt"):
        os.chown(path, 0, 0)
    done = world.shell("""
        echo more >> train.log; echo new > runs/a/best.pth; rm -r runs/b; mv old.txt runs/; touch made
        cat train.log runs/a/best.pth runs/old.txt
        if touch ../closed/new || touch ../new; then echo wrote; fi
    """)
    assert done.out == "history\nmore\nnew\nold", done.err
    assert not {path for action, path in changes(done) if action == "refused"}


def test_a_project_with_a_disk_mounted_inside_it(overlaid):
    overlaid.write(FILES)
    (overlaid.project / "data").mkdir()
    world = World(overlaid.folder, "overlay", *overlaid.settings, f"tmpfs={overlaid.project}/data")
    done = world.shell("""
        echo more >> train.log; rm old.txt; echo x > data/cache; cat train.log data/cache
        rm -rf runs; mkdir runs; echo y > runs/new; ls
    """)
    assert done.out == "history\nmore\nx\ndata\nruns\ntrain.log\n", done.err
    assert changes(done) == {
        ("changed", "train.log"),
        ("removed", "old.txt"),
        ("created", "data/cache"),
        ("removed", "runs/a"),
        ("removed", "runs/b"),
        ("created", "runs/new"),
    }


def test_a_temporary_folder_that_is_an_overlay_itself_as_in_a_container(tmp_path):
    world = World(tmp_path, "overlay", f"overlay={tmp_path}/tmp")
    world.write(FILES)
    assert world.shell("rm -r runs; mkdir runs; ls runs; echo done").out == "done\n"


def test_whole_downloads_stay_and_old_ones_cannot_be_lost(world):
    hub = world.home / ".cache/torch/hub/checkpoints"
    world.write({hub / "old.pth": "old"})
    script = """
        cd ~/.cache/torch/hub/checkpoints
        echo new > new.pth.1.partial; mv new.pth.1.partial new.pth; echo half > half.pth.2.partial
        rm old.pth
        model=~/.cache/huggingface/hub/models--a; mkdir -p "$model/blobs" "$model/snapshots"
        cd "$model"; echo blob > blobs/1; ln -s ../blobs/1 snapshots/model.bin
    """
    done = world.shell(script, untouched=False)
    assert {path.name: path.read_text() for path in hub.iterdir()} == {"old.pth": "old", "new.pth": "new\n"}
    assert (world.home / ".cache/huggingface/hub/models--a/snapshots/model.bin").read_text() == "blob\n"
    assert ("kept", f"{hub}/new.pth") in changes(done)


def test_with_no_sandbox_to_be_had_nothing_starts(tmp_path):
    world = World(tmp_path, "copy", "no-landlock")
    world.write(FILES)
    done = world.shell("rm -r runs")
    assert done.status == 2 and "was not started" in done.err and "user namespaces" in done.err
    done = world.shell("rm -r runs", options=["--unprotected"], untouched=False)
    assert "unprotected" in done.err.splitlines()[0] and not (world.project / "runs").exists()


@pytest.mark.parametrize("machine", ["overlay", "copy"])
@pytest.mark.parametrize("size", ["size=4k", "size=8m", "nr_inodes=2"])
def test_a_full_temporary_folder_is_reported_at_once(tmp_path, machine, size):
    world = World(tmp_path, machine, f"tmpfs={tmp_path}/tmp,{size}")
    done = world.shell("head -c 20000000 /dev/zero > big || true; sleep 300")
    assert done.status == 2 and f"the temporary folder `{world.temporary}` is full" in done.err
