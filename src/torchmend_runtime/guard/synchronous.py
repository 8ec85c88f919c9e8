"""Waits for the GPU after each call. CUDA_LAUNCH_BLOCKING cannot be set, or unset, once CUDA has started."""

import contextlib
import functools
from typing import Any, Iterator

import torch

from .. import recording
from .patches import Patches


def _wait() -> None:
    if recording.cuda_started() and not recording.is_recording():
        torch.cuda.synchronize()


def _after_each_function() -> Any:
    class Waiting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = func(*args, **(kwargs or {}))
            _wait()
            return result

    return Waiting()


def _waiting(call: Any) -> Any:
    @functools.wraps(call)
    def waiting(*args: Any, **kwargs: Any) -> Any:
        result = call(*args, **kwargs)
        _wait()
        return result

    return waiting


@contextlib.contextmanager
def launches(patches: Patches) -> Iterator[None]:
    """Waits after each torch function, or before torch 1.13 after each module and each backward pass."""
    with contextlib.ExitStack() as stack:
        if tuple(map(int, torch.__version__.split(".")[:2])) >= (1, 13):
            stack.enter_context(_after_each_function())
        else:
            patches.replace(torch.nn.Module, "__call__", _waiting(torch.nn.Module.__call__))
            patches.replace(torch.autograd, "backward", _waiting(torch.autograd.backward))
        yield
    _wait()
