"""Batches that are shared out among the GPUs: in chunks of set sizes, or evenly."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import PurePosixPath

from torchmend.evidence.repo.devices import DEVICE_LISTS
from torchmend.evidence.repo.placement import DATA_PARALLEL
from torchmend.evidence.repo.reach import code_at, is_unit_test
from torchmend.evidence.repo.scripts import uncommented
from torchmend.evidence.repo.settings import Setting, settings
from torchmend.evidence.repo.texts import File, PythonFile, Texts, is_aside, matches
from torchmend.model.findings import Location
from torchmend.model.source import Chunks, TotalBatch
from torchmend.model.spot import Spot

_CHUNKS = re.compile(r"chunk_sizes\b")
_BATCH = re.compile(r"batch[_-]?size\b")
_SCATTERS = re.compile(r"(?:Parallel|[Ss]catter)\w*(?:\.apply)?\([\s\S]{0,200}?chunk_sizes")
_SHARED = re.compile(
    r"[%/]\s*(?:\w{1,30}\.){0,3}(?:(?:get_)?world_size|n(?:um)?_?(?:gpus?|replicas|devices)|device_count)"
)
_LARGEST_LOAD = 64  # with nothing else to go by, larger chunks are taken for lengths of text or the like
_INSISTS = re.compile(r"\bassert\b|\braise\b")
# Settings of libraries that refuse a batch which does not divide: detectron2's, and DeepSpeed's.
_OF_LIBRARIES = {"ims_per_batch": "detectron2", "train_batch_size": "deepspeed"}


def _live(file: File, names: re.Pattern[str]) -> list[Setting]:
    found = list(settings(file, names))
    if not found or is_unit_test(file):
        return []
    if file.path.suffix != ".py":
        return found
    python = PythonFile(file)
    return [one for one in found if code_at(python, one.start)]


def _pairs(files: Mapping[PurePosixPath, File], path: PurePosixPath) -> Iterator[tuple[Location, Location]]:
    """Where each list of chunk sizes and its batch size lie, in a config with what it inherits."""
    from torchmend.evidence.repo.configs import ConfigError, read_config

    try:
        config = read_config(path, lambda other: files[other].text if other in files else None)
    except ConfigError:  # a broken file, or one whose base is missing, still shows its only batch size
        file = files[path]
        batches = [file.spot(one.start, one.end).location for one in settings(file, _BATCH)]
        for one in settings(file, _CHUNKS) if len(batches) == 1 else ():
            yield file.spot(one.start, one.end).location, batches[0]
        return
    anywhere = list(config.find("batch_size"))
    for block in config.mappings():
        sizes = block.get("chunk_sizes")
        batch = block.get("batch_size") or (anywhere[0] if len(anywhere) == 1 else None)
        if sizes and sizes.items and batch:
            yield sizes.items[0].location, batch.location


def _batch_at(file: File, line: int | None) -> tuple[int, Spot] | None:
    spots = ((one, file.spot(one.start, one.end)) for one in settings(file, _BATCH))
    return next(((one.numbers[0], spot) for one, spot in spots if spot.location.line == line), None)


def chunks(texts: Texts) -> Iterator[Chunks]:
    """Lists named `chunk_sizes`, if they stand beside a batch size or the program scatters by them.

    A list comes once for each batch size, as the configs that inherit it may set their own.
    """
    files = {**texts.of_kind("config"), **texts.of_kind("python")}
    mentioning = [file for file in files.values() if "chunk_sizes" in file.text]
    mentioning.sort(key=lambda file: (len(str(file.path)), file.path))
    lists = [(file, one) for file in mentioning for one in _live(file, _CHUNKS) if one.is_list]
    if not lists:
        return
    heirs = [file for file in files.values() if "_base_" in file.lowered and "batch_size" in file.text]
    paired: dict[Location, dict[Location, None]] = defaultdict(dict)
    for path in dict.fromkeys([*(file.path for file, _ in lists), *(file.path for file in heirs)]):
        for place, batch in _pairs(files, path):
            paired[place][batch] = None
    scatters = any(_SCATTERS.search(file.text) for file in mentioning)
    card_lists = cache(lambda file: {len(one.numbers) for one in _live(file, DEVICE_LISTS) if one.is_list})
    for file, setting in lists:
        spot, sizes = file.spot(setting.start, setting.end), setting.numbers
        listed = min(card_lists(file)) if len(card_lists(file)) == 1 else None
        plain = Chunks(spot, sizes, devices=listed, doubt="aside" if is_aside(file.path) else None)
        batches = [_batch_at(files[PurePosixPath(one.path)], one.line) for one in paired[spot.location]]
        for size, batch_spot in filter(None, batches):
            if scatters or size == sum(sizes) or max(sizes) <= _LARGEST_LOAD:
                yield plain._replace(batch=size, batch_spot=batch_spot)
        if scatters and not any(batches):
            yield plain


def _shared_names(file: File) -> Iterator[tuple[str, bool, Location]]:
    """The settings that this file divides by the number of processes, through one assignment at most."""
    for share in matches(_SHARED, file.lowered):
        start = file.lowered.rfind("\n", 0, share.start()) + 1
        before = file.lowered[max(start, share.start() - 200) : share.start()]
        shared = re.search(r"""(\w{1,60})['"]?\]?\s*/?$""", before)
        if not shared or "#" in before:
            continue
        earlier = file.lowered[max(start - 500, 0) : start]
        name = [shared[1], *re.findall(rf"""\b{shared[1]}\s*=\s*[\w.\['"\]]*?(\w+)['"\]]*\n""", earlier)][-1]
        insists = _INSISTS.search(file.text, max(start - 40, 0), share.end() + 120)
        if "batch" in name:
            yield name, share[0][0] == "%" and insists is not None, file.spot(*share.span()).location


def total_batches(texts: Texts) -> Iterator[TotalBatch]:
    python = [file for file in texts.of_kind("python").values() if not is_aside(file.path)]
    shared: dict[str, tuple[bool, Location | None]] = {
        name: (True, None)
        for name, library in _OF_LIBRARIES.items()
        if any(f"import {library}" in file.text or f"from {library}" in file.text for file in python)
    }
    for file in python:
        for name, exact, place in _shared_names(file):
            if exact or name not in shared:
                shared[name] = exact, place
        if "DataParallel(" in file.text and (wrapped := DATA_PARALLEL.search(uncommented(file.text))):
            for name in ("batch_size", "batchsize"):
                shared.setdefault(name, (False, file.spot(*wrapped.span()).location))
    if not shared:
        return
    names = re.compile("|".join(rf"{name.replace('_', '[_-]')}\b" for name in shared))
    for file in (*texts.of_kind("config").values(), *python):
        for setting in () if is_aside(file.path) else settings(file, names):
            # In Python, only an option's default is surely the batch of a run; 1 is for evaluation.
            is_of_a_run = file.path.suffix != ".py" or setting.is_option
            if is_of_a_run and not setting.is_list and setting.numbers[0] > 1:
                spot = file.spot(setting.start, setting.end)
                yield TotalBatch(spot, setting.numbers[0], *shared[setting.name])
