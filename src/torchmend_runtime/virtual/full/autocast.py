"""Imitates CUDA's autocast with the CPU's, for each call that has a tensor on a GPU."""

from typing import Any, Tuple

import torch

from .. import faults, private, tensors
from ..cards import thread

_any: Any = torch
is_wanted = torch.is_autocast_enabled  # with no argument, it answers for CUDA
library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]

# Only CUDA's lists have these (aten/src/ATen/autocast_mode.h).
_FLOAT32 = (
    "acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow.Tensor_Scalar "
    "pow.Tensor_Tensor pow.Scalar softplus layer_norm native_layer_norm group_norm cosine_similarity "
    "nll_loss nll_loss2d logsumexp dist pdist renorm softmax.int log_softmax.int cumsum cumprod sum "
    "sum.dim_IntList "
    "linalg_vector_norm norm.Scalar norm.ScalarOpt_dim upsample_nearest1d upsample_nearest2d "
    "upsample_nearest3d upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d"
)
_LOW = "mv addmv addr einsum lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell"
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")

if hasattr(torch, "get_autocast_dtype"):

    def _card_dtype() -> Any:
        return torch.get_autocast_dtype("cuda")

    def _swap(enabled: bool, dtype: Any) -> Tuple[bool, Any]:
        before = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
        torch.set_autocast_enabled("cpu", enabled)
        torch.set_autocast_dtype("cpu", dtype)
        return before

else:

    def _card_dtype() -> Any:
        return _any.get_autocast_gpu_dtype()

    def _swap(enabled: bool, dtype: Any) -> Tuple[bool, Any]:
        before = _any.is_autocast_cpu_enabled(), _any.get_autocast_cpu_dtype()
        _any.set_autocast_cpu_enabled(enabled)
        _any.set_autocast_cpu_dtype(dtype)
        return before


def _cast(value: Any, dtype: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_cast(item, dtype) for item in value)
    eligible = isinstance(value, torch.Tensor) and value.is_floating_point() and value.dtype != torch.float64
    return tensors.convert(value, dtype) if eligible else value


def run(name: str, function: Any, args: Any, kwargs: Any) -> Any:
    if name == "binary_cross_entropy":
        error = RuntimeError(
            "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast."
        )
        raise faults.fault("dtype-mismatch", error, operator=name)
    if name in _RECURRENT:  # cuDNN's run in 16 bits; the CPU's cannot on every processor
        return _cast(function(*_cast(args, torch.float32), **kwargs), _card_dtype())
    before = _swap(True, _card_dtype())
    try:
        thread.autocasting = True
        return function(*args, **kwargs)
    finally:
        thread.autocasting = False
        _swap(*before)


def _register(overload: str, is_low: bool) -> None:
    name, _, variant = overload.partition(".")
    operator = getattr(getattr(torch.ops.aten, name), variant or "default")

    def kernel(*args: Any, **kwargs: Any) -> Any:
        with private.no_cpu_autocast(), private.no_overrides():
            if thread.autocasting:  # and not the script's own CPU autocast
                args = _cast(args, _card_dtype() if is_low else torch.float32)
            return operator(*args, **kwargs)

    library.impl(overload, kernel, "AutocastCPU")


def install() -> None:
    for names, is_low in ((_FLOAT32, False), (_LOW, True)):
        for name in names.split():
            overload = f"aten::{name}"
            if private.has_kernel(overload, "AutocastCUDA") and not private.has_kernel(
                overload, "AutocastCPU"
            ):
                _register(name, is_low)
