"""Folders that an earlier version of the program left behind, and that nothing leads to any more."""

import re
from collections.abc import Set
from functools import cached_property
from pathlib import PurePosixPath

from torchmend.evidence.repo.imports import Imports
from torchmend.evidence.repo.texts import File, Texts

_STARTS = re.compile(r"__main__|\.parse_(?:known_)?args\(|\bsetup\(|cpp_extension")
_IS_FFI_BUILD = re.compile(r"\bcreate_extension\(")
_IMPORTS_BY_NAME = re.compile(r"import_module|__import__|pkgutil|spec_from_file|\blocate\(")


class DeadFolders:
    """A folder is dead if it has Python files, none is a script, and no script's imports come to any.

    A build script for `torch.utils.ffi` is no script here: it serves only the code beside it.
    """

    def __init__(self, texts: Texts, imports: Imports) -> None:
        self._texts, self._imports, self._python = texts, imports, texts.of_kind("python")
        self._verdicts: dict[PurePosixPath, bool] = {}

    def _is_start(self, file: File) -> bool:
        path = file.path
        if _IS_FFI_BUILD.search(file.text):
            return not path.parent.parts
        # A file outside any package may be started as it is, and so may a package that is installed.
        is_loose = not any(folder / "__init__.py" in self._python for folder in path.parents[:-1])
        is_top = path.stem == "__init__" and re.fullmatch(r"(?:src/)?\w+", str(path.parent))
        return is_loose or bool(is_top) or path.stem == "__main__" or bool(_STARTS.search(file.text))

    @cached_property
    def _reached(self) -> Set[PurePosixPath]:
        return self._imports.reached_from(path for path, file in self._python.items() if self._is_start(file))

    @cached_property
    def _unreached(self) -> Set[PurePosixPath]:
        live = {folder for path in self._reached for folder in path.parents}
        return {folder for path in self._python for folder in path.parents if folder.parts} - live

    @cached_property
    def _live_files(self) -> list[File]:
        return [self._python[path] for path in self._reached]

    @cached_property
    def _computes_imports(self) -> bool:
        return any(_IMPORTS_BY_NAME.search(file.text) for file in self._live_files)

    def _may_be_loaded(self, folder: PurePosixPath) -> bool:
        """Whether the program could come to the folder in a way that its import statements do not show."""
        name = re.escape(folder.name)
        if any(_IS_FFI_BUILD.search(one.text) for path, one in self._python.items() if path.parent == folder):
            built = re.compile(rf"\b{name}\._ext\b|(?:from|import) +_ext\b")  # It has no files until then.
            return any(built.search(file.text) for file in self._live_files if "_ext" in file.text)
        if self._computes_imports:
            return True
        others = (
            file for kind in ("script", "prose", "config") for file in self._texts.of_kind(kind).values()
        )
        named = re.compile(rf"\b{name}[./\\]\w")
        quoted = re.compile(rf"""['"](?:[\w./]*[./])?{name}['"./]""")
        return any(quoted.search(file.text) for file in self._live_files if folder.name in file.text) or any(
            named.search(file.text) for file in others if folder not in file.path.parents
        )

    def holding(self, path: PurePosixPath) -> PurePosixPath | None:
        """The outermost dead folder above a file."""
        for folder in reversed(path.parents[:-1]):
            if folder in self._unreached:
                if folder not in self._verdicts:
                    self._verdicts[folder] = not self._may_be_loaded(folder)
                if self._verdicts[folder]:
                    return folder
        return None
