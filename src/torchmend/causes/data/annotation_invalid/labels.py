"""YOLO rows and COCO annotations against their formats."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.data._label_files import Fault, flawed
from torchmend.causes.data.annotation_invalid import CAUSE
from torchmend.model.findings import Finding, Help
from torchmend.model.labels import Flaw, Survey
from torchmend.model.text import Text

_BOXES = CAUSE.fix[0].text
_ONE_KIND = Text(
    "give every object the same kind of row; a box can be written as a polygon of its four corners"
)
_FAULTS = {
    Flaw.MALFORMED: Fault(
        lambda files: Text("annotations that break the format, in {files}", files=files), _BOXES
    ),
    Flaw.MIXED: Fault(
        lambda files: Text("boxes, polygons or keypoints are mixed within {files}", files=files),
        _ONE_KIND,
        Text(
            "beside a polygon, YOLOv5 and older Ultralytics silently read a box as two corners and train on "
            "a wrong box; recent Ultralytics leaves the image out"
        ),
    ),
    Flaw.UNLIKE: Fault(
        lambda files: Text("another kind of annotation than in the other files, in {files}", files=files),
        _ONE_KIND,
        Text("only a detector can train on both; a model of masks, oriented boxes or keypoints cannot"),
        severity="warning",
    ),
    Flaw.WIDE: Fault(
        lambda files: Text("an encoding that the loader cannot read, in {files}", files=files),
        Text("save these files as UTF-8 without a byte-order mark"),
        Text("YOLOv5 and Ultralytics leave these images out"),
    ),
    Flaw.BORDERLINE: Fault(
        lambda files: Text("annotations that only recent Ultralytics accepts, in {files}", files=files),
        Text("keep the coordinates between 0 and 1, and save with no byte-order mark and no line of spaces"),
        Text("YOLOv5 and older Ultralytics leave these images out"),
        severity="warning",
    ),
    Flaw.OUTSIDE: Fault(
        lambda files: Text("boxes that are empty or leave their image, in {files}", files=files),
        _BOXES,
        Text("most loaders clip or drop such a box; torchvision's detectors stop at an empty one"),
        severity="warning",
    ),
}


@rule(turn=5)
def in_files(survey: Survey, repair: tuple[Help, ...]) -> Iterator[Finding]:
    return flawed(CAUSE, _FAULTS, survey, repair)
