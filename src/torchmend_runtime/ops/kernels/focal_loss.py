"""Sigmoid focal loss as maskrcnn-benchmark and mmdetection bind it. From torchmend (MIT licence).

There is a loss for each sample and class. Labels count from 1, with 0 for the background; in the functions
that end in `_from_zero` they count from 0, and the background comes last. A negative label is ignored.
"""

import math
from typing import Tuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from .calling import kernel

_LEAST_LOG = math.log(torch.finfo(torch.float32).tiny)


def _weights(logits: Tensor, labels: Tensor, classes: int, alpha: float, first: int) -> Tuple[Tensor, Tensor]:
    """Of the terms for the true class, and of those for the others."""
    if logits.dim() != 2 or logits.shape[1] != classes:
        raise ValueError(f"logits must have shape (N, {classes}), got {tuple(logits.shape)}")
    labels = labels.reshape(len(logits), 1).long()
    is_true = labels == torch.arange(first, first + classes, device=labels.device)
    return is_true.to(logits.dtype) * alpha, (~is_true & (labels >= 0)).to(logits.dtype) * (1 - alpha)


def _losses(logits: Tensor, labels: Tensor, classes: int, gamma: float, alpha: float, first: int) -> Tensor:
    x = logits.to(torch.promote_types(logits.dtype, torch.float32))
    true, other = _weights(x, labels, classes, alpha, first)
    p = x.sigmoid()
    total = true * (1 - p).pow(gamma) * logsigmoid(x).clamp(min=_LEAST_LOG) + other * p.pow(
        gamma
    ) * logsigmoid(-x)
    return total.neg().to(logits.dtype)


def _slopes(logits: Tensor, labels: Tensor, classes: int, gamma: float, alpha: float, first: int) -> Tensor:
    x = logits.to(torch.promote_types(logits.dtype, torch.float32))
    true, other = _weights(x, labels, classes, alpha, first)
    p = x.sigmoid()
    of_true = (1 - p).pow(gamma) * (1 - p - gamma * p * logsigmoid(x).clamp(min=_LEAST_LOG))
    of_other = p.pow(gamma) * (gamma * (1 - p) * logsigmoid(-x) - p)
    return (true * of_true + other * of_other).neg().to(logits.dtype)


@kernel
def forward(logits: Tensor, labels: Tensor, classes: int, gamma: float, alpha: float) -> Tensor:
    return _losses(logits, labels, classes, gamma, alpha, 1)


@kernel
def backward(
    logits: Tensor, labels: Tensor, grad: Tensor, classes: int, gamma: float, alpha: float
) -> Tensor:
    return _slopes(logits, labels, classes, gamma, alpha, 1) * grad


@kernel
def forward_from_zero(logits: Tensor, labels: Tensor, classes: int, gamma: float, alpha: float) -> Tensor:
    return _losses(logits, labels, classes, gamma, alpha, 0)


@kernel
def backward_from_zero(
    logits: Tensor, labels: Tensor, grad: Tensor, classes: int, gamma: float, alpha: float
) -> Tensor:
    return _slopes(logits, labels, classes, gamma, alpha, 0) * grad
