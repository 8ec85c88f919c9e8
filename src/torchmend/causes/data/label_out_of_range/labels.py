"""Labels outside the classes, and where they likely come from."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.data import _recipe
from torchmend.causes.data._label_files import about, files
from torchmend.causes.data.label_out_of_range import CAUSE
from torchmend.model.findings import Finding, Help
from torchmend.model.labels import Flaw, Survey
from torchmend.model.text import Text, few, spans

_SMEARS = {
    Flaw.BLENDED: (
        Text(
            "likely origin: an interpolated resize or a blur; the values lie on ramps along the edges "
            "between regions"
        ),
        Text("make the masks again from the originals, and resize them only by nearest neighbour"),
    ),
    Flaw.NOISY: (
        Text("likely origin: JPEG compression, whose ripples stay when the mask is converted to PNG"),
        Text("make the masks again from the originals, and save them only as PNG"),
    ),
}


def _origin(survey: Survey) -> tuple[Text, Text]:
    """A note and a remedy for values that were put there on purpose."""
    scheme, is_mask = survey.source.scheme, survey.source.kind == "masks"
    values = _recipe.labels_of(survey)
    bad = [value for value in values if scheme.standing(value) == "out-of-range"]
    if not bad:
        return (
            Text("likely origin: probabilities, or values that were scaled or interpolated as floats"),
            Text("store whole class numbers"),
        )
    if _recipe.starts_at_one(survey):
        return (
            Text("likely origin: the ids start at 1; 0 never occurs, and {top} does", top=scheme.classes),
            Text("number the classes from 0"),
        )
    if is_mask and (_recipe.is_two_tone(survey) or _recipe.shades(survey)):
        return (
            Text("likely origin: the classes were saved as shades of grey, to be seen"),
            Text("number the classes from 0"),
        )
    if is_mask and len(bad) == 1 and bad[0] in (-1, -100, 255, 65_535):
        return (
            Text("likely origin: {value} marks the pixels to leave out", value=bad[0]),
            Text(
                "if so, give the loss `ignore_index={value}`, and torchmend `--ignore-index {value}`",
                value=bad[0],
            ),
        )
    if is_mask and bad == [scheme.classes] and not scheme.reduce_zero:
        return (
            Text("likely origin: the number of classes leaves out the background, or the ids start at 1"),
            Text(
                "give the model {count} classes; or, if 0 means unlabelled, load the masks with "
                "`reduce_zero_label`",
                count=scheme.classes + 1,
            ),
        )
    if values[0] >= 0 and 2 * len(values) > values[-1] + 1:
        return (
            Text("likely origin: the number of classes is left from another data set"),
            Text("if all of these are classes, give the model {count}", count=values[-1] + 1),
        )
    return (
        Text("the labels hold {values}", values=few(values)),
        Text("map each of these to its class, with `--map OLD=NEW --repair FOLDER`"),
    )


def _coco(survey: Survey, repair: tuple[Help, ...]) -> Iterator[Finding]:
    scheme, declared = survey.source.scheme, len(survey.categories)
    if group := survey.groups.get(Flaw.UNDECLARED):
        unknown = few(bin.value for bin in survey.histogram if bin.value not in survey.categories)
        yield about(
            group,
            CAUSE,
            Text(
                "annotations use a category that `categories` does not list, in {files}",
                files=files(group.count),
            ),
            notes=[Text("the ids that no file lists: {ids}", ids=unknown)] if unknown else [],
            help=[Help(Text("list the category, or correct the `category_id` of these annotations"))],
        )
    if not (group := survey.groups.get(Flaw.STRAY)):
        return
    # Exporters often list a parent category that nothing uses, so those at either end prove nothing.
    used = survey.meant & survey.categories
    low, high = min(used, default=0), max(used, default=0)
    if sum(low <= id <= high for id in survey.categories) > scheme.classes:
        yield about(
            group,
            CAUSE,
            Text(
                "the {declared} categories are more than the model's classes ({count})",
                declared=declared,
                count=scheme.classes,
            ),
            confidence="confirmed" if scheme.raw_ids else "likely",
            notes=[Text("only a loader that picks some of the categories gets by")],
            help=[Help(Text("if all of these are classes, give the model {count}", count=declared))],
        )
        return
    top = max(survey.categories)
    yield about(
        group,
        CAUSE,
        Text(
            "the category ids go up to {top}, and the model's labels are {range}",
            top=top,
            range=spans(range(scheme.classes)),
        ),
        severity="error" if scheme.raw_ids else "warning",
        confidence="confirmed" if scheme.raw_ids else "possible",
        notes=[Text("likely origin: the ids start at 1")] * (min(survey.categories) == 1)
        + [
            Text(
                "mmdetection and detectron2 number the categories anew, so this is harmless there; "
                "torchvision and DETR take the ids as labels, which `--raw-ids` assumes"
            )
        ],
        help=[
            Help(Text("if the ids are the labels, give the model {count} classes", count=top + 1)),
            *repair,
        ],
    )


@rule()
def outside(survey: Survey, repair: tuple[Help, ...]) -> Iterator[Finding]:
    if survey.source.kind == "coco":
        yield from _coco(survey, repair)
        return
    for flaw in (Flaw.STRAY, *_SMEARS):
        if group := survey.groups.get(flaw):
            note, remedy = _SMEARS.get(flaw) or _origin(survey)
            message = Text(
                "labels outside the classes {range}, in {files}",
                range=spans(range(survey.source.scheme.classes)),
                files=files(group.count),
            )
            yield about(group, CAUSE, message, notes=[note], help=[Help(remedy), *repair])
