"""Checks each call into a compiled extension: which GPU is current, and what error it leaves behind."""

import functools
import mmap
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader
from types import BuiltinFunctionType
from typing import Any, Iterable, List, Optional, Set

import torch

from .. import events
from .patches import Patches
from .values import GuardError

_USES_TORCH = (b"_ZN3c10", b"c10.dll")  # among the names that a library imports
_SEARCHED = 8 << 20  # bytes at each end of a library: linkers put those names first, and patchelf last
_TORCH_OWN = {"aten", "prim", "prims", "profiler", "quantized", "c10d", "_c10d_functional", "inductor"}
_warned: Set[str] = set()


def cards_of(arguments: Iterable[Any]) -> List[int]:
    found: Set[int] = set()
    for value in arguments:
        if isinstance(value, (list, tuple)):
            found.update(cards_of(value))
        elif isinstance(value, torch.Tensor) and value.is_cuda:
            found.add(value.get_device())
    return sorted(found)


def settle(card: int) -> None:
    """Raises the GPU's pending error. One from a launch shows only when another launch is checked."""
    torch.empty(1, device=f"cuda:{card}").fill_(0)
    torch.cuda.synchronize(card)


def _call(function: Any, name: str, library: Optional[str], args: Any, kwargs: Any) -> Any:
    cards = cards_of([*args, *kwargs.values()])
    if not cards:
        return function(*args, **kwargs)
    current = torch.cuda.current_device()
    about: Any = {"operator": name, "library": library, "cards": cards, "current": current}
    elsewhere = current not in cards
    if elsewhere and name not in _warned:  # no fault if the extension switches by itself, so it goes ahead
        _warned.add(name)
        events.emit("operator-on-other-card", **about)
    for card in cards:
        settle(card)  # an earlier error is not this operator's
    try:
        result = function(*args, **kwargs)
    except RuntimeError as error:
        if "cuda" in str(error).lower():
            events.emit("operator-failed", error=str(error)[:2000], raised=True, **about)
        raise
    try:
        for card in [*cards, current] if elsewhere else cards:
            settle(card)
    except RuntimeError as error:
        events.emit("operator-failed", error=str(error)[:2000], raised=False, **about)
        where = f", called with tensors on cuda:{cards[0]} while cuda:{current} was current," * elsewhere
        raise GuardError(f"the custom operator {name}{where} left an error behind: {error}") from None
    return result


def _watched(function: Any, name: str, library: str, patches: Patches) -> Any:
    @functools.wraps(function)
    def watched(*args: Any, **kwargs: Any) -> Any:
        return _call(function, name, library, args, kwargs) if patches.active() else function(*args, **kwargs)

    return watched


def _uses_torch(path: str) -> bool:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
            starts = {0, max(0, len(image) - _SEARCHED)}
            return any(image.find(name, at, at + _SEARCHED) >= 0 for at in starts for name in _USES_TORCH)
    except (OSError, ValueError):
        return False


def _watch_module(module: Any, patches: Patches) -> None:
    members = dict(getattr(module, "__dict__", {}))
    path = members.get("__file__")
    if not isinstance(path, str) or not path.endswith(tuple(EXTENSION_SUFFIXES)):
        return
    own = (
        os.path.dirname(torch.__file__) + os.sep,
        os.path.join(os.path.dirname(torch.__path__[0]), "functorch"),
    )
    functions = {name: value for name, value in members.items() if isinstance(value, BuiltinFunctionType)}
    if functions and not path.startswith(own) and _uses_torch(path):
        for name, function in functions.items():
            patches.replace(module, name, _watched(function, f"{module.__name__}.{name}", path, patches))


def _watch_registered(kind: Any, patches: Patches) -> None:
    """Watches the operators that are called through `torch.ops`."""
    call = kind.__call__

    @functools.wraps(call)
    def __call__(*args: Any, **kwargs: Any) -> Any:  # an operator may have an argument called `self`
        if patches.active() and str(args[0]).partition(".")[0] not in _TORCH_OWN:
            return _call(call, f"torch.ops.{args[0]}", None, args, kwargs)
        return call(*args, **kwargs)

    patches.replace(kind, "__call__", __call__)


def install(patches: Patches) -> None:
    for module in list(sys.modules.values()):
        if type(module) is type(sys):  # looking into a lazy module would load it
            _watch_module(module, patches)
    execute = ExtensionFileLoader.exec_module

    def exec_module(self: ExtensionFileLoader, module: Any) -> None:
        execute(self, module)
        _watch_module(module, patches)

    patches.replace(ExtensionFileLoader, "exec_module", exec_module)
    for name in ("OpOverloadPacket", "OpOverload"):  # from torch 1.12
        if hasattr(torch._ops, name):
            _watch_registered(getattr(torch._ops, name), patches)
