"""Runs a matmul, a convolution and their backward on each device, one child process for each."""

import re
import time
from collections.abc import Callable, Iterator

from torchmend.evidence.machine.child import Child
from torchmend.model.machine import Trial

_KEPT = 8000  # characters of a failure's output

# Python 3.6 and torch 0.4.1 must be able to run this. Copying to the CPU waits for the kernels, so an
# error belongs to its own step. The tolerance leaves room for TF32.
_SCRIPT = """
import sys
if sys.path and not sys.path[0]:
    del sys.path[0]

def begin(step):
    print("torchmend-step " + step)
    sys.stdout.flush()

def compare(found, expected):
    if not float((found.detach().cpu() - expected.detach()).norm() / expected.detach().norm()) < 0.02:
        print("torchmend-wrong")
        sys.exit(1)

begin("import")
import torch

torch.manual_seed(0)
for name, operation, shapes in (
    ("matmul", torch.matmul, [(64, 64), (64, 64)]),
    ("convolution", torch.nn.functional.conv2d, [(2, 8, 32, 32), (16, 8, 3, 3)]),
):
    begin(name)
    here = [torch.randn(*shape).requires_grad_() for shape in shapes]
    there = [tensor.detach().clone().to(sys.argv[1]).requires_grad_() for tensor in here]
    expected, found = operation(*here), operation(*there)
    compare(found, expected)
    begin(name + " backward")
    expected.pow(2).sum().backward()
    found.pow(2).sum().backward()
    for one, other in zip(there, here):
        compare(one.grad, other.grad)
"""


def run_trials(
    python: str, devices: list[str], seconds: float, progress: Callable[[str], object] | None = None
) -> Iterator[Trial]:
    """Stops early when torch does not even import, which no other GPU would change."""
    for device in devices:
        if progress:
            progress(device)
        trial = _trial(python, device, seconds)
        yield trial
        if trial.step == "import":
            return


def _trial(python: str, device: str, seconds: float) -> Trial:
    began = time.monotonic()
    status, out, err = Child([python, "-B", "-X", "faulthandler", "-c", _SCRIPT, device], seconds).answer()
    step = ["import", *re.findall(r"^torchmend-step ([a-z ]+)", out, re.MULTILINE)][-1]
    trial = Trial(device, "passed", step, round(time.monotonic() - began, 1))
    if status == 0 and step != "import":
        return trial
    output = (re.sub(r"(?m)^torchmend-.*\n?", "", out) + err).strip()[-_KEPT:]
    if status is None:
        return trial._replace(outcome="timed-out", output=output)
    if "torchmend-wrong" in out:
        return trial._replace(outcome="wrong", output=output)
    return trial._replace(outcome="failed", output=output or f"exit status {status}")
