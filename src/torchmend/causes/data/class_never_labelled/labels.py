"""Classes that never occur. Nothing crashes, and the model cannot learn them."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.data import _recipe
from torchmend.causes.data._label_files import Fault, about, files, flawed
from torchmend.causes.data.class_never_labelled import CAUSE
from torchmend.model.findings import Evidence, Finding, Help, Location
from torchmend.model.labels import OUT_OF_RANGE, Flaw, Survey
from torchmend.model.text import Text, few

_LISTED = 100


_UNSEEN = {Flaw.COLOURS, Flaw.NOT_COPIED}  # their classes may well be there


def _hidden(survey: Survey, present: set[int], repair: tuple[Help, ...]) -> Finding | None:
    """Masks of the background and the ignore value alone are normal where other masks use that value too."""
    scheme, group = survey.source.scheme, survey.groups.get(Flaw.HIDDEN)
    if group is None or _recipe.shades(survey)[2:]:
        return None
    has_foreground = bool(present - {0})
    if has_foreground and scheme.classes > 2 and (survey.with_ignored or scheme.reduce_zero):
        return None
    is_error = not has_foreground or (scheme.classes == 2 and not survey.with_ignored)
    notes = [
        Text("such masks do not crash: the loss skips those pixels, and the model learns only the background")
    ]
    if has_foreground:
        notes.append(
            Text(
                "other masks do hold class numbers; if {ignore} is meant to be ignored in these, they "
                "are sound",
                ignore=scheme.ignore,
            )
        )
    elif not survey.source.role:
        notes.append(Text("if your loader divides by 255 or thresholds, say so with `--threshold 128`"))
    return about(
        group,
        CAUSE,
        Text(
            "the foreground is {ignore}, the ignore value, in {files}",
            ignore=scheme.ignore,
            files=files(group.count),
        )
        if is_error
        else Text("only the background and the ignore value occur in {files}", files=files(group.count)),
        severity="error" if is_error else "warning",
        confidence="possible" if not is_error else "likely" if has_foreground else "confirmed",
        notes=notes,
        help=repair or [Help(Text("map the foreground to its class, with `--map OLD=NEW --repair FOLDER`"))],
    )


def _lacking(survey: Survey, present: set[int]) -> list[int]:
    scheme = survey.source.scheme
    if survey.source.kind == "coco" and not scheme.raw_ids and len(survey.categories) + 1 >= scheme.classes:
        return sorted(survey.categories - survey.meant)
    first = int(survey.source.kind == "coco" and 0 not in survey.categories)  # 0 is then the background
    return [
        label for label in range(first, scheme.classes) if label not in present and label != scheme.ignore
    ]


@rule(turn=1)
def lacking_classes(survey: Survey, repair: tuple[Help, ...]) -> Iterator[Finding]:
    source, flaws = survey.source, survey.groups.keys()
    present = {value for value in survey.meant if source.scheme.standing(value) == "class"}
    hidden = _hidden(survey, present, repair) if not (source.scheme.reduce_zero and present) else None
    if hidden:
        yield hidden
    if (hidden and hidden.severity == "error") or flaws & _UNSEEN:
        return
    if not survey.histogram and flaws:
        return
    # Where most files are out of range, a class that seems to lack is there under another number.
    wrong = sum(survey.groups[flaw].count for flaw in flaws & OUT_OF_RANGE if source.kind != "coco")
    if wrong and (2 * wrong > survey.files or _recipe.starts_at_one(survey) or len(present) < 2):
        return
    lacking = _lacking(survey, present)
    learns_nothing = len(present) < 2 if source.kind == "masks" else not survey.histogram
    if not (lacking or not survey.histogram) or not (
        source.whole or (learns_nothing and source.role == "train")
    ):
        return
    is_error = (
        learns_nothing and source.whole and (source.kind != "masks" or source.scheme.ignore not in (0, 1))
    )
    found = few(bin.value for bin in survey.histogram)
    notes = []
    if source.scheme.reduce_zero:
        notes.append(
            Text("`reduce_zero_label` turns 0 into the ignore value, and lowers the other labels by 1")
        )
    yield Finding(
        cause=CAUSE.id,
        severity="error" if is_error else "warning",
        confidence="confirmed",
        message=Text("no object is labelled")
        if not found
        else Text("class {label} never occurs", label=lacking[0])
        if len(lacking) == 1
        else Text("classes {labels} never occur", labels=few(lacking)),
        location=Location(source.path),
        evidence=(Evidence(Text("the labels hold {values}", values=found), source.path),) if found else (),
        notes=tuple(notes),
        details={"values": [str(label) for label in lacking[:_LISTED]], "limit": source.scheme.classes},
        help=(
            Help(
                Text(
                    "compare the number and the order of the classes with the data's; a small set may lack "
                    "some"
                )
            ),
        ),
    )


_FAULTS = {
    Flaw.ERASED: Fault(
        lambda files: Text("the threshold left no foreground in {files}", files=files),
        Text("look at these masks; they may need a lower threshold"),
        severity="warning",
    ),
}


@rule(turn=4)
def in_files(survey: Survey, repair: tuple[Help, ...]) -> Iterator[Finding]:
    return flawed(CAUSE, _FAULTS, survey, repair)
