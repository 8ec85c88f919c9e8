"""Multi-scale deformable attention as Deformable DETR binds it. From torchmend (MIT licence).

`value` is (batch, pixels of all levels, heads, channels), `locations` is (batch, queries, heads, levels,
points, 2) with x and y from 0 to 1, and `weights` has one number for each location. One image and one level
are sampled at a time, which bounds the memory.
"""

import functools
from typing import Iterator, List, Tuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from .calling import gradients, kernel


def _levels(value: Tensor, shapes: Tensor, starts: Tensor) -> Iterator[Tuple[int, int, slice, int]]:
    """Each image and level, with the level's pixels and its height."""
    for level, ((height, width), start) in enumerate(zip(shapes.tolist(), starts.tolist())):
        for image in range(len(value)):
            yield image, level, slice(start, start + height * width), height


def _split(locations: Tensor, size: int) -> Tuple[Tensor, Tensor]:
    """The pixel before each location, counted from the border of zeros, and the way from it to the next."""
    places = locations * size - 0.5
    places = places.masked_fill(~((places > -1) & (places < size)), -1)
    before = places.detach().floor()
    return before.long() + 1, places - before


def _attend(height: int, value: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    """(queries, heads, channels), from one level of one image.

    On a CPU `embedding_bag` takes under half the time of `grid_sample`, and it never holds the samples.
    """
    pixels, heads, channels = value.shape
    width = pixels // height
    table = pad(value.reshape(height, width, heads, channels).permute(2, 0, 1, 3), [0, 0, 1, 1, 1, 1])
    locations, weights = locations.transpose(0, 1), weights.transpose(0, 1)
    (column, across), (row, down) = _split(locations[..., 0], width), _split(locations[..., 1], height)
    first_rows = torch.arange(heads, device=value.device).view(-1, 1, 1) * (height + 2)
    above = (first_rows + row) * (width + 2) + column
    below = above + (width + 2)
    lower = weights * down
    upper = weights - lower
    corners = torch.cat([above, above + 1, below, below + 1], 2).flatten(0, 1)
    shares = torch.cat([upper * (1 - across), upper * across, lower * (1 - across), lower * across], 2)
    sums = embedding_bag(
        corners, table.reshape(-1, channels), mode="sum", per_sample_weights=shares.flatten(0, 1)
    )
    return sums.view(heads, -1, channels).transpose(0, 1)


def _widened(*tensors: Tensor) -> List[Tensor]:
    dtype = torch.promote_types(tensors[0].dtype, torch.float32)
    return [one.to(dtype) for one in tensors]


@kernel
def forward(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor, im2col_step: int
) -> Tensor:
    wide, locations, weights = _widened(value, locations, weights)
    output = wide.new_zeros(*locations.shape[:3], value.shape[3])
    for image, level, pixels, height in _levels(value, shapes, starts) if output.numel() else ():
        at = image, slice(None), slice(None), level
        output[image] += _attend(height, wide[image, pixels], locations[at], weights[at])
    return output.flatten(2).to(value.dtype)


@kernel
def backward(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    grad: Tensor,
    im2col_step: int,
) -> List[Tensor]:
    """The gradients of `value`, `locations` and `weights`."""
    *inputs, grad = _widened(value, locations, weights, grad)
    totals = [one.new_zeros(one.shape) for one in inputs]
    for image, level, pixels, height in _levels(value, shapes, starts) if grad.numel() else ():
        at = image, slice(None), slice(None), level
        parts = (image, pixels), at, at
        taken = [one[part] for one, part in zip(inputs, parts)]
        for total, part, found in zip(
            totals, parts, gradients(functools.partial(_attend, height), taken, grad[image])
        ):
            total[part] += found
    return [total.to(like.dtype) for total, like in zip(totals, (value, locations, weights))]
