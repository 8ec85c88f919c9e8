"""Reads the manual's examples, and lays out a project that has each file they name."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import flight_kit
from label_kit import drawing, photo, save, write
from notebook_kit import write as write_notebook

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").glob("*.md"))]

TRAIN = """\
import argparse
import os

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=4)
parser.add_argument("--cfg")
size = parser.parse_args().batch_size
device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cuda":
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
model = torch.nn.Linear(4096, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for step in range(12):
    optimizer.zero_grad()
    model(torch.randn(size, 4096, device=device)).pow(2).mean().backward()
    optimizer.step()
    print("step", step)
"""
CONFIG = """\
model = dict(decode_head=dict(num_classes=2))
data = dict(train=dict(type="CustomDataset", data_root="data", img_dir="images", ann_dir="masks"))
"""
PROGRAMS = {
    "srun": 'SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=1 exec "$@"',
    "sudo": 'exec "$@"',
    "dmesg": "echo '[1.0] NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus.'",
}


def blocks(kind, pages=PAGES):
    return [
        (page.name, text)
        for page in pages
        for text in re.findall(rf"^```{kind}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    ]


def commands(block):
    return [line for line in block.replace("\\\n", "").splitlines() if line and not line.startswith("#")]


class Stage:
    def __init__(self, top):
        self.project = project = top / "project"
        for name in ("train.py", "finetune.py"):
            write(project / name, TRAIN)
        for folder in (".", "repo", "REPO"):
            write(project / folder / "helpers.py", "import collections\n\nKINDS = collections.Mapping\n")
        write(project / "train.sh", "python train.py\n")
        write(project / "requirements.txt", "torch\n")
        write(project / "configs/my_model.py", CONFIG)
        write_notebook(project / "train.ipynb", TRAIN)
        save(project / "data/masks/a.png", drawing(0, (254,)))
        photo(project / "data/images/a.jpg")
        for name in ("train.log", "post.txt", "logs/node0.log"):
            write(project / name, (ROOT / "examples/train.log").read_text())
        shutil.copytree(ROOT / "examples", project / "examples")
        (top / ".cache/torch").mkdir(parents=True)
        flight_kit.write(top / ".cache/torch", [flight_kit.waits(1)], [], name="comm_lib_trace_rank_{}")
        (project / "my_project").mkdir()
        for place in (project / ".venv", *(top / "miniconda3/envs" / name for name in ("old", "train"))):
            place.parent.mkdir(parents=True, exist_ok=True)
            place.symlink_to(sys.prefix)
        for name, text in PROGRAMS.items():
            write(top / "bin" / name, f"#!/bin/sh\n{text}\n").chmod(0o755)
        path = os.pathsep.join([str(top / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        self.top, self.environment = top, {**os.environ, "PATH": path}

    def shell(self, line):
        # Only `~` is moved, so that pip's settings and cache in the real home still serve.
        line = line.replace(" ~/", f" {self.top}/").replace("scripts/torchmend", "torchmend")
        return subprocess.run(
            ["bash", "-c", line],
            cwd=self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
