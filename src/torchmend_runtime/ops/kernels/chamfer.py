"""Chamfer distance, as AtlasNet and GRNet bind it. From torchmend (MIT licence).

Clouds are (batch, points, dimensions). Each point gets the squared distance and the int32 index of its
nearest in the other cloud.
"""

from typing import List, Tuple

from torch import Tensor

from .calling import kernel, row_chunks, squared_distances


def _nearest(points: Tensor, others: Tensor) -> Tuple[Tensor, Tensor]:
    distances = points.new_zeros(points.shape[:2])
    index = distances.int()
    for cloud in range(len(points)):
        for rows in row_chunks(points.shape[1], others.shape[1]):
            distances[cloud, rows], index[cloud, rows] = squared_distances(
                points[cloud, rows], others[cloud]
            ).min(1)
    return distances, index


@kernel
def forward(first: Tensor, second: Tensor) -> List[Tensor]:
    (distances1, index1), (distances2, index2) = _nearest(first, second), _nearest(second, first)
    return [distances1, distances2, index1, index2]


@kernel
def forward_into(
    first: Tensor, second: Tensor, distances1: Tensor, distances2: Tensor, index1: Tensor, index2: Tensor
) -> int:
    for output, found in zip((distances1, distances2, index1, index2), forward(first, second)):
        output.copy_(found)
    return 1


def _add_gradients(
    points: Tensor, others: Tensor, index: Tensor, grad: Tensor, of_points: Tensor, of_others: Tensor
) -> None:
    places = index.long()[..., None].expand_as(points)
    pull = 2 * grad[..., None] * (points - others.gather(1, places))
    of_points.add_(pull)
    of_others.scatter_add_(1, places, -pull)


@kernel
def backward_into(
    first: Tensor, second: Tensor, of_first: Tensor, of_second: Tensor,
    grad1: Tensor, grad2: Tensor, index1: Tensor, index2: Tensor,
) -> int:  # fmt: skip
    _add_gradients(first, second, index1, grad1, of_first, of_second)
    _add_gradients(second, first, index2, grad2, of_second, of_first)
    return 1


@kernel
def backward(
    first: Tensor, second: Tensor, index1: Tensor, index2: Tensor, grad1: Tensor, grad2: Tensor
) -> List[Tensor]:
    of_first, of_second = first.new_zeros(first.shape), second.new_zeros(second.shape)
    backward_into(first, second, of_first, of_second, grad1, grad2, index1, index2)
    return [of_first, of_second]
