"""What `torchmend run` costs a job.

    python benchmarks/run_cost.py step PYTHON    a ResNet-18 step; PYTHON needs torch and torchvision
    python benchmarks/run_cost.py hooks PYTHON   a step of almost no work, which shows the fixed cost
    python benchmarks/run_cost.py output         a job that prints a gigabyte

Exits with 1 if a watched step costs 10% more, or a later one 1% more, than two plain jobs differ; or if the
output costs 10% more.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

RUN = [sys.executable, "-m", "torchmend", "run"]
# Makes one step for each line that it is sent, so that several can take turns under the same conditions.
STEPS = """
import sys, time, torch
torch.set_num_threads(1)
device = "cuda" if torch.cuda.is_available() else "cpu"
if sys.argv[1] == "step":
    import torchvision
    model, repeats = torchvision.models.resnet18(), 1
    images = torch.randn((64, 3, 224, 224) if device == "cuda" else (4, 3, 64, 64))
else:
    model, repeats, images = torch.nn.Linear(1, 4), 50, torch.ones(4, 1)
optimizer = torch.optim.SGD(model.to(device).parameters(), 0.001, momentum=0.9)
data = torch.utils.data.TensorDataset(images, torch.arange(len(images)))
batches = iter(torch.utils.data.DataLoader(data, batch_sampler=[range(len(images))] * 1000000))
clock = time.perf_counter if device == "cuda" else time.process_time
for _ in sys.stdin:
    start = clock()
    for _ in range(repeats):
        images, labels = next(batches)
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        loss.item()
    print((clock() - start) / repeats, flush=True)
"""
LINES = """
import sys, time
for step in range(5_000_000):
    print(f"epoch 1 step {step:10d} loss {1 / (step + 1):.6f} {'-' * 162}")
sys.stdout.flush()
with open("own", "w") as file:
    print(time.process_time(), file=file)
"""


def step(what: str, python: str, rounds: int, folder: str) -> bool:
    commands = {
        "plain": [],
        "plain again": [],
        "run, watched": [*RUN, "--watch-steps", "1000000", "--"],
        "run, later": [*RUN, "--watch-steps", "2", "--"],
        "run --guard": [*RUN, "--guard", "--guard-steps", "0", "--watch-steps", "2", "--"],
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    # By the luck of its heap's layout, glibc hands a process's gradients back to the system at each step or
    # not. That moves a step by a quarter, with or without torchmend, so all jobs keep their memory.
    env = os.environ | dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), str(1 << 30))
    times: dict[str, list[float]] = {name: [] for name in commands}
    with ExitStack() as stack:
        own = [python, "-c", STEPS, what]
        jobs = [
            (name, stack.enter_context(subprocess.Popen([*words, *own], cwd=folder, env=env, **pipes)))
            for name, words in commands.items()
        ]
        for turn in range(rounds + 5):
            for name, job in jobs[turn % len(jobs) :] + jobs[: turn % len(jobs)]:
                os.write(job.stdin.fileno(), b"\n")
                times[name].append(float(job.stdout.readline()))
    ratios = {}
    for name, seconds in times.items():
        pairs = zip(seconds[5:], times["plain"][5:], strict=True)
        ratios[name] = statistics.median(ours / plain for ours, plain in pairs)
        print(f"{name:14}{statistics.median(seconds[5:]) * 1000:9.3f} ms{ratios[name]:8.3f} x plain")
    noise = abs(ratios["plain again"] - 1)
    return what == "hooks" or (ratios["run, watched"] <= 1.1 + noise and ratios["run, later"] <= 1.01 + noise)


def output(rounds: int, folder: str) -> bool:
    """On a busy machine only the processor times mean much."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}

    def once(words: list[str]) -> tuple[float, ...]:
        with tempfile.TemporaryFile(dir=folder) as file:
            start, command = time.perf_counter(), [*words, sys.executable, "-c", LINES]
            job = subprocess.Popen(command, stdout=file, stderr=file, cwd=folder, env=env)
            _, job.returncode, usage = os.wait4(job.pid, 0)
            wall, own = time.perf_counter() - start, float(Path(folder, "own").read_text())
            assert job.returncode == 0 and file.seek(0, os.SEEK_END) >= 10**9
            return wall, own, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024

    runs = [(once([]), once([*RUN, "--"])) for _ in range(rounds)]
    plain, watched = ([min(column) for column in zip(*side, strict=True)] for side in zip(*runs, strict=True))
    titles = ("wall, s", "the job's processor time, s", "with torchmend's, s", "largest process, MB")
    for title, before, after in zip(titles, plain, watched, strict=True):
        print(f"{title:30}{before:8.1f} plain{after:8.1f} run{after / before:8.2f} x")
    return watched[0] <= 1.1 * plain[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["step", "hooks", "output"])
    parser.add_argument("python", nargs="?", default=sys.executable)
    parser.add_argument("--rounds", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.what != "output":
            return int(not step(options.what, options.python, options.rounds or 100, folder))
        return int(not output(options.rounds or 3, folder))


if __name__ == "__main__":
    sys.exit(main())
