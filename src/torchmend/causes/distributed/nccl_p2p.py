"""Peer-to-peer transfers between cards fail or hang."""

from __future__ import annotations

from torchmend.causes import hints, symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Safety, Trait
from torchmend.causes.distributed.collective_mismatch import FIRST_COLLECTIVE
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

REFUSED = Sign(
    Role.FAULT,
    r"peer access is not supported between",
    r"peer mapping resources exhausted",
    r"failed to open cuda ipc handle",
    r"doesnt support faster communication broadband via p2p",
    r"transport/p2p\.cc:\d+ nccl warn cuda failure(?! \d{0,3}:? ?out of memory)",
    r"cudaerrorpeeraccessunsupported",
)
OVER_P2P = Sign(Role.HINT, r"via p2p/(?:ipc|direct|cumem)")
SPINNING = Sign(
    Role.HINT,
    r"100%",
    line=r"(?:gpus?|cards?|util\w*|usage|利用率|占用率?|显卡).{0,30}100 ?%(?!\|)|100 ?% ?(?:gpu|util|usage)",
)
DISABLING_HELPS = Sign(
    Role.HINT,
    r"nccl_p2p_disable=1",
    line=(
        r"p2p_disable=1.{0,40}(?:works|fixe[sd]|helps|runs|可以|正常|解决)|(?:works|only"
        r"|runs) .{0,30}p2p_disable=1"
    ),
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is REFUSED:
        return
    if hit.sign is symptoms.HANG:
        lead.add(
            40, Text("the run uses several cards"), hints.many_cards(case) or case.first(hints.ONE_CARD_WORKS)
        )
        if not lead.weight:
            return
    if hit.sign is symptoms.TIMEOUT and hit.near(FIRST_COLLECTIVE):
        lead.add(25, Text("the very first transfers never finished"), hit)
    lead.add(60, Text("it works with peer-to-peer transfers turned off"), case.first(DISABLING_HELPS))
    lead.add(15, Text("NCCL chose peer-to-peer transfers"), case.first(OVER_P2P))
    lead.add(8, Text("the cards are fully busy while nothing advances"), case.first(SPINNING))
    if hints.many_nodes(case):
        lead.doubt(30)


CAUSE = Cause(
    id="nccl-p2p",
    title=Text("direct transfers between the cards fail or hang"),
    why=Text(
        "the cards report that they can reach each other, but the board's IOMMU or ACS blocks it, or the "
        "driver claims it wrongly for GeForce cards"
    ),
    seen=(
        "NCCL WARN Cuda failure 217 'peer access is not supported between these two devices'",
        "Training with DDP on 2 GPUs hangs at the first step, and both GPUs sit at 100%.",
    ),
    fix=(
        Help(
            Text("run with `NCCL_P2P_DISABLE=1`, which sends the transfers through main memory, more slowly")
        ),
        Help(Text("for good, update the driver, and have ACS or the IOMMU turned off in the firmware")),
    ),
    check=Check(Text("to check, see which pairs of cards claim a direct link"), "nvidia-smi topo -p2p r"),
    safety=Safety.SAFE,
    traits=Trait.OF_THE_LINK,
    look_alikes=("collective-mismatch", "nccl-network"),
    sources=("libnccl", "libcudart"),
    signs={
        REFUSED: 88,
        symptoms.NCCL_CUDA: 32,
        symptoms.TIMEOUT: 28,
        symptoms.NCCL_SYSTEM: 16,
        symptoms.NCCL_INTERNAL: 15,
        symptoms.HANG: 0,
    },
    weigh=weigh,
)
