"""Tells the project's own modules from other packages, and finds their files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import PurePosixPath

from torchmend.evidence.repo.imports import shared_depth
from torchmend.evidence.repo.texts import Texts, matches
from torchmend.knowledge.import_names import is_often_own, namespaces, standard_range, supplier_of

Parts = tuple[str, ...]

_MODULE_SUFFIXES = (".py", ".pyx", ".so", ".pyd", ".pyc")
_ABOUT_PATHS = re.compile(r"(?i)(?:path|dir|root|for \w+ in [\[(])[^\n]{0,300}")
_STRING = re.compile(r"""['"]([^'"\n]{1,200})['"]""")
_PYTHONPATH = re.compile(r"PYTHONPATH=(\S{1,300})")
_BUILT = re.compile(r"""(?:[Ee]xtension\(\s*|\b(?:name|extension_name) *= *)['"]([\w.-]+)['"]""")
_MAPPED = re.compile(r"(?:packages|package_dir|py_modules) *= *[\[{]([^\]}]{0,2000})")
_BOUND = re.compile(r"(?:PYBIND11_MODULE|BOOST_PYTHON_MODULE|NB_MODULE|pybind11_add_module)\s*\(\s*(\w+)")
_SUBMODULE = re.compile(r"(?m)^\s*path *= *(.{1,300})")
_MOST_FOLDERS = 200


def _is_folder(module: PurePosixPath | None) -> bool:
    return module is None or module.stem == "__init__"


class Own:
    """A folder that a script, a build or `sys.path` names is surely on the path. Any other may be.

    So a name that is known to be a package's is the project's only in a folder of the first kind,
    and any other name is the project's wherever it lies.
    """

    def __init__(self, texts: Texts, main: Sequence[PurePosixPath], scripts: Sequence[PurePosixPath]) -> None:
        self._texts, self._scripts = texts, {*main, *scripts}
        self._main_folders = {path.parts[:-1] for path in main if path.stem != "__init__"}
        self._modules: dict[Parts, PurePosixPath | None] = {}  # None: a folder without `__init__.py`
        for path in texts.tree.files:
            if path.suffix in _MODULE_SUFFIXES:
                folder, name = path.parts[:-1], path.name.partition(".")[0]
                module = folder if name == "__init__" else (*folder, name)
                if path.suffix == ".py" or not self._modules.get(module):
                    self._modules[module] = path
                for count in range(1, len(folder) + 1):
                    self._modules.setdefault(folder[:count], None)
        self._holders: dict[str, list[Parts]] = defaultdict(list)
        for module in filter(None, self._modules):
            self._holders[module[-1]].append(module[:-1])
        self._found: dict[tuple[Parts, bool, str], list[PurePosixPath] | None] = {}

    @cached_property
    def _roots(self) -> set[Parts]:
        roots: set[Parts] = {(), ("src",), *self._main_folders}
        words = []
        for path, file in self._texts.of_kind("python").items():
            if path.name == "setup.py":
                roots |= {path.parts[:-1], (*path.parts[:-1], "src")}
            if "sys.path" in file.text or "addsitedir" in file.text:
                roots |= {folder.parts for folder in path.parents if not self._modules.get(folder.parts)}
                words += [
                    one for line in matches(_ABOUT_PATHS, file.text) for one in _STRING.findall(line[0])
                ]
        for kind in ("script", "prose"):
            words += [
                one for file in self._texts.of_kind(kind).values() for one in _PYTHONPATH.findall(file.text)
            ]
        names = {name for word in words for name in re.split(r"""[/\\:;'"]""", word)}
        roots |= {path.parts[:-1] for path in self._texts.tree.files if path.name == "pyproject.toml"}
        return roots | {(*holder, name) for name in names for holder in self._holders.get(name, ())}

    @cached_property
    def submodules(self) -> list[PurePosixPath]:
        listing = PurePosixPath(".gitmodules")
        text = self._texts.tree.read(listing) if self._texts.tree.holds(listing) else ""
        return [PurePosixPath(one[1].strip()) for one in matches(_SUBMODULE, text or "")]

    def _built(self) -> Iterator[str]:
        for path, file in self._texts.of_kind("python").items():
            if path.name == "setup.py" or "Extension(" in file.text or "cpp_extension" in file.text:
                yield from (one[1] for one in matches(_BUILT, file.text))
                yield from (name for one in matches(_MAPPED, file.text) for name in _STRING.findall(one[1]))
        for kind in ("native", "script"):
            for file in self._texts.of_kind(kind).values():
                yield from (
                    _BOUND.findall(file.text) if "_MODULE" in file.text or "pybind" in file.text else ()
                )

    @cached_property
    def _fileless(self) -> set[str]:
        """In lower case, the names that a build or a submodule will supply, or that were not read."""
        tree = self._texts.tree
        unread = (path.stem for path in (*self.submodules, *tree.ignored, *tree.linked))
        return {name.partition(".")[0].replace("-", "_").lower() for name in (*self._built(), *unread)}

    def _along(self, folder: Parts, parts: Sequence[str]) -> list[PurePosixPath | None]:
        """The modules that an import passes through, for as long as they exist."""
        found = []
        for count in range(1, len(parts) + 1):
            if (module := (*folder, *parts[:count])) not in self._modules:
                break
            found.append(self._modules[module])
        return found

    def _search(self, importer: PurePosixPath, parts: list[str]) -> list[PurePosixPath] | None:
        top, here, is_script = parts[0], importer.parts[:-1], importer in self._scripts
        is_package = bool(standard_range(top) or supplier_of(".".join(parts)) or top in namespaces())
        ranked = []
        for folder in self._holders.get(top, [])[:_MOST_FOLDERS]:
            along = self._along(folder, parts)
            is_near = folder == here and is_script
            is_sure = is_near or folder in self._roots
            if is_package:
                # A folder without `__init__.py` gives way to an installed package.
                is_there = along[0] is not None or len(along) > 1
                is_loose = is_often_own(top) and len(along) > 1
                is_itself = along[0] == importer and importer.stem == top and not is_near
                if not is_there or not (is_sure or is_loose) or is_itself:
                    continue
            elif not is_sure and len(parts) > len(along) + 1 and _is_folder(along[-1]):
                continue  # A namesake lacks the module that is asked for.
            depth = shared_depth(PurePosixPath(*folder, top), importer)
            is_above = is_sure and depth == len(folder)
            ranked.append(((len(along), is_near, is_above, is_sure, depth, -len(folder)), along))
        if ranked:
            return list(filter(None, max(ranked, key=lambda pair: pair[0])[1]))
        return [] if top.lower() in self._fileless and not standard_range(top) else None

    def files_of(self, importer: PurePosixPath, dotted: str) -> list[PurePosixPath] | None:
        """The files that the import runs, outermost first. It is None if the module is not the project's."""
        key = (importer.parts[:-1], importer in self._scripts, dotted)
        if importer.stem == dotted.partition(".")[0]:
            return self._search(importer, dotted.split("."))
        if key not in self._found:
            parts = dotted.lstrip(".").split(".")
            if level := len(dotted) - len(dotted.lstrip(".")):
                folder = importer.parts[:-level]
                self._found[key] = list(
                    filter(None, [self._modules.get(folder), *self._along(folder, parts)])
                )
            else:
                self._found[key] = self._search(importer, parts)
        return self._found[key]

    def starting_with(self, importer: PurePosixPath, prefix: str) -> list[PurePosixPath]:
        """The modules that an import of `prefix` and one more word could mean."""
        package, _, start = prefix.rpartition(".")
        if package.strip("."):
            ending = tuple(package.lstrip(".").split("."))
            folders = [(*one, ending[-1]) for one in self._holders.get(ending[-1], [])[:_MOST_FOLDERS]]
            folders = [one for one in folders if one[-len(ending) :] == ending]
        else:
            folders = [importer.parts[:-1]] if prefix.startswith(".") else []
        nearest = max(folders, key=lambda one: shared_depth(PurePosixPath(*one, "_"), importer), default=None)
        inside = (path for module, path in self._modules.items() if module and module[:-1] == nearest)
        return [path for path in inside if path and path.name.startswith(start)] if folders else []
