"""Two ranks share a GPU."""

import re

from torchmend.causes import symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

DUPLICATE = Sign(Role.FAULT, r"multiple ranks are using the same gpu", r"duplicate gpu detected")


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is DUPLICATE and (found := re.match(r":?rank(\d{1,6})andrank(\d{1,6})both", hit.after)):
        lead.message = Text("ranks {one} and {other} are on the same GPU", one=found[1], other=found[2])


CAUSE = Cause(
    id="duplicate-gpu-rank",
    title=Text("two ranks are on the same GPU"),
    why=Text(
        "NCCL needs a GPU for each rank; without `set_device` every rank takes `cuda:0`, and with more "
        "ranks than GPUs some must share"
    ),
    seen=(
        "ncclInvalidUsage: This usually reflects invalid usage of NCCL library.\nLast error:\nDuplicate GPU "
        "detected : rank 1 and rank 0 both on CUDA device 1a000",
    ),
    fix=(
        Help(
            Text(
                'call `torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))` before the first collective, '
                "and start no more processes than there are GPUs"
            )
        ),
    ),
    check=Check(
        Text("to check, print `torch.cuda.current_device()` and `torch.cuda.device_count()` in each rank")
    ),
    safety=Safety.SAFE,
    look_alikes=("device-index-out-of-range",),
    visible_in="source",
    sources=("libnccl",),
    signs={
        DUPLICATE: Level.SURE,
        symptoms.NCCL_USAGE: Level.LIKELY,
        symptoms.NCCL_INTERNAL: Level.OCCASIONAL,
        symptoms.NCCL_CUDA: Level.RARE,
        symptoms.TIMEOUT: Level.RARE,
    },
    weigh=weigh,
)
