"""Deformable attention and 2D deformable convolution, against loops."""

import itertools
import math

import pytest

torch = pytest.importorskip("torch")

from torchmend_runtime.ops.kernels import deform_attention, deform_conv


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def leaves(*shapes):
    return [torch.randn(*shape).double().requires_grad_() for shape in shapes]


def bilinear(image, y, x):
    """`image` is (height, width, channels), with zeros around it."""
    top, left = math.floor(y.item()), math.floor(x.item())
    return sum(
        image[i, j] * (1 - (y - i).abs()) * (1 - (x - j).abs())
        for i, j in itertools.product((top, top + 1), (left, left + 1))
        if 0 <= i < image.shape[0] and 0 <= j < image.shape[1]
    )


def all_close(found, due):
    return len(found) == len(due) and all(map(torch.allclose, found, due))


def test_deformable_attention():
    shapes, starts = [(3, 4), (2, 2)], [0, 12]
    value, weights, grad = leaves((2, 16, 2, 3), (2, 3, 2, 2, 2), (2, 3, 6))
    locations = (torch.rand(2, 3, 2, 2, 2, 2).double() * 1.6 - 0.3).requires_grad_()
    due = torch.zeros(2, 3, 2, 3).double()
    for at in itertools.product(*map(range, weights.shape)):
        image, _, head, level, _ = at
        (height, width), (x, y) = shapes[level], locations[at]
        plane = value[image, starts[level] :, head][: height * width].view(height, width, 3)
        due[at[:3]] += weights[at] * bilinear(plane, y * height - 0.5, x * width - 0.5)
    given = value, torch.tensor(shapes), torch.tensor(starts), locations, weights
    assert torch.allclose(deform_attention.forward(*given, 64), due.flatten(2))
    due_grads = torch.autograd.grad(due.flatten(2), [value, locations, weights], grad)
    assert all_close(deform_attention.backward(*given, grad, im2col_step=64), due_grads)


@pytest.mark.parametrize("x", [-0.25, 1.25, float("nan"), float("inf")])
def test_a_location_a_whole_pixel_outside_gives_nothing(x):
    locations, weights = torch.tensor([x, 0.5]).view(1, 1, 1, 1, 1, 2), torch.ones(1, 1, 1, 1, 1)
    given = torch.ones(1, 4, 1, 1), torch.tensor([[2, 2]]), torch.tensor([0]), locations, weights
    found = [deform_attention.forward(*given, 1), *deform_attention.backward(*given, torch.ones(1, 1, 1), 1)]
    assert not any(one.bool().any() for one in found)


# A 2 x 3 kernel with a stride of (2, 1), a padding of (1, 2) and a dilation of (1, 2).
HEIGHTS_FIRST, WIDTHS_FIRST = (2, 3, 2, 1, 1, 2, 1, 2), (3, 2, 1, 2, 2, 1, 2, 1)
SCRATCH = torch.zeros(0)


def naive_convolution(x, offset, weight, mask):
    due = torch.zeros(1, 3, 2, 4).double()
    for row, column, i, j in itertools.product(range(2), range(4), range(2), range(3)):
        tap = i * 3 + j
        down, across = offset[0, 2 * tap : 2 * tap + 2, row, column]
        pixel = bilinear(x[0].permute(1, 2, 0), 2 * row - 1 + i + down, column - 2 + 2 * j + across)
        due[0, :, row, column] += (weight[:, :, i, j] * pixel).sum(1) * mask[0, tap, row, column]
    return due


@pytest.fixture
def convolution():
    pytest.importorskip("torchvision")
    return leaves((1, 2, 3, 4), (1, 12, 2, 4), (3, 2, 2, 3), (1, 6, 2, 4), (3,), (1, 3, 2, 4))


def test_deformable_convolution(convolution):
    x, offset, weight, mask, _, grad = convolution
    due = naive_convolution(x, offset, weight, torch.ones_like(mask))
    output, of_x, of_offset, of_weight = map(torch.zeros_like, (due, x, offset, weight))
    sizes = *WIDTHS_FIRST, 1, 1
    deform_conv.forward_into(x, weight, offset, output, SCRATCH, SCRATCH, *sizes, 1)
    deform_conv.backward_input_into(x, offset, grad, of_x, of_offset, weight, SCRATCH, *sizes, 1)
    deform_conv.backward_weight_into(x, offset, grad, of_weight, SCRATCH, SCRATCH, *sizes, 2, 1)
    assert torch.allclose(output, due)
    assert all_close([of_x, of_offset, of_weight / 2], torch.autograd.grad(due, [x, offset, weight], grad))


def test_modulated_deformable_convolution(convolution):
    pytest.importorskip("torchvision", minversion="0.9")
    x, offset, weight, mask, bias, grad = convolution
    due = naive_convolution(x, offset, weight, mask) + bias[:, None, None]
    due_grads = torch.autograd.grad(due, [x, offset, mask, weight, bias], grad)
    given = x, weight, bias, offset, mask
    assert torch.allclose(deform_conv.modulated_forward(*given, *HEIGHTS_FIRST, 1), due)
    assert all_close(deform_conv.modulated_backward(*given, grad, *HEIGHTS_FIRST, 1), due_grads)

    output, totals = torch.zeros_like(due), list(map(torch.zeros_like, given))
    given, sizes = (x, weight, bias, SCRATCH, offset, mask), (*HEIGHTS_FIRST, 1, 1, True)
    deform_conv.modulated_forward_into(*given, output, SCRATCH, *sizes)
    deform_conv.modulated_backward_into(*given, SCRATCH, *totals, grad, *sizes)
    assert torch.allclose(output, due) and all_close([totals[at] for at in (0, 3, 4, 1, 2)], due_grads)
