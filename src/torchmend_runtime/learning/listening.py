"""Calls the checks from inside the job, where neither the job nor its modes may notice them."""

import contextlib
import functools
import sys
import threading
from typing import Any, Callable, Optional, Set, Tuple

import torch

from .. import boot, events, natives
from ..recording import is_compiling, is_recording
from .places import Place

Listener = Callable[..., Any]
_C: Any = torch._C
_SWITCHES = [
    getattr(_C, name) for name in ("DisableTorchFunction", "_DisableTorchDispatch") if hasattr(_C, name)
]
_in_functorch = getattr(_C, "_are_functorch_transforms_active", bool)
_broken: Set[str] = set()  # the checks that have failed, by their module
_noticed: Set[Tuple[str, str]] = set()


class _Thread(threading.local):
    is_inside = False


class _Dynamo:
    set_callback: Callable[[Any], Any] = bool  # hands back the one before


_thread = _Thread()


def contained(listener: Listener, *args: Any, **kwargs: Any) -> Any:
    """A check that fails is reported, and is not called again."""
    check = getattr(listener, "func", listener).__module__
    if check in _broken:
        return None
    try:
        return listener(*args, **kwargs)
    except Exception as error:
        _broken.add(check)
        if "CUDA" not in str(error):  # the job meets that one itself
            events.emit("watch-failed", events.stack_of(error), check=check.split(".")[-1], error=repr(error))
        return None


def quietly(listener: Listener, *args: Any, **kwargs: Any) -> Any:
    """Its tensors pass by every mode and subclass, so it must compute only on what `readings.plain` gives."""
    if _thread.is_inside:
        return None
    before = _Dynamo.set_callback(None)
    try:
        if is_recording() or _in_functorch():
            return None
        _thread.is_inside = True
        with contextlib.ExitStack() as stack:
            for switch in _SWITCHES:
                stack.enter_context(switch())
            return contained(listener, *args, **kwargs)
    finally:
        _thread.is_inside = False
        _Dynamo.set_callback(before)


def hear(
    owner: Any,
    name: str,
    wanted: Callable[[], bool],
    before: Optional[Listener] = None,
    after: Optional[Listener] = None,
) -> Any:
    """`before` gets the arguments of each call, and `after` its result and then those.

    The wrapper stays for good, since libraries keep tables of the functions that they find in torch.
    """
    original = getattr(owner, name)

    @functools.wraps(original)
    def heard(*args: Any, **kwargs: Any) -> Any:
        if is_compiling() or not wanted():
            return original(*args, **kwargs)
        if before:
            quietly(before, *args, **kwargs)
        result = original(*args, **kwargs)
        if after:
            quietly(after, result, *args, **kwargs)
        return result

    setattr(owner, name, heard)
    keep_from_dynamo(heard)
    return heard


def hear_native(
    owner: Any,
    name: str,
    wanted: Callable[[], bool],
    before: Optional[Listener] = None,
    after: Optional[Listener] = None,
) -> None:
    if hasattr(owner, name):
        heard = hear(owner, name, wanted, before, after)
        heard.__module__, heard.__qualname__ = getattr(owner, "__name__", "torch"), name  # for pickle
        natives.make_scriptable(heard, name)


def always() -> bool:
    return True


_entries: Set[Any] = {quietly.__code__}  # the code through which the job reaches the checks


def keep_from_dynamo(function: Any) -> None:
    """After a graph break, `torch.compile` would compile this frame and all below it."""
    _entries.add(function.__code__)


def _tell_dynamo() -> None:
    with contextlib.suppress(Exception):  # all of it is private, and the checks only get slower without it
        frames = sys.modules["torch._dynamo.eval_frame"]
        for code in _entries:
            frames.skip_code(code)
        _Dynamo.set_callback = _C._dynamo.eval_frame.set_eval_frame


def await_dynamo() -> None:
    boot.after_import("torch._dynamo", _tell_dynamo)


def is_noticed(cause: str, form: str) -> bool:
    return (cause, form) in _noticed


def notice(cause: str, form: str, place: Place, is_final: bool = True, **values: Any) -> None:
    """Reports a fault, once for each of its forms. A report that is not final gives way to the next."""
    if not is_noticed(cause, form):
        if is_final:
            _noticed.add((cause, form))
        events.emit("noticed", place.frames(), cause=cause, form=form, **values)
