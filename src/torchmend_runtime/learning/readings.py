"""Reads values of the job's tensors. They are copied on their device, and all fetched in one go."""

import math
import os
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Tuple, TypeVar

import torch

from .listening import contained

T = TypeVar("T")
Values = List[float]
_SAMPLE = 64  # values of each tensor
_NO_DISPATCH = getattr(torch.Tensor, "__torch_dispatch__", None)
_STORAGE = next(name for name in ("untyped_storage", "_storage", "storage") if hasattr(torch.Tensor, name))
_LAYOUTS = [getattr(torch, name) for name in ("channels_last", "channels_last_3d") if hasattr(torch, name)]
# Each entry has its listener, the number of tensors, and copies that each join those of one device and dtype.
_queue: List[Tuple[Callable[[List[Values]], None], int, List[Tuple[Any, List[Tuple[int, int]]]]]] = []


class State:
    has_values = True  # and not only shapes


def plain(tensor: Any) -> Any:
    """The tensor without its graph, or a sharded one's own part. None unless its values lie in memory."""
    tensor = getattr(tensor, "_local_tensor", tensor)
    kind = type(tensor)
    if not issubclass(kind, torch.Tensor) or getattr(kind, "__torch_dispatch__", None) is not _NO_DISPATCH:
        return None
    is_dense = tensor.layout == torch.strided and not (tensor.is_quantized or getattr(tensor, "is_nested", 0))
    if not is_dense or tensor.device.type not in ("cpu", "cuda") or not tensor.numel():
        return None
    if not tensor.is_floating_point() and "complex" in str(tensor.dtype):
        return None
    try:
        return tensor.detach() if getattr(tensor, _STORAGE)().data_ptr() else None  # FSDP frees storages
    except RuntimeError:  # it has none
        return None


def sample(tensor: Any) -> Any:
    """A view of some values, spread over the tensor and always the same. None if it cannot be read."""
    tensor = plain(tensor)
    if tensor is None or (tensor.is_floating_point() and tensor.element_size() < 2):
        return None
    while not (tensor.is_contiguous() or any(tensor.is_contiguous(memory_format=one) for one in _LAYOUTS)):
        if tensor.dim() == 1:
            return tensor[:_SAMPLE]
        tensor = tensor[0]
    count = min(tensor.numel(), _SAMPLE)
    stride = (tensor.numel() // count - 1) | 1  # an even one would often stay in one column
    return tensor.as_strided((count,), (stride,), tensor.storage_offset())


def total(tensor: Any) -> Any:
    """The sum, which is finite if all the values are. None if the tensor cannot be read."""
    tensor = plain(tensor)
    if tensor is None or not tensor.is_floating_point() or tensor.element_size() < 2:
        return None
    return tensor.sum(dtype=torch.float32 if tensor.element_size() == 2 else tensor.dtype).view(1)


def spread(items: Sequence[T], most: int = 16) -> List[T]:
    """Some of them, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[at * (len(items) - 1) // (most - 1)] for at in range(most)]


def tensors_in(value: Any, depth: int = 3) -> Iterator[Any]:
    """Those of a batch."""
    if isinstance(value, torch.Tensor):
        yield value
    elif depth:
        value = vars(value).get("data", value) if hasattr(value, "__dict__") else value  # a UserDict
        value = list(dict.values(value)) if isinstance(value, dict) else value
        for item in value[:8] if isinstance(value, (list, tuple)) else ():
            yield from tensors_in(item, depth - 1)


def are_finite(values: Values) -> bool:
    return all(map(math.isfinite, values))


def _joined(rows: List[Any]) -> Any:
    if not rows[0].is_cuda:  # where old torch cannot join half precision
        rows = [row.double() for row in rows]
    return torch.cat(rows).double()


def later(rows: Sequence[Optional[Any]], then: Callable[[List[Values]], None]) -> None:
    """Copies these tensors of one dimension now. `then` gets their values, and no values for a None.

    Listeners are called in the order in which they asked, and never in a job that has only shapes.
    """
    if not State.has_values:
        return
    alike: Dict[Any, List[Tuple[int, Any]]] = {}
    for at, row in enumerate(rows):
        if row is not None:
            alike.setdefault((row.device, row.dtype), []).append((at, row))
    copies = [
        (_joined([row for _, row in same]), [(at, len(row)) for at, row in same]) for same in alike.values()
    ]
    _queue.append((then, len(rows), copies))


def would_wait() -> bool:
    """Whether `deliver` would have to wait for a GPU."""
    return any(copy.is_cuda for _, _, copies in _queue for copy, _ in copies)


def _fetched(copies: Sequence[Any]) -> Iterator[float]:
    """The values of those copies, all through the first one's device. This is the one synchronisation."""
    if not copies:
        return iter(())
    return iter(torch.cat([copy.to(copies[0].device, non_blocking=True) for copy in copies]).tolist())


def deliver() -> None:
    asked = _queue[:]
    del _queue[: len(asked)]
    every = [copy for _, _, copies in asked for copy, _ in copies]
    values = {where: _fetched([copy for copy in every if copy.is_cuda == where]) for where in (True, False)}
    for then, count, copies in asked:
        rows: List[Values] = [[] for _ in range(count)]
        for copy, parts in copies:
            source = values[copy.is_cuda]
            for at, length in parts:
                rows[at] = [next(source) for _ in range(length)]
        contained(then, rows)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_queue.clear)  # a child cannot reach its parent's GPU
