"""Asks the causes for changes, and tries them on a draft, until none is left to make."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from torchmend.model.edits import Change, Situation
from torchmend.model.errors import InputError
from torchmend.model.text import Text
from torchmend.remedies.draft import Draft

_MOST_ROUNDS = 25


class Settled(NamedTuple):
    """`made` is placed in the files as they are saved. The rest is about the draft."""

    made: list[Change]
    withheld: list[Change]
    by_hand: list[Change]
    left: Situation


def settle(
    draft: Draft, look: Callable[[], Situation], offer: Callable[[Situation], list[Change]], *, unsafe: bool
) -> Settled:
    """`look` reads and judges the draft as it stands. `offer` gives a change for each place at fault."""
    made: list[Change] = []
    for _ in range(_MOST_ROUNDS):
        situation = look()
        offered = [
            change if draft.text(change.location.path) is not None else replace(change, splices=())
            for change in offer(situation)
            if not situation.source.silences.covers(change.cause, change.location)
        ]
        wanted = [one for one in offered if one.splices and (unsafe or not one.risk)]
        if not wanted:
            withheld = [one for one in offered if one.splices]
            return Settled(made, withheld, [one for one in offered if not one.splices], situation)
        saved_at = {one.location: draft.on_disk(one.location) for one in wanted}
        made += [replace(one, location=saved_at[one.location]) for one in draft.make(wanted)]
    raise InputError(
        Text(
            "the fix for `{cause}` at {place} does not settle, which is a fault in torchmend; "
            "nothing was changed",
            cause=made[-1].cause,
            place=made[-1].location,
        )
    )
