"""One real process that dies, hangs or crawls."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from run_kit import needs_torch, script, watched

live = pytest.mark.live
TRAINING = """
import ctypes, os, sys, time, torch
class Samples(torch.utils.data.Dataset):
    def __len__(self): return 30
    def __getitem__(self, index):
        {sample}
        return torch.ones(4)
model, critic = torch.nn.Linear(4, 1), torch.nn.Linear(4, 1)
optimizers = [torch.optim.SGD(one.parameters(), 0.1) for one in (model, critic)]
schedule = torch.optim.lr_scheduler.StepLR(optimizers[0], 5)
for batch in torch.utils.data.DataLoader(Samples(), num_workers={workers}):
    (model(batch) + critic(batch)).sum().backward()
    {step}
    for optimizer in optimizers: optimizer.step(); optimizer.zero_grad()
    schedule.step()
"""


def training(python, sample="pass", step="pass", workers=0):
    return script(TRAINING.format(sample=sample, step=step, workers=workers), python)


def test_a_segfault_comes_with_its_python_stack():
    Path("模型.py").write_text("import ctypes\ndef forward():\n    ctypes.string_at(0)\n")
    ran = watched(*script("import 模型\n模型.forward()"))
    assert (ran.status, ran.findings) == (139, [("unexplained", [])])
    assert "SIGSEGV" in ran.first["message"]
    assert (ran.first["location"], ran.first["excerpt"]) == (
        {"path": "模型.py", "line": 3},
        "ctypes.string_at(0)",
    )


def test_signal_9_is_no_proof_of_memory():
    ran = watched("sh", "-c", "kill -9 $$")
    assert (ran.status, ran.findings) == (137, [("host-out-of-memory", [])])
    assert ran.first["confidence"] != "confirmed"


def test_a_hang_is_stopped_on_request_and_its_line_named():
    source = "import time\nprint('up', flush=True)\ntime.sleep(600)"
    ran = watched(*script(source), options=["--hang-timeout", 0.5, "--on-hang", "stop"])
    assert (ran.status, ran.findings) == (143, [("unexplained", [])])
    assert ran.first["location"] == {"path": "train.py", "line": 3}


@live
def test_a_hang_is_only_reported_by_default():
    source = (
        "import glob, time\nprint('up', flush=True)\n"
        "while not any('stalled' in open(one).read() for one in glob.glob('.torchmend/runs/*/events/*.jsonl')):\n"
        "    time.sleep(0.1)"
    )
    ran = watched(*script(source), options=["--hang-timeout", 0.5])
    assert "has made no progress" in ran.err
    assert (ran.status, ran.complaints) == (0, [])


@live
def test_a_starved_training_is_timed_and_advised(python):
    ran = watched(*training(python, sample="time.sleep(0.04)"), options=["--total-steps", 100000])
    pace = ran.report["pace"]
    assert (ran.status, ran.complaints, "lr_scheduler" in ran.err) == (0, [], False)
    assert (pace["steps"], pace["num_workers"], pace["gpu_load_percent"]) == (30, 0, None)
    assert pace["seconds_per_step"] * pace["data_wait_share"] >= 0.04
    assert pace["projected_seconds"] == pytest.approx(100000 * pace["seconds_per_step"])
    assert ("`num_workers` from 0" in ran.err) == (pace["data_wait_share"] >= 0.25)


@live
def test_silent_steps_and_buffered_prints_are_progress(python):
    command = training(python, step="time.sleep(0.2)")
    with Path("train.py").open("a") as file:
        file.write("for n in range(25): print(n); time.sleep(0.2)\n")
    ran = watched(*command, options=["--hang-timeout", 3, "--on-hang", "stop"])
    assert (ran.status, ran.complaints, "num_workers" in ran.err) == (0, [], False)


@live
@pytest.mark.parametrize(
    ("sample", "cause"),
    [("ctypes.string_at(0)", "unexplained"), ("os.kill(os.getpid(), 9)", "host-out-of-memory")],
)
def test_a_loaders_worker_that_dies(python, sample, cause):
    ran = watched(*training(python, sample=sample, workers=1))
    assert ran.findings == [(cause, [])]
    if cause == "unexplained":
        assert ran.first["location"] == {"path": "train.py", "line": 6}


@live
def test_a_loaders_worker_that_hangs(python):
    command = training(python, sample="index == 9 and time.sleep(600)", workers=2)
    ran = watched(*command, options=["--hang-timeout", 3, "--on-hang", "stop"])
    assert ran.first["location"] == {"path": "train.py", "line": 6}


@live
def test_a_full_dev_shm(python):
    small = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1m none /dev/shm && exec "$@"', "sh")
    if not shutil.which("unshare") or subprocess.run([*small, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    ran = watched(*training(python, sample="return torch.ones(1 << 20)", workers=1), before=small)
    assert ran.findings == [("shared-memory-too-small", [])]
    assert "warning[shared-memory-too-small]" in ran.err.partition("Traceback")[0]


@live
@needs_torch
def test_a_training_that_a_script_leaves_in_the_background_is_not_killed():
    _, name = training(sys.executable)
    ran = watched("sh", "-c", f"{sys.executable} {name} &")
    assert (ran.status, ran.report["pace"]["steps"]) == (0, 30)


@live
@needs_torch
def test_compiled_code_is_not_broken_up():
    source = (
        "import torch\nmodel = torch.nn.Embedding(5, 3)\noptimizer = torch.optim.Adam(model.parameters())\n"
        "loss = torch.compile(lambda x, y: torch.nn.functional.cross_entropy(model(x), y), backend='aot_eager', fullgraph=True)\n"
        "step = torch.compile(optimizer.step, backend='eager')\n"
        "for _ in range(3): loss(torch.tensor([1]), torch.tensor([2])).backward(); step()\n"
        "print(torch._dynamo.utils.counters['stats']['unique_graphs'])"
    )
    plain = subprocess.run(script(source), capture_output=True)
    ran = watched(*script(source), options=["--guard"])
    assert (ran.status, ran.out) == (0, plain.stdout)
