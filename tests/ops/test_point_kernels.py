"""The PointNet++ set and Chamfer distance, against loops."""

import itertools

import pytest

torch = pytest.importorskip("torch")

from torchmend_runtime.ops.kernels import calling, chamfer, pointnet


@pytest.fixture(autouse=True)
def _seeded_and_in_small_chunks(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(calling, "CHUNK", 100)


def distance(one, other):
    return sum((a - b) ** 2 for a, b in zip(one, other))


def naive_sample(cloud, count, allowed):
    chosen = [0]
    while len(chosen) < count:
        chosen.append(max(allowed, key=lambda i: min(distance(cloud[i], cloud[j]) for j in chosen)))
    return chosen


@pytest.mark.parametrize(("name", "skipped"), [("sample", None), ("sample_off_origin", 5)])
def test_furthest_point_sampling(name, skipped):
    points = torch.rand(2, 30, 3) + 2
    points[:, 5] = 0.01
    due = [naive_sample(cloud, 9, [i for i in range(30) if i != skipped]) for cloud in points.tolist()]
    found, index = getattr(pointnet, name)(points, 9), torch.zeros(2, 9).int()
    getattr(pointnet, name + "_into")(2, 30, 9, points, torch.full((2, 30), 1e10), index)
    assert found.tolist() == index.tolist() == due and found.dtype == torch.int32


def test_ball_query_takes_the_first_neighbours_and_repeats_the_very_first():
    points, centres = torch.rand(2, 40, 3), torch.rand(2, 11, 3)
    centres[:, -3:] += 5
    found, index = pointnet.ball_query(centres, points, 0.35, 4), torch.full((2, 11, 4), -1.0).int()
    pointnet.ball_query_into(2, 40, 11, 0.35, 4, centres, points, index)
    for b, m in itertools.product(range(2), range(11)):
        near = [n for n in range(40) if distance(points[b, n].tolist(), centres[b, m].tolist()) < 0.35**2]
        due = (near + near[:1] * 4)[:4]
        assert (found[b, m].tolist(), index[b, m].tolist()) == (due or [0] * 4, due or [-1] * 4)


@pytest.mark.skipif(torch.__version__.startswith(("1.4", "1.5", "1.6")), reason="`min` takes the last there")
def test_three_nn_takes_the_first_among_equals():
    unknown, known = torch.randint(3, (2, 20, 3)).float(), torch.randint(3, (2, 12, 3)).float()
    distances, index = pointnet.three_nn(unknown, known)
    for b, n in itertools.product(range(2), range(20)):
        due = sorted((distance(unknown[b, n].tolist(), one), m) for m, one in enumerate(known[b].tolist()))
        assert [(float(distances[b, n, k]), int(index[b, n, k])) for k in range(3)] == due[:3]
    filled = [torch.zeros_like(distances), torch.zeros_like(index)]
    pointnet.three_nn_into(2, 20, 12, unknown, known, *filled)
    assert filled[0].equal(distances) and filled[1].equal(index)


def test_three_nn_of_one_known_point_gives_it_all_the_weight():
    distances, _ = pointnet.three_nn(torch.ones(1, 1, 3), torch.zeros(1, 1, 3))
    assert distances.tolist() == [[[3, float("inf"), float("inf")]]]


@pytest.mark.parametrize(("name", "shape"), [("gather", (5,)), ("group", (5, 4))])
def test_gathering_and_grouping(name, shape):
    features, index = torch.randn(2, 3, 7, requires_grad=True), torch.randint(7, (2, *shape)).int()
    due = torch.stack([features[b][:, index[b].long()] for b in range(2)])
    grad = torch.randn(due.shape)
    output, grad_input = torch.zeros(due.shape), torch.zeros(2, 3, 7)
    getattr(pointnet, name + "_into")(2, 3, 7, *shape, features, index, output)
    getattr(pointnet, name + "_grad_into")(2, 3, 7, *shape, grad, index, grad_input)
    assert output.equal(due) and pointnet.gather(features, index).equal(due)
    assert torch.allclose(grad_input, torch.autograd.grad(due, features, grad)[0], atol=1e-6)
    assert pointnet.gather_grad(grad, index, 7).equal(grad_input)


def test_interpolation():
    features, index = torch.randn(2, 4, 7, requires_grad=True), torch.randint(7, (2, 5, 3)).int()
    weights, grad = torch.rand(2, 5, 3), torch.randn(2, 4, 5)
    due = torch.stack([(features[b][:, index[b].long()] * weights[b]).sum(2) for b in range(2)])
    output, grad_input = torch.zeros(2, 4, 5), torch.zeros(2, 4, 7)
    pointnet.interpolate_into(2, 4, 7, 5, features, index, weights, output)
    pointnet.interpolate_grad_into(2, 4, 5, 7, grad, index, weights, grad_input)
    assert torch.allclose(output, due, atol=1e-6)
    assert torch.allclose(grad_input, torch.autograd.grad(due, features, grad)[0], atol=1e-6)


def test_a_result_can_be_changed_in_place_under_autograd():
    class Group(torch.autograd.Function):
        @staticmethod
        def forward(ctx, features, index):
            ctx.index = index
            return pointnet.gather(features, index)

        @staticmethod
        def backward(ctx, grad):
            return pointnet.gather_grad(grad, ctx.index, 4), None

    features, index = torch.randn(1, 2, 4).double().requires_grad_(), torch.randint(4, (1, 3, 2)).int()
    assert torch.autograd.gradcheck(lambda x: Group.apply(x, index).mul_(2), [features])


@pytest.mark.parametrize("dimensions", [2, 3])
def test_chamfer_distance(dimensions):
    clouds = [torch.randn(2, count, dimensions).double().requires_grad_() for count in (17, 13)]
    table = (clouds[0][:, :, None] - clouds[1][:, None]).pow(2).sum(3)
    (least1, index1), (least2, index2) = table.min(2), table.min(1)
    due = [least1, least2, index1.int(), index2.int()]
    filled, grads = list(map(torch.zeros_like, due)), [torch.randn(2, count).double() for count in (17, 13)]
    chamfer.forward_into(*clouds, *filled)
    assert all(map(torch.allclose, filled + chamfer.forward(*clouds), due + due))
    found = chamfer.backward(*clouds, *filled[2:], *grads)
    assert all(map(torch.allclose, found, torch.autograd.grad(due[:2], clouds, grads)))
