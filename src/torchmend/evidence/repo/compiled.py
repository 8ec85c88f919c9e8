"""The modules that each `setup.py` compiles, where the imports look for them, and how surely."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile
from pathlib import PurePosixPath

from torchmend.evidence.repo.builds import DECLARES, JIT, name_in
from torchmend.evidence.repo.mentions.guards import attempt_of
from torchmend.evidence.repo.python_source import descendants, string_value, text_of
from torchmend.evidence.repo.texts import MOST_PLACES, PythonFile, Texts, is_aside, is_test
from torchmend.model.source import Compiled, NativeBuild, Need
from torchmend.model.usage import Reach, Usage, Use, When

_COMPILES = re.compile(r"ext_modules|cythonize")
_SOURCE_ROOT = re.compile(r"""package_dir\s*=\s*\{\s*(?:''|"")\s*:\s*['"](?:\./)?(\w[\w/-]*)['"]""")
_SETS_PATH = re.compile(r"sys\.path|addsitedir")
_PYTHONPATH = re.compile(r"PYTHONPATH=(\S{1,300})")
_SUBSTITUTES = ("import_statement", "import_from_statement", "return_statement", "function_definition")
_TRIES_IT_OUT = re.compile(r"(?i)test|bench|gradcheck|demo|example")


def _path_of(use: Use) -> PurePosixPath:
    return PurePosixPath(use.spot.location.path)


class _Script:
    def __init__(self, script: PythonFile, texts: Texts, usage: Usage) -> None:
        self._script, self._texts, self._usage = script, texts, usage
        self._folder = script.path.parent
        given = _SOURCE_ROOT.search(script.text)
        self._root = self._folder / (given[1] if given else "")

    @cached_property
    def _folders(self) -> set[PurePosixPath]:
        return {folder for path in self._texts.tree.files for folder in path.parents}

    def _cython_names(self) -> Iterator[str]:
        """Cython names a module after its file and the packages around that."""
        nodes = descendants(self._script.source.root)
        patterns = [one for node in nodes if (one := string_value(node)) and one.endswith(".pyx")]
        python = self._texts.of_kind("python")
        for path in python:
            is_below = path.suffix == ".pyx" and path.is_relative_to(self._folder)
            if is_below and any(path.match(PurePosixPath(one).name) for one in patterns):
                packages = takewhile(lambda one: one.parts and one / "__init__.py" in python, path.parents)
                yield ".".join([*reversed([one.name for one in packages]), path.stem])

    def names(self) -> list[str]:
        found = []
        for call in descendants(self._script.source.root):
            arguments = call.child_by_field_name("arguments") if call.type == "call" else None
            callee = text_of(call.child_by_field_name("function"))[-80:] if arguments else ""
            is_declaration = DECLARES.search(callee) and not JIT.search(callee) and "splitext" not in callee
            if arguments and is_declaration and (name := name_in(self._script, arguments)):
                found.append(name)
        last_parts = {name.rpartition(".")[2] for name in found}
        if not found or re.search(r"""cythonize\(\s*\[?\s*['"]""", self._script.text):
            found += [one for one in self._cython_names() if one.rpartition(".")[2] not in last_parts]
        return list(islice(dict.fromkeys(found), MOST_PLACES))

    def _means(self, use: Use, name: str) -> bool:
        """Whether the import leads to this module, and not to a namesake such as another package's `_C`."""
        parts, own = tuple(use.name.lstrip(".").split(".")), tuple(name.split("."))
        level = len(use.name) - len(use.name.lstrip("."))
        python = self._texts.of_kind("python")
        if parts[: len(own)] == own and not level:
            return len(own) > 1 or _path_of(use).with_name(f"{name}.py") not in python
        home = (*self._root.parts, *own[:-1])
        for at in (at for at, part in enumerate(parts) if part == own[-1]):
            place = (*_path_of(use).parts[:-level], *parts[:at]) if level else parts[:at]
            if place == home or (place and not level and home[-len(place) :] == place):
                return True
            # A helper of the script may put any of its packages before a bare name.
            folder = PurePosixPath(*place) if level else self._root.joinpath(*place)
            is_below = bool(place) and folder in self._folders and folder.is_relative_to(self._root)
            is_python = folder / f"{name}.py" in python or folder / name / "__init__.py" in python
            if len(own) == 1 and is_below and not is_python:
                return True
        return False

    def _uses(self, name: str) -> list[Use]:
        uses = self._usage.imports_naming(name.rpartition(".")[2])
        return [use for use in uses if self._means(use, name) and not self._tries_it_out(_path_of(use))]

    def _tries_it_out(self, path: PurePosixPath) -> bool:
        is_beside = bool(self._folder.parts) and path.parent == self._folder
        return is_beside and bool(_TRIES_IT_OUT.search(path.stem)) and str(path) not in self._usage.main

    @cached_property
    def _is_on_path(self) -> bool:
        """Whether the program finds the packages that lie beside the script without their being installed."""
        mains = {PurePosixPath(one).parent for one in self._usage.main if not one.endswith("__init__.py")}
        if not self._root.parts or self._root in mains:
            return True
        word = re.compile(rf"""['"/:=]{re.escape(self._root.name)}/?(?:['":]|$)""")
        python = (one.text for one in self._texts.of_kind("python").values() if one.path != self._script.path)
        pages = (one.text for kind in ("script", "prose") for one in self._texts.of_kind(kind).values())
        settings = (f"={one}" for text in pages for one in _PYTHONPATH.findall(text))
        return any(_SETS_PATH.search(text) and word.search(text) for text in python) or any(
            map(word.search, settings)
        )

    def _in_repository(self, name: str, uses: Sequence[Use]) -> bool:
        top, *below = name.split(".")
        by_top = [use for use in uses if use.package == top]
        if not below:
            return len(by_top) < len(uses) and all(_path_of(use).parent == self._folder for use in by_top)
        if self._root.joinpath(top, *below[:-1]) not in self._folders:
            return bool(uses) and not by_top
        users = (use for use in self._usage.imports_naming(top) if use.package == top)
        is_installed = any(not _path_of(use).is_relative_to(self._root) for use in users)
        return self._is_on_path or not is_installed

    def _only_complains(self, use: Use) -> bool:
        """Whether a failed import leaves neither a substitute nor a flag, so that it fails later instead."""
        if use.when is not When.GUARDED or use.reach is Reach.OPTIONAL:
            return False
        attempt = attempt_of(self._texts.parsed(_path_of(use)).node_at(use.spot.start))
        if not attempt or attempt[1]:
            return False
        handlers = (one for one in attempt[0].children if one.type == "except_clause")
        has_other = any(node.type in _SUBSTITUTES for one in handlers for node in descendants(one))
        return not has_other and all(one.type != "assignment" for one in descendants(attempt[0]))

    def _need(self, uses: Sequence[Use]) -> Need:
        live = [use for use in uses if use.reach is not Reach.NONE]
        if any(use.is_certain for use in live):
            return "required"
        if not all(use.is_optional for use in live) or any(map(self._only_complains, live)):
            return "perhaps"
        return "optional" if live else "unused"

    def modules(self, has_cuda: bool) -> Iterator[Compiled]:
        imported = {dotted.partition(".")[0] for dotted, _, _ in self._script.source.imports}
        imported |= {"Cython"} if ".pyx" in self._script.text else set()
        folder, names = str(self._folder), tuple(sorted(imported))
        own = self.names()
        for name in own:
            uses = self._uses(name)
            in_repository = self._in_repository(name, uses)
            home = self._root.joinpath(*name.split(".")[:-1])
            absent = str(home.relative_to(self._folder)) if home not in self._folders else ""
            yield Compiled(name, folder, self._need(uses), in_repository, absent, has_cuda, names)
        if not own:  # It works out its names as it runs.
            need: Need = "unused" if is_aside(self._script.path) else "perhaps"
            yield Compiled("", folder, need, self._is_on_path, "", has_cuda, names)


def compiled_modules(
    texts: Texts, builds: Sequence[NativeBuild], usage: Callable[[], Usage]
) -> tuple[Compiled, ...]:
    found: list[Compiled] = []
    for path, file in texts.of_kind("python").items():
        if path.name == "setup.py" and not is_test(path) and _COMPILES.search(file.text):
            own = [build for build in builds if build.script == str(path)]
            has_cuda = "CUDAExtension(" in file.text or any(
                name.endswith(".cu") for build in own for name in build.files
            )
            replaced = {name for build in own if build.portable == "in-place" for name in build.modules}
            for one in _Script(PythonFile(file), texts, usage()).modules(has_cuda):
                found.append(one._replace(need="unused") if one.name.rpartition(".")[2] in replaced else one)
    return tuple(found)


def with_optional(
    builds: Sequence[NativeBuild], compiled: Callable[[], Sequence[Compiled]]
) -> tuple[NativeBuild, ...]:
    """Marks the builds of a `setup.py` that the program does without. The one at the top installs it all."""

    def marked(build: NativeBuild) -> NativeBuild:
        if not (build.needed and build.importers and (build.script or "").endswith("/setup.py")):
            return build
        own = (one for one in compiled() if f"{one.folder}/setup.py" == build.script)
        if {one.need for one in own} - {"unused"} != {"optional"}:
            return build
        return replace(
            build, optional=True, targets=tuple(one._replace(optional=True) for one in build.targets)
        )

    return tuple(map(marked, builds))
