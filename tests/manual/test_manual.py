"""The examples of the manual work as they are written."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from manual_kit import PAGES, ROOT, TRAIN, Stage, blocks, commands

import torchmend

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the examples are written for Linux")

SHELL = blocks("sh", [*PAGES, Path(__file__).with_name("released.md")])
FOR_MAINTAINERS = re.compile(r"(?:scripts|benchmarks)/\w+\.py|scripts/test|pytest")
STARTS_JOBS = re.compile(r"torchmend (?:mend|rehearse|run|cluster)|--deep")
# What the page has had the reader do by then.
BEFORE = dict.fromkeys(
    ("git -c core.autocrlf", "torchmend mend . --undo"), "torchmend fix . --python .venv --apply"
)
# One machine stands for two nodes of eight, and two ranks for more.
SMALLER = {
    "--nnodes 2 --node_rank 0 --master_addr gpu01": "--standalone",
    "--nproc_per_node 8": "--nproc_per_node 2",
}


def for_users():
    for page, block in SHELL:
        lines = [line for line in commands(block) if not FOR_MAINTAINERS.search(line)]
        kind = "installs" if "--create" in block else "live" if STARTS_JOBS.search(block) else "slow"
        if lines:
            yield pytest.param(lines, id=page, marks=getattr(pytest.mark, kind))


@pytest.fixture
def stage(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    made = Stage(tmp_path)
    monkeypatch.chdir(made.project)
    return made


@pytest.mark.parametrize("lines", list(for_users()))
def test_commands(stage, lines):
    for line in lines:
        for start in filter(line.startswith, BEFORE):
            assert stage.shell(BEFORE[start]).returncode == 0
        for large, small in SMALLER.items():
            line = line.replace(large, small)
        done = stage.shell(line)
        said = done.stdout + done.stderr
        # Status 1 stands for a finding. The project trains, so a job has none.
        may_find = re.search(r"torchmend (?:explain|check|labels|plan|fix)", line)
        assert done.returncode in ((0, 1) if may_find else (0,)), f"{line}\n{said}"
        assert not re.search(r'File ".*/torchmend/', said), f"{line}\n{said}"


@pytest.mark.slow
def test_the_maintainers_commands_name_real_files_and_options():
    lines = [line for _, block in SHELL for line in commands(block) if FOR_MAINTAINERS.search(line)]
    for line in lines:
        files = re.findall(r"\b(?:scripts|benchmarks|tests)/[\w./]+", line)
        assert files and all((ROOT / one).exists() for one in files), line
        if files[0].endswith(".py"):
            text = (ROOT / files[0]).read_text()
            assert all(f'"{option}"' in text for option in re.findall(r" \[?(--[\w-]+)", line)), line


def names_in_scope(page):
    """What a page's Python takes for granted."""
    import torch

    return {
        "explain.md": {"text": (ROOT / "examples/train.log").read_text()},
        "ops.md": {
            "input": torch.ones(1, 1, 2, 2, 2),
            "offset": torch.zeros(1, 3, 2, 2, 2),
            "weight": torch.ones(1, 1, 1, 1, 1),
        },
        "run.md": {
            "model": torch.nn.Linear(2, 2),
            "criterion": torch.nn.CrossEntropyLoss(),
            "images": torch.ones(1, 2),
            "labels": torch.tensor([1]),
        },
    }.get(page, {})


OUTCOMES = {
    "explain.md": "report.failed",
    "fix.md": "report.made and 'abc' not in open('repo/helpers.py').read()",
    "labels.md": "report.findings[0].cause == 'label-out-of-range'",
    "mend.md": "report.outcome == 'runs'",
    "ops.md": "output.equal(input)",
    "run.md": "model.weight.grad is not None",
}


@pytest.mark.parametrize(
    ("page", "code"),
    [
        pytest.param(page, code, id=page, marks=[pytest.mark.installs] * ("create=" in code))
        for page, code in blocks("python")
        if "torchmend: ignore" not in code
    ],
)
def test_python(stage, page, code):
    shutil.copy("train.py", "repo")
    Path("example.py").write_text(f"{code}\nheld = {OUTCOMES[page]}\n")
    assert runpy.run_path("example.py", {"torchmend": torchmend, **names_in_scope(page)})["held"]


def test_the_comments_silence_what_they_stand_by(cli, tmp_path):
    (code,) = [code for _, code in blocks("python") if "torchmend: ignore" in code]
    code = f"import torch\nfrom torch.utils.cpp_extension import CUDAExtension\n{code}"
    code = code.replace("sm_35", "sm_90")  # which is wrong for a T4 whatever the compiler
    code += "CUDAExtension('ops', ['ops.cu'], extra_compile_args={'nvcc': flags})\n"
    found = []
    for text in (code, code.replace("torchmend:", "")):
        (tmp_path / "setup.py").write_text(text)
        out = cli("check", tmp_path, "--gpu", "T4", "--latest", "--format", "json")[1]
        found.append({one["cause"] for one in json.loads(out)["findings"]})
    assert not found[0] and {"extension-wrong-arch"} < found[1]


@pytest.mark.live
def test_the_workflow_writes_what_it_uploads(stage):
    (workflow,) = [yaml.safe_load(text) for _, text in blocks("yaml") if "jobs:" in text]
    *_, rehearse, upload = workflow["jobs"]["rehearse"]["steps"]
    Path("train.py").write_text(TRAIN.replace("optimizer.zero_grad()", ""))
    assert stage.shell(rehearse["run"]).returncode == 1
    (run,) = json.loads(Path(upload["with"]["sarif_file"]).read_bytes())["runs"]
    assert run["results"][0]["ruleId"] == "gradients-never-cleared"


def test_the_hook_takes_its_arguments(cli, stage):
    (used,) = [yaml.safe_load(text) for _, text in blocks("yaml") if "repos:" in text]
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    (chosen,) = used["repos"][0]["hooks"]
    status, out, _ = cli(*hook["entry"].split()[1:], *chosen["args"])
    assert (chosen["id"], status, chosen["args"][-1] in out) == (hook["id"], 1, True)


@pytest.mark.slow
def test_the_agents_setting_starts_the_server(stage):
    ((_, text),) = blocks("json")
    server = json.loads(text)["mcpServers"]["torchmend"]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    with subprocess.Popen(
        [server["command"], *server["args"]],
        env=stage.environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
        print(json.dumps(request), file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["result"]["serverInfo"]["name"] == "torchmend"


@pytest.mark.live
def test_run_says_what_the_page_on_learning_shows(stage):
    ((_, shown),) = blocks("text", [ROOT / "docs/learning.md"])
    Path("train.py").write_text(TRAIN.replace("optimizer.zero_grad()", ""))
    said = stage.shell("torchmend run -- python train.py").stderr
    assert re.sub(r":\d+:", "", shown) in re.sub(r":\d+:", "", said)


def test_the_plan_is_the_one_that_its_page_shows(cli):
    ((_, shown),) = blocks("text", [ROOT / "docs/plan.md"])
    out = cli("plan", ROOT / "examples/old-torch", "--gpu", "RTX 4090", "--python-version", "3.10")[1]
    assert set(shown.splitlines()) - {"  ..."} <= set(out.splitlines())


def test_each_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "examples/README.md"]:
        text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if target.is_file() else []
            anchors = {re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, path, anchor))
    assert broken == []
