"""Turns a change that a library's file lists, and a place in the source, into a mention."""

from torchmend.knowledge.libraries.schema import Change
from torchmend.model.source import Mend, Mention
from torchmend.model.spot import Spot


def mention_of(change: Change, spot: Spot, mend: Mend | None, name: str = "") -> Mention:
    known = change.span, change.back_in, change.certainty, change.edit
    return Mention(change.package, change.api, name or change.api, *known, spot, mend)
