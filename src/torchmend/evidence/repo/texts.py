"""A repository's source files by kind, each read once."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath

from tree_sitter import Node

from torchmend.evidence.repo import native_source
from torchmend.evidence.repo.python_source import PythonSource
from torchmend.evidence.repo.walk import Tree
from torchmend.model import magics, notebook
from torchmend.model.findings import Location
from torchmend.model.spot import Spot
from torchmend.model.text import shorten

_TESTS = frozenset({"test", "tests", "doc", "docs"})
_ASIDE = _TESTS | {"example", "examples", "benchmark", "benchmarks", "dev", "ci", "packaging", "projects"}
_ASIDE |= {"tutorials", "deprecated", "legacy", "contrib"}
_KINDS = {
    **dict.fromkeys(native_source.SUFFIXES, "native"),
    **dict.fromkeys((".py", ".pyx", notebook.SUFFIX), "python"),
    **dict.fromkeys((".sh", ".bash", ".slurm", ".sbatch", ".sl", ".job", ".bat", ".mk", ".cmake"), "script"),
    **dict.fromkeys((".zsh", ".cmd", ".pbs"), "script"),
    **dict.fromkeys((".json", ".yaml", ".yml"), "config"),
    ".md": "prose",
}
MOST_PLACES = 300  # of one kind in one file; only generated files have more
_LARGEST_CONFIG = 256 << 10  # a larger JSON or YAML file is data


def matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    return islice(pattern.finditer(text), MOST_PLACES)


def kind_of(path: PurePosixPath) -> str | None:
    name = path.name.lower()
    if name in ("makefile", "cmakelists.txt") or "dockerfile" in name.split("."):
        return "script"
    return _KINDS.get(path.suffix.lower())


def is_test(path: PurePosixPath) -> bool:
    return bool(_TESTS & set(path.parts[:-1]))


def is_aside(path: PurePosixPath) -> bool:
    """Tells whether the file lies outside the program that a user runs, as tests and examples do."""
    return bool(_ASIDE & {part.lower() for part in path.parts[:-1]})


class File:
    def __init__(self, path: PurePosixPath, text: str) -> None:
        self.path, self.text = path, text

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    @cached_property
    def lowered(self) -> str:
        """Holds the text in lower case, with every character at the same offset."""
        lowered = self.text.lower()
        return lowered if len(lowered) == len(self.text) else self.text.replace("\u0130", "I").lower()

    def line_span(self, line: int) -> tuple[int, int]:
        starts = self._line_starts
        return starts[min(line, len(starts)) - 1], starts[line] - 1 if line < len(starts) else len(self.text)

    def spot(self, start: int, end: int) -> Spot:
        line = bisect_right(self._line_starts, start)
        begin = self._line_starts[line - 1]
        shown = self.text[begin : begin + 400].partition("\n")[0]
        shown = (magics.as_written(shown) if self.path.suffix == notebook.SUFFIX else shown).strip()
        return Spot(Location(str(self.path), line), start, end, shorten(shown, 160))


class PythonFile(File):
    """Holds a syntax tree, which is many times the text's size, so it is made when needed and let go."""

    def __init__(self, file: File) -> None:
        super().__init__(file.path, file.text)
        self.source = PythonSource(file.text)

    @cached_property
    def _byte_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(b"\n", self.source.data))]

    def offset(self, byte: int) -> int:
        data = self.source.data
        if len(data) == len(self.text):
            return byte
        line = bisect_right(self._byte_starts, byte) - 1
        return self._line_starts[line] + len(data[self._byte_starts[line] : byte].decode(errors="ignore"))

    def spot_of(self, node: Node) -> Spot:
        return self.spot(self.offset(node.start_byte), self.offset(node.end_byte))

    def node_at(self, offset: int) -> Node:
        line = bisect_right(self._line_starts, offset) - 1
        before = self.text[self._line_starts[line] : offset]
        byte = self._byte_starts[line] + len(before.encode(errors="replace"))
        return self.source.root.descendant_for_byte_range(byte, byte + 1) or self.source.root


class Texts:
    """`read` stands in for the tree's own reader, as when edits are tried before they are written."""

    def __init__(self, tree: Tree, read: Callable[[PurePosixPath], str | None] | None = None) -> None:
        self.tree = tree
        self._read = read or tree.read
        self._kinds: dict[str, dict[PurePosixPath, File]] = {}
        self._parsed: dict[PurePosixPath, PythonFile] = {}

    def _is_data(self, path: PurePosixPath) -> bool:
        try:
            return (self.tree.root / path).stat().st_size > _LARGEST_CONFIG
        except OSError:
            return False

    def of_kind(self, kind: str) -> dict[PurePosixPath, File]:
        if kind not in self._kinds:
            paths = [path for path in self.tree.files if kind_of(path) == kind]
            paths = [path for path in paths if kind != "config" or not self._is_data(path)]
            texts = ((path, self._read(path)) for path in paths)
            self._kinds[kind] = {path: File(path, text) for path, text in texts if text is not None}
        return self._kinds[kind]

    def shell_cells(self) -> list[File]:
        """The shell commands of each notebook, as a script."""
        notebooks = (one for path, one in self.of_kind("python").items() if path.suffix == notebook.SUFFIX)
        return [File(one.path, notebook.shell_script(one.text)) for one in notebooks]

    def parsed(self, path: PurePosixPath) -> PythonFile:
        """Keeps the file with its syntax tree. It is meant for the few files that are asked about often."""
        if path not in self._parsed:
            self._parsed[path] = PythonFile(self.of_kind("python")[path])
        return self._parsed[path]

    def loaded(self) -> list[File]:
        return [file for files in self._kinds.values() for file in files.values()]
