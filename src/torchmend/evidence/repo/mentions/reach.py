"""What the rest of a repository says about one of its files: whether it runs, and how it is started."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import PurePosixPath

from tree_sitter import Node

from torchmend.evidence.repo.dead_folders import DeadFolders
from torchmend.evidence.repo.imports import Imports
from torchmend.evidence.repo.mentions.python import Module
from torchmend.evidence.repo.python_source import ancestors, text_of, words_in
from torchmend.evidence.repo.texts import File, Texts, is_aside
from torchmend.model.source import NativeBuild

VENDORED = re.compile(r"(?i)(?:^|/)_?(?:(?:third|3rd)[_-]?party|vendor(?:ed)?|externals?|extern|deps)/")
_IS_SCRIPT = re.compile(r"__main__|\.parse_(?:known_)?args\(|\bsetup\(")
_MAKES_BYTES = re.compile(r"\.byte\(\)|\.ByteTensor\b|torch\.uint8")
_NAMED = re.compile(r"""\s*(?:(?:self\.)?(\w+)\s*=[^=]|self\.register_buffer\(\s*['"](\w+)|return\b)""")
_LAUNCHER = re.compile(r"-m\W{1,5}torch\.distributed\.launch\b(?:\\\n|[^\n])*")


class Surroundings:
    def __init__(self, texts: Texts, imports: Imports, builds: Sequence[NativeBuild]) -> None:
        self._texts, self._imports, self._builds = texts, imports, builds
        self._dead = DeadFolders(texts, imports)
        self._python = texts.of_kind("python")
        self._searched: dict[str, bool] = {}

    def _files(self, *kinds: str) -> list[File]:
        return [file for kind in kinds for file in self._texts.of_kind(kind).values()]

    def mentions(self, pattern: str) -> bool:
        """Whether any Python file, script or page matches."""
        if pattern not in self._searched:
            files = self._files("python", "script", "prose")
            self._searched[pattern] = any(re.search(pattern, file.text) for file in files)
        return self._searched[pattern]

    def configures(self, pattern: str) -> bool:
        return any(re.search(pattern, file.text) for file in self._files("config"))

    def times_named(self, name: str) -> int:
        return self._words[name]

    @cached_property
    def byte_names(self) -> set[str]:
        """The variables, buffers and functions that some line of Python gives a uint8 tensor."""
        names = set()
        for file in self._python.values():
            for made in _MAKES_BYTES.finditer(file.text):
                before = file.text[max(made.start() - 2000, 0) : made.start()]
                if named := _NAMED.match(before.rpartition("\n")[2]):
                    names.add(named[1] or named[2] or "".join(re.findall(r"\bdef (\w+)", before)[-1:]))
        return names

    @cached_property
    def _launches(self) -> list[str]:
        commands = (
            one for file in self._files("python", "script", "prose") for one in _LAUNCHER.findall(file.text)
        )
        return [command for command in commands if not re.search(r"--use[_-]env", command)]

    def launches(self, file: File) -> bool:
        """Whether torch.distributed.launch passes the rank to this file as an argument."""
        if any(file.path.name in command for command in self._launches):
            return True
        # A file that is no script holds another's options, and a variable can stand for any script.
        is_script = "__main__" in file.text
        return any(
            (".py" in command and not is_script) or (".py" not in command and "$" in command)
            for command in self._launches
        )

    @cached_property
    def _words(self) -> Counter[str]:
        return Counter(chain.from_iterable(words_in(file.text) for file in self._files("python", "script")))

    @cached_property
    def _imported(self) -> set[PurePosixPath]:
        """By the repository's own code, directly or through what it has vendored."""
        queue = [path for path in self._python if not VENDORED.search(str(path)) and not is_aside(path)]
        queue = [path for path in queue if not self._texts.tree.is_side_notebook(path)]
        found: set[PurePosixPath] = set()
        for path in queue:
            fresh = self._imports.imported_by(path) - found
            found |= fresh
            queue += fresh
        return found

    def _module_runs(self, file: File) -> bool:
        """A module is dead if nothing names it, in a folder whose other modules are imported."""
        path = file.path
        if path.suffix == ".ipynb":
            return path in self._texts.tree.started or not (
                self._texts.tree.is_side_notebook(path) or is_aside(path)
            )
        if self._dead.holding(path):
            return False
        if VENDORED.search(str(path)) or is_aside(path):
            return path in self._imported
        if not path.parent.parts or path in self._imported or _IS_SCRIPT.search(file.text):
            return True
        if self._words[path.stem] > len(re.findall(rf"\b{re.escape(path.stem)}\b", file.text)):
            return True
        return not any(other.parent == path.parent for other in self._imported)

    def _is_called(self, file: File, name: str) -> bool:
        """A top-level definition is dead if nothing names it, in a file whose other definitions are named."""
        if self._words[name] > 1 + len(re.findall(rf"super\(\s*{re.escape(name)}\b", file.text)):
            return True
        others = re.findall(r"^(?:def|class) +(\w+)", file.text, re.MULTILINE)
        if not any(self._words[other] > 1 for other in others if other != name):
            return True
        return any(name in config.text for config in self._files("config"))

    def runs(self, file: Module, node: Node) -> bool:
        """False for code that the program does not reach, as far as names can tell."""
        if not file.once(self._module_runs, self._python[file.path]):
            return False
        outer = [one for one in ancestors(node) if one.type.endswith("_definition")]
        if (
            all(one.type != "function_definition" for one in outer)
            or outer[-1].type == "decorated_definition"
        ):
            return True  # a class's body runs on import, and a decorator may register what it is given
        return file.once(
            self._is_called, self._python[file.path], text_of(outer[-1].child_by_field_name("name"))
        )

    @cached_property
    def _compiled(self) -> set[str]:
        """A top-level setup.py compiles its extensions whether or not anything imports them."""
        builds = [one for one in self._builds if one.needed or (one.script and "/" not in one.script)]
        return {path for build in builds for path in build.files}

    def is_compiled(self, file: File) -> bool:
        if any(build.portable == "in-place" and str(file.path) in build.files for build in self._builds):
            return False
        if self._compiled:
            return str(file.path) in self._compiled
        return not (VENDORED.search(str(file.path)) or is_aside(file.path) or self._dead.holding(file.path))
