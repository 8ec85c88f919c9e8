"""Resolves CUDA_VISIBLE_DEVICES as `torch.cuda._parse_visible_devices` and NVIDIA's guide describe."""

import re
from collections.abc import Sequence

from torchmend.evidence.machine.reading import Identified
from torchmend.model.machine import Card, Selection
from torchmend.model.text import printable


def abridge(value: str) -> str:
    """Cuts UUIDs to their first group, which tells GPUs apart without identifying one."""
    return printable(re.sub(r"(?<=[0-9a-f]{8})(?:-[0-9a-f]{1,12}){1,4}", "", value))


def select(value: str | None, cards: Sequence[Identified], order: str | None = None) -> Selection:
    # CUDA counts only the GPUs it can open. One in MIG mode is usable through its instances alone.
    usable = [index for index, one in enumerate(cards) if not one.card.lost and one.card.mig_instances != 0]
    if value is None:
        return Selection(tuple(usable))
    by_uuid = value.startswith(("GPU-", "MIG-"))
    chosen: list[int] = []
    seen: set[object] = set()
    stopped_at = None
    for entry in value.removesuffix(",").split(","):
        found = _by_uuid(entry, value[:4], cards) if by_uuid else _by_number(entry, usable)
        if found not in usable:
            stopped_at = abridge(entry)
            break
        device = entry if entry.startswith("MIG-") else found
        if device in seen:
            return Selection(repeated=True)
        seen.add(device)
        chosen.append(found)
    # By default CUDA puts the fastest GPU first, while the driver lists them in bus order.
    alike = len({cards[index].card.gpu.capability for index in usable}) < 2
    certain = by_uuid or alike or order == "PCI_BUS_ID" or len(chosen) in (0, len(usable))
    return Selection(tuple(chosen), stopped_at, certain=certain)


def with_instance(value: str | None, one: Identified) -> Card:
    """Notes the size of the MIG instance that CUDA would open: the first that is named, or else the first."""
    entries = [entry for entry in (value or "").split(",") if entry.startswith("MIG-")]
    sizes = list(zip(one.mig_uuids, one.mig_mib, strict=False))
    named = [size for entry in entries for uuid, size in sizes if uuid.startswith(entry)]
    return one.card._replace(mig_memory_mib=next(iter([*named, *one.mig_mib]), None))


def _by_number(entry: str, usable: list[int]) -> int | None:
    """An entry counts as the number that it starts with: `1gpu` is 1."""
    match = re.match(r"\+?(\d{1,9})", entry.strip(), re.ASCII)
    return usable[int(match[1])] if match and int(match[1]) < len(usable) else None


def _by_uuid(entry: str, prefix: str, cards: Sequence[Identified]) -> int | None:
    """Any unique beginning of a UUID will do. Older drivers name an instance `MIG-GPU-UUID/1/0`."""
    if not entry.startswith(prefix):
        return None
    if entry.startswith("MIG-GPU-"):
        parent = entry[4:].partition("/")[0]
        found = [index for index, one in enumerate(cards) if one.mig_uuids and one.uuid.startswith(parent)]
    else:
        found = [
            index
            for index, one in enumerate(cards)
            for uuid in (one.uuid, *one.mig_uuids)
            if uuid.startswith(entry)
        ]
    return found[0] if len(found) == 1 else None
