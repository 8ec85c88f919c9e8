"""The GPUs that the installed torch, or its cuDNN, has dropped."""

from collections.abc import Iterable

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation._torch_kernels import misfits
from torchmend.causes.installation.gpu_older_than_torch import CAUSE
from torchmend.model.findings import Finding, Severity
from torchmend.model.machine import Machine
from torchmend.model.text import Text

_BROKEN: dict[str, tuple[Severity, Text]] = {
    "cudnn": ("error", Text("the cuDNN of torch {torch} has no code for your {gpu}, so convolutions fail")),
}


@rule("kernels")
def too_old(machine: Machine, case: Case) -> Iterable[Finding]:
    return misfits(case, CAUSE, _BROKEN) if machine.torch else ()
