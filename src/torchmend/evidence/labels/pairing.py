"""Finds a mask's image by the usual ways of naming folders and files."""

import os
import re
from collections.abc import Sequence
from itertools import islice

IMAGE_SUFFIXES = (".jpg", ".png", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".pgm", ".ppm")
MASK_SUFFIXES = (*IMAGE_SUFFIXES, ".npy")

_LABEL_WORD = re.compile(
    r"segmentationclass(?:aug)?|ground_?truths?|annotations?|gt(?:fine|coarse)|masks?|labels?|targets?"
    r"|(?<![a-z])(?:msks?|gts?|anno?s?|segs?)(?![a-z])|annot|标签|标注|掩码"
)
_IMAGE_WORDS = ("images", "image", "imgs", "img", "jpegimages", "leftimg8bit", "rgb", "图像", "图片", "")
_MARK = re.compile(r"[_.-](?:mask|msk|gt|label|lab|seg|segmentation|anno|l)$", re.IGNORECASE)
_CITYSCAPES = re.compile(r"_gt(?:Fine|Coarse)_\w+$")
_ENDINGS = (*IMAGE_SUFFIXES, ".JPG", ".PNG", ".JPEG", ".TIF", ".BMP")
_LEVELS_UP = 4
_SIBLINGS = 2_000


def _image_folder(name: str, siblings: Sequence[str]) -> str | None:
    """Finds `train_images` or `train` for `train_masks`, and `imgs` for `masks_v2`."""
    if not (word := _LABEL_WORD.search(name.lower())):
        return None
    before, after = word.string[: word.start()], word.string[word.end() :]
    spelled = {sibling.lower(): sibling for sibling in sorted(siblings)}
    wanted = [(before + image + after).strip("_- ") for image in _IMAGE_WORDS] + list(_IMAGE_WORDS)
    return next((spelled[other] for other in wanted if other in spelled), None)


def image_folders(names: Sequence[str]) -> set[str]:
    """Returns those of the sibling folders that hold the images for another of them."""
    return {found for name in names[:_SIBLINGS] if (found := _image_folder(name, names[:_SIBLINGS]))}


def images_beside(folder: str) -> str | None:
    """Finds a folder such as `data/images/train` for `data/masks/train`."""
    parent = os.path.abspath(folder)
    below: list[str] = []
    for _ in range(_LEVELS_UP):
        parent, name = os.path.split(parent)
        if _LABEL_WORD.search(name.lower()):
            try:
                with os.scandir(parent) as entries:
                    siblings = [entry.name for entry in islice(entries, _SIBLINGS) if entry.is_dir()]
            except OSError:
                return None
            found = _image_folder(name, siblings)
            if found and os.path.isdir(path := os.path.join(parent, found, *below)):
                return path if os.path.isabs(folder) else os.path.relpath(path)
        below.insert(0, name)
    return None


def image_of(mask: str, folder: str, suffix: str | None) -> str | None:
    name = os.path.basename(mask)
    stem = os.path.splitext(name)[0]
    stems = [stem, _MARK.sub("", stem), _CITYSCAPES.sub("_leftImg8bit", stem)]
    if suffix and name.endswith(suffix):
        stems.insert(0, name.removesuffix(suffix))
    for base in dict.fromkeys(stems):
        start = os.path.join(folder, base)
        for ending in _ENDINGS:
            if os.path.isfile(start + ending) and not os.path.samefile(start + ending, mask):
                return start + ending
    return None
