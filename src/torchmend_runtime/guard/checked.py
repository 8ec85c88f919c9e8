"""Puts the checks of `values` in front of torch's kernels."""

import functools
from typing import Any, Callable, Dict, Optional

import torch

from .. import natives
from . import values
from .patches import Patches

Check = Callable[..., Optional[values.Violation]]


def _labels(operator: str) -> Check:
    def check(
        input: Any,
        target: Any,
        weight: Any = None,
        reduction: Any = 1,
        ignore_index: int = -100,
        *_: Any,
        **__: Any,
    ) -> Optional[values.Violation]:
        return values.check_labels(target, values.classes_of(input), ignore_index, operator)

    return check


def _one_hot(tensor: Any, num_classes: int = -1) -> Optional[values.Violation]:
    return values.check_labels(tensor, num_classes, None, "one_hot") if num_classes > 0 else None


def _indices(operator: str) -> Check:
    def check(weight: Any, indices: Any, *_: Any, **__: Any) -> Optional[values.Violation]:
        return values.check_indices(indices, weight.shape[0], operator)

    return check


def _probabilities(input: Any, target: Any, *_: Any, **__: Any) -> Optional[values.Violation]:
    return values.check_probabilities(input) or values.check_probabilities(target, "target")


_NATIVE: Dict[str, Check] = {
    "cross_entropy_loss": _labels("cross_entropy"),
    "nll_loss": _labels("nll_loss"),
    "nll_loss2d": _labels("nll_loss"),
    "nll_loss_nd": _labels("nll_loss"),
    "binary_cross_entropy": _probabilities,
}
_TOP: Dict[str, Check] = {name: _indices(name) for name in ("embedding", "embedding_bag")}


def _is_stand_in(value: Any) -> bool:
    """Whether it is a fake, distributed or otherwise special tensor of torch's own."""
    kind = type(value)
    return kind.__module__.startswith(("torch._subclasses", "torch.distributed", "torch.fx"))


def _checked(native: Any, check: Check, patches: Patches) -> Any:
    @functools.wraps(native)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if patches.active() and not any(map(_is_stand_in, args)):
            try:
                violation = check(*args, **kwargs)
            except Exception as error:  # arguments that torch will refuse in its own words, or vmap's
                if "CUDA error" in str(error):
                    raise
                violation = None
            if violation:
                violation.stop()
        return native(*args, **kwargs)

    return checked


def install(patches: Patches) -> None:
    places = ((torch._C._nn, _NATIVE), (torch, _TOP), (torch.nn.functional, {"one_hot": _one_hot}))
    for owner, checks in places:
        for name, check in checks.items():
            if hasattr(owner, name):
                checked = _checked(getattr(owner, name), check, patches)
                natives.make_scriptable(checked, name)
                patches.replace(owner, name, checked)
