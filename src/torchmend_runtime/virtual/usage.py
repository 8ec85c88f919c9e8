"""Says where the memory went: what each tensor is for, which are the largest, and what saves some already."""

import collections
import re
import sys
from typing import Any, Dict, Iterator, List, Set, Tuple

import torch

from .. import events
from ..alive import modules, optimizers
from . import cards, memory, private, tags

LARGE = 1 << 20  # bytes, from which a tensor is named
_LISTED = 5
savings: Set[str] = set()  # the ways of saving memory that the job was seen to use
_reported: List[Any] = []


def name(tag: memory.Tag, tensor: Any, operator: str) -> None:
    """Notes which module made a large tensor."""
    frame: Any = sys._getframe(1)
    module = None
    while frame is not None and (module is None or "checkpointing" not in savings):
        code = frame.f_code
        if module is None and code.co_name == "_call_impl":
            module = id(frame.f_locals.get("self"))
        elif code.co_filename.endswith("checkpoint.py") and code.co_name == "checkpoint":
            savings.add("checkpointing")
        frame = frame.f_back
    tag.name(module, operator, tuple(tensor.shape), tensor.dtype)


def _parameters() -> List[Any]:
    found = [one for each in optimizers.values() for group in each.param_groups for one in group["params"]]
    for module in list(modules.values()):
        found += module.parameters(recurse=False)
    return found


def _held() -> Iterator[Tuple[Any, int]]:
    for module in list(modules.values()):
        yield from ((buffer, memory.PARAMETERS) for buffer in module.buffers(recurse=False))
    for parameter in _parameters():
        yield parameter, memory.PARAMETERS
        if parameter.is_leaf:
            yield parameter.grad, memory.GRADIENTS
    for optimizer in list(optimizers.values()):
        for state in optimizer.state.values():
            values = state.values() if isinstance(state, dict) else [state]
            yield from ((value, memory.OPTIMIZER) for value in values)


def _module_names() -> Dict[int, str]:
    """Layers that differ only by their number get one name."""
    living = list(modules.values())
    inner = {id(child) for module in living for child in module.children()}
    names = {}
    for root in (one for one in living if id(one) not in inner):
        for path, module in root.named_modules():
            kind, place = type(module).__name__, re.sub(r"(?<![^.])\d+(?![^.])", "*", path)
            names[id(module)] = f"{place} ({kind})" if place else kind
    return names


def _largest(holdings: List[memory.Holding], names: Dict[int, str]) -> List[Dict[str, Any]]:
    alike: Dict[Any, List[int]] = collections.defaultdict(list)
    for one in holdings:
        alike[(names.get(one.label[0]), *one.label[1:])].append(one.size)
    return [
        {
            "module": module,
            "operator": operator,
            "shape": list(shape),
            "dtype": str(dtype).rpartition(".")[2],
            "count": len(sizes),
            "bytes": sum(sizes),
        }
        for (module, operator, shape, dtype), sizes in sorted(alike.items(), key=lambda one: -sum(one[1]))
    ][:_LISTED]


def _account(ledger: memory.Ledger, names: Dict[int, str], widths: Dict[str, int]) -> Dict[str, Any]:
    activations = [one for one in ledger.at_the_peak() if one.use == memory.ACTIVATIONS]
    return {
        **dict(zip(memory.USES, ledger.peak_split)),
        **widths,
        "reserved": ledger.reserved_peak,
        "margin": max(ledger.with_scratch - ledger.peak, 0),
        "largest": _largest(activations, names),
        "float32_activations": sum(one.size for one in activations if one.label[3] == torch.float32),
        "of_the_step": sum(one.size for one in activations if one.label[1].startswith("_foreach")),
        "savings": sorted(savings | ({"expandable"} if ledger.allocator.expands else set())),
    }


def report() -> None:
    """Learns what the living tensors are for, if there has been a new peak."""
    peaks = [(ledger.peak, ledger.reserved_peak, ledger.with_scratch) for ledger in memory.ledgers]
    if peaks == _reported or not any(map(any, peaks)) or not cards.is_initialised():
        return
    _reported[:] = peaks
    widths: List[Dict[str, int]] = [collections.Counter() for _ in memory.ledgers]
    seen = set()
    for tensor, use in _held():
        tag = tags.tag_of(tensor) if isinstance(tensor, torch.Tensor) else None
        if tag is None or tag.device < 0 or id(tag) in seen:
            continue
        seen.add(id(tag))
        tag.serves(use)
        if private.is_sharded(tensor):
            savings.add("sharding")
        with private.no_overrides():
            width, is_frozen = (
                tensor.element_size(),
                isinstance(tensor, torch.nn.Parameter) and not tensor.requires_grad,
            )
        if use == memory.OPTIMIZER:
            widths[tag.device]["state_over_8_bits"] += tag.size - tag.size // width
        elif is_frozen and width > 1:
            widths[tag.device]["frozen_over_4_bits"] += tag.size - tag.size // (2 * width)
        if is_frozen:
            widths[tag.device]["frozen"] += tag.size
    names = _module_names() if any(one.holdings or one.gone for one in memory.ledgers) else {}
    # By each GPU's position among all of them, visible or not.
    accounts = {
        cards.visible()[one.device]: _account(one, names, widths[one.device])
        for one in memory.ledgers
        if one.peak
    }
    events.emit("memory", [], peaks=accounts)
