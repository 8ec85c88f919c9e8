"""Non-maximum suppression as maskrcnn-benchmark and mmdetection 1 bind it. From torchmend (MIT licence).

Unlike in torchvision, a box includes its last pixel, and the indices come in rising order, not by score.
"""

import struct

import torch
from torch import Tensor

from .calling import kernel
from .vision import vision_op


def _kept(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    (threshold,) = struct.unpack("f", struct.pack("f", threshold))
    if not boxes.is_cuda:
        threshold -= 1e-12  # the CPU kernel also drops a box whose overlap equals the threshold
    boxes = boxes.to(torch.promote_types(boxes.dtype, torch.float32))
    grown = torch.cat([boxes[:, :2], boxes[:, 2:4] + 1], 1)
    kept: Tensor = vision_op("nms")(grown, scores.to(boxes.dtype), threshold)
    return kept


def _nothing() -> Tensor:
    return torch.empty(0, dtype=torch.long, device="cpu")  # as the originals, whatever the input's device


@kernel
def nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    return _kept(boxes, scores, threshold).sort()[0] if boxes.numel() else _nothing()


@kernel
def nms_of_rows(rows: Tensor, threshold: float) -> Tensor:
    """Each row is a box and then its score."""
    return nms(rows[:, :4], rows[:, 4], threshold) if rows.numel() else _nothing()


@kernel
def ml_nms(boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float) -> Tensor:
    """A box suppresses only those with its own label."""
    if not boxes.numel():
        return _nothing()
    groups = (torch.where(labels == label)[0] for label in set(labels.tolist()))
    return torch.cat([group[_kept(boxes[group], scores[group], threshold)] for group in groups]).sort()[0]
