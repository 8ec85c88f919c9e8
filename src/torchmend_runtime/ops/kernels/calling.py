"""What makes a Python function behave as a compiled one. From torchmend (MIT licence)."""

import functools
from typing import Any, Callable, List, Sequence, TypeVar, cast

import torch
from torch import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

CHUNK = 1 << 22  # elements in a temporary that would otherwise grow with the square of the input


def _owned(result: Any) -> Any:
    """Autograd forbids changing in place a view that a `Function` returned, and callers do change results."""
    if isinstance(result, (list, tuple)):
        return type(result)(map(_owned, result))
    if not isinstance(result, Tensor):
        return result
    result = result.contiguous()
    return result if result._base is None else result.clone()


def kernel(function: Function) -> Function:
    """Hides `function` from autograd and autocast, and gives its results their own contiguous memory."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with torch.no_grad():
            if not (hasattr(torch, "is_autocast_enabled") and torch.is_autocast_enabled()):
                return _owned(function(*args, **kwargs))
            is_new = hasattr(torch, "autocast")
            with torch.autocast("cuda", enabled=False) if is_new else torch.cuda.amp.autocast(False):
                return _owned(function(*args, **kwargs))

    return cast(Function, call)


def gradients(function: Callable[..., Tensor], inputs: Sequence[Tensor], grad_output: Tensor) -> List[Tensor]:
    """Runs `function` again to differentiate it, as a backward kernel is given no graph."""
    with torch.enable_grad():
        leaves = [one.detach().requires_grad_() for one in inputs]
        output = function(*leaves)
        return list(torch.autograd.grad(output, leaves, grad_output.detach().reshape(output.shape)))


def unavailable(module: str, name: str) -> Callable[..., Any]:
    """A function that can be imported and wrapped, and refuses to be called."""

    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(
            f"{module}.{name} has no portable stand-in; "
            "to use it, remove the files that `torchmend fix --portable` wrote, and build the extension"
        )

    refuse.__name__ = name
    return refuse


def squared_distances(some: Tensor, others: Tensor) -> Tensor:
    """(M, D) and (N, D) give (M, N). A matrix product would be faster, but cancels for near points."""
    columns = others.t().contiguous()
    total = (some[:, :1] - columns[0]).pow_(2)
    for axis in range(1, len(columns)):
        total += (some[:, axis : axis + 1] - columns[axis]).pow_(2)
    return total


def row_chunks(rows: int, columns: int) -> List[slice]:
    step = max(1, CHUNK // max(1, columns))
    return [slice(start, start + step) for start in range(0, rows, step)]
