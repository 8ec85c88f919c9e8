"""A class never occurs in the labels."""

from torchmend.causes.cause import Cause, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.remedies import Torchmend
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

# Accuracy is NaN for a class with no pixels. Among many classes, one that a small validation set lacks is
# normal, so only a perfect first class with no other beside it counts.
ONLY_BACKGROUND = Sign(
    Role.WARNING,
    r"\|acc\|[-+|]{0,200}[^|]{1,40}\|(?:100|9[89])\.\d+\|(?:100|9[89])\.\d+\|\|?[^|]{1,40}\|(?:nan"
    r"|0\.0+)\|nan\|(?!\|)",
)
SAID = Sign(
    Role.COMPLAINT,
    *("iou", "acc", "dice"),
    line=(
        r"^(?=.*(?:background|背景|255|类))(?=.*(?:100|255)).*\b(?:iou|acc|dice)\W{0,3}(?:is |of |为|是"
        r"|一直是)?nan\b"
    ),
)

CAUSE = Cause(
    id="class-never-labelled",
    title=Text("a class never occurs in the labels"),
    why=Text(
        "in masks of 0 and 255 the foreground is the ignore value, so training runs, the loss falls, and "
        "the model learns only the background"
    ),
    seen=("| Class | IoU | Acc |\n| background | 100.0 | 100.0 |\n| crack | nan | nan |",),
    fix=(Help(Text("map the foreground to 1 in the masks")),),
    check=Check(Text("to check, read every label once"), Torchmend("labels", "PATH", "--classes", "N")),
    safety=Safety.RESULTS,
    look_alikes=("label-out-of-range",),
    sources=("torch/nn/modules/loss.py",),
    signs={ONLY_BACKGROUND: Level.TELLING, SAID: Level.LIKELY},
)
