"""Knows 3D deformable convolutions and corner pools by how Python calls them."""

import re
from collections.abc import Callable

from torchmend.evidence.repo.uses import Module, Use

# The 2D extensions use the same two names, with two sizes where this one has three.
_DEFORM_ARGUMENTS = {"deform_conv_forward": 19, "deform_conv_backward": 20}
_DEFORM_TENSORS = ("input", "weight", "bias", "offset")
_POOL_ARGUMENTS = {"forward": 1, "backward": 2}
_POOL_NAME = r"(?i:(top|bottom|left|right)_?(?:corner_?)?pool)"

Declarations = Callable[[], list[str]]  # the text of the native files, which is read only if it is needed


def may_call_one(source: str) -> bool:
    has_pool = "pool" in source.lower() and re.search(_POOL_NAME, source)  # the quick test first
    return bool(has_pool or "deform_conv_forward" in source)


def is_deform3d(call: Use, native: Declarations) -> bool:
    if call.arguments is None or call.name not in _DEFORM_ARGUMENTS:
        return False
    if any(
        name in _DEFORM_TENSORS and name != due
        for name, due in zip(call.arguments, _DEFORM_TENSORS, strict=False)
    ):
        return False
    if any(argument.startswith("*") for argument in call.arguments):
        return any(
            parameters.count(",") + 1 == _DEFORM_ARGUMENTS["deform_conv_forward"]
            for text in native()
            for parameters in re.findall(r"\bdeform_conv_forward\s*\(([^()]*)\)", text)
        )
    return len(call.arguments) == _DEFORM_ARGUMENTS[call.name]


def _pool(module: Module, uses: list[Use]) -> dict[str, str]:
    calls = [use for use in uses if use.name in _POOL_ARGUMENTS]
    if {call.name for call in calls} != set(_POOL_ARGUMENTS) or not all(
        call.takes_only_item and len(call.arguments or ()) == _POOL_ARGUMENTS[call.name] for call in calls
    ):
        return {}
    # All four are called alike, so the direction is in the module's name, or else in its wrapper's.
    words = re.findall(_POOL_NAME, module.parts[-1]) or re.findall(_POOL_NAME, calls[0].owner)
    return {name: f"corner_pools:{words[0].lower()}_pool.{name}" for name in _POOL_ARGUMENTS} if words else {}


def stand_ins_by_calls(module: Module, uses: list[Use], native: Declarations) -> dict[str, str]:
    calls = [use for use in uses if use.name in _DEFORM_ARGUMENTS and use.arguments is not None]
    if not calls:
        return _pool(module, uses)
    is_3d = all(is_deform3d(call, native) for call in calls)
    return {name: f"deform3d:{name}" for name in _DEFORM_ARGUMENTS} if is_3d else {}
