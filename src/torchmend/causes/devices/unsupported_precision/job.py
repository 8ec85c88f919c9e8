"""A rehearsed job uses a number format or an attention kernel that its GPU lacks."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.devices.unsupported_precision import CAUSE
from torchmend.causes.in_job import Gpus, Said, Values, event_finding
from torchmend.model.findings import Finding, Help
from torchmend.model.rehearsal import Rehearsal
from torchmend.model.text import Text


def described(values: Values, gpus: Gpus) -> Said:
    gpu = gpus[values["card"]].gpu
    message = Text("none of the attention kernels that the script allows runs on your {gpu}", gpu=gpu.name)
    evidence = [
        Text("the GPU is {name}, sm_{arch}", name=gpu.name, arch=gpu.arch),
        Text("the query is {dtype}, with shape {shape}", dtype=values["dtype"], shape=values["shape"]),
    ]
    step = Text("allow the memory-efficient and the plain kernel too, as torch does by default")
    return Said(message, evidence, [Help(step)], confidence="likely", details={"gpu": gpu.name})


@rule()
def slow_bfloat16(rehearsal: Rehearsal) -> Iterator[Finding]:
    if events := rehearsal.of["slow-bfloat16"]:
        gpu = rehearsal.gpus[events[0].values["card"]].gpu
        message = Text(
            "your {gpu} has no bfloat16 hardware: this is emulated slowly, or refused", gpu=gpu.name
        )
        yield event_finding(CAUSE, events, message, root=rehearsal.root, severity="warning")
