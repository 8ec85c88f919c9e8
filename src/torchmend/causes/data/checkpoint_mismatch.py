"""A checkpoint's keys or shapes do not fit the model."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

DOES_NOT_FIT = Sign(
    Role.FAULT,
    r"error\(s\) in loading state_dict",
    r"missing key\(s\) in state_dict",
    r"unexpected key\(s\) in state_dict",
    r"copying a param (?:with shape|of) torch\.size",
    r"while copying the parameter named",
    r"keyerror: (?:unexpected key|missing keys)",
    r"loaded state dict (?:contains a parameter group that doesnt match"
    r"|has a different number of parameter groups)",
    r"trying to set a tensor of shape torch\.size",
    # Libraries report a replaced head in these words, and go on.
    unless=r"do not match exactly|newly initialized|unexpected key in source",
)
PREFIXED = r"key\(s\) in state_dict: (module|_orig_mod)\."


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if not (hit.says("error|key|copying the") or hit.traceback or hit.near("error")):
        lead.doubt(Level.LIKELY)


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    for hit in case.hits(DOES_NOT_FIT):
        if prefix := hit.value_after("unexpected " + PREFIXED):
            yield Help(
                Text(
                    "the file was saved from a wrapped model, so remove `{prefix}.` from the start of each "
                    "key",
                    prefix=prefix,
                )
            )
            return
    if lead.hit and lead.hit.value_after("missing " + PREFIXED):
        yield Help(Text("load the weights before wrapping the model in `DataParallel` or `torch.compile`"))


CAUSE = Cause(
    id="checkpoint-mismatch",
    title=Text("the checkpoint does not fit the model"),
    why=Text(
        "it was saved from another configuration or number of classes, or from a model wrapped in "
        "`DataParallel`, which puts `module.` before every key"
    ),
    seen=(
        "RuntimeError: Error(s) in loading state_dict for Net:\n\tUnexpected key(s) in state_dict: "
        '"module.fc.weight".',
    ),
    fix=(
        Help(
            Text(
                "build the model with the configuration that the checkpoint was trained with; to change the "
                "classes, drop the last layer's keys"
            )
        ),
    ),
    wrong_fix=Text("`strict=False` silences the error, and leaves the unmatched layers random"),
    check=Check(
        Text("to check, compare the keys and shapes of the checkpoint with those of `model.state_dict()`")
    ),
    safety=Safety.RESULTS,
    look_alikes=("shape-mismatch", "checkpoint-device-missing"),
    explains=("shape-mismatch",),
    sources=("torch/nn/modules/module.py", "torch/optim/optimizer.py"),
    signs={DOES_NOT_FIT: Level.SURE},
    weigh=weigh,
    advise=advise,
)
