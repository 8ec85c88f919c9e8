"""GPUs whose compute mode shuts the job out."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.devices.gpu_busy import CAUSE
from torchmend.causes.on_machine import ready_driver
from torchmend.model.findings import Finding, Help
from torchmend.model.machine import Machine
from torchmend.model.remedies import as_administrator
from torchmend.model.text import Text


@rule("gpus", turn=1)
def shut(machine: Machine, case: Case) -> Iterator[Finding]:
    if not (driver := ready_driver(machine)):
        return
    for index in dict.fromkeys(driver.selection.cards):
        card = driver.cards[index]
        if card.compute_mode == "prohibited":
            message = Text("GPU {index} is in the compute mode that admits no process", index=index)
        elif card.compute_mode == "exclusive" and card.processes:
            message = Text("GPU {index} admits one process only, and has one", index=index)
        else:
            continue
        mode = Help(
            Text("use another GPU, or have an administrator change the mode"),
            as_administrator(f"nvidia-smi -i {index} -c DEFAULT"),
        )
        yield CAUSE.finding(message, confidence="likely", help=[mode])
