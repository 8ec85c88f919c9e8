"""The repair that a set of labels calls for, and the command that makes it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torchmend.model import shell
from torchmend.model.findings import Help
from torchmend.model.labels import OUT_OF_RANGE, Flaw, Source, Survey
from torchmend.model.recode import Recode
from torchmend.model.remedies import Torchmend
from torchmend.model.text import Text

_LISTED = 32  # values or colours in a suggested mapping


class Recipe(NamedTuple):
    recode: Recode
    certain: bool  # no other repair is plausible, so `--repair` may choose it


def labels_of(survey: Survey) -> list[int]:
    return sorted(survey.meant - {survey.source.scheme.ignore})


def starts_at_one(survey: Survey) -> bool:
    values, classes = labels_of(survey), survey.source.scheme.classes
    return bool(values) and values[0] >= 1 and values[-1] == classes and 2 * len(values) > classes


def shades(survey: Survey) -> list[int]:
    """The values, if each class has one that was chosen to be seen, as 0, 128 and 255 are."""
    values, classes = sorted(survey.meant), survey.source.scheme.classes
    if len(values) == classes + 1:
        values = labels_of(survey)
    fits = len(values) == classes <= _LISTED and all(value == 0 or value > classes for value in values)
    return values if fits and survey.source.kind == "masks" else []


def is_two_tone(survey: Survey) -> bool:
    """Black and white, perhaps beside masks that hold 0 and 1 already."""
    values = survey.meant - {0, 1}
    return survey.source.scheme.classes == 2 and values in ({255}, {65_535}) and not survey.with_ignored


def recipe(survey: Survey) -> Recipe | None:
    source, flaws = survey.source, survey.groups.keys()
    scheme, smeared = source.scheme, bool(flaws & {Flaw.BLENDED, Flaw.NOISY, Flaw.LOSSY})
    if source.kind == "coco":
        ids = sorted(survey.categories)
        fits = Flaw.STRAY in flaws and Flaw.UNDECLARED not in flaws and len(ids) <= scheme.classes
        first = int(len(ids) < scheme.classes)  # room for a background class
        return Recipe(Recode({id: new for new, id in enumerate(ids, first)}), False) if fits else None
    if Flaw.COLOURS in flaws:
        colours = sorted(survey.colours | {value * 0x010101 for value in survey.meant if 0 <= value <= 255})
        if smeared or len(colours) > min(scheme.classes, _LISTED):
            return None
        return Recipe(Recode(colours={colour: new for new, colour in enumerate(colours)}), False)
    if not scheme.reduce_zero:
        if source.kind == "masks" and (is_two_tone(survey) or (scheme.binarize and smeared)):
            return Recipe(Recode(threshold=(max(255, *survey.meant) + 1) // 2), True)
        if not smeared and starts_at_one(survey):
            return Recipe(Recode({value: value - 1 for value in range(1, scheme.classes + 1)}), True)
        if not smeared and (values := shades(survey)):
            # Beside the shades, the ignore value may be the foreground.
            return Recipe(
                Recode({value: new for new, value in enumerate(values)}), survey.meant == set(values)
            )
    if flaws & OUT_OF_RANGE:
        if (
            Flaw.STRAY in flaws
            or scheme.ignore is None
            or any(v >= scheme.classes for v in labels_of(survey))
        ):
            return None
        return Recipe(Recode(other=scheme.ignore), False)
    if source.kind == "masks" and len(labels_of(survey)) > 1:
        return Recipe(Recode(), Flaw.LOSSY not in flaws)
    return None


def command(source: Source, *more: str) -> Torchmend:
    scheme = source.scheme
    words = [shell.operand(source.path), "--classes", str(scheme.classes)]
    if source.kind == "masks":
        if scheme.ignore != 255:
            words += ["--ignore-index", str(scheme.ignore).lower()]
        words += ["--reduce-zero-label"] * scheme.reduce_zero
        # A config's bare `.png` would leave out the masks that were saved as something else.
        if source.suffix and not (
            source.role and re.fullmatch(r"\.\w+", source.suffix) and source.images != source.path
        ):
            words += ["--suffix", source.suffix]
        words += ["--images", source.images] if source.images else []
    words += ["--raw-ids"] * scheme.raw_ids
    return Torchmend("labels", *words, *more)


def repair_help(survey: Survey, folder: str) -> tuple[Help, ...]:
    """`folder` is a name for the copies that is still free."""
    if not (found := recipe(survey)):
        return ()
    if found.certain:
        text = Text("write corrected copies ({change}), and train on those", change=found.recode.described())
    elif found.recode.other is not None:
        text = Text(
            "if the originals are lost, write copies in which these pixels are ignored; wrong values that "
            "fall among the classes stay"
        )
    elif found.recode:
        text = Text("write corrected copies, once you have compared this mapping with your order of classes")
    else:
        return ()
    return (Help(text, command(survey.source, *found.recode.options(), "--repair", folder)),)


def remarks(survey: Survey) -> Iterator[Text]:
    if is_two_tone(survey) and 2 * survey.mostly_bright > survey.files:
        yield Text(
            "most masks in `{path}` are mostly white; if black marks the objects, repair them with "
            "`--threshold 128 --invert`",
            path=survey.source.path,
        )
