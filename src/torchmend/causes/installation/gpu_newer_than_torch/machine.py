"""The GPUs for which the installed torch, or a library in it, has no code yet."""

from collections.abc import Iterable

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.installation._torch_kernels import misfits
from torchmend.causes.installation.gpu_newer_than_torch import CAUSE
from torchmend.model.findings import Finding, Severity
from torchmend.model.machine import Machine
from torchmend.model.text import Text

_BROKEN: dict[str, tuple[Severity, Text]] = {
    "libraries": ("error", Text("the cuDNN and cuBLAS of torch {torch} are known to fail on your {gpu}")),
    "nvrtc": (
        "warning",
        Text("torch {torch} runs its ready kernels on your {gpu}, but cannot compile new ones for it"),
    ),
    "cufft": ("warning", Text("the cuFFT of torch {torch} is known to fail on your {gpu}")),
}


@rule("kernels")
def too_new(machine: Machine, case: Case) -> Iterable[Finding]:
    return misfits(case, CAUSE, _BROKEN) if machine.torch else ()
