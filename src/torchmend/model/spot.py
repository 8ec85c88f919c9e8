"""A stretch of a repository's file. Offsets count characters in its text with plain line feeds."""

from typing import NamedTuple

from torchmend.model.findings import Location


class Spot(NamedTuple):
    location: Location
    start: int
    end: int
    line: str  # the text of the line where it starts
