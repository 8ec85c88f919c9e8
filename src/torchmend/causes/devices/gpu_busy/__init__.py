"""Another process holds the GPU: its memory, or all of it in exclusive mode."""

from collections.abc import Iterator

from torchmend.causes import hints
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety, Trait
from torchmend.causes.memory import gpu_out_of_memory as memory
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.remedies import as_administrator
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

BUSY = Sign(
    Role.FAULT,
    r"busy or unavailable",
    r"cudaerrordevicesunavailable",
    r"cuda_error_device_unavailable",
    r"exclusive-thread device already in use",
)
# vLLM measures this before it has allocated anything.
TAKEN = Sign(Role.FAULT, r"on startup is less than desired gpu memory utilization")
_FIRST_USE = r"_lazy_init|set_device|mem_get_info|cudamemgetinfo|\.cuda\(|\.to\(|torch\.load|barrier"


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is not memory.EXHAUSTED:
        return
    figures = memory.figures_in(case, hit)
    share = memory.share_of_others(figures)
    if share >= memory.SHARED:
        lead.weight = Level.LIKELY if share >= memory.CROWDED else Level.USUAL
        lead.message = Text(
            "other processes hold about {others} of the GPU's {total} GiB",
            others=f"{figures.others:.1f}",
            total=f"{figures.total:.1f}",
        )
        text = Text(
            "this process held about {own} GiB, and only {free} GiB was free",
            own=f"{figures.own or figures.reserved:.2f}",
            free=f"{figures.free:.2f}",
        )
        lead.cite(text, hit)
    elif figures.total is None and hit.says(memory.UNCOUNTED) and not hit.near("nccl"):
        lead.weight = Level.OCCASIONAL
        lead.notes.append(
            Text("CUDA says this, with no figures, when a GPU is too full for a process to start on it")
        )
        if hit.frames and case.under(hit, _FIRST_USE, 2):
            lead.add(Clue.STRONG, Text("it failed while it was first putting something on the GPU"), hit)


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    if lead.hit is None or lead.hit.sign is BUSY:
        return
    yield Help(
        Text(
            "see which other processes use the GPU; end those that are left from your own runs, or choose a "
            "free GPU with `CUDA_VISIBLE_DEVICES`"
        ),
        "nvidia-smi",
    )
    if lead.hit.rank is not None or hints.many_cards(case):
        yield Help(
            Text(
                "if they are this job's other ranks, call `torch.cuda.set_device` first in each, and load "
                "checkpoints with `map_location='cpu'`"
            )
        )
    if lead.hit.sign is TAKEN:
        yield Help(Text("or lower `--gpu-memory-utilization` to the share of the GPU that is free"))
    else:
        yield Help(Text("if the GPU must be shared, lower the batch size to fit what is left"))


CAUSE = Cause(
    id="gpu-busy",
    title=Text("the GPU is held by another process"),
    why=Text(
        "another job, a run of yours that never ended, or another rank that touched `cuda:0` has taken the "
        "GPU's memory; in exclusive mode, any one process shuts out the rest"
    ),
    seen=(
        "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
        "RuntimeError: CUDA out of memory. Tried to allocate 50.00 MiB (GPU 0; 31.75 GiB total capacity; "
        "1.10 GiB already allocated; 14.50 MiB free; 1.16 GiB reserved in total by PyTorch)",
    ),
    fix=(
        Help(
            Text(
                "choose a free GPU with `CUDA_VISIBLE_DEVICES`, and call `torch.cuda.set_device` in each "
                "rank before any other CUDA call"
            )
        ),
        Help(
            Text("an administrator can allow sharing"), as_administrator("nvidia-smi --compute-mode=DEFAULT")
        ),
    ),
    check=Check(
        Text("to check, see each GPU's mode and what runs on it"),
        "nvidia-smi --query --display=COMPUTE,PIDS",
    ),
    safety=Safety.SAFE,
    traits=Trait.SYNCHRONOUS | Trait.OF_THE_HOST,
    look_alikes=("gpu-out-of-memory", "driver-unavailable"),
    visible_in="machine",
    sources=("libcudart", "c10/cuda/CUDACachingAllocator.cpp"),
    signs={BUSY: Level.LIKELY, TAKEN: Level.TELLING, memory.EXHAUSTED: Level.NONE},
    weigh=weigh,
    advise=advise,
)
