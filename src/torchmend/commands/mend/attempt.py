"""One remedy that is ready to be tried, and how to tell what came of it."""

from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import NamedTuple

from torchmend.model.mend import State, Stop
from torchmend.model.remedies import Remedy


class Attempt(NamedTuple):
    cause: str
    remedy: Remedy
    text: str
    key: Hashable  # Two attempts with one key do the same.
    carry_out: Callable[[], State]  # from the bench's state; raises RefusedError
    is_a_guess: bool = False  # Another error at the same line may be its own doing.
    is_blind: bool = False  # Nothing says that it bears on the failure, so a better run may be luck.


class Move(Enum):
    SAME = auto()
    BACK = auto()
    ASIDE = auto()  # another error, and nothing to show that it comes later
    ON = auto()


def move(old: Stop | None, new: Stop | None) -> Move:
    """Two stacks are compared where they part: a later line of the same function is further on."""
    if old is None or new is None:
        return Move.ON if old else Move.BACK if new else Move.SAME
    if old.steps != new.steps:
        return Move.ON if new.steps > old.steps else Move.BACK
    if (old.error, old.places) == (new.error, new.places):
        return Move.SAME
    for before, after in zip(old.places, new.places, strict=False):
        if before != after:
            if before[:2] != after[:2]:
                break
            return Move.ON if after > before else Move.BACK
    if (
        old.places
        and new.places
        and old.places[0][:2] != new.places[0][:2]
        and old.is_importing != new.is_importing
    ):  # Another process's stack has nothing in common with this one.
        return Move.ON if old.is_importing else Move.BACK
    return Move.ASIDE
