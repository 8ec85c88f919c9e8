"""StyleGAN's resampling and fused activation, as NVIDIA and rosinality bind them.

From torchmend (MIT licence). An empty tensor stands for an argument that is not given.
"""

from typing import Callable, Dict, NamedTuple, Optional

import torch
from torch import Tensor
from torch.nn import functional

from .calling import kernel

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_LINEAR, _LEAKY_RELU, _SWISH = 1, 3, 9


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


@kernel
def upfirdn2d(
    x: Tensor, taps: Tensor, up_x: int, up_y: int, down_x: int, down_y: int,
    left: int, right: int, top: int, bottom: int, flip: bool, gain: float,
) -> Tensor:  # fmt: skip
    """Puts zeros between the pixels, pads or crops, filters, and keeps every `down`th pixel."""
    batch, channels, height, width = x.shape
    planes = _wide(x)
    if up_x > 1 or up_y > 1:
        spread = planes.new_zeros(batch, channels, height * up_y, width * up_x)
        spread[:, :, ::up_y, ::up_x] = planes
        planes = spread
    planes = functional.pad(planes, [max(side, 0) for side in (left, right, top, bottom)])
    rows = slice(max(-top, 0), planes.shape[2] + min(bottom, 0))
    columns = slice(max(-left, 0), planes.shape[3] + min(right, 0))
    weight = (taps if flip else taps.flip(0, 1)).to(planes.dtype) * gain
    weight = weight.repeat(channels, 1, 1, 1)
    output = functional.conv2d(planes[:, :, rows, columns], weight, stride=(down_y, down_x), groups=channels)
    return output.to(x.dtype)


@kernel
def upfirdn2d_planes(
    x: Tensor, taps: Tensor, up_x: int, up_y: int, down_x: int, down_y: int,
    left: int, right: int, top: int, bottom: int,
) -> Tensor:  # fmt: skip
    """rosinality's, whose `x` is (planes, height, width, 1)."""
    planes = x.permute(3, 0, 1, 2)
    output = upfirdn2d(planes, taps, up_x, up_y, down_x, down_y, left, right, top, bottom, False, 1.0)
    return output.permute(1, 2, 3, 0)


class _Activation(NamedTuple):
    """Each part takes `alpha` too. The derivatives are functions of the output, but for swish."""

    value: Callable[[Tensor, float], Tensor]
    slope: Callable[[Tensor, float], Tensor]
    curvature: Optional[Callable[[Tensor, float], Tensor]] = None


def _step(y: Tensor, below: float) -> Tensor:
    return torch.full_like(y, below).masked_fill_(y > 0, 1)


def _swish_slope(x: Tensor, _: float) -> Tensor:
    s = x.sigmoid()
    return s * (1 + x * (1 - s))


def _swish_curvature(x: Tensor, _: float) -> Tensor:
    s = x.sigmoid()
    return s * (1 - s) * (2 + x * (1 - 2 * s))


_ACTIVATIONS: Dict[int, _Activation] = {
    _LINEAR: _Activation(lambda x, _: x, lambda y, _: torch.ones_like(y)),
    2: _Activation(lambda x, _: x.relu(), lambda y, _: _step(y, 0)),
    _LEAKY_RELU: _Activation(functional.leaky_relu, _step),
    4: _Activation(lambda x, _: x.tanh(), lambda y, _: 1 - y * y, lambda y, _: -2 * y * (1 - y * y)),
    5: _Activation(
        lambda x, _: x.sigmoid(), lambda y, _: y * (1 - y), lambda y, _: y * (1 - y) * (1 - 2 * y)
    ),
    6: _Activation(
        lambda x, _: functional.elu(x),
        lambda y, _: (y + 1).masked_fill_(y >= 0, 1),
        lambda y, _: (y + 1).masked_fill_(y >= 0, 0),
    ),
    7: _Activation(
        lambda x, _: functional.selu(x),
        lambda y, _: (y + _SELU_SCALE * _SELU_ALPHA).masked_fill_(y >= 0, _SELU_SCALE),
        lambda y, _: (y + _SELU_SCALE * _SELU_ALPHA).masked_fill_(y >= 0, 0),
    ),
    8: _Activation(
        lambda x, _: functional.softplus(x),
        lambda y, _: -(-y).expm1(),
        lambda y, _: -(-y).expm1() * (-y).exp(),
    ),
    _SWISH: _Activation(lambda x, _: x * x.sigmoid(), _swish_slope, _swish_curvature),
}


def _biased(x: Tensor, bias: Tensor, dim: int) -> Tensor:
    return _wide(x) + bias.reshape(-1, *[1] * (x.dim() - dim - 1)) if bias.numel() else _wide(x)


@kernel
def bias_act(
    x: Tensor, bias: Tensor, input: Tensor, output: Tensor, dy: Tensor,
    order: int, dim: int, act: int, alpha: float, gain: float, clamp: float,
) -> Tensor:  # fmt: skip
    """With `order` 1 or 2, `x` is a gradient, to be multiplied by that derivative at `input` and `output`."""
    if act not in _ACTIVATIONS:
        raise ValueError(f"no activation has the number {act}")
    activation = _ACTIVATIONS[act]
    factor = _wide(dy) * gain if dy.numel() else gain
    if order == 0:
        y = activation.value(_biased(x, bias, dim), alpha) * factor
        return (y.clamp(-clamp, clamp) if clamp >= 0 else y).to(x.dtype)
    if act == _SWISH:
        at = _biased(input, bias, dim)
        output = activation.value(at, alpha) * gain
    else:
        output = _wide(output if output.numel() else x.new_zeros(()))
        at = output / gain if gain else output * 0
    derivative = activation.slope if order == 1 else activation.curvature
    y = _wide(x) * (derivative(at, alpha) if derivative else 0) * factor
    return (y.masked_fill(output.abs() >= clamp, 0) if clamp >= 0 else y).to(x.dtype)


@kernel
def fused_bias_act(
    x: Tensor, bias: Tensor, output: Tensor, act: int, order: int, alpha: float, gain: float
) -> Tensor:
    """rosinality's, which adds `bias` to a gradient too, and takes any other activation for a linear one."""
    y = _biased(x, bias, 1)
    if order == 2 and act in (_LINEAR, _LEAKY_RELU):
        return torch.zeros_like(x)
    if act == _LEAKY_RELU and order == 0:
        y = functional.leaky_relu(y, alpha)
    elif act == _LEAKY_RELU and order == 1:
        y = y * _step(_wide(output), alpha) if output.numel() else y * alpha
    return (y * gain).to(x.dtype)
