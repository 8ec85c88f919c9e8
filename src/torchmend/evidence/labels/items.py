"""Which files a scan reads, and of what kind they are."""

import os
import re
from bisect import insort
from collections.abc import Iterator
from typing import NamedTuple

from torchmend.evidence.encoding import lines_of
from torchmend.evidence.labels.listing import Listing, UnreadableError, read_text
from torchmend.evidence.labels.pairing import IMAGE_SUFFIXES, MASK_SUFFIXES, images_beside
from torchmend.model.errors import InputError
from torchmend.model.labels import Kind, Source
from torchmend.model.text import Text

MAX_LIST_BYTES = 256 << 20
_SNIFFED = 50
_PEEK = 1 << 16
_YOLO_ROW = re.compile(rb"^\W{0,3}\d+(?:\.\d*)?(?:[ \t]+-?\d*\.?\d+(?:e[-+]?\d+)?){4}", re.MULTILINE)
_NOT_LABELS = re.compile(r"(?:_?classes|labels|names|train|val|valid|trainval|test|readme.*|license)\.txt")


class Item(NamedTuple):
    path: str
    image: str | None = None
    image_folder: str | None = None  # where to look for the image, if it is not known


def _peek(path: str) -> bytes:
    """Returns a file's start and end, without the NULs of UTF-16."""
    try:
        if not os.path.isfile(path):
            return b""
        with open(path, "rb") as file:
            head = file.read(_PEEK)
            file.seek(max(len(head), os.path.getsize(path) - _PEEK))
            return (head + file.read()).replace(b"\0", b"")
    except OSError:
        return b""


def _is_coco(path: str) -> bool:
    return bool(re.search(rb'"(?:categories|annotations)"\s*:\s*\[|"category_id"', _peek(path)))


def _is_yolo_name(path: str) -> bool:
    """Class names and lists of images often lie among the labels."""
    return not _NOT_LABELS.fullmatch(os.path.basename(path).lower()) or bool(_YOLO_ROW.search(_peek(path)))


def kind_of(path: str, suffix: str | None) -> tuple[Kind, list[str]]:
    """Returns what the folder or file holds, and a note if it may hold masks as well."""
    if not os.path.isdir(path):
        ending = os.path.splitext(path)[1].lower()
        if ending in (".yaml", ".yml", ".py"):
            raise InputError(
                Text("`{path}` is a config; give it to `torchmend check REPO --config FILE`", path=path)
            )
        return "coco" if ending == ".json" else "yolo" if ending == ".txt" else "masks", []
    first: dict[str, list[str]] = {".txt": [], ".json": []}
    pictures = texts = 0
    for file in Listing(path, skip_images=True):
        if not file.endswith(suffix or ""):
            continue
        if (ending := file[file.rfind(".") :].lower()) not in first:
            pictures += ending in MASK_SUFFIXES
        elif ending == ".json" or _is_yolo_name(file):
            texts += ending == ".txt"
            insort(first[ending], file)
            del first[ending][_SNIFFED:]
    notes: list[str] = []
    if pictures:
        notes.append(
            Text("image files not read as masks: {count}; `--kind masks` reads them", count=pictures)
        )
    if 10 * texts >= pictures and any(_YOLO_ROW.search(_peek(file)) for file in first[".txt"]):
        return "yolo", notes
    if any(map(_is_coco, first[".json"])):
        return "coco", notes
    return "yolo" if first[".txt"] and not pictures else "masks", []


def yolo_label_of(image: str) -> str:
    """Turns the last `images` in the path into `labels`, as YOLOv5 and Ultralytics do."""
    path = f"{os.sep}labels{os.sep}".join((os.sep + image).rsplit(f"{os.sep}images{os.sep}", 1))
    return os.path.splitext(path[1:])[0] + ".txt"


class Items:
    """Lists the files of a source. It may be iterated more than once."""

    def __init__(self, source: Source) -> None:
        self._source = source
        if source.from_images and source.images:
            self._listing = Listing(source.images, skip=source.path if source.path != source.images else None)
        else:
            apart = source.images and os.path.realpath(source.images) != os.path.realpath(source.path)
            self._listing = Listing(source.path, skip_images=True, skip=source.images if apart else None)

    @property
    def notes(self) -> list[str]:
        return self._listing.notes

    def _listed(self, path: str) -> Iterator[str]:
        try:
            return filter(None, map(str.strip, lines_of(read_text(path, MAX_LIST_BYTES))))
        except UnreadableError as error:
            raise InputError(
                Text("cannot read `{path}`: {reason}", path=path, reason=error.message)
            ) from None

    def _yolo_from_images(self) -> Iterator[Item]:
        if listed_in := self._source.listed_in:
            folder = os.path.dirname(listed_in)
            images: Iterator[str] = (
                os.path.normpath(os.path.join(folder if line.startswith("./") else self._source.path, line))
                for line in self._listed(listed_in)
            )
        else:
            images = iter(self._listing)
        for image in images:
            # An image without a label is a background.
            if image.lower().endswith(IMAGE_SUFFIXES) and os.path.lexists(label := yolo_label_of(image)):
                yield Item(label, image)

    def _masks_from_images(self) -> Iterator[Item]:
        source = self._source
        images, ending, suffix = source.images or "", source.image_suffix or "", source.suffix or ""
        if source.listed_in:
            stems = self._listed(source.listed_in)
        else:
            start = len(os.path.join(images, ""))
            stems = (path[start:].removesuffix(ending) for path in self._listing if path.endswith(ending))
        for stem in stems:
            yield Item(os.path.join(source.path, stem + suffix), os.path.join(images, stem + ending))

    def _wanted(self, path: str) -> bool:
        source = self._source
        if path == source.path:
            return True
        if source.suffix and not path.endswith(source.suffix):
            return False
        if source.kind == "masks":
            return bool(source.suffix) or path.lower().endswith(MASK_SUFFIXES)
        if source.kind == "coco":
            return path.lower().endswith(".json") and _is_coco(path)
        return path.lower().endswith(".txt") and _is_yolo_name(path)

    def _image_folder(self, folder: str) -> str | None:
        source = self._source
        if source.images is None:
            return images_beside(folder) or (folder if source.suffix else None)
        below = os.path.relpath(folder, source.path) if os.path.isdir(source.path) else "."
        return os.path.normpath(os.path.join(source.images, below))

    def __iter__(self) -> Iterator[Item]:
        if self._source.from_images:
            yield from self._yolo_from_images() if self._source.kind == "yolo" else self._masks_from_images()
            return
        last = images = None
        for path in filter(self._wanted, self._listing):
            if self._source.kind == "masks" and (folder := os.path.dirname(path) or ".") != last:
                last, images = folder, self._image_folder(folder)
            yield Item(path, None, images)
