"""nms, RoIAlign, RoIPool and the focal loss, against loops."""

import itertools
import math
import sys
import types

import pytest

torch = pytest.importorskip("torch")

from torchmend_runtime.ops.kernels import focal_loss, nms, roi

# Whole, partly outside, smaller than a pixel, wholly outside.
ROIS = [[0, 1.3, 2.2, 14.9, 11.4], [1, -5, -3, 9.1, 30], [1, 4.2, 4.2, 4.4, 4.5], [0, 40, 40, 50, 50]]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def vision():
    return pytest.importorskip("torchvision")


def overlap(a, b):
    def area(left, top, right, bottom):
        return max(right - left + 1, 0) * max(bottom - top + 1, 0)

    shared = area(*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:]))
    return shared / (area(*a) + area(*b) - shared)


def naive_nms(boxes, scores, labels, threshold):
    kept = []
    for i in scores.argsort(descending=True).tolist():
        if all(labels[i] != labels[j] or overlap(boxes[i], boxes[j]) < threshold for j in kept):
            kept.append(i)
    return sorted(kept)


def test_nms_counts_the_last_pixel_and_keeps_the_inputs_order(vision):
    corners = torch.rand(80, 2) * 12
    boxes, scores = torch.cat([corners, corners + torch.rand(80, 2) * 6], 1), torch.rand(80)
    labels = torch.randint(3, (80,))
    due = naive_nms(boxes.tolist(), scores, [0] * 80, 0.3)
    assert due != sorted(vision.ops.nms(boxes, scores, 0.3).tolist())
    assert nms.nms(boxes, scores, 0.3).tolist() == due
    assert nms.nms_of_rows(torch.cat([boxes, scores[:, None]], 1), 0.3).tolist() == due
    due = naive_nms(boxes.tolist(), scores, labels.tolist(), 0.3)
    assert nms.ml_nms(boxes, scores, labels.float(), 0.3).tolist() == due


def test_on_a_cpu_an_overlap_at_the_threshold_suppresses(vision):
    boxes, scores = torch.tensor([[0.0, 0, 9, 9], [0, 0, 9, 4]]), torch.tensor([0.1, 0.9])
    assert [nms.nms(boxes, scores, one).tolist() for one in (0.5, 0.501)] == [[1], [0, 1]]


def test_no_boxes_and_no_regions():
    none, x = torch.zeros(0, 5), torch.ones(1, 2, 4, 4)
    assert nms.nms(none[:, :4], none[:, 4], 0.5).dtype == torch.long
    output = roi.align_forward(x, none, 1.0, 3, 3, 0)
    assert output.shape == roi.pool_forward(x, none, 1.0, 3, 3)[1].shape == (0, 2, 3, 3)
    assert roi.align_backward(output, none, 1.0, 3, 3, *x.shape, 0).equal(x * 0)


def test_an_absent_torchvision_is_named(monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    for name in ("torchvision", "torchvision.ops"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    with pytest.raises(ModuleNotFoundError, match="'torchvision'; the portable stand-in"):
        nms.nms(torch.ones(1, 4), torch.ones(1), 0.5)


def test_a_torchvision_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchvision", types.ModuleType("torchvision"))
    with pytest.raises(ImportError, match=r"`nms` of torchvision 0\.9 or later"):
        nms.nms(torch.ones(1, 4), torch.ones(1), 0.5)


def bilinear(image, y, x):
    height, width = image.shape[1:]
    if not (-1 <= y <= height and -1 <= x <= width):
        return image[:, 0, 0] * 0
    y, x = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
    near = itertools.product({math.floor(y), math.ceil(y)}, {math.floor(x), math.ceil(x)})
    return sum(image[:, i, j] * (1 - abs(y - i)) * (1 - abs(x - j)) for i, j in near)


def naive_align(x, scale, samples, inclusive):
    def places(first, last, count, at):
        size = max((last + inclusive - first) * scale, 1 - inclusive) / count
        steps = samples or math.ceil(size)
        return [first * scale + (at + (step + 0.5) / steps) * size for step in range(steps)]

    bins = []
    for (image, left, top, right, bottom), i, j in itertools.product(ROIS, range(2), range(3)):
        grid = itertools.product(places(top, bottom, 2, i), places(left, right, 3, j))
        bins.append(torch.stack([bilinear(x[image], *place) for place in grid]).mean(0))
    return torch.stack(bins).view(len(ROIS), 2, 3, -1).permute(0, 3, 1, 2)


@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("inclusive", [0, 1])
def test_roi_align(vision, samples, inclusive):
    x, rois = torch.randn(2, 3, 7, 9).double().requires_grad_(), torch.tensor(ROIS, dtype=torch.double)
    due = naive_align(x, 0.5, samples, inclusive)
    grad = torch.randn(due.shape).double()
    if inclusive:
        output, grad_input = torch.zeros_like(grad), torch.zeros_like(x)
        roi.align_forward_into(x, rois, 2, 3, 0.5, samples, output)
        roi.align_backward_into(grad, rois, 2, 3, 0.5, samples, grad_input)
    else:
        output = roi.align_forward(x, rois, 0.5, 2, 3, samples)
        grad_input = roi.align_backward(grad, rois, 0.5, 2, 3, *x.shape, samples)
    assert torch.allclose(output, due) and not output.requires_grad
    assert torch.allclose(grad_input, torch.autograd.grad(due, x, grad)[0])


def test_roi_pool_is_torchvisions(vision):
    x, rois = torch.randn(2, 3, 7, 9, requires_grad=True), torch.tensor(ROIS)
    due = vision.ops.roi_pool(x, rois, (2, 3), 0.5)
    output, places = roi.pool_forward(x, rois, 0.5, 2, 3)
    grad_input = roi.pool_backward(output + 1, x, rois, places, 0.5, 2, 3, *x.shape)
    assert output.equal(due) and places.dtype == torch.int32
    assert torch.allclose(grad_input, torch.autograd.grad(due, x, output + 1)[0])


def test_mmdetections_roi_pool_does_not_round_a_region():
    def span(first, last, count, at):
        start, size = first / 2, (last + 1 - first) / 2 / count
        return slice(max(math.floor(start + at * size), 0), max(math.ceil(start + (at + 1) * size), 0))

    x, rois = torch.randn(2, 3, 7, 9, requires_grad=True), torch.tensor(ROIS)
    due = torch.zeros(len(ROIS), 3, 2, 3)
    for (n, (image, left, top, right, bottom)), i, j in itertools.product(
        enumerate(ROIS), range(2), range(3)
    ):
        part = x[image, :, span(top, bottom, 2, i), span(left, right, 3, j)]
        if part.numel():
            due[n, :, i, j] = part.flatten(1).max(1)[0]
    output, places, grad_input = torch.zeros(due.shape), torch.zeros(due.shape).int(), torch.zeros_like(x)
    roi.pool_forward_into(x, rois, 2, 3, 0.5, output, places)
    roi.pool_backward_into(output + 1, rois, places, 0.5, grad_input)
    assert output.equal(due)
    assert torch.allclose(grad_input, torch.autograd.grad(due, x, output + 1)[0])


@pytest.mark.parametrize(("suffix", "first"), [("", 1), ("_from_zero", 0)])
def test_focal_loss(suffix, first):
    logits, labels = (torch.randn(5, 3).double() * 4).requires_grad_(), torch.arange(-1, 4).int()
    due = torch.zeros(5, 3).double()
    for n, c in itertools.product(range(1, 5), range(3)):
        p, weight = logits[n, c].sigmoid(), 0.25
        p, weight = (p, weight) if labels[n] == c + first else (1 - p, 1 - weight)
        due[n, c] = -weight * (1 - p) ** 1.5 * p.log()
    grad = torch.randn(5, 3).double()
    assert torch.allclose(getattr(focal_loss, "forward" + suffix)(logits, labels, 3, 1.5, 0.25), due)
    found = getattr(focal_loss, "backward" + suffix)(logits, labels, grad, 3, 1.5, 0.25)
    assert torch.allclose(found, torch.autograd.grad(due, logits, grad)[0])


def test_focal_loss_is_finite_for_any_logit():
    logits, labels = torch.tensor([[-200.0, 200], [200, -200]]), torch.ones(2).int()
    assert torch.isfinite(focal_loss.forward(logits, labels, 2, 2.0, 0.25)).all()
    assert torch.isfinite(focal_loss.backward(logits, labels, logits, 2, 2.0, 0.25)).all()
