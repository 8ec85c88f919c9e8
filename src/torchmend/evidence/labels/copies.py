"""Makes the content of a corrected copy. It writes nothing."""

import io
import os
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from torchmend.evidence.labels import coco, pixels, yolo
from torchmend.evidence.labels.decoding import MAX_PIXELS, Array, image_size, open_mask
from torchmend.evidence.labels.items import Item
from torchmend.evidence.labels.listing import UnreadableError
from torchmend.evidence.labels.masks import find_image
from torchmend.model.findings import Location
from torchmend.model.labels import Flaw, Instance, Source
from torchmend.model.recode import Recode
from torchmend.model.text import Text

_KEPT_FORMATS = {".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF", ".bmp": "BMP"}


@dataclass
class Copy:
    name: str  # inside the new folder
    content: bytes | None = None
    flaws: dict[Flaw, Instance] = field(default_factory=dict)
    kept: bool = False
    resized: bool = False
    renamed: bool = False


def _resized(values: Array, image: str | None, stretch: bool) -> Array | None:
    """Fits a mask to its image. Other proportions need `stretch`, as the mask may be cropped or turned."""
    try:
        header = image_size(image) if image and values.ndim == 2 else None
    except UnreadableError:
        return None  # the scan of the copies names it
    if header is None or header[1] or values.shape == header[0][::-1]:
        return None
    (width, height), (rows, columns) = header[0], values.shape
    in_proportion = abs(rows * width - columns * height) <= max(width, height, rows, columns)
    if not (stretch or in_proportion) or width * height > MAX_PIXELS:
        return None
    down, across = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in ((rows, height), (columns, width))
    )
    fitted: Array = values[np.ix_(down, across)]
    return fitted


def _encoded(values: Array, ending: str) -> bytes:
    content = io.BytesIO()
    if ending == ".npy":
        np.save(content, values, allow_pickle=False)
        return content.getvalue()
    counts, uncounted = pixels.count(values)
    if uncounted or min(counts) < 0 or (ending == ".bmp" and max(counts) > 255):
        raise UnreadableError(Text("its new values do not fit a `{suffix}` file", suffix=ending))
    image = Image.fromarray(values.astype(np.uint8 if max(counts) <= 255 else np.uint16))
    image.save(content, _KEPT_FORMATS[ending], **({"compression": "tiff_lzw"} if "tif" in ending else {}))
    return content.getvalue()


def _correct_mask(copy: Copy, source: Source, recode: Recode, stretch: bool, item: Item) -> None:
    mask = open_mask(item.path, source.scheme.classes)
    if mask.is_preview:
        return
    if (values := pixels.recoded(mask, recode, source.scheme)) is None:
        raise UnreadableError(Text("it has a colour that the mapping lacks"))
    copy.kept = pixels.is_spared(mask, recode, source.scheme)
    if recode.threshold is not None and not values.any() and mask.values.min() != mask.values.max():
        copy.flaws[Flaw.ERASED] = Instance(Location(item.path), Text("its copy is all background"))
    if (resized := _resized(values, find_image(item, source), stretch)) is not None:
        values, copy.resized = resized, True
    stem, ending = os.path.splitext(copy.name)
    if ending.lower() not in (*_KEPT_FORMATS, ".npy"):
        copy.name, ending, copy.renamed = f"{stem}.png", ".png", True
    if ending.lower() == ".npy" and (values.astype(mask.values.dtype) == values).all():
        values = values.astype(mask.values.dtype)
    copy.content = _encoded(values, ending.lower())


def corrected(source: Source, recode: Recode, stretch: bool, item: Item) -> Copy:
    copy = Copy(
        os.path.basename(item.path) if item.path == source.path else os.path.relpath(item.path, source.path)
    )
    try:
        if source.kind == "masks":
            with np.errstate(all="ignore"):
                _correct_mask(copy, source, recode, stretch, item)
        else:
            copy.content = (coco if source.kind == "coco" else yolo).corrected(
                item.path, recode, source.scheme
            )
    except UnreadableError as error:
        return Copy(copy.name, flaws={Flaw.NOT_COPIED: Instance(Location(item.path), error.message)})
    return copy
