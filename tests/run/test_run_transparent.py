"""`run` changes nothing about a job: its streams, signals and status."""

import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import termios
from pathlib import Path

import psutil
import pytest
from run_kit import PATIENCE, TORCHMEND, Ran, is_gone, report, script, until, watched, words

from torchmend.launch.interpreter import interpreter_of

pytestmark = pytest.mark.slow

TREE = """
import os, subprocess, sys, time
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
print(os.getpid(), child.pid, flush=True)
time.sleep(600)
"""


def started(*command, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    return subprocess.Popen(words(*command), **pipes | options, preexec_fn=default_signals)


def default_signals():
    for number in (signal.SIGINT, signal.SIGHUP):  # a runner in the background ignores these
        signal.signal(number, signal.SIG_DFL)


def only_log():
    (log,) = Path(".torchmend/runs").glob("*/output.log")
    return log.read_bytes()


def test_bytes_input_arguments_and_status_pass_unchanged():
    source = (
        "import sys\nsys.stdout.buffer.write(sys.stdin.buffer.read())\n"
        "sys.stderr.write('\\r 50%|# | ' + ' '.join(sys.argv[1:]))\nsys.exit(42)"
    )
    data = bytes(range(256)) * 5000
    ran = watched(*script(source), "--help", "--lang", "zh", "a b", stdin=data)
    assert (ran.status, ran.out) == (42, data)
    assert ran.err.startswith("\r 50%|# | --help --lang zh a b")
    assert ran.findings == [("unexplained", [])]
    assert ran.report["run"]["status"] == 42


def test_a_healthy_job_is_kept_and_read_again(cli):
    ran = watched(*script("print('error: 0.25')"))
    folder = Path(ran.report["run"]["folder"])
    assert (ran.status, ran.out, ran.complaints) == (0, b"error: 0.25\n", [])
    assert only_log() == ran.out
    assert json.loads((folder / "report.json").read_text()) == ran.report
    assert json.loads((folder / "snapshot.json").read_text())["environment"]["python"] == sys.executable
    assert Path(".torchmend/.gitignore").read_text() == "*\n"
    for path in (folder, ".torchmend"):
        status, out, _ = cli("explain", path, "--format", "json")
        assert (status, json.loads(out)) == (0, ran.report)


def test_two_streams_to_one_file_keep_their_order():
    source = "import os\nfor n in range(2000): os.write(1 + n % 2, b'%d\\n' % n)"
    done = subprocess.run(words(*script(source)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.stdout.splitlines()[:2000] == [b"%d" % n for n in range(2000)]


@pytest.mark.parametrize(
    ("number", "send"),
    [
        (signal.SIGINT, os.killpg),
        (signal.SIGINT, os.kill),
        (signal.SIGTERM, os.kill),
        (signal.SIGHUP, os.killpg),
    ],
    ids=["ctrl-c", "int", "term", "hup"],
)
def test_a_signal_ends_the_whole_tree_with_its_status(number, send):
    with started(*script(TREE)) as run:
        tree = [psutil.Process(int(pid)) for pid in run.stdout.readline().split()]
        tree += psutil.Process(run.pid).children(recursive=True)
        send(run.pid, number)
        run.communicate(timeout=PATIENCE)
    assert run.returncode == -number
    assert [process for process in tree if not is_gone(process)] == []
    assert Ran(0, b"", "", report()).complaints == []


def test_a_handled_signal_arrives_once_however_it_is_sent():
    source = (
        "import os, signal, sys\n"
        "for one in (signal.SIGINT, signal.SIGUSR1):\n"
        "    signal.signal(one, lambda number, _: os.write(1, b'%d\\n' % number))\n"
        "os.write(1, b'up\\n'); sys.stdin.read(); sys.exit(7)"
    )
    # A second copy of the first signal would come before the one that is passed on.
    sent = [(os.killpg, signal.SIGINT), (os.kill, signal.SIGUSR1)]
    with started(*script(source), stdin=subprocess.PIPE) as run:
        run.stdout.readline()
        for send, number in sent * 2:
            send(run.pid, number)
            assert int(run.stdout.readline()) == number
        out, _ = run.communicate(timeout=PATIENCE)
    assert (out, run.returncode) == (b"", 7)


def test_the_job_outlives_a_killed_torchmend():
    source = "import sys\nprint('up', flush=True); sys.stdin.read(); print('x' * 3000000)"
    with started(*script(source), stdin=subprocess.PIPE) as run:
        run.stdout.readline()
        run.kill()
        run.wait()
        run.stdin.close()
        assert len(run.stdout.read()) == 3000001


@pytest.mark.live
def test_a_reader_that_leaves_gives_the_job_its_sigpipe():
    with started("yes") as run:
        run.stdout.readline()
        run.stdout.close()
        assert run.wait(PATIENCE) == 128 + signal.SIGPIPE


def test_a_terminal_stays_one_and_pdb_works_past_the_hang_timeout():
    source = (
        "import os, pdb, sys\nprint(sys.stdout.isatty(), sys.stderr.isatty(), os.get_terminal_size().columns)\n"
        "pdb.set_trace()\nprint('after')"
    )
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 30, 77, 0, 0))
    command = words(*script(source), options=["--hang-timeout", 0.5, "--on-hang", "stop"])
    seen = b""

    def read_to(text):
        nonlocal seen
        while text not in seen:
            seen += os.read(master, 4096)

    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave) as run:
        os.close(slave)
        read_to(b"(Pdb)")
        until(lambda: any(path.stat().st_size for path in Path(".torchmend").rglob("*.stacks")))  # it looked
        os.write(master, b"p 6 * 7\nc\n")
        read_to(b"after\r\n")
        assert run.wait(PATIENCE) == 0
    os.close(master)
    assert b"True True 77\r\n" in seen
    assert b"42\r\n" in seen


@pytest.mark.live
def test_a_flood_is_passed_on_whole_and_kept_in_bounds():
    source = (
        "import sys\nfor n in range(300): sys.stdout.buffer.write(b'%1023d\\n' % n * 1024)\n"
        "sys.stdout.flush(); sys.stdin.read(); 1 / 0"
    )
    command = words(*script(source), options=["--keep-log", 1])
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as run:
        for n in range(300):
            assert run.stdout.read(1 << 20) == b"%1023d\n" % n * 1024
        ours = [psutil.Process(run.pid), *psutil.Process(run.pid).children()]
        assert max(one.memory_info().rss for one in ours) < 150 << 20
        run.communicate()
    log = only_log()
    assert len(log) < 10 << 20
    assert b"[torchmend left out 3051" in log
    assert log.endswith(b"ZeroDivisionError: division by zero\n")


def test_with_a_full_disk_the_job_goes_on_and_is_still_explained():
    source = "print('step\\n' * 100000, flush=True)\nraise IndexError('Target 9 is out of bounds.')"
    limited = ("sh", "-c", 'ulimit -f 0 && exec "$@"', "sh")
    ran = watched(*script(source), before=limited, options=["--format", "json", "--report", "/dev/null"])
    assert (ran.status, len(ran.out)) == (1, 500001)
    assert '"cause": "label-out-of-range"' in ran.err


@pytest.mark.live
def test_a_folder_that_cannot_be_made_is_replaced(tmp_path):
    Path("file").touch()
    ran = watched("echo", "hello", options=["--run-dir", "file/runs"], TMPDIR=str(tmp_path))
    assert (ran.status, ran.out) == (0, b"hello\n")
    assert Path(ran.report["run"]["folder"], "output.log").read_text() == "hello\n"


def test_the_check_warns_first_and_does_not_block():
    ran = watched("sh", "-c", "echo job >&2", options=["--python", "nowhere/python"])
    assert ran.status == 0
    assert "the check was skipped: there is no interpreter" in ran.err


def test_a_command_that_cannot_start_has_a_shells_status():
    ran = watched("no-such-program")
    assert (ran.status, ran.err.count("cannot start `no-such-program`")) == (127, 1)
    done = subprocess.run([*TORCHMEND, "run"], capture_output=True, text=True)
    assert (done.returncode, "name the command" in done.stderr) == (2, True)


def test_the_interpreter_is_found_behind_wrappers_and_scripts(tmp_path):
    for name, head in [
        ("plain", f"#!{sys.executable}\n"),
        ("long", f"#!/bin/sh\n'''exec' \"{sys.executable}\" \"$0\" \"$@\"\n' '''\n"),
    ]:
        (tmp_path / name).write_text(head)
        (tmp_path / name).chmod(0o755)
        assert interpreter_of([f"./{name}", "train.py"]) == sys.executable
    assert interpreter_of(["env", "A=1", sys.executable, "train.py"]) == sys.executable
    assert interpreter_of(["sh", "train.sh"]) is None
