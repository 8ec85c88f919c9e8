"""What earlier versions wrote still opens whole.

The snapshot and the run folders in `released/` are from release 0.1.0, and the undo record is from the first
version that kept one. Only their paths and host names were changed.
"""

import json
import shutil
from pathlib import Path

import pytest

import torchmend
from torchmend.evidence.machine import codec, snapshot
from torchmend.launch.recorded import read_run

RELEASED = Path(__file__).with_name("released")


def holds(new, old):
    """Whether `new` has every value of `old`. It may have gained keys."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("name", ["snapshot.json", "failed/snapshot.json"])
def test_a_snapshot_loses_no_value(name):
    saved = json.loads((RELEASED / name).read_bytes())
    del saved["snapshot"], saved["torchmend"]
    assert holds(codec.encode(snapshot.load(RELEASED / name)), saved)


def test_a_snapshot_is_judged():
    report = torchmend.check(machine=RELEASED / "snapshot.json")
    assert report.findings[0].cause == "gpu-newer-than-torch"


@pytest.mark.parametrize(
    ("name", "cause", "line"), [("failed", "label-out-of-range", 10), ("hung", "unexplained", 12)]
)
def test_a_run_folder_loses_no_value_and_is_explained(name, cause, line):
    run = read_run([RELEASED / name])
    assert (run.damaged, run.others, len(run.started), len(run.ended), len(run.processes)) == (0, (), 1, 1, 1)
    for record in (*run.started, *run.ended, *run.processes, *run.uncaught, *run.stalled):
        assert holds(codec.encode(record.data), record.event.values)
    [finding] = torchmend.explain_files(RELEASED / name).findings
    assert (finding.cause, (finding.frame or finding.location).line) == (cause, line)


def test_an_apply_is_undone(tmp_path):
    (tmp_path / "a.py").write_bytes(b"import numpy as np\nx = float(1)\n")
    (tmp_path / ".torchmend").mkdir()
    shutil.copy(RELEASED / "undo-1.json", tmp_path / ".torchmend")
    torchmend.undo(tmp_path)
    assert (tmp_path / "a.py").read_bytes() == b"import numpy as np\nx = np.float(1)\n"
