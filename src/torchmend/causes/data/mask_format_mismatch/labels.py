"""Masks that a loader cannot take as they are, whatever labels they hold."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.data._label_files import Fault, flawed
from torchmend.causes.data.mask_format_mismatch import CAUSE
from torchmend.model.findings import Finding, Help
from torchmend.model.labels import Flaw, Survey
from torchmend.model.text import Text

_FAULTS = {
    Flaw.CHANNELS: Fault(
        lambda files: Text("masks with several channels, in {files}", files=files),
        Text("save the masks with one channel"),
        Text("a loss takes one number for each pixel; only a loader that drops the other channels gets by"),
        repairable=True,
    ),
    Flaw.COLOURS: Fault(
        lambda files: Text("colours in place of class numbers, in {files}", files=files),
        Text(
            'map each colour to its class, as in `--map "#000000=0,#ff0000=1" --repair FOLDER`; if these '
            "files are not masks, leave them out with `--suffix`"
        ),
        Text("converting colours to grey gives brightness values, not class numbers"),
        repairable=True,
    ),
    Flaw.LOSSY: Fault(
        lambda files: Text("masks in a lossy format, in {files}", files=files),
        Text("make the masks again from the originals, and save them only as PNG"),
        Text("compression changes the values along every edge; the content counts, whatever the suffix"),
        repairable=True,
    ),
    Flaw.SIZE: Fault(
        lambda files: Text("a mask's size differs from its image's, in {files}", files=files),
        Text(
            "if mask and image show the same view, `--repair FOLDER --resize` fits the mask by nearest "
            "neighbour; a cropped or turned one must be made again"
        ),
        Text(
            "a crop then takes different places from the two; only a loader that first resizes both gets by"
        ),
    ),
    Flaw.TURNED: Fault(
        lambda files: Text("the image has an EXIF rotation, in {files}", files=files),
        Text("save these images the way their masks lie, without the tag"),
        Text("OpenCV turns such an image and Pillow does not, so the mask fits under only one of them"),
        severity="warning",
    ),
    Flaw.MISNAMED: Fault(
        lambda files: Text("a mask has another suffix than the config's, in {files}", files=files),
        Text("save these masks in the format that `seg_map_suffix` names; renaming does not convert them"),
    ),
}


@rule(turn=2)
def in_files(survey: Survey, repair: tuple[Help, ...]) -> Iterator[Finding]:
    return flawed(CAUSE, _FAULTS, survey, repair)
