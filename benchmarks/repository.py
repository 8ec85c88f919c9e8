"""Times `torchmend check REPO` against torchfix, on ten copies of REPO, and on awkward input.

    python benchmarks/repository.py REPO --python ENV --torchfix EXE

All figures are CPU time, child processes included. Exits with 1 if `check` is not 30 times as fast as
torchfix, if ten copies cost more than 12 times one copy, or if an awkward input costs more than 5 times REPO.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

FASTER, TEN_COPIES, AWKWARD = 30, 12, 5
SETUP = 'from torch.utils.cpp_extension import CUDAExtension\nCUDAExtension("a", ["a.cu"])\n'
# A file just under the size limit, made of one line that a reader must look at.
REPEATED = {
    "a.cu": "void f(at::Tensor x) { k<<<1, 1>>>(x); }\n",
    "b.cu": "{(<<<",
    "a.py": 'net.to("cuda:3")  # 显卡\n',
    "b.py": "gpus = [0, ",
    "c.py": "m = DistributedDataParallel(m.cuda()); init_process_group()\n",
    "d.py": "import torch, yaml; torch.gone.away(x, k=1)\n",
    "e.py": "from timm.models.layers.helpers import a, b\nif x: import c\n",
    "setup.py": 'CUDAExtension("a", ["a.cu"], ["-arch=sm_35"])\n',
    "a.sh": "N=$N; if x; then torchrun --nproc_per_node=$N -gencode arch=compute_35,code=sm_35 \\\n",
}


def cpu_seconds(words: list[str]) -> float:
    environ = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(words, capture_output=True, text=True, env=environ)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def awkward_folders(root: Path) -> dict[str, Path]:
    names = ["link loop", "100,000 data files", *(f"1 MB of one line, {name}" for name in REPEATED)]
    folders = {name: root / f"awkward{number}" for number, name in enumerate(names)}
    for folder in folders.values():
        folder.mkdir()
        (folder / "setup.py").write_text(SETUP.replace(', ["a.cu"]', ", sources"))
    loop, data, *repeated = folders.values()
    (loop / "again").symlink_to(loop)
    (data / "images").mkdir()
    for number in range(100_000):
        (data / "images" / f"{number}.json").touch()
    for folder, (name, line) in zip(repeated, REPEATED.items(), strict=True):
        (folder / name).write_text(line * (1_000_000 // len(line.encode())), encoding="utf-8")
    return folders


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repo", type=Path)
    parser.add_argument("--python", required=True, metavar="ENV")
    parser.add_argument("--torchfix", metavar="EXE", help="without it, that comparison is left out")
    options = parser.parse_args()

    def check(folder: Path, runs: int = 1) -> float:
        words = [sys.executable, "-m", "torchmend", "check", str(folder), "--python", options.python]
        words += ["--gpu", "2xA100", "--driver", "580.65"]
        return statistics.median(cpu_seconds(words) for _ in range(runs))

    def row(name: str, seconds: float, ratio: float) -> float:
        print(f"{name:32}{seconds:8.2f} s{ratio:8.1f} x", flush=True)
        return ratio

    check(options.repo)  # fills the caches of files and bytecode
    once = check(options.repo, 5)
    row("check", once, 1)
    missed = False
    if options.torchfix:
        theirs = cpu_seconds([options.torchfix, str(options.repo)])
        missed |= row("torchfix", theirs, theirs / once) < FASTER
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        for number in range(10):
            shutil.copytree(options.repo, root / f"ten/copy{number}", ignore=shutil.ignore_patterns(".git"))
        tenfold = check(root / "ten", 3)
        missed |= row("ten copies", tenfold, tenfold / once) > TEN_COPIES
        for name, folder in awkward_folders(root).items():
            seconds = check(folder)
            missed |= row(name, seconds, seconds / once) > AWKWARD
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
