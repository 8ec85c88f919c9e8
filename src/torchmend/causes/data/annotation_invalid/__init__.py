"""A YOLO row or a COCO annotation breaks its format."""

from torchmend.causes.cause import Cause, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.remedies import Torchmend
from torchmend.model.text import Text

CAUSE = Cause(
    id="annotation-invalid",
    title=Text("an annotation breaks the rules of its format"),
    why=Text(
        "converters mix up the box formats; a loader then stops, or drops the image with a line in the log "
        "and trains on what is left"
    ),
    seen=(),
    fix=(
        Help(
            Text(
                "export the annotations again: YOLO takes the class, the centre and the size as shares of "
                "the image, and COCO takes the top left corner and the size in pixels"
            )
        ),
    ),
    check=Check(Text("to check, read every label once"), Torchmend("labels", "PATH", "--classes", "N")),
    safety=Safety.RESULTS,
    look_alikes=("label-out-of-range",),
    sources=("ultralytics/data/utils.py", "pycocotools/coco.py"),
)
