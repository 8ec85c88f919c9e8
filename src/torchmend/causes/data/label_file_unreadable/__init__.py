"""A label file, or its image, is damaged or missing."""

from torchmend.causes.cause import Cause, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.remedies import Torchmend
from torchmend.model.text import Text

CAUSE = Cause(
    id="label-file-unreadable",
    title=Text("a label file is missing or cannot be read"),
    why=Text(
        "an interrupted copy, a broken link or a wrong suffix goes unnoticed until the loader reaches that "
        "sample, which may be hours into a run"
    ),
    seen=(),
    fix=(Help(Text("copy or export these files again, or take their samples out of the data set")),),
    check=Check(Text("to check, read every label once"), Torchmend("labels", "PATH", "--classes", "N")),
    wrong_fix=Text("`LOAD_TRUNCATED_IMAGES` hides the error, and the lost part of a mask becomes class 0"),
    safety=Safety.RESULTS,
    look_alikes=("mask-format-mismatch",),
    sources=("PIL/ImageFile.py",),
)
