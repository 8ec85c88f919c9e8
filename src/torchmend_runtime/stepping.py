"""Tells listeners of each optimiser's step, in every release of torch."""

import functools
import sys
from typing import Any, Callable, List, Set

from .recording import is_compiling

before: List[Callable[[Any], None]] = []  # each hears the optimiser
after: List[Callable[[Any], None]] = []
_begun: Set[int] = set()  # A subclass whose `step` calls its parent's ends twice, and that is one step.


def _begin(optimizer: Any, *_: Any) -> None:
    if not is_compiling():
        _begun.add(id(optimizer))
        for listener in before:
            listener(optimizer)


def _end(optimizer: Any, *_: Any) -> None:
    if not is_compiling() and id(optimizer) in _begun:
        _begun.remove(id(optimizer))
        for listener in after:
            listener(optimizer)


def _wrap_each_class(base: Any) -> None:
    construct = base.__init__

    @functools.wraps(construct)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        inner = type(self).step
        if not getattr(inner, "_torchmend", False):

            @functools.wraps(inner)
            def step(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
                _begin(optimizer)
                result = inner(optimizer, *args, **kwargs)
                _end(optimizer)
                return result

            step._torchmend = True  # type: ignore[attr-defined]
            type(self).step = step

    base.__init__ = __init__


@functools.lru_cache(maxsize=None)
def install() -> None:
    home: Any = sys.modules["torch.optim.optimizer"]
    if hasattr(home, "register_optimizer_step_post_hook"):  # from torch 2.0
        home.register_optimizer_step_pre_hook(_begin)
        home.register_optimizer_step_post_hook(_end)
    else:
        _wrap_each_class(home.Optimizer)


class Turns:
    """Optimisers that take turns, as in a GAN, or that wrap one another, make one step between them."""

    def __init__(self) -> None:
        self._stepped: Set[int] = set()

    def begins_a_step(self, optimizer: Any) -> bool:
        if self._stepped and id(optimizer) not in self._stepped:
            self._stepped.add(id(optimizer))
            return False
        self._stepped = {id(optimizer)}
        return True
