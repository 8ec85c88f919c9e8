"""2D deformable convolution as mmdetection, maskrcnn-benchmark and DCNv2 bind it.

From torchmend (MIT licence). The first version's functions take each width before its height; the modulated
ones take heights first. `ones` and `columns` are the kernels' scratch space, and the groups follow from the
shapes.
"""

from typing import List, Optional, Sequence

from torch import Tensor

from .calling import gradients, kernel
from .vision import vision_op


def _convolve(
    sizes: Sequence[int], input: Tensor, offset: Tensor, weight: Tensor, mask: Optional[Tensor] = None
) -> Tensor:
    """`sizes` are the stride, the padding and the dilation, each as a height and a width."""
    modulation = {} if mask is None else {"mask": mask}
    steps = sizes[:2], sizes[2:4], sizes[4:]
    output: Tensor = vision_op("deform_conv2d", *modulation)(
        input, offset, weight, None, *steps, **modulation
    )
    return output


def _gradients(sizes: Sequence[int], grad: Tensor, *inputs: Tensor) -> List[Tensor]:
    return gradients(lambda *leaves: _convolve(sizes, *leaves), inputs, grad)


@kernel
def forward_into(
    input: Tensor, weight: Tensor, offset: Tensor, output: Tensor, columns: Tensor, ones: Tensor,
    kw: int, kh: int, sw: int, sh: int, pw: int, ph: int, dw: int, dh: int,
    groups: int, offset_groups: int, im2col_step: int,
) -> int:  # fmt: skip
    output.copy_(_convolve((sh, sw, ph, pw, dh, dw), input, offset, weight))
    return 1


@kernel
def backward_input_into(
    input: Tensor, offset: Tensor, grad: Tensor, grad_input: Tensor, grad_offset: Tensor, weight: Tensor,
    columns: Tensor, kw: int, kh: int, sw: int, sh: int, pw: int, ph: int, dw: int, dh: int,
    groups: int, offset_groups: int, im2col_step: int,
) -> int:  # fmt: skip
    of_input, of_offset, _ = _gradients((sh, sw, ph, pw, dh, dw), grad, input, offset, weight)
    grad_input.add_(of_input)
    grad_offset.copy_(of_offset)
    return 1


@kernel
def backward_weight_into(
    input: Tensor, offset: Tensor, grad: Tensor, grad_weight: Tensor, columns: Tensor, ones: Tensor,
    kw: int, kh: int, sw: int, sh: int, pw: int, ph: int, dw: int, dh: int,
    groups: int, offset_groups: int, scale: float, im2col_step: int,
) -> int:  # fmt: skip
    # Any weight will do, as the operator is linear in it.
    grad_weight.add_(_gradients((sh, sw, ph, pw, dh, dw), grad, input, offset, grad_weight)[2] * scale)
    return 1


@kernel
def modulated_forward_into(
    input: Tensor, weight: Tensor, bias: Tensor, ones: Tensor, offset: Tensor, mask: Tensor, output: Tensor,
    columns: Tensor, kh: int, kw: int, sh: int, sw: int, ph: int, pw: int, dh: int, dw: int,
    groups: int, offset_groups: int, with_bias: bool,
) -> None:  # fmt: skip
    output.copy_(_convolve((sh, sw, ph, pw, dh, dw), input, offset, weight, mask))
    if with_bias:
        output.add_(bias[:, None, None])


@kernel
def modulated_backward_into(
    input: Tensor, weight: Tensor, bias: Tensor, ones: Tensor, offset: Tensor, mask: Tensor, columns: Tensor,
    grad_input: Tensor, grad_weight: Tensor, grad_bias: Tensor, grad_offset: Tensor, grad_mask: Tensor,
    grad: Tensor, kh: int, kw: int, sh: int, sw: int, ph: int, pw: int, dh: int, dw: int,
    groups: int, offset_groups: int, with_bias: bool,
) -> None:  # fmt: skip
    sizes = sh, sw, ph, pw, dh, dw
    of_input, of_offset, of_weight, of_mask = _gradients(sizes, grad, input, offset, weight, mask)
    grad_input.add_(of_input)
    grad_weight.add_(of_weight)
    grad_offset.copy_(of_offset)
    grad_mask.copy_(of_mask)
    if with_bias:
        grad_bias.add_(grad.sum((0, 2, 3)))


@kernel
def modulated_forward(
    input: Tensor, weight: Tensor, bias: Tensor, offset: Tensor, mask: Tensor,
    kh: int, kw: int, sh: int, sw: int, ph: int, pw: int, dh: int, dw: int, offset_groups: int,
) -> Tensor:  # fmt: skip
    return _convolve((sh, sw, ph, pw, dh, dw), input, offset, weight, mask) + bias[:, None, None]


@kernel
def modulated_backward(
    input: Tensor, weight: Tensor, bias: Tensor, offset: Tensor, mask: Tensor, grad: Tensor,
    kh: int, kw: int, sh: int, sw: int, ph: int, pw: int, dh: int, dw: int, offset_groups: int,
) -> List[Tensor]:  # fmt: skip
    sizes = sh, sw, ph, pw, dh, dw
    of_input, of_offset, of_weight, of_mask = _gradients(sizes, grad, input, offset, weight, mask)
    return [of_input, of_offset, of_mask, of_weight, grad.sum((0, 2, 3))]
