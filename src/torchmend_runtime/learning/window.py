"""The first steps of a job, and the moments in them at which the checks are called.

The window stays open while a check has a doubt that a few more steps would settle. Once it has closed, only
the listeners of `every_step` remain, and they read no tensor.
"""

import atexit
import weakref
from typing import Any, Callable, Dict, List

from .. import alive, stepping
from . import listening, places, readings
from .listening import Listener, contained, quietly

PATIENCE = 20  # further steps for a doubt
_MOST_OPTIMIZERS = 4  # that are sampled; some jobs have one for each parameter

before_pass: List[Listener] = []  # each gets the `Pass`
after_pass: List[Listener] = []
before_step: List[Listener] = []  # each gets the `Track`
after_step: List[Listener] = []
every_step: List[Listener] = []
doubts: List[Callable[[], bool]] = []
summing_up: List[Callable[[bool], None]] = []  # each is told whether the job has come to its own end
closing: List[Callable[[], None]] = []


class State:
    is_open = False
    length = steps = passes = 0
    passes_in_step = 0  # since the last step, whether that was made or skipped


class Track:
    """What is known of one optimiser."""

    def __init__(self, optimizer: Any) -> None:
        key = id(optimizer)
        self.optimizer: Any = weakref.ref(optimizer, lambda _: tracks.pop(key, None))
        self.made_at = places.here() if State.is_open else places.Place()
        self.is_sampled = len(tracks) < _MOST_OPTIMIZERS
        self.steps = 0
        self._notes: Dict[type, Any] = {}

    def notes(self, kind: Any) -> Any:
        """A check's own record of this optimiser."""
        if kind not in self._notes:
            self._notes[kind] = kind()
        return self._notes[kind]

    @property
    def groups(self) -> List[Dict[str, Any]]:
        return list(getattr(self.optimizer(), "param_groups", ()))

    @property
    def parameters(self) -> List[Any]:
        return [one for group in self.groups for one in group["params"] if one.requires_grad and one.is_leaf]

    @property
    def rates(self) -> List[float]:
        """A rate that is a tensor may lie on a GPU, and is not read."""
        return [group["lr"] for group in self.groups if isinstance(group.get("lr"), (int, float))]


tracks: Dict[int, Track] = {}  # by the optimiser's id
_turns = stepping.Turns()


def is_open() -> bool:
    return State.is_open


def tell(listeners: List[Listener], *args: Any) -> None:
    for listener in listeners:
        contained(listener, *args)


def _meet(optimizer: Any) -> None:
    if id(optimizer) not in tracks:
        tracks[id(optimizer)] = Track(optimizer)


def _before_step(optimizer: Any) -> None:
    if State.is_open and id(optimizer) in tracks:
        quietly(tell, before_step, tracks[id(optimizer)])


def _after_step(optimizer: Any) -> None:
    track = tracks.get(id(optimizer))
    if track is not None:
        track.steps += 1
        State.steps += _turns.begins_a_step(optimizer)
        State.passes_in_step = 0
        if State.is_open:
            quietly(tell, after_step, track)
        tell(every_step, track)


def has_doubts() -> bool:
    return any(map(contained, doubts))


def sum_up(has_ended: bool = False) -> None:
    """Reports what can be said by now."""
    readings.deliver()
    tell(summing_up, has_ended)


def close() -> None:
    sum_up()
    State.is_open = False
    tell(closing)


def open_for(steps: int) -> None:
    State.is_open, State.length = True, steps
    alive.install()
    alive.on_optimizer.append(_meet)
    stepping.install()
    stepping.before.append(_before_step)
    stepping.after.append(_after_step)
    for function in (_before_step, _after_step):
        listening.keep_from_dynamo(function)
    atexit.register(quietly, sum_up, True)
