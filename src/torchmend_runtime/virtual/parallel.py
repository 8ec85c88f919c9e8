"""The copies between GPUs under `DataParallel`. The class itself, stock or hand-written, runs as it is."""

import functools
from typing import Any, List, Optional, Sequence, Tuple

import torch

from . import blame, cards, faults, memory, private, rules, streams, tags
from .tensors import move


def _broadcast(tensor: Any, devices: Sequence[int]) -> List[Any]:
    return [move(tensor, cards.ordinal(device)) for device in devices]


def _broadcast_coalesced(tensors: Sequence[Any], devices: Sequence[int], buffer_size: int) -> List[List[Any]]:
    first = cards.ordinal(devices[0])
    for tensor in tensors:
        if tags.device_of(tensor) != first:
            raise rules.refuse(
                RuntimeError("All tensors must be on devices[0]"), "replicate", "broadcast", tensor
            )
    copies = [[move(tensor, cards.ordinal(device)) for tensor in tensors] for device in devices]
    for tag in (tags.tag_of(copy) for replica in copies for copy in replica):
        if tag:
            tag.serves(memory.PARAMETERS)
    return copies


def _check_chunks(sizes: List[int], cards_used: int, batch: int) -> None:
    if len(sizes) != cards_used and (len(sizes) > cards_used or private.RELEASE >= (1, 6)):
        # Older torch reads past the end of the list of devices instead, and blames the ordinal.
        message = (
            "Expected devices and chunk_sizes to be of same length, but got len(devices) = "
            f"{cards_used} and len(chunk_sizes) = {len(sizes)}"
        )
    elif sum(sizes) != batch:
        message = (
            f"given chunk sizes don't sum up to the tensor's size (sum = {sum(sizes)}, expected {batch})"
        )
    elif min(sizes) < 1:
        message = "Chunk size must be positive"
    else:
        return
    raise faults.fault(
        "batch-split-mismatch", RuntimeError(message), sizes=sizes, cards=cards_used, batch=batch
    )


@blame.in_torchs_place
def _scatter(
    tensor: Any, devices: Sequence[int], sizes: Optional[Sequence[int]], dim: int, _: Any
) -> List[Any]:
    if sizes is None:
        pieces = tensor.chunk(len(devices), dim)
    else:
        sizes = [int(size) for size in sizes]
        _check_chunks(sizes, len(devices), tensor.shape[dim])
        pieces = tensor.split(sizes, dim)
    return [move(piece, cards.ordinal(device)) for piece, device in zip(pieces, devices)]


def _destination(device: Optional[int]) -> int:
    return cards.HOST if device == -1 else cards.ordinal(device)


@blame.in_torchs_place
def _gather(tensors: Sequence[Any], dim: int, destination: Optional[int]) -> Any:
    shapes = [list(tensor.shape) for tensor in tensors]
    if len({(*shape[:dim], *shape[dim:][1:]) for shape in shapes}) > 1:
        error = RuntimeError(f"Input tensor at index 1 has invalid shape: the replicas gave {shapes}")
        raise faults.fault("batch-split-mismatch", error, shapes=shapes)
    return torch.cat([move(tensor, _destination(destination)) for tensor in tensors], dim)


@blame.in_torchs_place
def _broadcast_out(tensor: Any, out: Sequence[Any]) -> List[Any]:
    return [one.copy_(tensor) for one in out]


@blame.in_torchs_place
def _scatter_out(tensor: Any, out: Sequence[Any], dim: int, _: Any) -> List[Any]:
    return [one.copy_(piece) for one, piece in zip(out, tensor.split([one.shape[dim] for one in out], dim))]


@blame.in_torchs_place
def _gather_out(tensors: Sequence[Any], out: Any, dim: int) -> Any:
    return out.copy_(_gather(tensors, dim, tags.device_of(out)))


def _reduce_add(
    replicas: Sequence[Sequence[Any]], destination: Optional[int] = None, buffer_size: int = 0
) -> Tuple[Any, ...]:
    for tag in (tags.tag_of(gradient) for replica in replicas for gradient in replica):
        if tag:
            tag.serves(memory.GRADIENTS)
    device = _destination(destination)
    return tuple(functools.reduce(torch.add, (move(one, device) for one in same)) for same in zip(*replicas))


def _copy_stream(device: Any) -> Optional[streams.Stream]:
    return None if device in (-1, cards.CPU) else streams.Stream(device)


def _checking_home(forward: Any) -> Any:
    @functools.wraps(forward)
    def checked(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return forward(self, *args, **kwargs)
        except RuntimeError as error:
            if str(error).startswith("module must have its parameters and buffers on device"):
                held = [*self.module.parameters(), *self.module.buffers()]
                stray = [tensor for tensor in held if tensor.device != self.src_device_obj]
                rules.refuse(error, "replicate", "DataParallel", *stray[:1])
            raise

    return checked


def install() -> None:
    private.replace("broadcast", _broadcast)
    private.replace("broadcast_coalesced", _broadcast_coalesced)
    private.replace("scatter", _scatter)
    private.replace("gather", _gather)
    private.replace("broadcast_out", _broadcast_out)
    private.replace("scatter_out", _scatter_out)
    private.replace("gather_out", _gather_out)
    private.replace("reduce_add_coalesced", _reduce_add)
    private.replace("nccl_takes", lambda tensors: False)  # `comm.reduce_add` then copies and adds
    private.replace("copy_stream", _copy_stream)
    stock: Any = torch.nn.DataParallel
    stock.forward = _checking_home(stock.forward)
