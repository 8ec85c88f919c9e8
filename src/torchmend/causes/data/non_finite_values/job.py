"""Where a job's values stopped being finite, and a rehearsed job that samples from such values."""

import re

from torchmend.causes.data.non_finite_values import CAUSE
from torchmend.causes.in_job import Gpus, Said, Values, tally
from torchmend.model.findings import Help
from torchmend.model.text import Text

_CURES = {
    r"log(2|10|1_?p|it)?|xlogy": Text(
        "keep its argument above zero, as with `x.clamp_min(1e-8)`; for probabilities, use `log_softmax` or "
        "a loss that takes logits"
    ),
    r"r?sqrt|pow|std|var": Text(
        "keep the value under the root above zero, as with `(x + 1e-8).sqrt()` or `x.clamp_min(1e-8)`"
    ),
    r"div|reciprocal": Text("keep the divisor away from zero, as with `x / y.clamp_min(1e-8)`"),
    r"a(cos|sin|tan)h?": Text(
        "keep its argument inside the open range, as with `x.clamp(-1 + 1e-6, 1 - 1e-6)`"
    ),
    r"expm?1?": Text("limit its argument with `clamp`, or use `logsumexp`, `softmax` or `softplus`"),
    r"(log_|safe_)?softmax": Text(
        "leave at least one position of each row unmasked, or mask with a large finite number"
    ),
}
_BEFORE_ANY_UPDATE = Text(
    "no update had been made yet, so check the scale of the inputs, and that every weight is initialised or "
    "loaded, above all after `to_empty`"
)
_WIDER = Text("float16 ends at 65504, so use bfloat16, or compute this part in float32")


def described(values: Values, gpus: Gpus) -> Said:
    return Said(Text("the probabilities to sample from are NaN, infinite or negative"), [tally(values)])


def _headline(form: str, operator: str, what: str) -> str:
    if form == "forward":
        return Text("`{operator}` is the first operator to give {what}", operator=operator, what=what)
    if form == "backward":
        return Text("the gradient of `{operator}` is the first value that is not finite", operator=operator)
    if form == "input":
        return Text(
            "`{operator}` is handed {what}, from the data or from code without gradients",
            operator=operator,
            what=what,
        )
    return CAUSE.title


def _steps(values: Values, operator: str) -> list[Help]:
    form, is_narrow = values["form"], values.get("dtype") == "float16"
    if form == "input" and is_narrow and not values["is_nan"]:
        return [
            Help(
                Text(
                    "scale the inputs down, or use bfloat16: autocast makes an infinity of any value above "
                    "65504"
                )
            )
        ]
    if form == "input":
        return [
            Help(
                Text(
                    "test each batch with `torch.isfinite(x).all()`; look for missing values, and for a "
                    "division by a spread of zero"
                )
            )
        ]
    if form == "weights" and is_narrow:
        return [
            Help(
                Text(
                    "keep the trained weights in float32 under `torch.autocast`; in float16, Adam's `eps` "
                    "of 1e-8 is 0"
                )
            )
        ]
    cures = [text for pattern, text in _CURES.items() if re.fullmatch(pattern, operator)]
    usual = [Help(_BEFORE_ANY_UPDATE)] if values["step"] == 1 else list(CAUSE.fix)
    return [*map(Help, [*cures, *[_WIDER] * is_narrow])] or usual


def _outcome(values: Values) -> str:
    if values.get("has_spoilt"):
        return Text("the weights have not been finite since")
    if values.get("is_skipped"):
        return Text("the scaler has skipped the steps since")
    return Text("the loss was not finite in {passes} passes in a row", passes=values["passes"])


def noticed(values: Values) -> Said:
    operator = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", values.get("operator", "")).lower()
    what = {True: "NaN", False: Text("an infinity"), None: Text("NaN or an infinity")}[values.get("is_nan")]
    step, notes = values["step"], []
    if values.get("module"):
        seen = Text("that was in step {step}, in `{module}`", step=step, module=values["module"])
    elif values.get("weight"):
        seen = Text("`{weight}` was not finite when step {step} began", weight=values["weight"], step=step)
    else:
        seen = Text("that was in step {step}", step=step)
    if operator and not values["is_exact"]:
        notes.append(Text("the operator's own line was not found, so this is that of the backward pass"))
    return Said(
        _headline(values["form"], operator, what),
        [seen, _outcome(values)],
        _steps(values, operator),
        notes,
        "likely" if operator else "confirmed",
        {"operator": operator, "step": step} if operator else {"step": step},
        "error" if values.get("has_spoilt") else "warning",
    )
