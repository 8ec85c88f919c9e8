"""Takes the classes, the folders and the loader's options from a config of mmsegmentation 0.x or 1.x."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from torchmend.evidence.labels.items import Items
from torchmend.evidence.labels.mmseg_classes import DatasetClass, DatasetClasses
from torchmend.evidence.repo.configs import Value
from torchmend.model.errors import InputError
from torchmend.model.findings import Evidence
from torchmend.model.labels import LARGEST_VALUE, Configured, Doubt, Scheme, Setting, Source
from torchmend.model.text import Text

_ROLES = ("train", "val", "test")
_MAY_RELABEL = re.compile(r"label|annot|remap|mapp|convert|binar|thresh|(?:mask|seg)(?:to|2)", re.IGNORECASE)


def is_mmseg(config: Value) -> bool:
    return config.get("model", "decode_head") is not None


def _type(block: Value) -> str | None:
    kind = block.get("type")
    return kind.string if kind else None


def _heads(config: Value) -> Iterator[Value]:
    for name in ("decode_head", "auxiliary_head"):
        if head := config.get("model", name):
            yield from head.items or [head]


def _scheme(config: Value) -> tuple[Scheme, Evidence]:
    """Every head gets the same labels, so the one with the fewest classes decides."""
    stated = [
        (count.integer, count, head)
        for head in _heads(config)
        if (count := head.get("num_classes") or next(head.find("num_classes"), None)) and count.integer
    ]
    classes, count, head = min(stated, key=lambda one: one[0], default=(0, config, config))
    if not 1 <= classes <= LARGEST_VALUE:
        raise InputError(
            Text(
                "the number of classes cannot be read from `{path}` without running it; use "
                "`torchmend labels PATH --classes N`",
                path=config.location.path,
            )
        )
    ignore = head.get("ignore_index")
    scheme = Scheme(max(classes, 2), ignore.integer if ignore and ignore.known else 255, as_byte=True)
    return scheme, Evidence(Text("`num_classes` is {count}", count=classes), str(count.location))


def _padding(config: Value, scheme: Scheme) -> Iterator[Setting]:
    used = (config.get("model"), config.get("data", "train"), config.get("train_dataloader"))
    for value in (value for block in used if block for value in block.find("seg_pad_val")):
        if value.integer is not None and scheme.standing(value.integer) == "out-of-range":
            yield Setting(
                Text(
                    "masks are padded with {value}, which is neither a class nor the head's `ignore_index`",
                    value=value.integer,
                ),
                value.location,
                Text("give `seg_pad_val` and `ignore_index` the same value"),
            )
            return


def _datasets(block: Value | None, depth: int = 0) -> Iterator[Value]:
    """Looks through lists and wrappers, such as RepeatDataset and ConcatDataset."""
    if block is None or depth > 8:
        return
    if inner := block.items[:64] or list(filter(None, [block.get("dataset") or block.get("datasets")])):
        for item in inner:
            yield from _datasets(item, depth + 1)
    elif block.data is not None:
        yield block


def _doubt(block: Value, kind: DatasetClass, step: str | None) -> Doubt | None:
    name = _type(block) or "?"
    if step or kind.loads_itself:
        return Doubt(
            Text("`{name}` may load or change the masks in a way of its own", name=step or name), "everything"
        )
    if not kind.lists_as_usual:
        return Doubt(
            Text("every mask was read, as it is not known which of them `{name}` takes", name=name), "nothing"
        )
    listed = block.get("classes") or block.get("metainfo", "classes")
    if listed and listed.data is not None and kind.names not in (0, len(listed.items)):
        return Doubt(
            Text("the config lists classes, so `{name}` may number the labels anew", name=name), "numbering"
        )
    return None


class _Reader:
    def __init__(self, config: Value, repo: str) -> None:
        self._repo = repo
        self._classes = DatasetClasses(repo)
        self.scheme, self._stated = _scheme(config)
        self.absent: list[Evidence] = []
        self.notes: list[str] = []

    def _loading(self, block: Value, settings: dict[str, object], role: str) -> tuple[Scheme, str | None]:
        """Returns the scheme, and the step of the pipeline that may change labels in a way of its own."""
        steps = list((block.get("pipeline") or block).mappings())
        loader = next((step for step in steps if _type(step) == "LoadAnnotations"), None)
        own = next(
            (
                name
                for step in steps
                if (name := _type(step)) and name != "LoadAnnotations" and _MAY_RELABEL.search(name)
            ),
            None,
        )
        is_old = "ann_dir" in block.fields
        reduces = settings.get("reduce_zero_label")
        if is_old and role != "train":  # 0.x scores against masks that it loads apart from the pipeline
            loader = block.get("gt_seg_map_loader_cfg")
        elif is_old:  # For training, 0.x follows the pipeline's setting alone.
            reduces = False
        options = {name: value.data for name, value in loader.fields.items()} if loader else {}
        scheme = replace(
            self.scheme,
            binarize=options.get("binarize") is True,
            reduce_zero=options.get("reduce_zero_label") is True or reduces is True,
        )
        return scheme, own

    def _paths(self, block: Value) -> Iterator[tuple[str | None, ...] | None]:
        """Yields the masks, images and list of names, or None if unknown. In 0.x each may be a list."""
        root = block.get("data_root")
        parts = [
            block.get("ann_dir") or block.get("data_prefix", "seg_map_path"),
            block.get("img_dir") or block.get("data_prefix", "img_path"),
            block.get("split") or block.get("ann_file"),
        ]
        for index in range(max(len(part.items) if part else 0 for part in parts) or 1):
            chosen = [part.items[index % len(part.items)] if part and part.items else part for part in parts]
            if not all(value.known for value in (root, block.get("data_prefix"), *chosen) if value):
                yield None
                continue
            start = os.path.join(self._repo, (root and root.string) or "")
            yield tuple(
                os.path.normpath(os.path.join(start, value.string.replace("\\", "/")))
                if value and value.string and value.string != "None"
                else None
                for value in chosen
            )

    def sources(self, block: Value, role: str) -> Iterator[Source]:
        kind = self._classes.named(_type(block) or "")
        settings = kind.settings | {key: value.data for key, value in block.fields.items()}
        scheme, step = self._loading(block, settings, role)
        suffix, image_suffix = (
            value if isinstance(value := settings.get(key), str) else None
            for key in ("seg_map_suffix", "img_suffix")
        )
        for paths in self._paths(block) if block.known else [None]:
            if paths is None:
                self.notes.append(
                    Text(
                        "the folders at `{place}` are known only by running the config", place=block.location
                    )
                )
                continue
            masks, images, listed = paths
            lacking = [path for path in (masks, listed) if path and not os.path.exists(path)]
            if lacking and role != "test":  # a test set often has no labels
                self.absent += [
                    Evidence(Text("`{path}` does not exist", path=lacking[0]), str(block.location))
                ]
            if lacking or masks is None:
                continue
            source = Source(
                kind="masks",
                path=masks,
                scheme=scheme,
                suffix=suffix,
                images=images if images and os.path.isdir(images) else None,
                from_images=bool(images and suffix and image_suffix and kind.lists_as_usual),
                image_suffix=image_suffix,
                listed_in=listed if listed and os.path.isfile(listed) else None,
                role=role,
                stated=self._stated,
                doubt=_doubt(block, kind, step),
            )
            if source.from_images and not source.listed_in and not (source.images and any(Items(source))):
                text = Text("no image in `{path}` ends in `{suffix}`", path=images, suffix=image_suffix)
                self.absent.append(Evidence(text, str(block.location)))
                is_bare = re.fullmatch(r"\.\w+", suffix or "") and images != masks
                source = replace(source, from_images=False, suffix=None if is_bare else suffix)
            yield source


def read(config: Value, repo: str) -> Configured:
    reader = _Reader(config, repo)
    sources: dict[Source, Source] = {}
    for role in _ROLES:
        blocks = _datasets(config.get(f"{role}_dataloader") or config.get("data", role))
        found = [source for block in blocks for source in reader.sources(block, role)]
        for source in found:
            whole = role == "train" and len(found) == 1
            sources.setdefault(replace(source, role=""), replace(source, whole=whole))
    return Configured(
        tuple(sources.values()),
        tuple(dict.fromkeys(reader.absent)),
        tuple(_padding(config, reader.scheme)),
        tuple(dict.fromkeys(reader.notes)),
    )
