"""A CUDA_VISIBLE_DEVICES that hides GPUs by mistake."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.devices.device_index_out_of_range import CAUSE
from torchmend.causes.on_machine import ready_driver, usable_gpus
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.machine import Machine
from torchmend.model.remedies import Setting
from torchmend.model.text import Text


@rule("gpus")
def hidden(machine: Machine, case: Case) -> Iterator[Finding]:
    if not (driver := ready_driver(machine)):
        return
    selection, value, usable = driver.selection, machine.facts.visible_devices, usable_gpus(driver)
    if not usable and any(card.mig_instances == 0 for card in driver.cards):
        return
    # Ending the list with -1 is the usual way to hide GPUs on purpose.
    on_purpose = selection.stopped_at in ("", "-1")
    if selection.repeated:
        message = Text("CUDA_VISIBLE_DEVICES names a GPU twice, which hides them all")
    elif selection.stopped_at is None or (on_purpose and selection.cards):
        return
    elif on_purpose:
        message = Text("CUDA_VISIBLE_DEVICES hides every GPU")
    else:
        message = Text(
            "CUDA_VISIBLE_DEVICES names `{entry}`, which is not a GPU of this machine",
            entry=selection.stopped_at,
        )
    numbers = ",".join(str(number) for number in range(usable))
    yield CAUSE.finding(
        message,
        Evidence(Text("its value is `{value}`", value=value or '""'), "CUDA_VISIBLE_DEVICES"),
        Evidence(
            Text(
                "usable GPUs: {count}; left visible: {visible}",
                count=usable,
                visible=len(selection.cards),
            ),
            driver.source,
        ),
        details={"variable": "CUDA_VISIBLE_DEVICES", "limit": usable},
        severity="warning" if on_purpose or selection.cards else "error",
        help=[
            Help(
                Text("name GPUs that exist, counting from 0"),
                Setting({"CUDA_VISIBLE_DEVICES": numbers}),
            )
        ],
    )
