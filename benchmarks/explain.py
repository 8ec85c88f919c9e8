"""Times `torchmend explain` against grep and against `import torch`, as ratios within one run.

usage: python benchmarks/explain.py [MEGABYTES]     (needs torch, GNU grep and about 300 MB in TMPDIR)
"""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

EXPLAIN = [sys.executable, "-m", "torchmend", "explain", "--format", "json"]
GREP = ["grep", "-cE", "Error|error|Assertion|WARN|Killed|failed"]
ASSERT = "Loss.cu:250: block: [{},0,0], thread: [{},0,0] Assertion `t >= 0 && t < n_classes` failed.\n"
FAILURE = (
    ASSERT.format(0, 0) + 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n'
    "    loss.backward()\nRuntimeError: CUDA error: device-side assert triggered\n"
)
PEER_LOST = (
    'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    loss.backward()\n'
    "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4011\n"
)
STYLES = {
    "logger": "2025-03-01 10:{m:02}:{s:02} - INFO - Epoch [3][{n}/900000] lr: 1.0e-03 loss: {x:.4f}\n",
    "bars": "\r {s}%|\u2588\u2588\u258c     | {n}/900000 [{m:02}:{s:02}<41:07, {x:.2f}it/s, loss={x:.3f}]",
    "noisy": "[rank{r}]: step {n} on cuda:{r} loss: {x:.4f} top1_error: {x:.2f} WARNING: slow batch\n",
}


def filler(style: str, megabytes: int) -> Iterator[str]:
    rng = random.Random(0)
    lines = (
        STYLES[style].format(n=n, m=n // 60 % 60, s=n % 60, r=n % 8, x=rng.random()) for n in range(99_999)
    )
    text = "".join(lines) + "\n"
    return (text for _ in range(max(round((megabytes << 20) / len(text.encode())), 1)))


def measure(*commands: Sequence[str], rounds: int = 5) -> list[tuple[float, int, bytes]]:
    """The least wall time, the peak memory in MB and the output of each command, run in turns."""
    results = [(float("inf"), 0, b"")] * len(commands)
    for _ in range(rounds):
        for index, command in enumerate(commands):
            start = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
                output = process.stdout.read() if process.stdout else b""
                usage = os.wait4(process.pid, 0)[2]
                process.returncode = 0
            seconds, memory, _ = results[index]
            results[index] = (
                min(seconds, time.perf_counter() - start),
                max(memory, usage.ru_maxrss >> 10),
                output,
            )
    return results


def found(output: bytes) -> str:
    return next((finding["cause"] for finding in json.loads(output)["findings"]), "nothing")


def main(log: Path, megabytes: int) -> None:
    for style, place in [("logger", 0.0), ("logger", 0.5), ("logger", 1.0), ("bars", 0.5), ("noisy", 0.5)]:
        parts = list(filler(style, megabytes))
        parts.insert(round(place * len(parts)), FAILURE)
        with log.open("w", encoding="utf-8") as file:
            file.writelines(parts)
        (ours, memory, output), (grep, _, _) = measure([*EXPLAIN, str(log)], [*GREP, str(log)])
        print(
            f"{style}, failure at {place:.0%}: {ours:.2f} s, {ours / grep:.1f} x grep, {memory} MB, "
            f"{found(output)}"
        )

    keyword = "TypeError: TrainingArguments.__init__() got an unexpected keyword argument 'no_cuda'\n"
    for name, text in (("short log", FAILURE), ("a lost keyword", keyword)):
        log.write_text(text)
        (ours, _, _), (torch, _, _) = measure([*EXPLAIN, str(log)], [sys.executable, "-c", "import torch"])
        print(f"{name}: {ours:.2f} s, {ours / torch:.2f} x import torch")

    for name in ("one line", "asserts"):
        times = []
        for count in (250_000, 1_000_000):
            with log.open("w") as file:
                file.writelines(
                    ASSERT.format(n, n % 32) if name == "asserts" else f"step {n} loss 0.5; " * 5
                    for n in range(count)
                )
                file.write(FAILURE)
            [(seconds, memory, output)] = measure([*EXPLAIN, str(log)], rounds=3)
            times.append(seconds)
        print(
            f"{name}: {times[1]:.2f} s, {times[1] / times[0]:.1f} x a quarter of it, {memory} MB, "
            f"{found(output)}"
        )

    folder = log.with_name("ranks")
    folder.mkdir()
    times = []
    for ranks in (256, 1024):
        for rank in range(ranks):
            steps = "".join(
                STYLES["logger"].format(n=n, m=n // 60, s=n % 60, x=1 / (n + 1)) for n in range(600)
            )
            (folder / f"rank{rank}.log").write_text(steps + (FAILURE if rank == 200 else PEER_LOST))
        [(seconds, memory, output)] = measure([*EXPLAIN, str(folder)], rounds=2)
        times.append(seconds)
    first = json.loads(output)["findings"][0]["ranks"]
    print(
        f"1024 ranks: {times[1]:.2f} s, {times[1] / times[0]:.1f} x 256 ranks, {memory} MB, {found(output)} "
        f"{first}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "run.log"), int(sys.argv[1]) if sys.argv[1:] else 300)
