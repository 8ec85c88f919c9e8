"""Which folders are on `sys.path` when a repository's file runs, judged by how the file is imported."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from torchmend.evidence.repo.uses import Module

_ABSOLUTE_IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t]+(\w[\w.]*)[ \t]+import|import[ \t]+(\w[\w.]*))")


class ImportRoots:
    def __init__(self, sources: Mapping[PurePosixPath, str]) -> None:
        self._files = set(sources)
        self._folders = {folder for path in sources for folder in path.parents}
        self._imports = {
            (path.parent, tuple((one or other).split(".")))
            for path, source in sources.items()
            for one, other in _ABSOLUTE_IMPORT.findall(source)
        }

    def source_of(self, module: PurePosixPath) -> PurePosixPath | None:
        """The Python file that `module`, a path without its suffix, stands for."""
        forms = (module / "__init__.py", module.parent / f"{module.name}.py")
        return next((form for form in forms if form in self._files), None)

    def _exists(self, module: PurePosixPath) -> bool:
        return module in self._folders or self.source_of(module) is not None

    def _is_package(self, folder: PurePosixPath) -> bool:
        return folder / "__init__.py" in self._files

    def roots(self, path: PurePosixPath) -> list[PurePosixPath]:
        """The folders from which imports reach `path`, or else the one above its outermost package."""
        found = []
        for root in path.parents:
            top = path.with_suffix("").relative_to(root).parts[0]
            if any(
                parts[0] == top
                and self._exists(root.joinpath(*parts))
                and (folder == root or not self._is_script_sibling(folder, top))
                for folder, parts in self._imports
            ):
                found.append(root)
        if found:
            return [root for root in found if not self._is_package(root)] or found
        return [next((folder for folder in path.parents if not self._is_package(folder)), PurePosixPath())]

    def _is_script_sibling(self, folder: PurePosixPath, name: str) -> bool:
        """A script in `folder` that imports `name` means its own neighbour, not another folder's."""
        return not self._is_package(folder) and self._exists(folder / name)

    def folders(self, importer: PurePosixPath, module: Module) -> list[PurePosixPath]:
        """Where in the repository a file must lie for `importer` to find it as `module`."""
        if module.level > len(importer.parents):
            return []
        bases = [importer.parents[module.level - 1]] if module.level else self.roots(importer)
        folders = [base.joinpath(*module.parts[:-1]) for base in bases]
        return [folder for folder in folders if folder in self._folders]

    def folders_once_built(self, importer: PurePosixPath, module: Module) -> list[PurePosixPath]:
        """As `folders`, for a module whose package only installing puts on the path, or makes at all."""
        if module.level:
            return []
        package = module.parts[:-1]
        own = [
            one for one in self._folders if one.parts[-len(package) :] == package and self._is_package(one)
        ]
        return sorted(own) or [root.joinpath(*package) for root in self.roots(importer)]

    def has_folder(self, folder: PurePosixPath) -> bool:
        return folder in self._folders
