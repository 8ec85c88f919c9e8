"""Starts the real command line in a process of its own, as a user would."""

import importlib.util
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

JOBS = Path(__file__).with_name("jobs")
TORCHMEND = (sys.executable, "-m", "torchmend")
PATIENCE = 300  # seconds; only a failing test waits this long
OF_THE_MACHINE = {
    ("warning", cause) for cause in ("dependency-too-new", "shared-memory-too-small", "driver-unavailable")
}
needs_torch = pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs torch")


class Ran(NamedTuple):
    status: int
    out: bytes
    err: str
    report: dict

    @property
    def findings(self):
        return [(one["cause"], one["ranks"]) for one in self.report["findings"] if one["severity"] == "error"]

    @property
    def complaints(self):
        """All its findings, but for the check's warnings about the machine that the tests run on."""
        return [
            one for one in self.report["findings"] if (one["severity"], one["cause"]) not in OF_THE_MACHINE
        ]

    @property
    def first(self):
        return self.report["findings"][0]


def words(*command, options=()):
    return [*TORCHMEND, "run", "--report", "report.json", *map(str, options), "--", *map(str, command)]


def watched(*command, options=(), before=(), stdin=b"", **variables):
    """Runs in the current folder, which is the test's own."""
    done = subprocess.run(
        [*before, *words(*command, options=options)],
        input=stdin,
        capture_output=True,
        timeout=PATIENCE,
        env=os.environ | variables,
    )
    return Ran(done.returncode, done.stdout, done.stderr.decode(errors="replace"), report())


def report():
    return json.loads(Path("report.json").read_text()) if Path("report.json").exists() else {}


def script(source, python=sys.executable):
    Path("train.py").write_text(source)
    return python, "train.py"


def line_of(job, mark):
    """The number of the line that ends in the comment `mark`."""
    lines = (JOBS / job).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}"))
    return number


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
