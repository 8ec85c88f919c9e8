"""Plain PyTorch replacements for parts that need a compiler or break on other GPUs.

Each module stands alone, so one file can be copied into a project.
"""

from .chunked_parallel import ChunkedDataParallel, DataParallel
from .corner_pools import (
    BottomPool,
    BottomPoolFunction,
    LeftPool,
    LeftPoolFunction,
    RightPool,
    RightPoolFunction,
    TopPool,
    TopPoolFunction,
    bottom_pool,
    corner_pool,
    left_pool,
    right_pool,
    top_pool,
)
from .deform3d import (
    DeformConv,
    DeformConv_d,
    DeformConvFunction,
    DeformConvPack,
    DeformConvPack_d,
    deform_conv3d,
    deform_conv_backward,
    deform_conv_forward,
)
from .lovasz import LovaszLoss, lovasz_hinge, lovasz_softmax

__all__ = [
    "BottomPool",
    "BottomPoolFunction",
    "ChunkedDataParallel",
    "DataParallel",
    "DeformConv",
    "DeformConvFunction",
    "DeformConvPack",
    "DeformConvPack_d",
    "DeformConv_d",
    "LeftPool",
    "LeftPoolFunction",
    "LovaszLoss",
    "RightPool",
    "RightPoolFunction",
    "TopPool",
    "TopPoolFunction",
    "bottom_pool",
    "corner_pool",
    "deform_conv3d",
    "deform_conv_backward",
    "deform_conv_forward",
    "left_pool",
    "lovasz_hinge",
    "lovasz_softmax",
    "right_pool",
    "top_pool",
]
