"""GPUs that the driver has lost, or whose memory has failed."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.devices.hardware_fault import CAUSE
from torchmend.causes.on_machine import KERNEL_LOG, ready_driver
from torchmend.model.findings import Check, Finding, Help
from torchmend.model.machine import Machine
from torchmend.model.text import Text, spans


@rule("gpus")
def failed(machine: Machine, case: Case) -> Iterator[Finding]:
    if not (driver := ready_driver(machine)):
        return
    if lost := [index for index, card in enumerate(driver.cards) if card.lost]:
        message = Text("the driver has lost contact with GPU {index}", index=spans(lost))
        restart = Help(
            Text("switch the machine off and on; if it recurs, check the GPU's power, cooling and seating")
        )
        yield CAUSE.finding(message, confidence="likely", help=[restart, KERNEL_LOG])
    for index in dict.fromkeys(driver.selection.cards):
        card = driver.cards[index]
        if card.ecc_errors:
            message = Text(
                "GPU {index} has had memory errors that ECC could not correct: {count}",
                index=index,
                count=card.ecc_errors,
            )
            counters = Check(
                Text("read the counters; a reset retires the bad memory"), f"nvidia-smi -q -d ECC -i {index}"
            )
            yield CAUSE.finding(message, severity="warning", confidence="likely", help=[counters])
