"""The size of /dev/shm."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import rule
from torchmend.causes.memory.shared_memory_too_small import CAUSE
from torchmend.model.findings import Finding, Help
from torchmend.model.machine import Machine
from torchmend.model.text import Text

_SMALL_SHM = 256 << 20  # four times Docker's default, and less than a few prefetched batches of images


def size_of(count: int) -> str:
    return f"{count / (1 << 30):.0f} GiB" if count >= 2 << 30 else f"{count >> 20} MiB"


@rule("shm")
def small(machine: Machine, case: Case) -> Iterator[Finding]:
    host = machine.host
    if host.shm_bytes is None or host.shm_bytes >= _SMALL_SHM:
        return
    if host.container == "kubernetes":
        enlarge = Help(Text("mount an `emptyDir` with `medium: Memory` at /dev/shm"))
    elif host.container in ("docker", "podman"):
        enlarge = Help(Text("start the container with `--shm-size=8g` or `--ipc=host`"))
    else:
        enlarge = Help(Text("enlarge it"), "sudo mount -o remount,size=8G /dev/shm")
    yield CAUSE.finding(
        Text(
            "/dev/shm holds only {size}, and DataLoader workers and NCCL pass their data through it",
            size=size_of(host.shm_bytes),
        ),
        severity="warning",
        confidence="likely",
        help=[enlarge],
    )
