"""The driver's answer, in the form that NVML and nvidia-smi share."""

import re
from typing import NamedTuple

from torchmend.knowledge.cuda import cards
from torchmend.model.facts import Certainty, Gpu
from torchmend.model.machine import Card, DriverState
from torchmend.model.text import printable


class Identified(NamedTuple):
    """UUIDs serve only to resolve CUDA_VISIBLE_DEVICES. They never enter a `Machine`."""

    card: Card
    uuid: str = ""
    mig_uuids: tuple[str, ...] = ()
    mig_mib: tuple[int | None, ...] = ()  # in the same order


class Reading(NamedTuple):
    state: DriverState
    source: str
    message: str = ""
    version: str | None = None
    cuda: str | None = None
    cards: tuple[Identified, ...] = ()


LOST = Identified(Card(Gpu("unknown"), lost=True))


def gpu_of(name: str | None, capability: str | None) -> Gpu:
    """The driver's word on the capability outranks the tables, which stand in for old drivers."""
    name = re.sub("^(?:NVIDIA )?(?:GeForce )?", "", printable(name or "unknown"))
    if capability and re.fullmatch(r"[1-9]\d?\.\d", capability, re.ASCII):
        return Gpu(name, capability, Certainty.MEASURED)
    known = cards.identify(name)
    return Gpu(name, known.capability, known.certainty)
