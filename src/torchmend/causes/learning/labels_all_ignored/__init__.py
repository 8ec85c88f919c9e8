"""Every label has the value that the loss ignores."""

from torchmend.causes.cause import Cause, Safety
from torchmend.causes.learning._common import WATCH
from torchmend.model.findings import Help
from torchmend.model.text import Text

CAUSE = Cause(
    id="labels-all-ignored",
    title=Text("every label is ignored, so the loss teaches nothing"),
    why=Text(
        "a loss leaves out the labels that equal its `ignore_index`; a mask that covers too much, as when "
        "the answer is cut off or its marker is not found, leaves none, and the loss is NaN or 0"
    ),
    seen=(),
    fix=(
        Help(
            Text(
                "print the labels of one batch, and correct the code that masks them; for a language model, "
                "check that `max_length` leaves room for the answer and that the response template is found"
            )
        ),
        Help(Text("check that `ignore_index` is not one of your classes")),
    ),
    check=WATCH,
    safety=Safety.RESULTS,
    look_alikes=("non-finite-values",),
    sources=("aten/src/ATen/native/LossNLL.cpp",),
)
