"""`# torchmend: ignore[cause]` comments, and the values of `--silence`."""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches

from torchmend.evidence.repo.texts import File
from torchmend.evidence.repo.walk import Tree, inside
from torchmend.model.errors import InputError
from torchmend.model.findings import Location
from torchmend.model.silences import COMMENT, Silences, causes_of
from torchmend.model.text import Text, shorten


def _in_file(file: File) -> Iterator[tuple[str, Location]]:
    """A comment after code covers its line, and one on a line of its own covers the next."""
    for comment in COMMENT.finditer(file.text) if "torchmend" in file.text else ():
        spot = file.spot(*comment.span())
        line = (spot.location.line or 0) + spot.line.startswith(comment[0][:12])
        place = Location(spot.location.path, None if comment["file"] else line)
        for cause in causes_of(comment):
            yield cause, place


def in_comments(files: Iterable[File]) -> Silences:
    return Silences(frozenset(pair for file in files for pair in _in_file(file)))


def from_options(values: Iterable[str], tree: Tree, causes: Collection[str]) -> Silences:
    """Each value is `CAUSE` or `CAUSE:PATH`. Raises InputError for an unknown cause or path."""
    pairs = set()
    for value in values:
        cause, _, path = value.strip().partition(":")
        if cause not in causes:
            raise InputError(
                Text(
                    "cannot silence `{cause}`: no cause has that id; the nearest: {near}",
                    cause=shorten(cause, 60),
                    near=", ".join(get_close_matches(cause[:60], causes, cutoff=0)),
                )
            )
        pairs.add((cause, Location(str(inside(tree.root, path)) if path else "")))
    return Silences(frozenset(pairs))
