"""Lets a Python function stand in for one of torch's native ones.

Replacing those, and not the functions of `torch.nn.functional`, also covers a name that was imported earlier,
and leaves TorchScript the source that it compiles.
"""

import sys
from typing import Any, List

import torch

_known_to_script: List[Any] = []  # TorchScript knows a function by its id, so none of these may be freed


def make_scriptable(replacement: Any, name: str) -> None:
    script: Any = sys.modules.get("torch.jit._builtins", torch.jit)
    script._register_builtin(replacement, "aten::" + name)
    _known_to_script.append(replacement)
