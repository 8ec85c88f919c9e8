"""Multi-scale deformable attention as Deformable DETR binds it. From torchmend (MIT licence).

`value` is (batch, pixels of all levels, heads, channels), `locations` is (batch, queries, heads, levels,
points, 2) with x and y from 0 to 1, and `weights` has one number for each location. One image and one level
are sampled at a time, which bounds the memory.
"""

import functools
from typing import Iterator, List, Tuple

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from .calling import gradients, kernel


def _levels(value: Tensor, shapes: Tensor, starts: Tensor) -> Iterator[Tuple[int, int, slice, int]]:
    """Each image and level, with the level's pixels and its height."""
    for level, ((height, width), start) in enumerate(zip(shapes.tolist(), starts.tolist())):
        for image in range(len(value)):
            yield image, level, slice(start, start + height * width), height


def _attend(height: int, value: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    """(queries, heads, channels), from one level of one image."""
    _, heads, channels = value.shape
    planes = value.permute(1, 2, 0).reshape(heads, channels, height, -1)
    samples = grid_sample(planes, 2 * locations.permute(1, 2, 0, 3) - 1, align_corners=False)
    return (samples * weights.permute(1, 2, 0).contiguous()[:, None]).sum(2).permute(2, 0, 1)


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
