"""RoIAlign and RoIPool as maskrcnn-benchmark and mmdetection 1 bind them. From torchmend (MIT licence).

A region is a row of an image's index and two corners. The functions that end in `_into` are mmdetection's:
they fill their last arguments, and a region includes its last pixel.
"""

from typing import Tuple

import torch
from torch import Tensor

from .calling import gradients, kernel
from .vision import vision_op


@kernel
def align_forward(input: Tensor, rois: Tensor, scale: float, rows: int, columns: int, samples: int) -> Tensor:
    return _align(input, rois, scale, (rows, columns), samples)


@kernel
def align_backward(
    grad: Tensor,
    rois: Tensor,
    scale: float,
    rows: int,
    columns: int,
    batch: int,
    channels: int,
    height: int,
    width: int,
    samples: int,
) -> Tensor:
    zeros = grad.new_zeros(batch, channels, height, width)  # any input will do, as the operator is linear
    if not grad.numel():
        return zeros
    return gradients(lambda x: _align(x, rois, scale, (rows, columns), samples), [zeros], grad)[0]


def _align(input: Tensor, rois: Tensor, scale: float, size: Tuple[int, int], samples: int) -> Tensor:
    if not rois.numel():
        return input.new_zeros(0, input.shape[1], *size)
    output: Tensor = vision_op("roi_align")(input, rois.detach().to(input.dtype), size, scale, samples)
    return output


def _align_inclusive(
    input: Tensor, rois: Tensor, scale: float, size: Tuple[int, int], samples: int
) -> Tensor:
    """Only with `aligned` does torchvision leave a small region small. Its shift by half is undone here."""
    rois = rois.detach().to(input.dtype)
    start = rois[:, 1:3] * scale
    end = torch.max((rois[:, 3:5] + 1) * scale, start)
    shifted = torch.cat([rois[:, :1], start + 0.5, end + 0.5], 1)
    output: Tensor = vision_op("roi_align", "aligned")(input, shifted, size, 1.0, samples, aligned=True)
    return output


@kernel
def align_forward_into(
    input: Tensor, rois: Tensor, rows: int, columns: int, scale: float, samples: int, output: Tensor
) -> int:
    if rois.numel():
        output.copy_(_align_inclusive(input, rois, scale, (rows, columns), samples))
    return 1


@kernel
def align_backward_into(
    grad: Tensor, rois: Tensor, rows: int, columns: int, scale: float, samples: int, grad_input: Tensor
) -> int:
    if rois.numel():
        size = rows, columns
        grad_input += gradients(
            lambda x: _align_inclusive(x, rois, scale, size, samples), [grad_input], grad
        )[0]
    return 1


@kernel
def pool_forward(input: Tensor, rois: Tensor, scale: float, rows: int, columns: int) -> Tuple[Tensor, Tensor]:
    """The maxima, and where each lies in its plane: -1 for an empty bin."""
    if not rois.numel():
        output = input.new_zeros(0, input.shape[1], rows, columns)
        return output, output.int()
    vision_op("roi_pool")  # registers the operator, whose wrapper drops the places
    output, places = torch.ops.torchvision.roi_pool(input, rois.to(input.dtype), scale, rows, columns)
    return output, places.int()


@kernel
def pool_backward(
    grad: Tensor,
    input: Tensor,
    rois: Tensor,
    places: Tensor,
    scale: float,
    rows: int,
    columns: int,
    batch: int,
    channels: int,
    height: int,
    width: int,
) -> Tensor:
    grad_input = grad.new_zeros(batch, channels, height, width)
    pool_backward_into(grad, rois, places, scale, grad_input)
    return grad_input


@kernel
def pool_backward_into(grad: Tensor, rois: Tensor, places: Tensor, scale: float, grad_input: Tensor) -> int:
    if grad.numel():
        _, channels, height, width = grad_input.shape
        planes = rois[:, :1].long() * channels + torch.arange(channels, device=rois.device)
        index = planes[:, :, None, None] * (height * width) + places.clamp(min=0).long()
        grad_input.view(-1).index_add_(0, index.reshape(-1), grad.masked_fill(places < 0, 0).reshape(-1))
    return 1


def _bins(first: Tensor, last: Tensor, scale: float, count: int, limit: int) -> Tuple[Tensor, Tensor]:
    """Where each of a region's bins starts and ends along one axis."""
    start = first[:, None] * scale
    length = (last[:, None] + 1) * scale - start
    edges = torch.arange(count + 1, device=first.device).to(first.dtype) * (length / count) + start
    low, high = edges[:, :-1].floor().clamp(0, limit), edges[:, 1:].ceil().clamp(0, limit)
    return low.long(), high.long() * (length > 0).long()


@kernel
def pool_forward_into(
    input: Tensor, rois: Tensor, rows: int, columns: int, scale: float, output: Tensor, places: Tensor
) -> int:
    """Unlike torchvision, it does not round a region before dividing it."""
    if not rois.numel():
        return 1
    _, channels, height, width = input.shape
    top, bottom = _bins(rois[:, 2], rois[:, 4], scale, rows, height)
    left, right = _bins(rois[:, 1], rois[:, 3], scale, columns, width)
    pixels = input.permute(0, 2, 3, 1).reshape(-1, channels)
    image = rois[:, 0].long()[:, None, None] * (height * width)
    best = input.new_zeros(len(rois), rows, columns, channels)
    found = places.new_full(best.shape, -1)
    for down in range(int((bottom - top).max())):
        for across in range(int((right - left).max())):
            inside = (top + down < bottom)[:, :, None] & (left + across < right)[:, None]
            place = ((top + down)[:, :, None] * width + (left + across)[:, None]) * inside.long()
            values = pixels[image + place]
            better = ((values > best) | (found < 0)) & inside[..., None]
            best = torch.where(better, values, best)
            found = torch.where(better, place[..., None].to(found.dtype), found)
    output.copy_(best.permute(0, 3, 1, 2))
    places.copy_(found.permute(0, 3, 1, 2))
    return 1
