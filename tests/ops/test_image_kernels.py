"""StyleGAN's operators and the correlation, against loops and autograd."""

import itertools
import math

import pytest

torch = pytest.importorskip("torch")

from torch.nn import functional

from torchmend_runtime.ops.kernels import correlation, hough, stylegan

NONE = torch.zeros(0)
ACTIVATIONS = [
    lambda x: x,
    torch.relu,
    lambda x: functional.leaky_relu(x, 0.2),
    torch.tanh,
    torch.sigmoid,
    functional.elu,
    functional.selu,
    functional.softplus,
    lambda x: x * x.sigmoid(),
]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "sizes", [(1, 1, 1, 1, 1, 2, 0, 1), (2, 3, 1, 1, -1, 2, 3, -2), (1, 2, 2, 3, 2, -1, 0, 1)]
)
def test_upfirdn2d(sizes):
    up_x, up_y, down_x, down_y, left, right, top, bottom = sizes
    x, taps = torch.randn(2, 3, 4, 5).double(), torch.randn(2, 3).double()
    due = torch.zeros(2, 3, 4 * up_y + top + bottom - 1, 5 * up_x + left + right - 2).double()
    for y, z, i, j in itertools.product(range(4), range(5), range(2), range(3)):
        row, column = y * up_y + top + i - 1, z * up_x + left + j - 2
        if 0 <= row < due.shape[2] and 0 <= column < due.shape[3]:
            due[:, :, row, column] += x[:, :, y, z] * taps[i, j]
    due = due[:, :, ::down_y, ::down_x]
    assert torch.allclose(stylegan.upfirdn2d(x, taps, *sizes, False, 4.0), 4 * due)
    assert torch.allclose(stylegan.upfirdn2d(x, taps.flip(0, 1), *sizes, True, 1.0), due)
    assert torch.allclose(stylegan.upfirdn2d_planes(x.view(6, 4, 5, 1), taps, *sizes).view(due.shape), due)


@pytest.mark.parametrize("clamp", [-1, 0.9])
@pytest.mark.parametrize("act", range(1, 10))
def test_bias_act_and_its_two_derivatives(act, clamp):
    x, bias = torch.randn(4, 3, 5).double().requires_grad_(), torch.randn(3).double()
    grad, second = torch.randn(2, 4, 3, 5).double()
    due = ACTIVATIONS[act - 1](x + bias[:, None]) * 1.3
    due = due.clamp(-clamp, clamp) if clamp > 0 else due
    (slope,) = torch.autograd.grad(due, x, grad, create_graph=True)
    (curvature,) = torch.autograd.grad(slope + 0 * x, x, second)
    settings = 1, act, 0.2, 1.3, clamp
    y = stylegan.bias_act(x, bias, NONE, NONE, NONE, 0, *settings)
    assert torch.allclose(y, due)
    assert torch.allclose(stylegan.bias_act(grad, bias, x, y, NONE, 1, *settings), slope)
    assert torch.allclose(stylegan.bias_act(second, bias, x, y, grad, 2, *settings), curvature)


def test_fused_leaky_relu():
    x, bias, grad = torch.randn(4, 3, 2, 2, requires_grad=True), torch.randn(3), torch.randn(4, 3, 2, 2)
    due = functional.leaky_relu(x + bias[:, None, None], 0.2) * 1.5
    y = stylegan.fused_bias_act(x, bias, NONE, 3, 0, 0.2, 1.5)
    assert torch.allclose(y, due)
    found = stylegan.fused_bias_act(grad, NONE, y, 3, 1, 0.2, 1.5)
    assert torch.allclose(found, torch.autograd.grad(due, x, grad)[0])


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1, 1), (3, 1, 3, 2, 2), (2, 3, 1, 1, 1)])
def test_correlation(sizes):
    pad, size, reach, stride, step = sizes
    inputs = [torch.randn(2, 3, 4, 5).double().requires_grad_() for _ in range(2)]
    first, second = (functional.pad(one, [pad + size // 2] * 4) for one in inputs)
    shifts = [one * step for one in range(-(reach // step), reach // step + 1)]
    rows, columns = (range(reach, n + 2 * pad - reach - size + 1, stride) for n in (4, 5))
    means = [
        (first[..., y:, x:][..., :size, :size] * second[..., y + i :, x + j :][..., :size, :size]).mean(
            (1, 2, 3)
        )
        for i, j, y, x in itertools.product(shifts, shifts, rows, columns)
    ]
    due = torch.stack(means, 1).view(2, -1, len(rows), len(columns))
    grad, (output, *grads) = torch.randn(due.shape).double(), (NONE.double() for _ in range(3))
    correlation.forward_into(*inputs, NONE, NONE, output, *sizes, 1)
    correlation.backward_into(*inputs, NONE, NONE, grad, *grads, *sizes, 1)
    assert output.shape == due.shape and torch.allclose(output, due)
    assert all(map(torch.allclose, grads, torch.autograd.grad(due, inputs, grad)))


def test_the_hough_transform_sums_along_lines_and_its_backward_is_the_transpose():
    features, angles, distances = torch.randn(2, 3, 4, 5), 4, 9
    due = torch.zeros(2, 3, angles, distances)
    for angle, y, x in itertools.product(range(angles), range(4), range(5)):
        turn = math.pi * angle / angles
        along = ((x - 2) * math.cos(turn) + (y - 2) * math.sin(turn)) * 8 / 7
        due[:, :, angle, round(along) + 4] += features[:, :, y, x]
    (found,) = hough.forward_into(features, torch.zeros_like(due), angles, distances)
    assert torch.allclose(found, due, atol=1e-5)
    grad = torch.randn_like(due)
    (back,) = hough.backward_into(grad, torch.zeros_like(features), features, angles, distances)
    assert torch.allclose((back * features).sum(), (grad * due).sum(), atol=1e-4)
