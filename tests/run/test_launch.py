import subprocess
import sys

import psutil
import pytest

from torchmend.causes.guard import Guard
from torchmend.diagnosis.job.events import described
from torchmend.launch.events import EventReader
from torchmend.launch.process import CannotStartError, Job, environment


def output_of(code, env, cwd=None):
    done = subprocess.run([sys.executable, "-c", code], env=env, cwd=cwd, capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout.split()


def test_a_sitecustomize_that_was_there_still_runs(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('mine')\nMINE = 7\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    code = "import sitecustomize, sys; print(sitecustomize.MINE, any(p.endswith('_site') for p in sys.path))"
    assert output_of(code, environment(None)) == ["mine", "7", "False"]


def test_the_jobs_own_copy_of_the_runtime_wins(tmp_path):
    (tmp_path / "torchmend_runtime").mkdir()
    (tmp_path / "torchmend_runtime" / "__init__.py").write_text("print('copy')")
    assert output_of("import torchmend_runtime", environment(None), tmp_path) == ["copy"]


def test_a_hook_waits_for_torch_and_cannot_break_the_job(tmp_path):
    (tmp_path / "torch.py").write_text("")
    env = environment(tmp_path, ["no_such_hook"])
    look = "import importlib.util as u; u.find_spec('torch');"
    output_of(look, env, tmp_path)
    assert EventReader(tmp_path).new() == []
    assert output_of(look + "import torch; print(type(torch.__loader__).__name__)", env, tmp_path) == [
        "SourceFileLoader"
    ]
    assert [(e.kind, e.values["hook"]) for e in EventReader(tmp_path).new()] == [
        ("hook-failed", "no_such_hook")
    ]


def test_ending_a_job_reaches_an_orphan_that_ignores_sigterm(tmp_path):
    code = (
        "import os, signal, sys, time\n"
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "if pid := os.fork(): open(sys.argv[1], 'w').write(str(pid))\n"
        "else: os.setsid(); time.sleep(60)"
    )
    job = Job([sys.executable, "-c", code, str(tmp_path / "pid")], environment(None))
    assert job.wait() == 0
    orphan = psutil.Process(int((tmp_path / "pid").read_text()))
    assert job.members() == [orphan]
    assert job.end(grace=0.1) == 0
    assert job.members() == []


def test_a_missing_program_is_named():
    with pytest.raises(CannotStartError, match="no-such-program") as caught:
        Job(["no-such-program"], environment(None))
    assert caught.value.status == 127


def test_a_half_written_event_is_read_once_it_is_whole(tmp_path):
    output_of("from torchmend_runtime import events; events.emit('x', n=1)", environment(tmp_path))
    (path,) = tmp_path.iterdir()
    line, reader = path.read_bytes(), EventReader(tmp_path)
    path.write_bytes(b"damaged\n" + line[:30])
    assert (reader.new(), reader.damaged) == ([], 1)
    path.write_bytes(b"damaged\n" + line)
    assert [event.values for event in reader.new()] == [{"n": 1}]


@pytest.mark.live
def test_a_bad_label_becomes_a_finding_at_the_users_line(tmp_path):
    pytest.importorskip("torch")
    script = tmp_path / "train.py"
    script.write_text(
        "import torch\nfrom torchmend_runtime.guard.values import check_labels\n"
        "check_labels(torch.tensor([0, 255, 128, 3]), 3, 255).stop()\n"
    )
    assert Job([sys.executable, str(script)], environment(tmp_path, RANK="2")).wait() == 1
    (found,) = described(EventReader(tmp_path).new(), (), str(tmp_path), Guard(strict=True))
    assert (found.cause, str(found.location), found.ranks) == ("label-out-of-range", "train.py:3", (2,))
    assert found.message.endswith("include 3, 128")
