"""The Lovász-Softmax and Lovász hinge losses, with the arguments of mmsegmentation's `LovaszLoss`.

From torchmend (MIT licence). This file stands alone, on Python 3.6 and torch 1.4 or later.

A label that is neither a class nor `ignore_index` is an error that names it. With no pixel left to
judge, the loss is a zero that still has a gradient. Half precision is computed in float32.
"""

import ast
import operator
import os
import pickle
import re
import struct
from pathlib import Path
from typing import Any, List, Optional, Sequence, Tuple, Union

import torch
from torch import Tensor, nn

_Classes = Union[str, Sequence[int]]
_UNREADABLE = (ValueError, TypeError, KeyError, SyntaxError, EOFError, struct.error, pickle.PickleError)
_NPY_TYPES = {"f2": "e", "f4": "f", "f8": "d", "i4": "i", "i8": "q"}


def _extension(errors: Tensor, foreground: Tensor) -> Tensor:
    """The Lovász extension of the Jaccard loss, at the positive part of flat `errors`."""
    errors, order = errors.sort(descending=True)
    hits = foreground[order]
    found = hits.long().cumsum(0)
    missed = found[-1] - found
    union = (missed + torch.arange(1, len(found) + 1, device=found.device)).to(errors.dtype)
    # The steps of 1 - missed / union in closed form: in float32, subtracting neighbours leaves only
    # noise once there are millions of pixels.
    steps = torch.where(hits, 1 / union, missed.to(errors.dtype) / union / (union - 1).clamp(min=1))
    steps[0] = 1 / union[0]
    return (errors.relu() * steps).sum()


def _flat_labels(labels: Tensor, shape: Sequence[int], count: int, ignore_index: Optional[int]) -> Tensor:
    """(B, pixels) labels for logits of `count` classes at pixels of `shape`, with -1 where ignored."""
    if tuple(labels.shape) not in (tuple(shape), (shape[0], 1, *shape[1:])):
        raise ValueError(
            f"labels must have shape {tuple(shape)}, one class number for each pixel of the logits, "
            f"got {tuple(labels.shape)}"
        )
    labels = labels.reshape(shape[0], torch.Size(shape[1:]).numel())
    values = labels.float() if labels.is_floating_point() else labels.long()
    whole = values.long()
    bad = (values < 0) | (values >= count) | (whole.to(values.dtype) != values)
    if ignore_index is not None:
        ignored = values == ignore_index
        bad &= ~ignored
        whole = whole.masked_fill(ignored, -1)
    if bad.any():
        found = torch.unique(values[bad]).tolist()
        names = ", ".join(f"{value:g}" for value in found[:8])
        more = f" and {len(found) - 8} more, up to {found[-1]:g}" if len(found) > 8 else ""
        raise ValueError(
            f"labels must be 0 to {count - 1} or ignore_index ({ignore_index}), "
            f"but {int(bad.sum())} pixel(s) hold {names}{more}"
        )
    return whole


def _widened(logits: Tensor) -> Tensor:
    if not logits.is_floating_point():
        raise TypeError(f"logits must be floating-point, got {logits.dtype}")
    return logits if logits.dtype == torch.float64 else logits.float()


def _check_reduction(reduction: str) -> None:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', got {reduction!r}")


def _reduce(losses: Tensor, reduction: str, avg_factor: Optional[float]) -> Tensor:
    if reduction == "none":
        return losses
    if reduction == "mean":
        return losses.sum() / (max(len(losses), 1) if avg_factor is None else avg_factor)
    if avg_factor is not None:
        raise ValueError("avg_factor cannot be used with reduction='sum'")
    return losses.sum()


def _chosen_classes(classes: _Classes, count: int) -> List[int]:
    if isinstance(classes, str):
        if classes not in ("present", "all"):
            raise ValueError(f"classes must be 'present', 'all' or a list of classes, got {classes!r}")
        return list(range(count))
    chosen = [operator.index(number) for number in classes]
    if not chosen or min(chosen) < 0 or max(chosen) >= count:
        raise ValueError(f"classes must list some of the logits' classes, 0 to {count - 1}, got {chosen}")
    return chosen


def _hinge(logits: Tensor, labels: Tensor) -> Tensor:
    valid = labels >= 0
    logits, foreground = logits[valid], labels[valid] == 1
    if not len(logits):
        return logits.sum()
    return _extension(1 - torch.where(foreground, logits, -logits), foreground)


def _softmax(logits: Tensor, labels: Tensor, classes: List[Tuple[int, float]], present: bool) -> Tensor:
    """The loss of (pixels, C) `logits`, over weighted `classes`."""
    valid = labels >= 0
    logits, labels = logits[valid], labels[valid]
    if not len(logits):
        return logits.sum()
    if present:
        seen = set(torch.unique(labels).tolist())
        classes = [(number, weight) for number, weight in classes if number in seen]
    probabilities = logits.softmax(1).unbind(1)
    losses = []
    for number, weight in classes:
        foreground = labels == number
        errors = torch.where(foreground, 1 - probabilities[number], probabilities[number])
        losses.append(weight * _extension(errors, foreground))
    return torch.stack(losses).mean()


def lovasz_hinge(
    logits: Tensor,
    labels: Tensor,
    per_image: bool = False,
    reduction: str = "mean",
    avg_factor: Optional[float] = None,
    ignore_index: Optional[int] = 255,
) -> Tensor:
    """The binary loss, of (B, H, W) or (B, 1, H, W) `logits` and `labels` of 0 and 1.

    `reduction` and `avg_factor` act on the losses of `per_image`. Without it the batch is one pool.
    """
    _check_reduction(reduction)
    logits = _widened(logits)
    if logits.dim() == labels.dim() + 1 > 1:
        if logits.shape[1] != 1:
            raise ValueError(
                f"the binary loss takes one logit for each pixel, got {logits.shape[1]} channels"
            )
        logits = logits.squeeze(1)
    if not logits.dim():
        raise ValueError("logits must have shape (B, H, W) or (B, 1, H, W), got ()")
    labels = _flat_labels(labels, logits.shape, 2, ignore_index)
    logits = logits.reshape(labels.shape)
    if not per_image:
        return _hinge(logits, labels)
    losses = [_hinge(*image) for image in zip(logits.unbind(), labels.unbind())]
    return _reduce(torch.stack(losses) if losses else logits.flatten(), reduction, avg_factor)


def lovasz_softmax(
    logits: Tensor,
    labels: Tensor,
    classes: _Classes = "present",
    per_image: bool = False,
    class_weight: Optional[Sequence[float]] = None,
    reduction: str = "mean",
    avg_factor: Optional[float] = None,
    ignore_index: Optional[int] = 255,
) -> Tensor:
    """The multi-class loss, of (B, C, H, W) `logits` (not probabilities) and (B, H, W) `labels`.

    The weighted losses of the `classes` are averaged by their count. `reduction` and `avg_factor` act on
    the losses of `per_image`. Without it the batch is one pool.
    """
    _check_reduction(reduction)
    logits = _widened(logits)
    if logits.dim() < 2 or logits.shape[1] < 2:
        raise ValueError(
            f"logits must have shape (B, C, H, W) with at least two classes, got {tuple(logits.shape)}; "
            "one logit for each pixel needs the binary loss"
        )
    count = logits.shape[1]
    weights = [1.0] * count if class_weight is None else [float(weight) for weight in class_weight]
    if len(weights) != count:
        raise ValueError(f"class_weight has {len(weights)} entries for {count} classes")
    chosen = [(number, weights[number]) for number in _chosen_classes(classes, count)]
    present = isinstance(classes, str) and classes == "present"
    labels = _flat_labels(labels, (logits.shape[0], *logits.shape[2:]), count, ignore_index)
    logits = logits.reshape(labels.shape[0], count, labels.shape[1]).transpose(1, 2)
    if not per_image:
        return _softmax(logits, labels, chosen, present)
    losses = [_softmax(one, truth, chosen, present) for one, truth in zip(logits.unbind(), labels.unbind())]
    return _reduce(torch.stack(losses) if losses else logits.flatten(), reduction, avg_factor)


def _npy_numbers(data: bytes) -> Sequence[float]:
    length_format = "<H" if data.startswith(b"\x93NUMPY\x01") else "<I"
    start = 8 + struct.calcsize(length_format)
    end = start + struct.unpack(length_format, data[8:start])[0]
    header = ast.literal_eval(data[start:end].decode("latin-1"))
    (count,) = header["shape"]
    return struct.unpack(f"{header['descr'][0]}{count}{_NPY_TYPES[header['descr'][1:]]}", data[end:])


def _listed_numbers(data: bytes) -> Sequence[str]:
    """The items of a flat JSON or YAML list."""
    text = re.sub(r"(?m)#.*|^(---|\.\.\.)", "", data.decode("utf-8-sig")).strip()
    if text.startswith("[") and text.endswith("]"):
        return text[1:-1].strip().rstrip(",").split(",")
    before, *items = re.split(r"(?m)^\s*-\s", text)
    return [] if before else items


def _read_class_weight(path: Path) -> List[float]:
    readers: Any = dict.fromkeys((".json", ".yaml", ".yml"), _listed_numbers)
    readers.update({".npy": _npy_numbers, ".pkl": pickle.loads, ".pickle": pickle.loads})
    if path.suffix.lower() not in readers:
        raise ValueError(f"class_weight file {path} must end in .npy, .json, .yaml or .pkl")
    data = path.read_bytes()
    problem = f"class_weight file {path} does not hold a flat list of numbers"
    try:
        numbers = readers[path.suffix.lower()](data)
        weights = [] if isinstance(numbers, dict) else [float(number) for number in numbers]
    except _UNREADABLE as error:
        raise ValueError(problem) from error
    if not weights:
        raise ValueError(problem)
    return weights


class LovaszLoss(nn.Module):
    """`lovasz_softmax` (loss_type 'multi_class') or `lovasz_hinge` ('binary'), times `loss_weight`.

    `class_weight` is a list, or the path of a .npy, .json, .yaml or .pkl file that holds one. Loading a
    pickle can run code, so name only one that you trust.
    """

    def __init__(
        self,
        loss_type: str = "multi_class",
        classes: _Classes = "present",
        per_image: bool = False,
        reduction: str = "mean",
        class_weight: Any = None,
        loss_weight: float = 1.0,
        loss_name: str = "loss_lovasz",
    ) -> None:
        super().__init__()
        if loss_type not in ("multi_class", "binary"):
            raise ValueError(f"loss_type must be 'multi_class' or 'binary', got {loss_type!r}")
        if isinstance(classes, str):
            _chosen_classes(classes, 0)
        _check_reduction(reduction)
        if isinstance(class_weight, (str, os.PathLike)):
            class_weight = _read_class_weight(Path(class_weight))
        self.loss_type = loss_type
        self.classes = classes
        self.per_image = per_image
        self.reduction = reduction
        self.class_weight = class_weight
        self.loss_weight = loss_weight
        self._loss_name = loss_name

    @property
    def loss_name(self) -> str:
        return self._loss_name

    def forward(
        self,
        cls_score: Tensor,
        label: Tensor,
        weight: Optional[Tensor] = None,
        avg_factor: Optional[float] = None,
        reduction_override: Optional[str] = None,
        ignore_index: Optional[int] = 255,
    ) -> Tensor:
        """`weight` is accepted and unused, as in mmsegmentation."""
        rest = (reduction_override or self.reduction, avg_factor, ignore_index)
        if self.loss_type == "binary":
            loss = lovasz_hinge(cls_score, label, self.per_image, *rest)
        else:
            loss = lovasz_softmax(cls_score, label, self.classes, self.per_image, self.class_weight, *rest)
        return self.loss_weight * loss
