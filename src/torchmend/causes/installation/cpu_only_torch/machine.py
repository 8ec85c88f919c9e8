"""A torch for the CPU, on a machine with GPUs."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import Lead, rule
from torchmend.causes.installation.cpu_only_torch import CAUSE
from torchmend.causes.on_machine import gpu_details, known_cards, torch_evidence
from torchmend.model.findings import Evidence, Finding
from torchmend.model.machine import Machine
from torchmend.model.text import Text


@rule("torch")
def without_cuda(machine: Machine, case: Case) -> Iterator[Finding]:
    facts = machine.facts
    if facts.torch_backend == "cpu" and facts.gpus:
        gpu = next(iter(known_cards(machine).values()), facts.gpus[0])
        message = Text(
            "torch {torch} was built without CUDA, so it cannot use your {gpu}",
            torch=facts.torch,
            gpu=gpu.name,
        )
        evidence = [
            torch_evidence(machine.facts),
            Evidence(Text("the GPU is {name}", name=gpu.name), facts.where("gpus")),
        ]
        yield Lead(CAUSE, None, message=message, evidence=evidence, details=gpu_details(gpu)).finding(
            case, "confirmed"
        )
