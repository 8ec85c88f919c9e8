"""The operators of PointNet++. From torchmend (MIT licence).

Points are (batch, N, 3), features are (batch, channels, N), and indices are int32. The functions that end in
`_into` are the `*_wrapper` bindings, which take sizes first and fill their last arguments. Like the kernels,
they go by those sizes and not by the tensors' shapes.
"""

from typing import List

import torch
from torch import Tensor

from .calling import kernel, row_chunks, squared_distances

_FAR = 1e10
_AT_ORIGIN = 1e-3  # a squared length


def _sample(points: Tensor, count: int, nearest: Tensor) -> Tensor:
    """`nearest` holds each point's squared distance from those chosen, and is kept up to date."""
    axes = points.transpose(1, 2).contiguous()
    chosen = [points.new_zeros(len(points), 1, dtype=torch.long)]
    for _ in range(count - 1):
        last = axes.gather(2, chosen[-1][:, None].expand(-1, 3, 1))
        x, y, z = (axes - last).pow_(2).unbind(1)
        torch.min(nearest, x.add_(y).add_(z), out=nearest)
        chosen.append(nearest.max(1, keepdim=True)[1])
    return torch.cat(chosen, 1)[:, :count].int()


@kernel
def sample(points: Tensor, count: int) -> Tensor:
    """Furthest point sampling, from point 0 on."""
    return _sample(points, count, points.new_full(points.shape[:2], _FAR))


@kernel
def sample_off_origin(points: Tensor, count: int) -> Tensor:
    """As `sample`, but points at the origin count as padding."""
    nearest = points.new_full(points.shape[:2], _FAR)
    return _sample(points, count, nearest.masked_fill_(points.pow(2).sum(2) <= _AT_ORIGIN, -1))


@kernel
def gather(features: Tensor, index: Tensor) -> Tensor:
    """Gathers or groups: `index` is (batch, M) or (batch, M, samples)."""
    batch, channels, _ = features.shape
    flat = index.flatten(1).long()[:, None].expand(-1, channels, -1)
    return features.gather(2, flat).view(batch, channels, *index.shape[1:])


@kernel
def gather_grad(grad: Tensor, index: Tensor, count: int) -> Tensor:
    batch, channels = grad.shape[:2]
    flat = index.flatten(1).long()[:, None].expand(-1, channels, -1)
    return grad.new_zeros(batch, channels, count).scatter_add_(2, flat, grad.flatten(2))


def _query(centres: Tensor, points: Tensor, radius: float, index: Tensor) -> None:
    """The row of a centre with no neighbour is left as it is."""
    limit = centres.new_full((), radius).pow(2)
    slots = torch.arange(index.shape[2], device=index.device)
    for cloud in range(len(points)):
        for rows in row_chunks(centres.shape[1], points.shape[1]):
            near = squared_distances(centres[cloud, rows], points[cloud]) < limit
            owners, neighbours = torch.where(near)
            if not len(neighbours):
                continue
            counts = owners.new_zeros(len(near)).index_add_(0, owners, torch.ones_like(owners))[:, None]
            taken = counts.cumsum(0) - counts + slots * (slots < counts).long()
            found = neighbours[taken.clamp(max=len(neighbours) - 1)].to(index.dtype)
            index[cloud, rows] = torch.where(counts > 0, found, index[cloud, rows])


@kernel
def ball_query(centres: Tensor, points: Tensor, radius: float, samples: int) -> Tensor:
    """The first `samples` points within `radius` of each centre. The first of them fills any slots left."""
    index = centres.new_zeros(*centres.shape[:2], samples, dtype=torch.int32)
    _query(centres, points, radius, index)
    return index


@kernel
def three_nn(unknown: Tensor, known: Tensor) -> List[Tensor]:
    """The squared distances and the indices of each unknown point's three nearest known ones."""
    distances = unknown.new_zeros(*unknown.shape[:2], 3)
    index = distances.int()
    for cloud in range(len(unknown)):
        for rows in row_chunks(unknown.shape[1], known.shape[1]):
            table = squared_distances(unknown[cloud, rows], known[cloud])
            for rank in range(3):  # `topk` would not take the first among equals
                least, place = table.min(1)
                distances[cloud, rows, rank], index[cloud, rows, rank] = least, place
                table.scatter_(1, place[:, None], float("inf"))
    return [distances, index]


@kernel
def interpolate(features: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    first, second, third = (gather(features, index[..., k]) * weights[:, None, :, k] for k in range(3))
    return first + second + third


@kernel
def interpolate_grad(grad: Tensor, index: Tensor, weights: Tensor, count: int) -> Tensor:
    first, second, third = (
        gather_grad(grad * weights[:, None, :, k], index[..., k], count) for k in range(3)
    )
    return first + second + third


@kernel
def sample_into(b: int, n: int, m: int, points: Tensor, nearest: Tensor, index: Tensor) -> int:
    index.view(b, m).copy_(_sample(points.reshape(b, n, 3), m, nearest.view(b, n)))
    return 1


@kernel
def sample_off_origin_into(b: int, n: int, m: int, points: Tensor, nearest: Tensor, index: Tensor) -> int:
    nearest.view(b, n).masked_fill_(points.reshape(b, n, 3).pow(2).sum(2) <= _AT_ORIGIN, -1)
    return sample_into(b, n, m, points, nearest, index)


@kernel
def gather_into(b: int, c: int, n: int, m: int, features: Tensor, index: Tensor, output: Tensor) -> int:
    output.view(b, c, m).copy_(gather(features.reshape(b, c, n), index.reshape(b, m)))
    return 1


@kernel
def gather_grad_into(b: int, c: int, n: int, m: int, grad: Tensor, index: Tensor, output: Tensor) -> int:
    output.view(b, c, n).add_(gather_grad(grad.reshape(b, c, m), index.reshape(b, m), n))
    return 1


@kernel
def group_into(
    b: int, c: int, n: int, m: int, k: int, features: Tensor, index: Tensor, output: Tensor
) -> int:
    return gather_into(b, c, n, m * k, features, index, output)


@kernel
def group_grad_into(
    b: int, c: int, n: int, m: int, k: int, grad: Tensor, index: Tensor, output: Tensor
) -> int:
    return gather_grad_into(b, c, n, m * k, grad, index, output)


@kernel
def ball_query_into(
    b: int, n: int, m: int, radius: float, samples: int, centres: Tensor, points: Tensor, index: Tensor
) -> int:
    _query(centres.reshape(b, m, 3), points.reshape(b, n, 3), radius, index.view(b, m, samples))
    return 1


@kernel
def three_nn_into(
    b: int, n: int, m: int, unknown: Tensor, known: Tensor, distances: Tensor, index: Tensor
) -> None:
    for output, found in zip((distances, index), three_nn(unknown.reshape(b, n, 3), known.reshape(b, m, 3))):
        output.view(b, n, 3).copy_(found)


@kernel
def interpolate_into(
    b: int, c: int, m: int, n: int, features: Tensor, index: Tensor, weights: Tensor, output: Tensor
) -> None:
    found = interpolate(features.reshape(b, c, m), index.reshape(b, n, 3), weights.reshape(b, n, 3))
    output.view(b, c, n).copy_(found)


@kernel
def interpolate_grad_into(
    b: int, c: int, n: int, m: int, grad: Tensor, index: Tensor, weights: Tensor, output: Tensor
) -> None:
    found = interpolate_grad(grad.reshape(b, c, n), index.reshape(b, n, 3), weights.reshape(b, n, 3), m)
    output.view(b, c, m).add_(found)
