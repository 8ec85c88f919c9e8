"""Odd but legal calls run, what a GPU refuses is refused, and a script's mistakes stay its own."""

import json
import subprocess
import sys

import pytest
from odd_calls import CANNOT_PIN, LEGAL, MISTAKES, SMALL_SHUFFLES, WRONG_GENERATOR
from rehearsal_kit import PROGRAMS, installed_python, rehearse, rehearse_text

pytest.importorskip("torch")

RELEASES = {"t14": (1, 4), "t17": (1, 7), "t24": (2, 4), "t214": (2, 14), "t216": (2, 16)}
TORCHES = ["here", *(pytest.param(name, marks=pytest.mark.installs) for name in RELEASES)]


class Outcomes:
    def __init__(self, folder, torch):
        self.release = RELEASES.get(torch, (99,))
        every = [one for table in (LEGAL, WRONG_GENERATOR, CANNOT_PIN, MISTAKES) for one in self._in(table)]
        every += SMALL_SHUFFLES
        (folder / "statements.json").write_text(json.dumps(every))
        python = sys.executable if torch == "here" else installed_python(torch)
        self.done = rehearse(folder, python, PROGRAMS / "statements.py", "statements.json")
        assert self.done.out, self.done.err[-5000:]
        self.errors = dict(zip(every, json.loads(self.done.out), strict=True))

    def _in(self, table):
        return [one for since, statements in table.items() if since <= self.release for one in statements]

    def of(self, table):
        return {one: self.errors[one] for one in self._in(table)}

    def lacking(self, table, words):
        return {one: error for one, error in self.of(table).items() if words not in (error or "")}


@pytest.fixture(scope="module", params=TORCHES)
def outcomes(request, tmp_path_factory):
    return Outcomes(tmp_path_factory.mktemp("calls"), request.param)


def test_legal_calls_run(outcomes):
    assert {one: error for one, error in outcomes.of(LEGAL).items() if error} == {}


def test_a_generator_serves_its_own_kind_of_device(outcomes):
    assert outcomes.lacking(WRONG_GENERATOR, "device type for generator") == {}


def test_small_shuffles_under_a_cuda_default_fail_only_from_1_9(outcomes):
    assert {outcomes.errors[one] is None for one in SMALL_SHUFFLES} == {outcomes.release < (1, 9)}


def test_a_cuda_default_leaves_nothing_to_pin(outcomes):
    assert outcomes.lacking(CANNOT_PIN, "dense CPU tensors can be pinned") == {}


def test_mistakes_raise_and_none_is_taken_for_ours(outcomes):
    assert outcomes.lacking(MISTAKES, "Error") == {}
    assert outcomes.done.report["rehearsal"]["unfinished"] is None


@pytest.mark.installs
@pytest.mark.parametrize("torch", ["t24", "t216"])
def test_our_objects_have_the_attributes_of_a_cuda_builds(tmp_path, torch):
    python = installed_python(torch)
    listing = "import torch; print(*(' '.join(dir(one)) for one in ({})), sep='\\n')"
    kinds = "torch._C._CudaDeviceProperties, torch.cuda.Stream, torch.cuda.Event"
    real = subprocess.check_output([python, "-c", listing.format(kinds)], text=True)
    made = "torch.cuda.get_device_properties(0), torch.cuda.Stream(), torch.cuda.Event()"
    ours = rehearse_text(tmp_path, listing.format(made), python=python).out
    for wanted, found in zip(real.splitlines(), ours.splitlines(), strict=True):
        assert {name for name in wanted.split() if name[0] != "_"} - set(found.split()) == set()
