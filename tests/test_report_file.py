"""`--report` replaces nothing but a report."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from torchmend import InputError
from torchmend.cli.report_file import ReportFile

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes and modes")
EARLIER = json.dumps({"schema": 1, "facts": {}, "findings": [], "notes": ["earlier"]})
NEW = EARLIER.replace("earlier", "new")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train.py", b"import torch\n"),
        ("__init__.py", b""),
        ("best.pth", b"PK\x03\x04\xff\xfe schema"),
        ("config.json", b'{"schema": 1, "lr": 0.1}'),
        ("list.json", b'["schema", "facts", "findings", "notes"]'),
        ("deep.json", b'{"schema":' + b"[" * 100_000),
        ("train.log", EARLIER.encode() + b"\nepoch 1\n"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_file_is_refused_before_the_job_starts(cli, name, content):
    Path(name).write_bytes(content)
    Path("link.json").symlink_to(name)
    for target in (name, "link.json"):
        status, _, err = cli("run", "--report", target, "--", "touch", "started")
        assert status == 2 and f"`{target}` exists and is not a torchmend report" in err
    assert Path(name).read_bytes() == content
    assert {path.name for path in Path().iterdir()} == {name, "link.json"}


@pytest.mark.parametrize("target", ["nowhere.json", "link.json"])
def test_a_link_that_leads_nowhere_is_not_followed(target):
    Path("link.json").symlink_to(target)
    with pytest.raises(InputError, match="is not a torchmend report"):
        ReportFile("link.json")


@pytest.mark.parametrize(
    "command", [["--out", "./m.json"], ["--out=m.json"], ["sh", "-c", "python train.py >m.json"]]
)
def test_a_name_that_the_command_uses_is_refused(command):
    with pytest.raises(InputError, match=r"the command uses `m\.json` too"):
        ReportFile("m.json", command)


@pytest.mark.parametrize("before", [None, EARLIER])
@pytest.mark.parametrize("written", ["", '{"loss": 0.1}'])
def test_a_file_that_the_job_writes_meanwhile_stays(before, written):
    if before:
        Path("m.json").write_text(before)
    destination = ReportFile("m.json")
    Path("m.json").write_text(written)
    with pytest.raises(InputError, match="is not a torchmend report"):
        destination.write(NEW)
    assert Path("m.json").read_text() == written


@pytest.mark.parametrize("before", [None, b"", EARLIER.encode(), EARLIER.encode("utf-16")])
def test_the_report_is_written_for_its_owner_alone(before):
    if before is not None:
        Path("r.json").write_bytes(before)
    destination = ReportFile("r.json", ["python", "train.py"])
    assert len(list(Path().iterdir())) == (before is not None)
    destination.write(NEW)
    assert [(one.name, one.read_text(), stat.S_IMODE(one.stat().st_mode)) for one in Path().iterdir()] == [
        ("r.json", NEW, 0o600)
    ]


def test_a_link_to_an_earlier_report_stays_a_link():
    Path("r.json").write_text(EARLIER)
    Path("latest.json").symlink_to("r.json")
    ReportFile("latest.json").write(NEW)
    assert Path("latest.json").is_symlink() and Path("r.json").read_text() == NEW


def test_a_pipe_gets_the_report_and_stays_a_pipe():
    os.mkfifo("pipe")
    with subprocess.Popen(["cat", "pipe"], stdout=subprocess.PIPE, text=True) as reader:
        ReportFile("pipe").write(NEW)
        assert reader.communicate()[0] == NEW
    assert Path("pipe").is_fifo()


def test_standard_output_that_is_a_log_keeps_what_it_holds():
    Path("train.log").write_text("history\n")
    words = [sys.executable, "-m", "torchmend", "run", "--python", "none", "--report", "/dev/stdout"]
    with Path("train.log").open("a") as log:
        subprocess.run([*words, "--", "echo", "step"], stdout=log, check=True)
    history, step, report = Path("train.log").read_text().split("\n", 2)
    assert (history, step, json.loads(report)["schema"]) == ("history", "step", 1)


def test_a_run_may_report_into_a_folder_that_is_not_there_yet():
    ReportFile("runs/1/r.json", new_folders=True).write(NEW)
    assert Path("runs/1/r.json").read_text() == NEW


@pytest.mark.parametrize("name", ["", ".", "new/", "file/r.json", "x" * 300, "x" * 300 + "/r", "/dev/fd/987"])
def test_a_place_that_cannot_be_written_is_refused(cli, name):
    Path("file").touch()
    status, _, err = cli("run", "--report", name, "--", "touch", "started")
    assert status == 2 and err.startswith("torchmend: cannot write") and not Path("started").exists()
