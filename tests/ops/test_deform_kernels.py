"""Deformable attention and 2D deformable convolution, against loops."""

import itertools
import math

import pytest

torch = pytest.importorskip("torch")

from torchmend_runtime.ops.kernels import deform_attention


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
