"""A job that failed gets no all-clear, whatever its command's status. One that went on is not blamed."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from run_kit import PATIENCE, TORCHMEND, is_gone, needs_torch, script, until, watched, words

TRAIN = """
import os, signal, traceback, torch
optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1)
def train():
    for _ in range(5):
        optimizer.step()
def fail():
    torch.nn.functional.cross_entropy(torch.ones(1, 2), torch.tensor([9]))
def caught():
    try:
        fail()
    except IndexError:
        traceback.print_exc()
"""
live = pytest.mark.live


def in_a_shell(line):
    return watched("sh", "-c", line.replace("PYTHON", sys.executable))


@needs_torch
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("train(); fail()", "label-out-of-range"),
        pytest.param("train(); caught()", "label-out-of-range", marks=live),
        pytest.param("train(); import ctypes; ctypes.string_at(0)", "unexplained", marks=live),
        pytest.param("train(); os.kill(os.getpid(), signal.SIGTERM)", "unexplained", marks=live),
    ],
)
def test_a_failure_behind_a_pipe_is_an_error(cli, source, cause):
    script(TRAIN + source)
    ran = in_a_shell("PYTHON train.py 2>&1 | tee train.log")
    assert (ran.status, ran.findings) == (0, [(cause, [])])
    assert "still exited with status 0" in ran.err
    assert cli("explain", ".torchmend")[0] == 1


def test_so_is_one_before_torch_is_imported():
    script("import a_package_that_is_absent")
    ran = in_a_shell("PYTHON train.py | cat")
    assert (ran.status, ran.first["cause"]) == (0, "package-missing")
    assert "a_package_that_is_absent" in ran.first["excerpt"]


@live
@needs_torch
@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("caught(); train()", "PYTHON train.py"),
        ("train(); os._exit(0)", "PYTHON train.py | cat"),
        ("train()", "PYTHON -c 'import absent' || PYTHON train.py; PYTHON -c 'import absent'; true"),
        ("train(); os.environ.get('AGAIN') or fail()", "PYTHON train.py || AGAIN=1 PYTHON train.py"),
    ],
)
def test_a_job_that_went_on_has_no_error(source, line):
    script(TRAIN + source)
    ran = in_a_shell(line)
    assert (ran.status, ran.findings) == (0, [])


@pytest.mark.parametrize(("stop", "said"), [("terminate", "was cut short"), ("kill", "was not seen")])
def test_a_run_that_did_not_end_well_gets_no_all_clear(cli, stop, said):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(words("sh", "-c", "echo up; read line"), **pipes) as run:
        run.stdout.readline()
        getattr(run, stop)()
        run.wait(PATIENCE)
    out = cli("explain", ".torchmend")[1]
    assert (said in out, "no failure found" in out) == (True, False)


def test_killing_cluster_leaves_no_trial_behind(monkeypatch):
    Path("torch.py").write_text("import time\nopen('began', 'w')\ntime.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    with subprocess.Popen([*TORCHMEND, "cluster", "--python", sys.executable, "--timeout", "600"]) as cluster:
        until(Path("began").exists)
        tree = psutil.Process(cluster.pid).children(recursive=True)
        cluster.kill()
    assert until(lambda: all(map(is_gone, tree)))
