"""Tells when torch is tracing or capturing calls, and not running them."""

from typing import Callable

import torch

is_compiling: Callable[[], bool] = getattr(getattr(torch, "compiler", None), "is_compiling", None) or getattr(
    torch._utils, "is_compiling", bool
)


def _capturing() -> bool:
    return bool(getattr(torch.cuda, "is_current_stream_capturing", bool)())


def cuda_started() -> bool:
    return bool(torch.cuda.is_initialized())  # type: ignore[no-untyped-call,unused-ignore]


def is_recording() -> bool:
    """Whether calls are being traced or captured. They then have no values, or must not be waited for."""
    return bool(is_compiling() or torch._C._get_tracing_state() or (cuda_started() and _capturing()))
