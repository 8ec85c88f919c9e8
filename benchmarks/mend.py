"""What a round of `mend` costs: `python benchmarks/mend.py [REPO -- COMMAND]`. Exits with 1 on a miss.

Downloads, builds and the job's own time are left out. The default is the example, in this environment.
"""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import torchmend
from torchmend.commands.mend.loop import Loop

TARGET = 2.0  # seconds


def main(words: list[str]) -> int:
    run, spent = Loop.run, []

    def timed(loop: Loop) -> None:
        started = time.monotonic()
        run(loop)
        spent.append((time.monotonic() - started, loop.bench.waited))

    Loop.run = timed
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        example = shutil.copytree(Path(__file__).parents[1] / "examples/old-project", Path(folder, "repo"))
        repo, command = (words[0], words[2:]) if words else (example, [sys.executable, "train.py"])
        started = time.monotonic()
        report = torchmend.mend(command, repo, gpus="RTX 5090")
        whole = time.monotonic() - started
    ((loop, waited),) = spent
    own = (loop - waited) / report.rounds
    print(f"{report.outcome} after {report.rounds} rounds, in {whole:.1f} s")
    print(f"a round: {own:.2f} s of torchmend's own, which is {(loop - waited) / waited:.2f} x the rest")
    print(f"once a call, for the scratch layer: {whole - loop:.1f} s")
    return int(own > TARGET)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
