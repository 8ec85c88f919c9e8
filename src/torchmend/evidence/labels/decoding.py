"""Opens a mask as `numpy.array(Image.open(path))` or `numpy.load(path)` would."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from torchmend.evidence.labels.listing import UnreadableError, require_file
from torchmend.model.text import Text, shorten

Array = NDArray[Any]

MAX_PIXELS = 178_956_970  # where Pillow stops a loader too
MAX_BYTES = 2 << 30
PREVIEW_MARK = "torchmend labels preview"
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")  # none of which starts a program
_ORIENTATION = 0x0112
_TOO_LARGE = Text("over the limit of {count} pixels", count=f"{MAX_PIXELS:,}")


@dataclass(frozen=True)
class Mask:
    """`values` has one number for each pixel: 0xRRGGBB if `coloured`."""

    values: Array
    format: str
    channels: int = 1
    coloured: bool = False
    lossy: bool = False
    is_preview: bool = False


def _flattened(array: Array, name: str, lossy: bool) -> Mask:
    """Grey, with or without alpha, still has one value for each pixel."""
    channels = array.shape[2]
    first = np.ascontiguousarray(array[..., 0])
    if channels > 2 and not ((first == array[..., 1]).all() and (first == array[..., 2]).all()):
        packed = first.astype(np.int32) << 16 | array[..., 1].astype(np.int32) << 8 | array[..., 2]
        return Mask(packed, name, channels, coloured=True, lossy=lossy)
    if channels in (2, 4) and first.min() == first.max() and array[..., -1].min() != array[..., -1].max():
        first = np.ascontiguousarray(array[..., -1])  # drawn on a transparent layer
    return Mask(first, name, channels, lossy=lossy)


def _is_lossy(image: Image.Image, path: str) -> bool:
    if image.format == "WEBP":
        with open(path, "rb") as file:
            return b"VP8L" not in file.read(1 << 16)
    return image.format in ("JPEG", "MPO") or "jpeg" in str(image.info.get("compression"))


def _picture(path: str) -> Mask:
    with Image.open(path, formats=_FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise UnreadableError(_TOO_LARGE)
        name, lossy = f"{image.format} {image.mode}", _is_lossy(image, path)
        if image.info.get("Software") == PREVIEW_MARK:
            return Mask(np.empty(0), name, is_preview=True)
        if image.mode == "1":
            return Mask(np.asarray(image.convert("L")) >> 7, name)
        image.load()  # NumPy before 1.23 would swallow its errors
        array = np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)
    return _flattened(array, name, lossy) if array.ndim == 3 else Mask(array, name, lossy=lossy)


def _stored_array(path: str, classes: int) -> Mask:
    with open(path, "rb") as file:
        if file.read(6) != b"\x93NUMPY":
            raise UnreadableError(Text("not a NumPy array"))
    stored = np.load(path, mmap_mode="r", allow_pickle=False)
    if stored.size > MAX_PIXELS:
        raise UnreadableError(_TOO_LARGE)
    if stored.dtype.kind not in "biuf" or not stored.size:
        raise UnreadableError(Text("an array that holds no numbers"))
    name, array = f"NPY {stored.dtype.name}", np.array(stored, np.uint8 if stored.dtype == bool else None)
    array = np.atleast_1d(array if array.ndim == 2 else array.squeeze())
    if array.ndim == 3:
        for axis in (2, 0):
            if array.shape[axis] == classes and array.max() == 1 and (array.sum(axis) == 1).all():  # one-hot
                return Mask(array.argmax(axis).astype(np.uint16), name, classes)
        if array.shape[2] in (3, 4) and array.min() >= 0 and array.max() <= 255 and array.dtype.kind != "f":
            return _flattened(array.astype(np.uint8), name, lossy=False)
    return Mask(array, name)


def _reason(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return _TOO_LARGE
    if isinstance(error, UnidentifiedImageError):
        return Text("not an image that Pillow can open")
    return getattr(error, "strerror", None) or shorten(str(error) or type(error).__name__, 120)


def open_mask(path: str, classes: int) -> Mask:
    try:
        require_file(path, MAX_BYTES)
        return _stored_array(path, classes) if path.lower().endswith(".npy") else _picture(path)
    except UnreadableError:
        raise
    except Exception as error:  # decoders raise all kinds on a damaged file
        raise UnreadableError(_reason(error)) from error


def image_size(path: str) -> tuple[tuple[int, int], bool] | None:
    """Returns the stored width and height, and whether EXIF swaps them. Only the header is read.

    None for what needs another library than Pillow, as many scientific images do.
    """
    try:
        require_file(path, 1 << 62)
        with Image.open(path, formats=_FORMATS) as image:
            tagged = "exif" in image.info and image.width != image.height
            return image.size, tagged and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
    except UnreadableError:
        raise
    except Exception as error:
        is_ordinary = path.lower().endswith((".jpg", ".jpeg", ".png", ".bmp"))
        if is_ordinary and not isinstance(error, Image.DecompressionBombError):
            raise UnreadableError(_reason(error)) from error
        return None
