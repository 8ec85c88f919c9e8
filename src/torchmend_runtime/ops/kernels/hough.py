"""The deep Hough transform: a feature map summed along straight lines. From torchmend (MIT licence)."""

import math
from typing import List

import torch
from torch import Tensor

from .calling import kernel


def _bins(features: Tensor, angles: int, distances: int) -> Tensor:
    """For each angle and pixel, its place in a flat (angles, distances) plane, or one past that.

    The kernel adds up its angles in float32 and rounds halves away from zero. That decides border cases.
    """
    height, width = features.shape[2:]
    spacing = int(math.sqrt(height * height + width * width) + 1) / (distances - 1)
    step = torch.tensor(math.pi / angles, dtype=torch.float32, device="cpu")
    turned = [step * 0]
    for _ in range(angles - 1):
        turned.append(turned[-1] + step)
    angle = torch.stack(turned).to(features.device)[:, None, None]
    x, y = (torch.arange(size, device=features.device).float() - size // 2 for size in (width, height))
    along = x * (angle.cos() / spacing) + y[:, None] * (angle.sin() / spacing)
    rounded = (along.sign() * (along.abs().double() + 0.5).floor().float()).long()
    rows = torch.arange(angles, device=features.device)[:, None, None] * distances
    return (rounded + distances // 2 + rows).flatten(1).clamp(max=angles * distances)


@kernel
def forward_into(features: Tensor, output: Tensor, angles: int, distances: int) -> List[Tensor]:
    sums = output.new_zeros(*output.shape[:2], angles * distances + 1)
    for bins in _bins(features, angles, distances):
        sums.index_add_(2, bins, features.flatten(2))
    return [output.add_(sums[:, :, :-1].reshape(output.shape))]


@kernel
def backward_into(
    grad: Tensor, output: Tensor, features: Tensor, angles: int, distances: int
) -> List[Tensor]:
    padded = torch.nn.functional.pad(grad.flatten(2), [0, 1])
    for bins in _bins(features, angles, distances):
        output.add_(padded.index_select(2, bins).view(output.shape))
    return [output]
