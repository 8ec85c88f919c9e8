"""A command that reads unpickles nothing and runs none of the project's code. The canary only makes a folder."""

import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

COMMANDS = [
    "explain weights.pkl",
    "explain model.pth",
    "explain . --repo . --here",
    "check . --config config.py",
    "check . --config data.yaml",
    "check --machine weights.pkl",
    "labels masks --classes 2",
    "labels masks/objects.npy --classes 2",
    "labels masks/archive.npz --classes 2",
    "labels weights.pkl --classes 2",
    "labels data.yaml",
    "plan . --gpu V100",
    "fix . --gpu V100",
    "snapshot .",
]


class Canary:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture
def canary(tmp_path, monkeypatch):
    """The path that appears if anything in the project, which is the current folder, is run."""
    path, project = tmp_path / "canary", tmp_path / "project"
    (project / "masks").mkdir(parents=True)
    monkeypatch.chdir(project)
    pickled, code = pickle.dumps(Canary(path)), f"import os\nos.mkdir({str(path)!r})\n"
    for name in ("weights.pkl", "labels.cache", "masks/a.png", "masks/b.npy", "masks/c.json", "output.log"):
        Path(name).write_bytes(pickled)
    np.save("masks/objects.npy", np.array([Canary(path)]))
    np.savez("masks/archive.npz", np.array([Canary(path)]))
    Image.new("L", (4, 4)).save("masks/good.png")
    with zipfile.ZipFile("model.pth", "w") as archive:
        archive.writestr("model/data.pkl", pickled)
    for name in ("data.yaml", "environment.yml"):
        Path(name).write_text(f"names: !!python/object/apply:os.mkdir ['{path}']\ntrain: masks\n")
    for name in ("setup", "config", "train", "sitecustomize", "torch", "numpy", "yaml", "click", "pynvml"):
        Path(f"{name}.py").write_text(code)
    Path("train.log").write_text("RuntimeError: CUDA error: device-side assert triggered\n")
    return path


def test_the_canary_works(canary):
    np.load("masks/objects.npy", allow_pickle=True)
    assert canary.is_dir()


def test_no_reading_command_runs_anything(cli, canary):
    for command in COMMANDS:
        err = cli(*command.split())[2]
        assert (command, canary.exists(), "Traceback" in err or "no option" in err) == (command, False, False)


def test_python_m_imports_nothing_from_the_current_folder(canary):
    words = [sys.executable, "-m", "torchmend", "labels", "masks", "--classes", "2"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (canary.exists(), done.stderr) == (False, "")
