"""CPU time of the heavier stand-ins at real sizes, on one thread. It needs torchvision."""

import time
from collections.abc import Callable

import torch

from torchmend_runtime.ops.kernels import chamfer, deform_attention, nms, pointnet, roi


def cases() -> dict[str, Callable[[], object]]:
    points = torch.rand(8, 20_000, 3) * 5
    centres = points[:, :2048]
    shapes = torch.tensor([[100, 167], [50, 84], [25, 42], [13, 21]])  # of an 800 x 1333 image
    sizes = shapes.prod(1)
    pixels = int(sizes.sum())
    value, locations = torch.randn(1, pixels, 8, 32), torch.rand(1, pixels, 8, 4, 4, 2)
    attention = value, shapes, sizes.cumsum(0) - sizes, locations, torch.rand(1, pixels, 8, 4, 4)
    corners = torch.rand(12_000, 2) * 600
    boxes = torch.cat([corners, corners + torch.rand(12_000, 2) * 300], 1)
    features = torch.randn(1, 1024, 50, 84)
    regions = torch.cat([torch.zeros(128, 1), boxes[:128]], 1), 1 / 16, 7, 7
    return {
        "furthest point sampling": lambda: pointnet.sample(points, 2048),
        "ball query": lambda: pointnet.ball_query(centres, points, 0.2, 64),
        "Chamfer distance": lambda: chamfer.forward(centres, points[:, -2048:]),
        "deformable attention": lambda: deform_attention.backward(
            *attention, deform_attention.forward(*attention, 64), 64
        ),
        "nms": lambda: nms.nms(boxes, torch.rand(12_000), 0.7),
        "RoIAlign": lambda: roi.align_backward(
            roi.align_forward(features, *regions, 0), *regions, *features.shape, 0
        ),
    }


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for name, run in cases().items():
        times = []
        for _ in range(3):
            start = time.process_time()
            run()
            times.append(time.process_time() - start)
        print(f"{name}: {sorted(times)[1]:.2f} s")


if __name__ == "__main__":
    main()
