"""A rehearsed job's tensors against the memory of its GPUs."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.in_job import Gpus, Said, Values
from torchmend.causes.memory.gpu_out_of_memory import CAUSE
from torchmend.model.findings import Finding
from torchmend.model.rehearsal import ALLOWANCE, Rehearsal
from torchmend.model.text import Text, amount


def described(values: Values, gpus: Gpus) -> Said:
    card = gpus[values["card"]]
    message = Text(
        "the tensors do not fit the {memory} of GPU {number}, {gpu}",
        memory=amount(card.memory or 0),
        number=values["card"],
        gpu=card.gpu.name,
    )
    evidence = Text(
        "this line asks for {asked} with {held} in use, and {allowance} is allowed for the CUDA context",
        asked=amount(values["asked"]),
        held=amount(values["held"]),
        allowance=amount(ALLOWANCE),
    )
    notes = (
        [] if values.get("measured_on") else [Text("`--shapes-only` goes on, and measures the whole need")]
    )
    return Said(message, [evidence], notes=notes, confidence="likely", details={"gpu": card.gpu.name})


@rule()
def tight(rehearsal: Rehearsal) -> Iterator[Finding]:
    for number, peak in enumerate(rehearsal.peaks or ()):
        if peak.card.memory and peak.total > 0.9 * (peak.card.memory - ALLOWANCE):
            message = Text(
                "tensors take {peak} of the {memory} of GPU {number}, which leaves little for "
                "workspaces and fragmentation",
                peak=amount(peak.total),
                memory=amount(peak.card.memory),
                number=number,
            )
            yield CAUSE.finding(message, severity="warning", confidence="possible")
            return
