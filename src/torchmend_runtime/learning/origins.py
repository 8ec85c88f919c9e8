"""Finds the line and the module that made a node of the graph.

To record that for every node is slow. So it is done for one more forward pass once a node is asked about, by
anomaly mode, which is off whenever the engine runs. The same node is then looked for in the new graph.
"""

import re
from typing import Any, Callable, List, Optional, Tuple

import torch

from . import graphs, passes, window
from .listening import contained
from .models import Models
from .places import Call, Place

_FRAME = re.compile(r'File "(.+)", line (\d+), in (.+)')
_TRIES = 8  # passes
_next_number = getattr(torch.autograd, "_get_sequence_nr", None)  # from torch 2.1
_asked: List["Origin"] = []
_calls: List[
    Tuple[int, Optional[Any]]
] = []  # the next node's number as a module begins, or with None as it ends
_hooks: List[Any] = []


class _State:
    is_recording = False


class Origin:
    """Until it is found, its place is that of the backward pass."""

    def __init__(self, node: Any, begun: passes.Pass) -> None:
        self.kind, self.place = graphs.kind(node), begun.place
        self.module: Optional[str] = None
        self.is_exact = False
        self._position = begun.of_kind(self.kind).index(node)
        self._tries = 0 if begun.is_compiled else _TRIES
        self._report: Optional[Callable[[bool], None]] = None

    def seek(self) -> None:
        if self._tries and self not in _asked:
            _asked.append(self)

    def then(self, report: Callable[[bool], None]) -> None:
        """Calls `report` when the search is over, and meanwhile at a summing up, with False."""
        self._report = report
        self.seek()
        if self not in _asked:
            report(True)

    def look_in(self, begun: passes.Pass) -> None:
        self._tries -= 1
        same = begun.of_kind(self.kind)[self._position :]
        recorded = same[0].metadata.get("traceback_") if same else None
        if recorded and begun.place.users == self.place.users:
            found = _FRAME.findall("".join(recorded))
            self.place = Place([Call(path, int(line), function) for path, line, function in found])
            self.module, self.is_exact, self._tries = _module_of(same[0]), True, 0
        if not self._tries:
            _asked.remove(self)
            self.report(True)

    def report(self, is_final: bool) -> None:
        if self._report:
            contained(self._report, is_final)


def _module_of(node: Any) -> Optional[str]:
    running: List[Any] = []
    for number, module in _calls:
        if number > node._sequence_nr():
            break
        running = running[:-1] if module is None else [*running, module]
    return Models().name(running[-1]) if running else None


def _record(is_wanted: bool) -> None:
    library: Any = torch
    if is_wanted and not library.is_anomaly_enabled():
        library.set_anomaly_enabled(True)
        _State.is_recording = True
    elif not is_wanted and _State.is_recording:
        library.set_anomaly_enabled(False)
        _State.is_recording = False
    if is_wanted and _next_number and not _hooks:
        home = library.nn.modules.module
        _hooks.append(
            home.register_module_forward_pre_hook(lambda one, _: _calls.append((_next_number(), one)))
        )
        _hooks.append(home.register_module_forward_hook(lambda *_: _calls.append((_next_number(), None))))
    while _hooks and not is_wanted:
        _hooks.pop().remove()


def _before_pass(begun: passes.Pass) -> None:
    if not begun.is_nested:
        for origin in _asked[:]:
            origin.look_in(begun)
        del _calls[:]


def _sum_up(_: bool) -> None:
    for origin in _asked:
        origin.report(False)


def are_sought() -> bool:
    return bool(_asked)


def install() -> None:
    window.before_pass.append(_before_pass)
    passes.around_engine.append(lambda begins: _record(bool(_asked) and window.is_open() and not begins))
    window.doubts.append(are_sought)
    window.summing_up.append(_sum_up)
