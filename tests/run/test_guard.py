"""Early, exact errors. The card is faked where one is needed; torch and the extension are real."""

import runpy
import subprocess
import sys
import sysconfig
from importlib import import_module
from pathlib import Path

import pytest
from run_kit import JOBS, script, watched

from torchmend.commands.diagnosing import report_on
from torchmend.launch.process import environment
from torchmend.launch.recorded import read_run
from torchmend.model.job import JobEvent
from torchmend.model.observations import Observations

EXTENSION = """
#include <Python.h>
const char *imported = "_ZN3c10";  /* as in every library that uses torch */
static PyObject *forward(PyObject *self, PyObject *args) { return PyObject_CallNoArgs(PyTuple_GET_ITEM(args, 1)); }
static PyMethodDef methods[] = {{"forward", forward, METH_VARARGS, ""}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "pool_cuda", 0, -1, methods};
PyMODINIT_FUNC PyInit_pool_cuda(void) { return PyModule_Create(&module); }
"""
CASES = [
    "bad_values_are_named",
    "good_values_give_the_same_results",
    "scripting_and_tracing_still_work",
    "torch_is_restored",
]


@pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
@pytest.mark.parametrize("case", CASES)
def test_the_context_manager(case, monkeypatch, capsys):
    pytest.importorskip("torch")
    monkeypatch.setattr(sys, "argv", ["guarded.py", case])
    runpy.run_path(str(JOBS / "guarded.py"))
    assert capsys.readouterr().out == f"ok {case}\n"


@pytest.mark.installs
@pytest.mark.parametrize("name", ["t14", "t17", "t216"])
def test_the_context_manager_on_other_releases(installed, name):
    python = installed(name)
    done = subprocess.run(
        [python, JOBS / "guarded.py", *CASES], env=environment(None), capture_output=True, text=True
    )
    assert done.stdout.split()[1::2] == CASES, done.stderr


@pytest.mark.live
@pytest.mark.parametrize(("steps", "is_guarded"), [(3, True), (2, False)])
def test_the_first_steps_of_a_run_are_guarded(python, steps, is_guarded):
    source = (
        "import os, torch\nprint(os.environ['CUDA_LAUNCH_BLOCKING'])\nmodel = torch.nn.Linear(2, 2)\n"
        "optimizer = torch.optim.SGD(model.parameters(), 0.1)\nfor label in 0, 1, 128:\n"
        "    torch.nn.CrossEntropyLoss()(model(torch.ones(1, 2)), torch.tensor([label])).backward()\n"
        "    optimizer.step()"
    )
    ran = watched(*script(source, python), options=["--guard", "--guard-steps", steps])
    assert (ran.out, ran.findings, "GuardError" in ran.err) == (
        b"1\n",
        [("label-out-of-range", [])],
        is_guarded,
    )
    if is_guarded:
        assert ran.first["message"] == "the model has 2 classes, numbered from 0, and the labels include 128"
        assert ran.first["location"] == {"path": "train.py", "line": 6}


class Card:
    """Holds a launch's error until the next launch is checked, as CUDA does."""

    def __init__(self):
        self.pending, self.number = None, 0

    def fail(self, error):
        return lambda: setattr(self, "pending", error)

    def settle(self, _):
        if self.pending:
            error, self.pending = self.pending, None
            raise RuntimeError(f"CUDA error: {error}")


@pytest.fixture
def card(monkeypatch, tmp_path):
    torch = pytest.importorskip("torch")
    from torchmend_runtime.guard import operators

    card = Card()
    monkeypatch.setattr(
        operators, "cards_of", lambda values: [card.number] * any(map(torch.is_tensor, values))
    )
    monkeypatch.setattr(operators, "settle", card.settle)
    monkeypatch.setattr(operators, "_warned", set())
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    (tmp_path / "events").mkdir()
    monkeypatch.setenv("TORCHMEND_EVENTS", str(tmp_path / "events"))
    return card


@pytest.fixture
def extension(tmp_path, monkeypatch):
    """Calls the function that it is given, in place of launching a kernel."""
    Path("pool.c").write_text(EXTENSION)
    build = ["gcc", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "pool.c", "-o", "pool_cuda.so"]
    subprocess.run(build, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda: import_module("pool_cuda")
    sys.modules.pop("pool_cuda", None)


def verdict_on(error):
    from torchmend_runtime import events

    values = {"type": type(error).__name__, "message": str(error), "output": f"GuardError: {error}"}
    events.emit("uncaught", **values)
    ended = JobEvent(kind="ended", time=0, host="here", pid=1, values={"status": {"child": 2, "code": 1}})
    return [
        (one.cause, one.severity)
        for one in report_on(Observations(run=read_run([Path()], [ended]))).findings
        if not one.rival
    ]


@pytest.mark.parametrize(
    ("number", "error", "cause"),
    [
        (0, "no kernel image is available for execution on the device", "extension-wrong-arch"),
        (1, "an illegal memory access was encountered", "missing-device-guard"),
        (0, "an illegal memory access was encountered", "launch-size-invalid"),
    ],
)
def test_an_operator_is_blamed_for_the_error_that_it_leaves(card, extension, number, error, cause):
    import torch

    from torchmend_runtime.guard import GuardError, guard

    card.number = number
    with pytest.raises(GuardError, match=r"custom operator pool_cuda\.forward") as caught, guard():
        extension().forward(torch.ones(1), card.fail(error))
    assert verdict_on(caught.value) == [(cause, "error"), ("unchecked-kernel-launch", "warning")]


def test_an_earlier_error_is_not_the_operators(card, extension):
    import torch

    from torchmend_runtime.guard import guard

    module, card.pending = extension(), "device-side assert triggered"
    native = module.forward
    with pytest.raises(RuntimeError, match=r"^CUDA error: device-side"), guard():
        module.forward(torch.ones(1), int)
    assert (module.forward, read_run([Path()]).operators) == (native, ())


def test_an_operator_on_another_card_goes_ahead_with_a_warning(card, extension):
    import torch

    from torchmend_runtime.guard import guard

    card.number = 1
    with guard():
        assert [extension().forward(torch.ones(1), lambda: 5) for _ in range(3)] == [5] * 3
    (found,) = report_on(Observations(run=read_run([Path()]))).findings
    assert (found.cause, found.severity, found.confidence) == ("missing-device-guard", "warning", "possible")


def test_a_registered_operator_is_checked_too(card):
    import torch

    from torchmend_runtime.guard import GuardError, guard

    library = torch.library.Library("guard_test", "DEF")
    library.define("pool(Tensor self) -> Tensor")
    library.impl("pool", lambda x: card.fail("invalid configuration argument")() or x.clone(), "CPU")
    with pytest.raises(GuardError, match=r"torch\.ops\.guard_test\.pool"), guard():
        torch.ops.guard_test.pool(self=torch.ones(1))


def test_each_call_waits_once_cuda_has_started(monkeypatch):
    torch = pytest.importorskip("torch")
    from torchmend_runtime import recording
    from torchmend_runtime.guard import guard

    waits = []
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: waits.append(1))
    monkeypatch.setattr(recording, "cuda_started", lambda: True)
    monkeypatch.setattr(recording, "_capturing", bool)
    with guard():
        torch.ones(2).exp()
        assert len(waits) == 2
