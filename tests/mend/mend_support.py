"""A project, an environment, and an index in a folder."""

import json
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest
from interrupting import state
from small_index import Index
from uv import find_uv_bin

TRAINING = """
import torch
model = torch.nn.Linear(2, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(9):
    model(torch.ones(2).cuda()).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")


class Place:
    def __init__(self, folder: Path, monkeypatch):
        self.repo, self.env, self.index = folder / "repo", folder / "env", Index(folder / "index")
        self.python, self.report = self.env / "bin/python", folder / "report.json"
        self.repo.mkdir()
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.env], check=True)
        self.site = next(self.env.glob("lib/*/site-packages"))
        for name, value in {
            "XDG_CACHE_HOME": folder / "cache",
            "UV_CACHE_DIR": folder / "uv",
            "UV_DEFAULT_INDEX": self.index.url,
            "UV_OFFLINE": 1,
            "UV_NO_CONFIG": 1,
        }.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.chdir(self.repo)

    def borrow_packages(self):
        """Those of the tests' own environment: torch, NumPy and setuptools among them."""
        pytest.importorskip("torch")
        (self.site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def write(self, files):
        for name, text in files.items():
            (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repo / name).write_text(textwrap.dedent(text).lstrip("\n"))

    def install(self, *requirements):
        subprocess.run(
            [find_uv_bin(), "pip", "install", "-q", "--python", self.python, *requirements], check=True
        )

    def both(self):
        return state(self.repo), state(self.env)

    def mend(self, cli, *options, command="python train.py"):
        """The exit status, the `mend` part of the report, and all that was printed."""
        words = ("--gpu", "RTX 5090", "--python", self.env, "--report", self.report, *options)
        status, out, err = cli("mend", *words, "--", *command.split())
        assert status in (0, 1), err
        return status, json.loads(self.report.read_text())["mend"], err + out

    def asks(self, code):
        done = subprocess.run(
            [self.python, "-B", "-c", code], capture_output=True, text=True, cwd=self.repo, check=False
        )
        return done.stdout.strip() or done.stderr.strip().splitlines()[-1]


def tried(found):
    return [
        (" ".join(one["remedy"].get("packages", [one["remedy"]["kind"]])), one["kept"])
        for one in found["actions"]
    ]
