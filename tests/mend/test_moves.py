"""Which of two failures is further on."""

import pytest

from torchmend.commands.mend.attempt import Move, move
from torchmend.model.mend import Stop

IMPORT = Stop("ImportError", (("train.py", "<module>", 3), ("net.py", "<module>", 9)), 0)
FORWARD = Stop("ValueError", (("train.py", "<module>", 50), ("train.py", "main", 20)), 0)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (IMPORT, FORWARD),
        (FORWARD, None),
        (IMPORT, IMPORT._replace(places=(("train.py", "<module>", 3), ("net.py", "<module>", 10)))),
        (IMPORT, FORWARD._replace(places=FORWARD.places[1:])),  # in a spawned process
        (FORWARD, FORWARD._replace(places=(FORWARD.places[0], ("train.py", "main", 5)), steps=1)),
    ],
)
def test_a_later_failure_is_a_move_on(earlier, later):
    assert (move(earlier, later), move(later, earlier), move(later, later)) == (Move.ON, Move.BACK, Move.SAME)


def test_another_error_at_one_line_is_neither():
    assert move(FORWARD, FORWARD._replace(error="TypeError")) is Move.ASIDE
