"""A repository's files as they would be after some changes. Nothing is written."""

import difflib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from torchmend.model.edits import Change, Edit
from torchmend.model.errors import InputError
from torchmend.model.findings import Location
from torchmend.model.source import Splice
from torchmend.model.text import Text
from torchmend.remedies.edits import current_bytes
from torchmend.remedies.preamble import providing
from torchmend.remedies.rewrite import layout_of, rewrite
from torchmend.remedies.syntax import parses


def _collides(splice: Splice, taken: Sequence[Splice]) -> bool:
    """`taken` is sorted. Two insertions at one offset collide, as their order would be arbitrary."""
    at = bisect_left(taken, splice)
    return any(
        other != splice
        and (other.start == splice.start or (other.start < splice.end and splice.start < other.end))
        for other in taken[max(at - 1, 0) : at + 1]
    )


def _spliced(text: str, splices: Iterable[Splice]) -> str:
    parts, position = [], 0
    for splice in sorted(splices):
        parts += [text[position : splice.start], splice.text]
        position = max(position, splice.end)
    return "".join([*parts, text[position:]])


def _provided(text: str, made: Sequence[Splice], needs: Mapping[str, Sequence[int]]) -> str:
    """Adds each needed line ahead of its first and its last use, which are offsets from before `made`."""

    def moved(offset: int) -> int:
        return offset + sum(len(one.text) - (one.end - one.start) for one in made if one.start < offset)

    uses = [(line, moved(pick(offsets))) for line, offsets in sorted(needs.items()) for pick in (min, max)]
    while uses:
        line, offset = uses.pop(0)
        if splice := providing(text, line, offset):
            text = _spliced(text, [splice])
            uses = [(one, at + len(splice.text) * (at >= splice.start)) for one, at in uses]
    return text


@lru_cache(maxsize=64)
def old_lines(old: str, new: str) -> list[int]:
    """Maps each line of `new` to the line of `old` that it is, replaces or follows."""
    found = []
    matcher = difflib.SequenceMatcher(None, old.split("\n"), new.split("\n"))
    for _, start, stop, new_start, new_stop in matcher.get_opcodes():
        found += [max(min(start + step + 1, stop), 1) for step in range(new_stop - new_start)]
    return found


class Draft:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._saved: dict[str, str | None] = {}
        self._changed: dict[str, str] = {}

    def _saved_text(self, path: str) -> str | None:
        if path not in self._saved:
            try:
                data = current_bytes(self._root, path)
                self._saved[path] = None if data is None else layout_of(path, data).text
            except (InputError, ValueError):
                self._saved[path] = None
        return self._saved[path]

    def text(self, path: str) -> str | None:
        """Returns the text with plain line feeds, or None if the file cannot be edited, as a link cannot."""
        return self._changed[path] if path in self._changed else self._saved_text(path)

    def on_disk(self, location: Location) -> Location:
        """Turns a place in the draft into the same place in the saved file."""
        if location.line is None or location.path not in self._changed:
            return location
        lines = old_lines(self._saved_text(location.path) or "", self._changed[location.path])
        return Location(location.path, lines[min(location.line, len(lines)) - 1])

    def make(self, changes: Iterable[Change]) -> list[Change]:
        """Returns those that were made. One that overlaps an earlier one must be worked out again."""
        made: list[Change] = []
        taken: dict[str, list[Splice]] = defaultdict(list)
        needs: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for change in changes:
            path = change.location.path
            if self.text(path) is None or any(_collides(one, taken[path]) for one in change.splices):
                continue
            made.append(change)
            for splice in change.splices:
                at = bisect_left(taken[path], splice)
                if taken[path][at : at + 1] != [splice]:
                    taken[path].insert(at, splice)
            for line in change.needs:
                needs[path][line].append(min(change.splices).start)
        for path, splices in taken.items():
            self._changed[path] = _provided(_spliced(self.text(path) or "", splices), splices, needs[path])
        return made

    def edits(self) -> list[Edit]:
        def drafted(path: str) -> Edit:
            def change(text: str) -> str:
                if text != self._saved[path]:
                    raise InputError(
                        Text(
                            "`{path}` has changed since it was read; nothing was changed",
                            path=self._root / path,
                        )
                    )
                if not parses(path, self._changed[path]) and parses(path, text):
                    raise InputError(
                        Text(
                            "`{path}` would not parse after the fix, which is a fault in torchmend; "
                            "nothing was changed, and `--ignore` leaves that file out",
                            path=path,
                        )
                    )
                return self._changed[path]

            return rewrite(self._root, path, change)

        return [drafted(path) for path in sorted(self._changed)]
