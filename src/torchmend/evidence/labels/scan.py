"""Reads every file of a set of labels."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TypeVar

from torchmend.evidence.labels import pool
from torchmend.evidence.labels.items import Item, Items
from torchmend.evidence.labels.tally import Reading, tally
from torchmend.model.labels import NAMED_FILES, Source, Survey
from torchmend.model.recode import Recode

R = TypeVar("R")
Progress = Callable[[int, int], object]  # files done, and in all


def each(
    job: Callable[[Item], R], items: Items, jobs: int | None, progress: Progress | None
) -> Generator[R, None, None]:
    total = sum(1 for _ in items)
    with closing(pool.run(job, items, total, jobs)) as results:
        for done, result in enumerate(results, 1):
            if progress:
                progress(done, total)
            yield result


def _reader(source: Source) -> Callable[[Source, Recode, Item], Reading | None]:
    """Imports only the reader that is needed, because annotations need neither NumPy nor Pillow."""
    if source.kind == "masks":
        from torchmend.evidence.labels.masks import read_mask

        return read_mask
    from torchmend.evidence.labels import coco, yolo

    return coco.read_coco if source.kind == "coco" else yolo.read_yolo


def survey(
    source: Source,
    recode: Recode | None = None,
    *,
    named: int = NAMED_FILES,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Survey:
    items = Items(source)
    job = partial(_reader(source), source, recode or Recode())
    with closing(each(job, items, jobs, progress)) as readings:
        found = tally(source, filter(None, readings), named)
    return replace(found, notes=tuple(items.notes))
