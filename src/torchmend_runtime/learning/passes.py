"""Hears each backward pass, and fetches what the checks have asked for as a step's first one begins."""

from typing import Any, Dict, List, Optional, Sequence

import torch

from .. import alive
from ..recording import is_compiling
from . import graphs, listening, places, readings, window
from .listening import quietly
from .window import State

_PASSES_A_STEP = 50  # on average, beyond which the window closes with fewer steps
around_engine: List[Any] = []  # each is told as the engine starts, and as it ends


class Pass:
    """A backward pass that fills gradients. Its graph is known only until the pass begins."""

    def __init__(self, roots: Sequence[Any], is_nested: bool) -> None:
        self.roots = [root for root in roots if isinstance(root, torch.Tensor)]
        self.nodes = graphs.nodes_below(root.grad_fn for root in self.roots)
        self._by_kind: Dict[str, List[Any]] = {}
        for node in self.nodes:
            self._by_kind.setdefault(graphs.kind(node), []).append(node)
        self.leaves = graphs.leaves(self.of_kind("AccumulateGrad"))
        self.is_nested = is_nested  # as under a reentrant checkpoint
        self.is_first = not is_nested and not State.passes_in_step
        self.is_compiled = any("Compiled" in kind for kind in self._by_kind)
        self.place = places.here()

    def of_kind(self, kind: str) -> List[Any]:
        return self._by_kind.get(kind, [])

    def let_go(self) -> None:
        self.roots, self.nodes, self.leaves, self._by_kind = [], [], [], {}

    def of_the_loss(self) -> List[Any]:
        return graphs.nodes_below((root.grad_fn for root in self.roots), past_layers=False)


def _is_time_to_close() -> bool:
    steps = State.steps if alive.optimizers else State.passes
    if State.passes > _PASSES_A_STEP * State.length:
        return True
    return steps >= State.length and (steps >= State.length + window.PATIENCE or not window.has_doubts())


def _begin(roots: Sequence[Any], is_nested: bool) -> Pass:
    begun = Pass(roots, is_nested)
    if not is_nested:
        State.passes += 1
        State.passes_in_step += bool(alive.optimizers)
    window.tell(window.before_pass, begun)
    if begun.is_first or not (is_nested or readings.would_wait()):
        readings.deliver()
        if _is_time_to_close():
            window.close()
    begun.let_go()
    return begun


class _Engine:
    def __init__(self, engine: Any) -> None:
        self._engine, self._depth = engine, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or not State.is_open:
            return self._engine.run_backward(*args, **kwargs)
        begun: Optional[Pass] = None
        if kwargs.get("accumulate_grad", len(args) < 5):  # and it is not `autograd.grad`
            begun = quietly(_begin, args[0] if args else kwargs["tensors"], self._depth > 0)
        if not self._depth:
            quietly(window.tell, around_engine, True)
        self._depth += 1
        try:
            return self._engine.run_backward(*args, **kwargs)
        finally:
            self._depth -= 1
            if begun and not begun.is_nested:
                quietly(window.tell, window.after_pass, begun)
            if not self._depth:
                quietly(window.tell, around_engine, False)


def install() -> None:
    home: Any = torch.autograd.Variable
    original = home._execution_engine
    ours = home._execution_engine = _Engine(original)

    def leave() -> None:
        if home._execution_engine is ours:
            home._execution_engine = original

    window.closing.append(leave)
    listening.keep_from_dynamo(_Engine.run_backward)
