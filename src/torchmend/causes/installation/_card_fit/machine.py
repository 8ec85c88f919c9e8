"""torch's build against the GPUs, when there is no log to go by."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import Lead, rule
from torchmend.causes.installation import gpu_newer_than_torch, gpu_older_than_torch
from torchmend.causes.on_machine import card_evidence, gpu_details, torch_evidence
from torchmend.knowledge.cuda.compatibility import Fit
from torchmend.model.findings import Finding
from torchmend.model.machine import Machine
from torchmend.model.text import Text

_BROKEN_PARTS = {
    "libraries": Text("the cuDNN and cuBLAS of torch {torch} are known to fail on your {gpu}"),
    "cudnn": Text("the cuDNN of torch {torch} has no code for your {gpu}, so convolutions fail"),
    "nvrtc": Text("torch {torch} runs its ready kernels on your {gpu}, but cannot compile new ones for it"),
    "cufft": Text("the cuFFT of torch {torch} is known to fail on your {gpu}"),
}


@rule("kernels")
def misfits(machine: Machine, case: Case) -> Iterator[Finding]:
    if machine.torch is None:
        return
    for cause in (gpu_newer_than_torch.CAUSE, gpu_older_than_torch.CAUSE):
        if lead := cause.inspected(case):
            yield lead.finding(case, "confirmed" if lead.proven else "likely")
    for gpu, verdict in case.verdicts.items():
        for part in _BROKEN_PARTS if verdict.fit is Fit.PARTLY else ():
            if verdict.breaks(part):
                message = Text(_BROKEN_PARTS[part].template, torch=machine.facts.torch, gpu=gpu.name)
                evidence = [card_evidence(machine.facts, gpu), torch_evidence(machine)]
                cause = gpu_older_than_torch.CAUSE if part == "cudnn" else gpu_newer_than_torch.CAUSE
                lead = Lead(cause, None, message=message, evidence=evidence, details=gpu_details(gpu))
                yield lead.finding(case, "likely", "error" if part in ("libraries", "cudnn") else "warning")
