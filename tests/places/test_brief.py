"""Without `--all`, a report has what stops the run, within a screen, and one next step."""

import json
import sys

import pytest

from torchmend.i18n.language import speaker
from torchmend.model.findings import Evidence, Finding, Help, Location, Report
from torchmend.report import as_text
from torchmend.report.terminal import Terminal

FILES = {
    "requirements.txt": "flash-attn\n",
    "train.py": "import numpy as np\nimport torch\nimport model\nfrom torch._six import inf\n"
    "x = np.float(1), np.int(1), np.object\ntorch.ones(1).cuda(3)\n",
    "model.py": "import cv2\n",
    "examples/demo.py": "import timm, torch\ntorch.ones(1).cuda(7)\n",
}


@pytest.fixture
def check(cli, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return lambda *more: cli(
        "check",
        tmp_path,
        *(more if "--latest" in more else ("--python", sys.executable, *more)),
        "--gpu",
        "2xA100",
    )[1]


def test_errors_come_in_the_order_that_they_are_met_and_repeats_are_counted(check):
    text = check()
    causes = [line[6:].partition("]")[0] for line in text.splitlines() if line.startswith("error[")]
    assert len(causes) == len(set(causes))
    assert (
        causes.index("package-missing")
        < causes.index("dependency-too-new")
        < causes.index("device-index-out-of-range")
    )
    assert "and 2 more of this cause: `numpy.int, numpy.object`" in text
    assert len(text.splitlines()) <= Terminal.height and text.count("next: ") == 1
    assert "warning[" not in text and "`--all` also shows warnings: " in text


def test_all_and_json_leave_nothing_out(check):
    findings = json.loads(check("--format", "json"))["findings"]
    text = check("--all")
    assert all(f"{one['severity']}[{one['cause']}]: {one['message']}" in text for one in findings)
    assert text.count("next: ") == 1


def test_ok_is_only_for_what_was_checked(check):
    lines = dict(
        line.split(": ", 1) for line in check().splitlines() if line.startswith(("ok: ", "not checked: "))
    )
    assert "required versions" in lines["not checked"] and "required versions" not in lines["ok"]


def _finding(number, severity="error", **more):
    steps = tuple(Help(f"step {number}.{at}", f"command {number}.{at}") for at in range(3))
    evidence = (Evidence("seen", "here"),) * 5
    return Finding(
        cause=f"cause-{number}",
        severity=severity,
        confidence="likely",
        message=f"fault {number}",
        location=Location("a.py", number + 1),
        excerpt="code",
        evidence=evidence,
        notes=("a note",) * 3,
        help=steps,
        **more,
    )


def _text(*findings, **more):
    report = Report(facts=None, findings=findings, **more)
    return as_text.render(report, speaker("en"), Terminal(is_brief=True))


@pytest.mark.parametrize("count", [1, 2, 4, 7, 12, 100])
def test_any_number_of_errors_fits_and_each_is_shown_or_counted(count):
    findings = [_finding(number) for number in range(count)]
    text = _text(*findings, next=findings[0].help[2], notes=("about the input",) * 9)
    shown = text.count("error[")
    assert len(text.splitlines()) <= Terminal.height and text.startswith("error[cause-0]")
    assert shown == count or f"errors: {count - shown} (cause-{shown}" in text
    assert text.count("next: ") == text.count("command 0.2") == 1


def test_without_an_error_the_warnings_that_bear_on_the_run_are_shown():
    text = _text(_finding(0, "warning", is_aside=True), _finding(1, "warning"))
    assert text.startswith("warning[cause-1]") and "warnings: 1 (cause-0)" in text


def test_a_short_entry_still_says_how_sure_it_is():
    assert "error[cause-3]: fault 3 (likely)\n" in _text(*map(_finding, range(4)))
