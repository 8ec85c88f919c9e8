"""Do my labels fit the model?"""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import count
from typing import get_args

from torchmend.causes.data import class_never_labelled
from torchmend.causes.data._recipe import remarks
from torchmend.commands.arguments import PathLike
from torchmend.commands.diagnosing import report_on
from torchmend.evidence.labels import scan
from torchmend.evidence.labels.items import kind_of
from torchmend.evidence.labels.listing import is_within
from torchmend.evidence.machine import privacy
from torchmend.model import recode as recoding
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts
from torchmend.model.findings import Report
from torchmend.model.labels import (
    LARGEST_VALUE,
    NAMED_FILES,
    Kind,
    LabelsReport,
    Preview,
    Scheme,
    Source,
    Survey,
)
from torchmend.model.observations import Labels, Observations
from torchmend.model.text import Text
from torchmend.remedies import label_files

PREVIEW_NAME = "labels-preview.png"


def free_folder(path: str) -> str:
    """A name beside `path` that is not taken."""
    stem = os.path.normpath(path) if os.path.isdir(path) else os.path.splitext(path)[0]
    stem = os.path.abspath(stem) if os.path.basename(stem) in (".", "..") else stem
    names = (f"{stem}_repaired{number if number > 1 else ''}" for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _preview_path(preview: PathLike) -> str:
    from torchmend.evidence.labels.preview import is_preview

    path = os.fspath(preview) or PREVIEW_NAME
    path = os.path.join(path, PREVIEW_NAME) if os.path.isdir(path) or path.endswith(("/", os.sep)) else path
    if os.path.lexists(path) and not is_preview(path):
        raise InputError(Text("`{path}` exists and is not a preview; name a new file", path=path))
    return path


def _judged(survey: Survey, free: str | None) -> Report:
    return report_on(Observations(labels=Labels([(survey, free)])))


def _draw(survey: Survey, path: str) -> Preview | None:
    from torchmend.evidence.labels.preview import draw

    hidden = any(one.cause == class_never_labelled.CAUSE.id for one in _judged(survey, None).findings)
    if survey.source.kind != "masks" or not (drawn := draw(survey, hidden)):
        return None
    label_files.write_preview(_preview_path(path), drawn[0])  # again, as the scan may have taken hours
    return Preview(path, drawn[1])


def _require_apart(folder: str, path: str, images: str | None) -> None:
    for other in (path, images):
        if other and is_within(folder, other):
            raise InputError(
                Text(
                    "`{folder}` is in `{path}`; --repair never writes in place, so name a folder outside",
                    folder=folder,
                    path=other,
                )
            )
    label_files.require_new(folder)


def _require_sound(path: str, images: str | None, kind: str | None, **numbers: int | None) -> None:
    if not os.path.exists(path):
        raise InputError(Text("`{path}` does not exist", path=path))
    if images is not None and not os.path.isdir(images):
        raise InputError(Text("--images needs a folder, and `{path}` is none", path=images))
    if kind not in (None, *get_args(Kind)):
        raise InputError(Text("the kind must be masks, yolo or coco, not `{kind}`", kind=kind))
    for name, number in numbers.items():
        most = {"classes": LARGEST_VALUE + 1, "jobs": 1_024}.get(name, 10_000_000)
        if number is not None and not 1 <= number <= most:
            option = "--" + name.replace("_", "-")
            raise InputError(Text("{option} must be from 1 to {most}", option=option, most=f"{most:,}"))


def _remarks(survey: Survey) -> Iterator[str]:
    yield from survey.notes
    yield from remarks(survey)
    readable = sum(survey.formats.values())
    if survey.source.kind == "masks" and survey.compared < readable:
        yield Text(
            "masks whose size was not compared, as no image was found: {count}; `--images` names their "
            "folder",
            count=f"{readable - survey.compared:,}",
        )


def labels(
    path: PathLike,
    classes: int,
    *,
    ignore_index: int | None = 255,
    kind: Kind | None = None,
    images: PathLike | None = None,
    suffix: str | None = None,
    reduce_zero_label: bool = False,
    raw_ids: bool = False,
    mapping: str | Iterable[str] | Mapping[int, int] = (),
    threshold: int | None = None,
    invert: bool = False,
    repair: PathLike | None = None,
    resize: bool = False,
    preview: PathLike | None = None,
    max_files: int = NAMED_FILES,
    jobs: int | None = None,
    progress: scan.Progress | None = None,
) -> LabelsReport:
    """Judge the masks, or the YOLO or COCO annotations, in a folder or a file.

    The arguments mean what the options of `torchmend labels` do. `progress` hears the number of files done
    and in all. Raises InputError for a bad argument, or if there are no labels to read.
    """
    path, images = os.fspath(path), None if images is None else os.fspath(images)
    _require_sound(path, images, kind, classes=classes, jobs=jobs, max_files=max_files)
    recode = recoding.parse(mapping, threshold, invert)
    if repair is not None:
        _require_apart(os.fspath(repair), path, images)
    elif resize:
        raise InputError(Text("--resize needs --repair"))
    picture = None if preview is None else _preview_path(preview)
    kind, notes = (kind, []) if kind else kind_of(path, suffix)
    if kind != "masks" and (threshold is not None or recode.colours or reduce_zero_label):
        raise InputError(Text("--threshold, --reduce-zero-label and colours in --map are only for masks"))
    if kind == "masks" and classes == 1:
        notes.append(Text("one class was taken for a single sigmoid output, whose labels are 0 and 1"))
    scheme = (
        Scheme(max(classes, 2), ignore_index, reduce_zero=reduce_zero_label)
        if kind == "masks"
        else Scheme(classes, None, raw_ids=raw_ids)
    )
    whole = kind == "coco" or os.path.isdir(path)
    source = Source(kind=kind, path=path, scheme=scheme, suffix=suffix, images=images, whole=whole)
    read = partial(scan.survey, named=max_files, jobs=jobs, progress=progress)
    survey = read(source, recode if repair is None and picture is None else None)
    if not survey.files:
        raise InputError(
            Text("no file in `{path}` ends in `{suffix}`", path=path, suffix=suffix)
            if suffix
            else Text("`{path}` holds no masks, and no YOLO or COCO annotations", path=path)
        )
    drawn = _draw(survey, picture) if picture else None
    if picture and not drawn:
        notes.append(Text("no preview was drawn, as no mask has offending pixels"))
    done = None
    if repair is not None:
        from torchmend.commands.label_repair import repaired

        notes += [*survey.notes, *(() if invert else remarks(survey))]
        done, survey = repaired(survey, os.fspath(repair), recode, resize, max_files, jobs, progress)
    elif recode:
        survey = read(source, recode) if picture else survey
        notes.append(Text("the labels were judged as if changed ({change})", change=recode.described()))
    # A suggested repair would start from the files, not from the values that were judged.
    free = None if recode or done else free_folder(path)
    judged = _judged(survey, free)
    return LabelsReport(
        facts=Facts(),
        findings=judged.findings,
        notes=(*notes, *_remarks(survey), *judged.notes),
        private_names=privacy.private_names(),
        labels=survey,
        repair=done,
        preview=drawn,
    )
