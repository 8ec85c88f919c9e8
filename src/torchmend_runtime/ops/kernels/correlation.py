"""The cost volume of FlowNet2 and PWC-Net, as flownet2-pytorch binds it. From torchmend (MIT licence).

Each channel of the output is one displacement, row by row, and holds the mean product of a patch of the first
input with the displaced patch of the second. The results are resized to fit. `scratch1` and `scratch2` are
not used, nor does the original read `multiply`.
"""

from typing import Any, List, Tuple

import torch
from torch import Tensor
from torch.nn import functional

from .calling import kernel


class _Layout:
    """The padded inputs, and the part of them that each displacement reads."""

    def __init__(
        self, first: Tensor, second: Tensor, pad: int, size: int, reach: int, stride: int, step: int
    ) -> None:
        if first.shape != second.shape:
            raise ValueError(f"the inputs differ in shape: {tuple(first.shape)} and {tuple(second.shape)}")
        radius, dtype = (size - 1) // 2, torch.promote_types(first.dtype, torch.float32)
        self.margin = pad + radius  # the original reads out of bounds where this reads the extra zeros
        self.first, self.second = (
            functional.pad(one.to(dtype), [self.margin] * 4) for one in (first, second)
        )
        counts = [-((2 * (radius + reach - pad) - length) // stride) for length in first.shape[2:]]
        self.rows, self.columns = ((count - 1) * stride + 2 * radius + 1 for count in counts)
        starts = range(reach % step, 2 * reach + 1, step)
        self.centre = self._part(reach, reach)
        self.displaced: List[Tuple[Any, ...]] = [self._part(top, left) for top in starts for left in starts]
        self.patch = self.first.new_full(
            (1, 1, 2 * radius + 1, 2 * radius + 1), 1 / (size**2 * first.shape[1])
        )

    def _part(self, top: int, left: int) -> Tuple[Any, ...]:
        return ..., slice(top, top + self.rows), slice(left, left + self.columns)


@kernel
def forward_into(
    first: Tensor, second: Tensor, scratch1: Tensor, scratch2: Tensor, output: Tensor,
    pad: int, size: int, reach: int, stride: int, step: int, multiply: int,
) -> int:  # fmt: skip
    layout = _Layout(first, second, pad, size, reach, stride, step)
    centre = layout.first[layout.centre].contiguous()
    products = torch.stack([(centre * layout.second[part]).sum(1) for part in layout.displaced], 1)
    means = functional.conv2d(products.flatten(0, 1)[:, None], layout.patch, stride=stride)
    shape = products.shape[:2] + means.shape[2:]
    output.resize_(shape).copy_(means.reshape(shape))
    return 1


@kernel
def backward_into(
    first: Tensor, second: Tensor, scratch1: Tensor, scratch2: Tensor, grad: Tensor,
    grad_first: Tensor, grad_second: Tensor,
    pad: int, size: int, reach: int, stride: int, step: int, multiply: int,
) -> int:  # fmt: skip
    layout = _Layout(first, second, pad, size, reach, stride, step)
    planes = grad.flatten(0, 1)[:, None].to(layout.patch.dtype)
    spread = functional.conv_transpose2d(planes, layout.patch, stride=stride)
    spread = spread.reshape(len(grad), -1, 1, layout.rows, layout.columns)
    of_first, of_second = torch.zeros_like(layout.first), torch.zeros_like(layout.second)
    centre, of_centre = layout.first[layout.centre].contiguous(), of_first[layout.centre]
    for weights, part in zip(spread.unbind(1), layout.displaced):
        of_centre.addcmul_(weights, layout.second[part])
        of_second[part].addcmul_(weights, centre)
    for output, padded in ((grad_first, of_first), (grad_second, of_second)):
        inner = padded.narrow(2, layout.margin, first.shape[2]).narrow(3, layout.margin, first.shape[3])
        output.resize_(first.shape).copy_(inner)
    return 1
