"""Which of a repository's Python files import which, by name alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import PurePosixPath

from torchmend.evidence.repo.texts import File

_IMPORT = re.compile(
    r"^[ \t]*(?:try:[ \t]*)?(?:from[ \t]+([\w.]+)[ \t]+)?c?import[ \t]+(\([^)]{0,5000}\)|[^\n#;]+)",
    re.MULTILINE,
)
_BY_STRING = re.compile(r"""(?:import_module|__import__|load_ext|load_library)\(\s*f?['"]([\w.]+)""")


def _imported(text: str) -> Iterator[str]:
    for module, names in _IMPORT.findall(text):
        for name in re.sub(r"#[^\n]*", "", names).strip("()").split(","):
            if words := name.split():
                yield f"{module}{'' if module.endswith('.') else '.'}{words[0]}" if module else words[0]
    yield from _BY_STRING.findall(text)


class Imports:
    def __init__(self, files: Mapping[PurePosixPath, File]) -> None:
        self._names = {path: set(_imported(file.text)) for path, file in files.items()}
        self._by_ending: dict[tuple[str, ...], list[PurePosixPath]] = defaultdict(list)
        for path in (one for one in files if one.suffix != ".ipynb"):
            parts = path.parent.parts if path.stem == "__init__" else (*path.parent.parts, path.stem)
            for count in range(1, len(parts) + 1):
                self._by_ending[parts[-count:]].append(path)

    @cached_property
    def _by_word(self) -> dict[str, list[PurePosixPath]]:
        found = defaultdict(list)
        for path, names in self._names.items():
            for word in {word for name in names for word in name.split(".")}:
                found[word].append(path)
        return found

    def naming(self, module: str) -> list[PurePosixPath]:
        """The files with an import of which `module` is a part."""
        return self._by_word.get(module, [])

    def located(self, importer: PurePosixPath, dotted: str) -> list[tuple[PurePosixPath, tuple[str, ...]]]:
        """The files that importing `dotted` runs, innermost first, each with the rest of the name.

        Where several files have the same name, the nearest is taken.
        """
        parts = tuple(filter(None, dotted.split(".")))
        level = len(dotted) - len(dotted.lstrip("."))
        base = importer.parts[:-level] if level else ()
        found = []
        for count in range(len(parts), -1 if level else 0, -1):
            if namesakes := self._by_ending.get((*base, *parts[:count])):
                nearest = max(namesakes[:200], key=lambda path: shared_depth(path, importer))
                found.append((nearest, parts[count:]))
        return found

    def imported_by(self, path: PurePosixPath) -> set[PurePosixPath]:
        return {file for name in self._names[path] for file, _ in self.located(path, name)}

    @cached_property
    def _edges(self) -> tuple[dict[PurePosixPath, set[PurePosixPath]], ...]:
        down = {path: self.imported_by(path) for path in self._names}
        up: dict[PurePosixPath, set[PurePosixPath]] = {path: set() for path in down}
        for path, files in down.items():
            for file in files:
                up[file].add(path)
        return down, up

    def importers_of(self, path: PurePosixPath) -> set[PurePosixPath]:
        return self._edges[1][path] - {path}

    def reached_from(self, starts: Iterable[PurePosixPath]) -> set[PurePosixPath]:
        return _reached(starts, self._edges[0])

    def program_of(self, path: PurePosixPath) -> set[PurePosixPath]:
        """The files that can run in one process with `path`."""
        down, up = self._edges
        return _reached(_reached([path], up), down)


def shared_depth(one: PurePosixPath, other: PurePosixPath) -> int:
    """How many folders the two paths have in common, counted from the top."""
    return sum(takewhile(bool, map(eq, one.parts[:-1], other.parts[:-1])))


def _reached(
    start: Iterable[PurePosixPath], edges: Mapping[PurePosixPath, set[PurePosixPath]]
) -> set[PurePosixPath]:
    queue = list(start)
    seen = set(queue)
    for path in queue:
        queue += edges[path] - seen
        seen |= edges[path]
    return seen
