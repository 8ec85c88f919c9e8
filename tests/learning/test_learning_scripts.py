"""Each fault is found at its line, its twin and the look-alikes get nothing, and no result changes."""

import sys

import pytest
from learning_kit import CORRECT, FAULTS, faults_in, outcomes
from rehearsal_kit import installed_python

from torchmend.causes import catalogue

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _needs_torch():
    pytest.importorskip("torch")


def test_every_cause_of_the_family_has_a_faulty_script():
    found = {case.finds[0].split()[1] for case in FAULTS.values()}
    assert found == {"non-finite-values", *(cause.id for cause in catalogue.of_family("learning"))}
    assert all(case.text(True) != case.text(False) for case in FAULTS.values())
    assert not any(case.finds for case in CORRECT.values())


def test_in_a_rehearsal(tmp_path):
    found = outcomes(tmp_path, "rehearsed", sys.executable)
    assert faults_in(found) == {}
    (kept,) = found["metrics-stored", True].findings
    # Each step keeps 16,384 rows of some 75 floats, on a GPU of 11 GiB.
    assert 1500 < kept.details["step"] < 4000


def test_in_a_run_whose_results_stay_the_same(tmp_path):
    for name in ("watched", "plain"):
        (tmp_path / name).mkdir()
    watched, plain = (outcomes(tmp_path / name, name, sys.executable) for name in ("watched", "plain"))
    assert faults_in(watched) == {}
    assert all(one.results for one in plain.values())
    assert [key for key in plain if plain[key].results != watched[key].results] == []


@pytest.mark.installs
@pytest.mark.parametrize("mode", ["rehearsed", "watched"])
@pytest.mark.parametrize("install", ["t14", "t17", "t24", "t216"])
def test_with_other_releases(tmp_path, install, mode):
    assert faults_in(outcomes(tmp_path, mode, installed_python(install))) == {}
