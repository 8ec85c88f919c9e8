"""/dev/shm is too small for the DataLoader's workers or for NCCL."""

from torchmend.causes import hints, symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety, Trait
from torchmend.causes.memory import disk_full
from torchmend.causes.memory.host_out_of_memory import WORKER_GONE
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

NO_SPACE = Sign(
    Role.FAULT,
    r"failed to create shared memory file",
    r"call to shm_open failed",
    r"unexpected bus error encountered in worker",
    r"killed by signal: bus error",
    r"workers are out of shared memory",
    r"unable to (?:write to|resize) file </torch_",
    r"unable to allocate shared memory",
    r"error while (?:creating|attaching to) shared memory segment",
    r"failed to extend /dev/shm",
    r"posix_fallocate failed : no space left",
    r"/dev/shm.{0,80}?no space left",
    r"no space left on device:? /dev/shm",
)
BUS_ERROR = Sign(
    Role.SYMPTOM,
    r"bus error",
    r"failed \(exitcode: -7\) (?:local_rank: (?P<rank>\d+))?",
    r"signal(?: 7 \(| |: )sigbus",
    r"signals\.sigbus",
    r"return code = -7",
    r"总线错误",
    unless=r"pcie bus error",
    vagueness=1,
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is disk_full.NO_SPACE:
        if case.under(hit, disk_full.IN_SHARED_MEMORY, 2):
            lead.add(Clue.DECISIVE, Text("the error comes from passing data between processes"), hit)
        elif not hit.frames and hit.says("no space"):
            lead.add(Clue.STRONG, Text("the run is in a container"), case.first(hints.CONTAINER))
    elif hit.sign is not NO_SPACE:
        lead.add(Clue.SLIGHT, Text("the run is in a container"), case.first(hints.CONTAINER))
    if hit.sign is symptoms.NCCL_SYSTEM and not hints.many_nodes(case) and case.first(hints.CONTAINER):
        lead.weight += Clue.SLIGHT
    if hit.says("attaching"):
        lead.doubt(Level.LIKELY)


CAUSE = Cause(
    id="shared-memory-too-small",
    title=Text("shared memory (`/dev/shm`) is too small"),
    why=Text(
        "DataLoader workers and NCCL pass tensors through `/dev/shm`, and Docker gives a container only 64 "
        "MB of it"
    ),
    seen=(
        "ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared "
        "memory (shm).",
        "RuntimeError: unable to write to file </torch_412_1854739>: No space left on device (28)",
    ),
    fix=(
        Help(
            Text(
                "start the container with `--shm-size=8g` or `--ipc=host`; in Kubernetes, mount an "
                "`emptyDir` with `medium: Memory` at `/dev/shm`"
            )
        ),
        Help(Text("if you cannot, set `num_workers=0`, and `NCCL_SHM_DISABLE=1` for several GPUs")),
    ),
    check=Check(Text("to check, see its size"), "df -h /dev/shm"),
    safety=Safety.SAFE,
    traits=Trait.OF_THE_HOST,
    look_alikes=("host-out-of-memory", "disk-full"),
    explains=("disk-full", "nccl-network"),
    visible_in="machine",
    sources=("torch/csrc/DataLoader.cpp", "aten/src/ATen/MapAllocator.cpp", "libnccl"),
    signs={
        NO_SPACE: Level.TELLING,
        disk_full.NO_SPACE: Level.NONE,
        BUS_ERROR: Level.LIKELY,
        WORKER_GONE: Level.USUAL,
        symptoms.NCCL_SYSTEM: Level.OCCASIONAL,
    },
    weigh=weigh,
)
