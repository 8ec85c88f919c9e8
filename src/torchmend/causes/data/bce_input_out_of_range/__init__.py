"""The input or the target of binary cross-entropy is outside 0 to 1."""

from collections.abc import Iterator

from torchmend.causes import symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

OUTSIDE = Sign(
    Role.FAULT,
    r"input_val >= zero && input_val <= one",
    r"target_val >= zero && target_val <= one",
    r"input >= 0\. && input <= 1\.",
    r"x >= 0\. && x <= 1\.",
    r"all elements of (?:input|target) should be between 0 and 1",
    r"input value should be between 0~1",
)


NEGATIVE_LOSS = Sign(
    Role.COMPLAINT,
    *("negative", "负数", "负值", "为负"),
    line=r"loss\b.{0,30}\b(?:is|becomes?|goes|comes? out|turns?|gets?) negative|(?:loss|损失).{0,10}负",
)
SCALE_TARGETS = Help(Text("scale the targets to lie between 0 and 1; divide a mask of 0 and 255 by 255"))
DIVERGED = Text("NaN fails the same test, so if the input comes from a sigmoid, the training has diverged")


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is NEGATIVE_LOSS:
        lead.cite(Text("cross-entropy is negative only for targets outside 0 to 1"), hit)
    elif hit.sign is not OUTSIDE:
        if case.under(hit, r"binary_cross_entropy(?!_with)|bce(?!with)", 3):
            lead.add(
                Clue.DECISIVE, Text("the error surfaces in binary cross-entropy"), case.traceback(hit) or hit
            )
    elif hit.says("target"):
        lead.message = Text("a target of binary cross-entropy is outside 0 to 1")
    else:
        lead.notes.append(DIVERGED)


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    if lead.hit and (lead.hit.says("target") or lead.hit.sign is NEGATIVE_LOSS):
        yield SCALE_TARGETS


CAUSE = Cause(
    id="bce-input-out-of-range",
    title=Text("binary cross-entropy got a value outside 0 to 1"),
    why=Text("`BCELoss` takes probabilities, and it got raw scores, NaN, or a mask that goes up to 255"),
    seen=(
        "Loss.cu:94: operator(): block: [0,0,0], thread: [7,0,0] Assertion `input_val >= zero && input_val "
        "<= one` failed.",
        "RuntimeError: all elements of input should be between 0 and 1",
    ),
    fix=(Help(Text("give the raw scores to `BCEWithLogitsLoss`, with no sigmoid before it")),),
    wrong_fix=Text("clamping hides NaN only until the next step"),
    check=Check(Text("to check, print `min()`, `max()` and `isnan().any()` of the input and the target")),
    safety=Safety.RESULTS,
    look_alikes=("non-finite-values", "label-out-of-range"),
    sources=("aten/src/ATen/native/cuda/Loss.cu", "aten/src/ATen/native/Loss.cpp"),
    signs={
        **dict.fromkeys(symptoms.AFTER_AN_ASSERT, Level.NONE),
        OUTSIDE: Level.SURE,
        NEGATIVE_LOSS: Level.USUAL,
        symptoms.DEVICE_ASSERT: Level.RARE,
    },
    weigh=weigh,
    advise=advise,
)
