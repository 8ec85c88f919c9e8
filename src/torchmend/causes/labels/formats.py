"""Faults of the files themselves, whatever labels they hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from torchmend.causes.labels.naming import about, files
from torchmend.model.findings import Finding, Help, Severity
from torchmend.model.labels import Flaw, Survey
from torchmend.model.text import Text

_FORMAT, _UNREADABLE, _INVALID = "mask-format-mismatch", "label-file-unreadable", "annotation-invalid"
_BOXES = Text(
    "export the annotations again: YOLO takes the class, the centre and the size as shares of the image, "
    "and COCO takes the top left corner and the size in pixels"
)
_ONE_KIND = Text(
    "give every object the same kind of row; a box can be written as a polygon of its four corners"
)
_AGAIN = Text("copy or export these files again, or take their samples out of the data set")


class _Wording(NamedTuple):
    cause: str
    message: Callable[[Text], Text]
    help: Text
    note: Text | None = None
    severity: Severity = "error"
    repairable: bool = False


_WORDINGS = {
    Flaw.CHANNELS: _Wording(
        _FORMAT,
        lambda files: Text("masks with several channels, in {files}", files=files),
        Text("save the masks with one channel"),
        Text("a loss takes one number for each pixel; only a loader that drops the other channels gets by"),
        repairable=True,
    ),
    Flaw.COLOURS: _Wording(
        _FORMAT,
        lambda files: Text("colours in place of class numbers, in {files}", files=files),
        Text(
            'map each colour to its class, as in `--map "#000000=0,#ff0000=1" --repair FOLDER`; if these '
            "files are not masks, leave them out with `--suffix`"
        ),
        Text("converting colours to grey gives brightness values, not class numbers"),
        repairable=True,
    ),
    Flaw.LOSSY: _Wording(
        _FORMAT,
        lambda files: Text("masks in a lossy format, in {files}", files=files),
        Text("make the masks again from the originals, and save them only as PNG"),
        Text("compression changes the values along every edge; the content counts, whatever the suffix"),
        repairable=True,
    ),
    Flaw.SIZE: _Wording(
        _FORMAT,
        lambda files: Text("a mask's size differs from its image's, in {files}", files=files),
        Text(
            "if mask and image show the same view, `--repair FOLDER --resize` fits the mask by nearest "
            "neighbour; a cropped or turned one must be made again"
        ),
        Text(
            "a crop then takes different places from the two; only a loader that first resizes both gets by"
        ),
    ),
    Flaw.TURNED: _Wording(
        _FORMAT,
        lambda files: Text("the image has an EXIF rotation, in {files}", files=files),
        Text("save these images the way their masks lie, without the tag"),
        Text("OpenCV turns such an image and Pillow does not, so the mask fits under only one of them"),
        severity="warning",
    ),
    Flaw.MISNAMED: _Wording(
        _FORMAT,
        lambda files: Text("a mask has another suffix than the config's, in {files}", files=files),
        Text("save these masks in the format that `seg_map_suffix` names; renaming does not convert them"),
    ),
    Flaw.UNREADABLE: _Wording(_UNREADABLE, lambda files: Text("{files} cannot be read", files=files), _AGAIN),
    Flaw.MISSING: _Wording(
        _UNREADABLE, lambda files: Text("the loader will not find {files}", files=files), _AGAIN
    ),
    Flaw.NOT_COPIED: _Wording(
        _UNREADABLE,
        lambda files: Text("the copies lack {files}", files=files),
        Text("mend these files or extend the mapping, and repair again into a new folder"),
    ),
    Flaw.ERASED: _Wording(
        "class-never-labelled",
        lambda files: Text("the threshold left no foreground in {files}", files=files),
        Text("look at these masks; they may need a lower threshold"),
        severity="warning",
    ),
    Flaw.MALFORMED: _Wording(
        _INVALID, lambda files: Text("annotations that break the format, in {files}", files=files), _BOXES
    ),
    Flaw.MIXED: _Wording(
        _INVALID,
        lambda files: Text("boxes, polygons or keypoints are mixed within {files}", files=files),
        _ONE_KIND,
        Text(
            "beside a polygon, YOLOv5 and older Ultralytics silently read a box as two corners and train on "
            "a wrong box; recent Ultralytics leaves the image out"
        ),
    ),
    Flaw.UNLIKE: _Wording(
        _INVALID,
        lambda files: Text("another kind of annotation than in the other files, in {files}", files=files),
        _ONE_KIND,
        Text("only a detector can train on both; a model of masks, oriented boxes or keypoints cannot"),
        severity="warning",
    ),
    Flaw.WIDE: _Wording(
        _INVALID,
        lambda files: Text("an encoding that the loader cannot read, in {files}", files=files),
        Text("save these files as UTF-8 without a byte-order mark"),
        Text("YOLOv5 and Ultralytics leave these images out"),
    ),
    Flaw.BORDERLINE: _Wording(
        _INVALID,
        lambda files: Text("annotations that only recent Ultralytics accepts, in {files}", files=files),
        Text("keep the coordinates between 0 and 1, and save with no byte-order mark and no line of spaces"),
        Text("YOLOv5 and older Ultralytics leave these images out"),
        severity="warning",
    ),
    Flaw.OUTSIDE: _Wording(
        _INVALID,
        lambda files: Text("boxes that are empty or leave their image, in {files}", files=files),
        _BOXES,
        Text("most loaders clip or drop such a box; torchvision's detectors stop at an empty one"),
        severity="warning",
    ),
}


def findings(survey: Survey, repair: tuple[Help, ...]) -> Iterator[Finding]:
    for flaw, wording in _WORDINGS.items():
        if group := survey.groups.get(flaw):
            yield about(
                group,
                wording.cause,
                wording.message(files(group.count)),
                severity=wording.severity,
                notes=filter(None, [wording.note]),
                help=[Help(wording.help), *(repair if wording.repairable else ())],
            )
