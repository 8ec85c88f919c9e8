"""Imports torchvision only when a stand-in needs it. From torchmend (MIT licence)."""

import importlib
import inspect
from typing import Any


def vision_op(name: str, *parameters: str) -> Any:
    """That function of `torchvision.ops`, if it has those parameters."""
    try:
        vision = importlib.import_module("torchvision")
    except ModuleNotFoundError as error:
        if error.name != "torchvision":
            raise
        message = "No module named 'torchvision'; the portable stand-in for this operator needs it"
        raise ModuleNotFoundError(message, name=error.name) from None
    function = getattr(getattr(vision, "ops", None), name, None)
    if function is None or not all(one in inspect.signature(function).parameters for one in parameters):
        raise ImportError(
            f"the portable stand-in for this operator needs `{name}` of torchvision 0.9 or later"
        )
    return function
