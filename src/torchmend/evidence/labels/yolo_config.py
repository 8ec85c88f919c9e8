"""Takes the classes and the folders from the data YAML of YOLOv5, YOLOv7 or Ultralytics."""

import os
from collections.abc import Iterator
from dataclasses import replace
from math import prod

from torchmend.evidence.labels.items import yolo_label_of
from torchmend.evidence.labels.listing import Listing
from torchmend.evidence.labels.pairing import IMAGE_SUFFIXES
from torchmend.evidence.repo.configs import Value
from torchmend.model.errors import InputError
from torchmend.model.findings import Evidence
from torchmend.model.labels import LARGEST_VALUE, Configured, Scheme, Setting, Source
from torchmend.model.text import Text


def is_yolo(config: Value) -> bool:
    keys = config.fields.keys()
    return bool(keys & {"nc", "names"} and keys & {"train", "val"})


def _candidates(config: Value, name: str, repo: str, folder: str) -> Iterator[str]:
    """Releases differ in where a relative path starts, and Roboflow's `../train` means `train`."""
    base = config.get("path")
    top = (base and base.string) or ""
    starts = (repo, folder, os.path.join(repo, "datasets"), os.path.join(repo, "..", "datasets"))
    for start in starts if top else (folder, repo):
        for tail in (name, name.removeprefix("../")):
            yield os.path.normpath(os.path.join(start, top.replace("\\", "/"), tail))


def _labels(images: str) -> str:
    return os.path.dirname(yolo_label_of(os.path.join(images, "_")))


def _has_images(folder: str) -> bool:
    return os.path.isdir(folder) and any(path.lower().endswith(IMAGE_SUFFIXES) for path in Listing(folder))


def _classes(config: Value) -> tuple[int, Evidence, tuple[Setting, ...]]:
    stated, names = config.get("nc"), config.get("names")
    listed = len(names.items or names.fields) if names else 0
    number = stated and (
        stated.integer or (stated.string and stated.string.isdecimal() and int(stated.string[:9]))
    )
    count, place = int(number or listed), (stated if number else names) or config
    if not 1 <= count <= LARGEST_VALUE:
        raise InputError(Text("`{path}` gives no number of classes in `nc` or `names`", path=place.location))
    conflict = Setting(
        Text("`nc` is {count}, and `names` lists {listed}", count=count, listed=listed),
        place.location,
        Text("make `nc` the number of names"),
    )
    evidence = Evidence(Text("the number of classes is {count}", count=count), str(place.location))
    return count, evidence, (conflict,) if listed not in (0, count) else ()


def read(config: Value, repo: str, folder: str) -> Configured:
    """`folder` holds the config."""
    if config.get("masks_dir"):
        raise InputError(Text("this config is for masks; use `torchmend labels PATH --classes N` on them"))
    classes, stated, conflicts = _classes(config)
    shape = config.get("kpt_shape")
    sides = [side.integer or 0 for side in shape.items] if shape else []
    scheme = Scheme(
        classes, None, keypoints=prod(sides) if sides else None, keypoint_size=2 if sides[1:] == [2] else 3
    )
    sources: dict[str, Source] = {}
    absent = []
    for role in ("train", "val", "test"):
        entry = config.get(role) or (config.get("validation") if role == "val" else None)
        parts = entry.items or [entry] if entry else []
        for part in parts:
            if not part.string:
                continue
            candidates = list(_candidates(config, part.string.replace("\\", "/"), repo, folder))
            found = next(
                (path for path in candidates if os.path.exists(path) or os.path.isdir(_labels(path))), None
            )
            if found is None:
                if role != "test":  # a test set is often left out
                    text = Text("`{path}` does not exist", path=candidates[0])
                    absent.append(Evidence(text, str(part.location)))
                continue
            source = Source(
                kind="yolo",
                path=repo,
                scheme=scheme,
                from_images=True,
                whole=role == "train" and len(parts) == 1,
                role=role,
                stated=stated,
            )
            if os.path.isfile(found):
                source = replace(source, listed_in=found)
            elif _has_images(found):
                source = replace(source, path=_labels(found), images=found)
            else:
                absent.append(Evidence(Text("`{path}` holds no images", path=found), str(part.location)))
                source = replace(source, path=_labels(found), from_images=False)
            if source.from_images or os.path.isdir(source.path):
                sources.setdefault(found, source)
    return Configured(tuple(sources.values()), tuple(absent), conflicts)
