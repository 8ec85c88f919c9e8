"""`labels --repair`: writes corrected copies, and reads them back."""

import os
from contextlib import closing
from dataclasses import replace
from functools import partial

from torchmend.causes.data import _recipe
from torchmend.evidence.labels import scan
from torchmend.evidence.labels.copies import Copy, corrected
from torchmend.evidence.labels.items import Item, Items
from torchmend.evidence.labels.pairing import images_beside
from torchmend.evidence.labels.tally import Groups
from torchmend.model.errors import InputError
from torchmend.model.labels import Repair, Source, Survey
from torchmend.model.recode import Recode
from torchmend.model.text import Text, few
from torchmend.remedies import label_files


def _inferred(survey: Survey) -> Recode:
    found = _recipe.recipe(survey)
    if found and found.certain:
        return found.recode
    if found and found.recode:
        raise InputError(
            Text(
                '--repair needs a mapping here; if this one is right, add `--map "{rules}"`',
                rules=found.recode.rules(),
            )
        )
    raise InputError(
        Text(
            "--repair needs `--map OLD=NEW` or `--threshold N` here, as the labels leave it open; they "
            "hold: {values}",
            values=few(bin.value for bin in survey.histogram) or "-",
        )
    )


def _write(copies: label_files.Copies, source: Source, recode: Recode, stretch: bool, item: Item) -> Copy:
    copy = corrected(source, recode, stretch, item)
    if copy.content is None:
        return copy
    copies.write(copy.name, copy.content)
    return replace(copy, content=b"")


def repaired(
    before: Survey,
    folder: str,
    stated: Recode,
    stretch: bool,
    named: int,
    jobs: int | None,
    progress: scan.Progress | None,
) -> tuple[Repair, Survey]:
    """What was done, and the survey of the copies."""
    source, recode = before.source, stated or _inferred(before)
    groups, written, kept, resized, renamed = Groups(named), 0, 0, 0, 0
    with (
        label_files.new_folder(folder) as stage,
        closing(
            scan.each(partial(_write, stage, source, recode, stretch), Items(source), jobs, progress)
        ) as copies,
    ):
        for copy in copies:
            groups.add(copy.flaws)
            written += copy.content is not None
            kept += copy.kept
            resized += copy.resized
            renamed += copy.renamed
    origin = source.path if os.path.isdir(source.path) else os.path.dirname(source.path) or "."
    copied = replace(
        source,
        path=folder,
        images=source.images or images_beside(origin) or (origin if source.suffix else None),
        suffix=None if renamed else source.suffix,
    )
    after = scan.survey(copied, named=named, jobs=jobs, progress=progress)
    done = Repair(folder, recode, not stated, written, kept, resized, renamed)
    return done, replace(after, groups={**after.groups, **groups.result()})
