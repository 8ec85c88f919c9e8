"""`nn.DataParallel` with a chosen share of the batch for each GPU, as CornerNet's takes it.

From torchmend (MIT licence). This file stands alone, on Python 3.6 and torch 1.4 or later.
"""

import copy
import operator
import warnings
from typing import Any, Dict, Iterator, List, Optional, Sequence, Tuple

import torch
from torch import Tensor, nn


def split_batch(batch: int, chunk_sizes: Sequence[int]) -> List[int]:
    """How many samples the first GPUs get. A short batch shrinks the chunks in proportion.

    No chunk grows or is empty. Where no chunk size is 1, a short batch goes to fewer GPUs sooner than
    leave one with a single sample, which batch norm and losses that call `squeeze()` cannot take.
    """
    if batch > sum(chunk_sizes):
        raise ValueError(
            f"the batch has {batch} samples, but chunk_sizes {list(chunk_sizes)} add up to "
            f"{sum(chunk_sizes)}; make them add up to the batch size"
        )
    if batch < 1:
        raise ValueError("the batch is empty")
    least = min(2, batch, *chunk_sizes)
    cards = min(len(chunk_sizes), batch // least)
    if sum(chunk_sizes[:cards]) < batch:  # an odd batch over chunks of two
        cards, least = cards + 1, 1
    sizes = [least] * cards
    for _ in range(batch - sum(sizes)):
        emptiest = min(range(cards), key=lambda card: sizes[card] / chunk_sizes[card])
        sizes[emptiest] += 1
    return sizes


def _checked_sizes(chunk_sizes: Sequence[int]) -> List[int]:
    try:
        sizes = [operator.index(size) for size in chunk_sizes]
    except TypeError:
        sizes = []
    if not sizes or min(sizes) < 1:
        raise ValueError(f"chunk_sizes must hold one positive integer for each GPU, got {chunk_sizes!r}")
    return sizes


def _check_cards(device_ids: Optional[Sequence[Any]], output_device: Any, sizes: Optional[List[int]]) -> None:
    visible = torch.cuda.device_count()
    cards = list(range(visible) if device_ids is None else device_ids)
    if not cards:
        raise ValueError("device_ids is empty; pass None to use every visible GPU")
    on_host = output_device == -1  # torch's name for the CPU as a place to gather
    for card in cards if output_device is None or on_host else [*cards, output_device]:
        index = card if isinstance(card, int) else torch.device(card).index
        if index is not None and not 0 <= index < visible:
            raise ValueError(
                f"there is no GPU {index}: {visible} visible, numbered from 0 whatever "
                "CUDA_VISIBLE_DEVICES calls them"
            )
    if sizes is not None and len(sizes) != len(cards):
        raise ValueError(
            f"chunk_sizes {sizes} has {len(sizes)} entries for {len(cards)} GPU(s); give one entry for each "
            "GPU and set the batch size to their sum (another batch size changes training)"
        )


def _tensors(value: Any, name: str) -> Iterator[Tuple[str, Tensor]]:
    """The tensors to be cut, each with the way to reach it."""
    if isinstance(value, Tensor):
        if value.dim():
            yield name, value
    elif isinstance(value, (dict, list, tuple)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _tensors(item, f"{name}[{key!r}]")


def _piece(value: Any, dim: int, start: int, size: int, device: Any) -> Any:
    if isinstance(value, Tensor):
        return (value.narrow(dim, start, size) if value.dim() else value).to(device)
    if isinstance(value, dict):
        mapping = copy.copy(value)
        for key, item in value.items():
            mapping[key] = _piece(item, dim, start, size, device)
        return mapping
    if isinstance(value, (list, tuple)):
        items = [_piece(item, dim, start, size, device) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value


class ChunkedDataParallel(nn.DataParallel):  # type: ignore[type-arg]  # not generic in old torch
    """Runs `chunk_sizes[i]` samples of each batch on GPU `i`, or near-equal chunks if that is None.

    Tensors in tuples, lists and dicts are cut along `dim`, in positional and keyword arguments alike.
    Tensors without dimensions are copied to each GPU, and other objects are shared. Without CUDA the
    module is called directly.
    """

    def __init__(
        self,
        module: nn.Module,
        device_ids: Optional[Sequence[Any]] = None,
        output_device: Any = None,
        dim: int = 0,
        chunk_sizes: Optional[Sequence[int]] = None,
    ) -> None:
        sizes = None if chunk_sizes is None else _checked_sizes(chunk_sizes)
        if torch.cuda.is_available():
            _check_cards(device_ids, output_device, sizes)
        super().__init__(module, device_ids, output_device, dim)
        self.dim = dim
        self.chunk_sizes = sizes
        self._first_batch = True

    def _batch_size(self, inputs: Tuple[Any, ...], kwargs: Dict[str, Any]) -> Optional[int]:
        batch, first = None, ""
        for name, tensor in [*_tensors(inputs, "args"), *_tensors(kwargs, "kwargs")]:
            if not -tensor.dim() <= self.dim < tensor.dim():
                raise ValueError(f"{name} has shape {tuple(tensor.shape)}, with no dim {self.dim} to cut")
            if batch is None:
                batch, first = tensor.shape[self.dim], name
            elif tensor.shape[self.dim] != batch:
                raise ValueError(
                    f"{name} has {tensor.shape[self.dim]} samples along dim {self.dim}, "
                    f"but {first} has {batch}"
                )
        return batch

    def scatter(
        self, inputs: Tuple[Any, ...], kwargs: Optional[Dict[str, Any]], device_ids: Sequence[Any]
    ) -> Tuple[Tuple[Any, ...], Tuple[Any, ...]]:
        """The arguments and the keyword arguments for each GPU. Nothing moves until all are checked."""
        kwargs = kwargs or {}
        batch = self._batch_size(inputs, kwargs)
        if batch is None:
            sizes = [0] * len(device_ids)
        else:
            sizes = split_batch(batch, self.chunk_sizes or [batch] * len(device_ids))
            if self._first_batch and self.training and self.chunk_sizes and sizes != self.chunk_sizes:
                warnings.warn(
                    f"the first batch has {batch} samples, but chunk_sizes {self.chunk_sizes} add up to "
                    f"{sum(self.chunk_sizes)}; using {sizes}",
                    stacklevel=2,
                )
            self._first_batch = False
        pieces = [
            _piece((inputs, kwargs), self.dim, sum(sizes[:card]), size, device_ids[card])
            for card, size in enumerate(sizes)
        ]
        return tuple(piece[0] for piece in pieces), tuple(piece[1] for piece in pieces)


DataParallel = ChunkedDataParallel
