"""Each faulty script is caught at its line with its cause, and its corrected twin passes."""

import sys

import pytest
from faulty_scripts import SCRIPTS
from rehearsal_kit import installed_python, rehearse_script, verdicts_from_one_import

pytest.importorskip("torch")

RELEASES = {"t14": (1, 4), "t17": (1, 7), "t24": (2, 4), "t214": (2, 14), "t216": (2, 16)}
TORCHES = [
    "here",
    *(pytest.param(name, marks=pytest.mark.installs) for name in RELEASES),
]
SHARING = [name for name, script in SCRIPTS.items() if not script.alone and not script.ranks]


def python_for(torch, name=None):
    if torch == "here":
        return sys.executable
    if name and RELEASES[torch] < SCRIPTS[name].since:
        pytest.skip("not a fault that can be seen in this release")
    return installed_python(torch)


@pytest.fixture(scope="module", params=TORCHES)
def verdicts(request, tmp_path_factory):
    names = [name for name in SHARING if SCRIPTS[name].since <= RELEASES.get(request.param, (99,))]
    return verdicts_from_one_import(tmp_path_factory.mktemp("scripts"), names, python_for(request.param))


@pytest.mark.parametrize("name", SHARING)
def test_a_fault_is_caught_and_its_twin_passes(verdicts, name):
    if f"{name}-True" not in verdicts:
        pytest.skip("not a fault that can be seen in this release")
    verdict, output = verdicts[f"{name}-True"]
    found = [(one.cause, one.severity, str(one.location)) for one in verdict.findings]
    assert found == [(SCRIPTS[name].cause, "error", f"train.py:{SCRIPTS[name].line}")], output
    verdict, output = verdicts[f"{name}-False"]
    assert (verdict.findings, verdict.unfinished, verdict.went_well) == ([], None, True), output


def test_findings_name_the_values(verdicts):
    def said(name):
        (finding,) = verdicts[f"{name}-True"][0].findings
        return " / ".join([finding.message, *(one.text for one in finding.evidence)])

    assert "2 classes, numbered from 0, and the labels include 128 /" in said("grey_mask_before_lovasz")
    assert "[2, 8, 8], with 16 of its 128 values" in said("grey_mask_before_lovasz")
    assert "has 3 entries, for 2 GPUs" in said("more_chunks_than_cards")
    assert "on cuda:1, with shape [2, 2]" in said("attribute_in_replica")
    assert "on cuda:0, with shape [2]" in said("attribute_in_replica")
    assert "4 rows, numbered from 0, and the indices include 4 /" in said("subscript")


@pytest.mark.parametrize("name", [name for name in SCRIPTS if name not in SHARING])
@pytest.mark.parametrize("torch", [pytest.param("here", marks=pytest.mark.live), *TORCHES[1:]])
def test_a_fault_is_caught_by_the_whole_command(tmp_path, torch, name):
    python, script = python_for(torch, name), SCRIPTS[name]
    faulty = rehearse_script(tmp_path, name, True, python)
    assert (faulty.status, faulty.errors[:1]) == (1, [(script.cause, script.line)]), faulty.err[-5000:]
    if script.ranks:
        assert faulty.report["findings"][0]["ranks"] in ([[1]] if "label" in name else [[0, 1], [0], [1]])
    rehearse_script(tmp_path, name, False, python).passed()
