"""What `run`, `rehearse` and `mend` make of training that learns wrongly, and what the watch costs the job."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from learning_kit import FAULTS, PREAMBLE
from rehearsal_kit import QUIET, rehearse_text
from run_kit import until, words

from torchmend.causes.guard import Guard
from torchmend.diagnosis.job import learning
from torchmend.launch.events import EventReader
from torchmend.launch.process import environment
from torchmend.model.job import JobEvent

pytestmark = pytest.mark.slow
UNCLEARED = PREAMBLE + FAULTS["never-cleared"].script.replace("    optimizer.zero_grad()  # good\n", "")


@pytest.fixture(autouse=True)
def _in_a_folder_with_torch(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)


def watched(script, steps=20):
    """Its output, and its findings."""
    Path("train.py").write_text(PREAMBLE + script)
    for old in Path().glob("*.jsonl"):
        old.unlink()
    env = environment(Path.cwd(), ["learning"], TORCHMEND_WATCH_STEPS=str(steps)) if steps else os.environ
    done = subprocess.run([sys.executable, "train.py"], env={**env, **QUIET}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    events = EventReader(Path.cwd()).new()
    assert list(learning.notes(events)) == []
    return done.stdout + done.stderr, [one.cause for one in learning.findings(events, ".", Guard(True))]


def test_run_speaks_while_the_job_goes_on_and_keeps_its_status():
    Path("train.py").write_text(
        UNCLEARED + "import time\nwhile not os.path.exists('go'):\n    time.sleep(0.05)\n"
    )
    with Path("err").open("w") as err, subprocess.Popen(words(sys.executable, "train.py"), stderr=err) as job:
        try:
            until(
                lambda: (
                    "the job goes on; to cure this, call `optimizer.zero_grad()`" in Path("err").read_text()
                )
            )
        finally:
            Path("go").touch()
    line = UNCLEARED.count("\n")
    assert f"torchmend: error[gradients-never-cleared] at train.py:{line}: " in Path("err").read_text()
    report = json.loads(Path("report.json").read_text())
    assert (job.returncode, report["findings"][0]["cause"]) == (0, "gradients-never-cleared")


def test_mend_does_not_say_that_it_trains(tmp_path):
    Path("work").mkdir()
    Path("work/train.py").write_text(UNCLEARED)
    command = [sys.executable, "-m", "torchmend", "mend", "work", "--gpu", "T4", "--format", "json"]
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = subprocess.run([*command, "--", sys.executable, "train.py"], env=env, capture_output=True)
    report = json.loads(done.stdout)
    assert (done.returncode, report["mend"]["outcome"], report["mend"]["rounds"]) == (1, "stuck", 1)
    assert "learns wrongly" in report["mend"]["reason"]
    assert report["findings"][0]["cause"] == "gradients-never-cleared"


def test_a_rehearsal_ends_although_its_scaler_never_steps(tmp_path):
    endless = FAULTS["scaler-with-a-nan-loss"].text(True).replace("in batches:", "in batches * 10**6:")
    done = rehearse_text(tmp_path, endless)
    assert (done.status, [cause for cause, _ in done.errors]) == (1, ["scaler-skips-every-step"])
    assert "the run would learn wrongly" in done.err and "raise `--steps`" not in done.err


def test_a_comment_silences_a_finding():
    script = (
        "for x, y in batches:\n    model(x).sum().backward()\n    optimizer.step()  # torchmend: ignore[{}]\n"
    )
    assert watched(script.format("gradients-never-cleared"))[1] == []
    assert watched(script.format("graphs-kept"))[1] == ["gradients-never-cleared"]


# Each call that would wait for a GPU is counted, with all values taken to lie on one.
WAITS = """
import sys
readings = next(module for name, module in sys.modules.items() if name.endswith("learning.readings"))
readings.would_wait, waits, counts = lambda: True, [], []
for name in ("item", "tolist", "__bool__", "__float__", "cpu", "numpy", "nonzero"):
    def counted(*args, real=getattr(torch.Tensor, name)):
        waits.extend(["learning"] * ("learning" in sys._getframe(1).f_code.co_filename))
        return real(*args)
    setattr(torch.Tensor, name, counted)
scaler = torch.amp.GradScaler("cpu")
for step in range(12):
    for x, y in batches[:3]:
        out = model(x)
        scaler.scale(F.cross_entropy(out, y) + out.pow(2).sum().sqrt()).backward()
    scaler.step(optimizer)
    scaler.update()
    counts.append(len(waits))
    del waits[:]
print(counts, type(torch.autograd.Variable._execution_engine).__name__)
"""


def test_a_watched_step_waits_once_and_a_later_one_never():
    output, causes = watched(WAITS, steps=8)
    assert output == f"{[1] * 9 + [0] * 3} _EngineBase\n"
    assert causes == ["gradients-never-cleared"]


@pytest.mark.gpu
def test_on_a_gpu_a_watched_step_has_at_most_one_more_synchronisation():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")
    script = (
        "import warnings\ntorch.cuda.set_sync_debug_mode(1)\nwith warnings.catch_warnings(record=True) as seen:\n"
        "    warnings.simplefilter('always')\n    train()\nprint(len(seen))\n"
    )
    plain, ours = (int(watched(script, steps)[0].split()[0]) for steps in (0, 20))
    assert plain < ours <= plain + 21


COMPILED = """
import torch._dynamo.testing
counter = torch._dynamo.testing.CompileCounter()

class Whole(Net):
    def forward(self, x, y):
        return nn.CrossEntropyLoss()(super().forward(x), y)

model = torch.compile(Whole(), backend=counter, fullgraph=True)
optimizer = torch.optim.SGD(model.parameters(), 0.05)

@torch.compile(backend=counter)
def step(x, y):
    model(x, y).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()

for x, y in batches:
    step(x, y)
print(counter.frame_count, model.head.weight.tolist())
"""


def test_compiled_code_gives_the_same_graphs_and_results():
    ours, plain = (watched(COMPILED, steps) for steps in (20, 0))
    assert (ours[0].splitlines()[0], ours[1]) == (plain[0].splitlines()[0], [])


def test_a_damaged_record_costs_only_its_own_finding():
    def event(**values):
        return JobEvent(kind="noticed", time=0, host="h", pid=1, values=values)

    events = [
        event(),
        event(cause="loss-broadcasts", form="function"),
        event(cause="scaled-gradients-clipped", limit=1, scale=256),
    ]
    guard = Guard(strict=False)
    assert [one.cause for one in learning.findings(events, None, guard)] == ["scaled-gradients-clipped"]
    assert list(guard.notes) == ["loss-broadcasts"]
