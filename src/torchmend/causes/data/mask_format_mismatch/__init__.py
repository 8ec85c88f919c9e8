"""Masks with several channels, a lossy format, or a size unlike their image's."""

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety
from torchmend.causes.data.shape_mismatch import SPATIAL_TARGET
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.remedies import Torchmend
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

OTHER_SIZE = Sign(
    Role.FAULT,
    r"image and mask .{0,60}?should be the same size",
    r"height and width of image, mask or masks should be equal",
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is SPATIAL_TARGET and hit.near(r"\[\d+,(?:\d+,\d+,[34]|[34],\d+,\d+)\]"):
        lead.add(Clue.STRONG, Text("the target has colour channels"), hit)


CAUSE = Cause(
    id="mask-format-mismatch",
    title=Text("the masks are not one-channel images of their picture's size"),
    why=Text(
        "a loss wants one class number for each pixel, and masks are often saved as RGB or RGBA, as JPEG, "
        "or at another size"
    ),
    seen=(
        "RuntimeError: only batches of spatial targets supported (3D tensors) but got targets of size: : "
        "[4, 512, 512, 3]",
    ),
    fix=(
        Help(
            Text(
                "store masks as one-channel PNG files of class numbers, and resize them only by nearest "
                "neighbour"
            )
        ),
    ),
    wrong_fix=Text("converting colours to grey gives brightness values, not class numbers"),
    check=Check(Text("to check, read every label once"), Torchmend("labels", "PATH", "--classes", "N")),
    safety=Safety.RESULTS,
    look_alikes=("shape-mismatch", "label-out-of-range"),
    sources=("aten/src/ATen/native/LossNLL2d.cpp",),
    signs={OTHER_SIZE: Level.TELLING, SPATIAL_TARGET: Level.USUAL},
    weigh=weigh,
)
