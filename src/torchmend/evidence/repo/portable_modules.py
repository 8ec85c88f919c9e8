"""Finds the native modules that have stand-ins, by their bindings and by how Python calls them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import PurePosixPath

from torchmend.evidence.repo.bindings import Binding, NativeSources, shared_depth
from torchmend.evidence.repo.called_forms import is_deform3d, may_call_one, stand_ins_by_calls
from torchmend.evidence.repo.import_roots import ImportRoots
from torchmend.evidence.repo.load_statements import LoadStatement, load_statements
from torchmend.evidence.repo.operator_forms import BY_CALL, Form, forms_of
from torchmend.evidence.repo.texts import Texts
from torchmend.evidence.repo.uses import Module, Use, read_uses
from torchmend.model.findings import Location
from torchmend.model.native_modules import MARK, Extensions, LoadedModule, NativeModule
from torchmend.model.source import NativeBuild
from torchmend.model.text import Text

_BINARIES = (".so", ".pyd")
_QUOTED_NAME = re.compile(r"""["'](?:[\w{}%]*\.)*(\w+)["']""")
_CALLED_FORM = re.compile("|".join(BY_CALL))


def _paths(forms: dict[str, Form]) -> dict[str, str]:
    return {name: "kernels." + form.stand_in.replace(".", ":") for name, form in forms.items()}


class _Reader:
    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        python = texts.of_kind("python")
        self._sources = {path: python[path].text for path in sorted(python) if path.suffix == ".py"}
        self._uses = cache(lambda path: read_uses(self._sources[path]))
        self._native = {path: file.text for path, file in texts.of_kind("native").items()}
        self.forms = {binding: forms_of(binding) for binding in NativeSources(self._native).bindings()}
        self.notes: list[str] = []

    @cached_property
    def _imports(self) -> ImportRoots:
        return ImportRoots(self._sources)

    @cached_property
    def _built(self) -> set[str]:
        """Every name that the repository may give an extension. A library's `nms` is another one."""
        scripts = (text for text in self._sources.values() if "Extension" in text and "cpp_extension" in text)
        quoted = {name for text in scripts for name in _QUOTED_NAME.findall(text)}
        return quoted | {name for binding in self.forms for name in binding.module_names}

    def _declarations(self) -> list[str]:
        return list(self._native.values())

    def _binding(self, path: PurePosixPath, module: Module, uses: list[Use]) -> Binding | None:
        """The one that exports most of what is used, in the way that it is used; then the nearest."""
        names = {use.name for use in uses}

        def fit(binding: Binding) -> tuple[int, int]:
            signatures = {name: binding.signature(name) for name in names & binding.exports.keys()}
            fitting = sum(
                one is None or all(use.fits(len(one.kinds)) for use in uses if use.name == name)
                for name, one in signatures.items()
            )
            return fitting, shared_depth(binding.path, path)

        fits = {binding: fit(binding) for binding in self.forms if names & binding.exports.keys()}
        best = [binding for binding in fits if fits[binding] == max(fits.values())]
        if len(best) > 1:  # as when several extensions lie side by side, and each exports `forward`
            best = [one for one in best if module.parts[-1] in (one.path.stem, *one.module_names)] or best
        return best[0] if best and all(self.forms[one] == self.forms[best[0]] for one in best) else None

    def _stand_ins(self, path: PurePosixPath, module: Module, uses: list[Use]) -> dict[str, str]:
        names = {use.name for use in uses}
        if not any(names & binding.exports.keys() for binding in self.forms):
            forms = {use.name: BY_CALL[use.name] for use in uses if use.name in BY_CALL and use.arguments}
        elif module.parts[-1] in self._built or names & BY_CALL.keys():
            binding = self._binding(path, module, uses)
            forms = (
                {name: form for name, form in self.forms[binding].items() if name in names} if binding else {}
            )
        else:
            forms = {}
        wrong = {use.name for use in uses if use.name in forms and not use.fits(len(forms[use.name].kinds))}
        fitting = {name: form for name, form in forms.items() if name not in wrong}
        return _paths(fitting) | stand_ins_by_calls(module, uses, self._declarations)

    def _candidates(self) -> Iterator[PurePosixPath]:
        """The files that are worth parsing."""
        known = {name for forms in self.forms.values() for name in forms}
        for path, source in self._sources.items():
            if may_call_one(source) or _CALLED_FORM.search(source):
                yield path
            elif any(name in source for name in known):
                imports = re.findall(r"(?m)^[ \t]*(?:from .*)?import (?:\([^)]*|.*)", source)
                if not self._built.isdisjoint(re.findall(r"\w+", " ".join(imports))):
                    yield path

    def _by_module(self, path: PurePosixPath) -> dict[Module, list[Use]]:
        by_module: dict[Module, list[Use]] = {}
        for use in self._uses(path) or ():
            if use.module and use.module.parts and not use.name.startswith("__"):
                by_module.setdefault(use.module, []).append(use)
        return by_module

    def modules(self) -> Iterator[NativeModule]:
        seen: set[tuple[PurePosixPath, str]] = set()
        for path in self._candidates():
            self._note_near_misses(path)
            for module, uses in self._by_module(path).items():
                if self._stand_ins(path, module, uses):
                    called_at = Location(str(path), uses[0].line)
                    for folder in self._folders(path, module) or self._note_outside(module, called_at):
                        if (folder, module.parts[-1]) not in seen:
                            seen.add((folder, module.parts[-1]))
                            yield from self._module(folder, module, called_at)

    def _note_near_misses(self, path: PurePosixPath) -> None:
        uses = self._uses(path)
        if uses is None:
            self.notes.append(Text("`{path}` was passed over: it is not valid Python 3", path=path))
        for use in uses or ():
            is_imported = use.module and use.module.parts
            if not is_imported and use.name == "deform_conv_forward" and is_deform3d(use, self._declarations):
                self.notes.append(
                    Text(
                        "{place} calls a 3D deformable convolution that it does not import by name; "
                        "import the extension there, in place of loading it, and try again",
                        place=Location(str(path), use.line),
                    )
                )

    def _note_outside(self, module: Module, called_at: Location) -> list[PurePosixPath]:
        self.notes.append(
            Text(
                "`{name}` ({place}) belongs to a package outside this repository, and was left alone",
                name=".".join(module.parts),
                place=called_at,
            )
        )
        return []

    def _folders(self, path: PurePosixPath, module: Module) -> list[PurePosixPath]:
        folders = self._imports.folders(path, module)
        tail = re.escape(".".join(module.parts))
        if folders or not any(
            "Extension" in text and re.search(rf"""["']{tail}["']""", text) for text in self._sources.values()
        ):
            return folders
        return self._imports.folders_once_built(path, module)

    def _module(self, folder: PurePosixPath, imported: Module, called_at: Location) -> Iterator[NativeModule]:
        """Joins the stand-ins of every file. A function that any of them calls otherwise gets none."""
        name = imported.parts[-1]
        offered: dict[str, set[str | None]] = {}
        for path in (path for path, source in self._sources.items() if name in source):
            for module, uses in self._by_module(path).items():
                if module.parts[-1] == name and folder in self._folders(path, module):
                    found = self._stand_ins(path, module, uses)
                    for function in {*found, *(use.name for use in uses)}:
                        offered.setdefault(function, set()).add(found.get(function))
        stand_ins = {key: one for key, (one, *others) in offered.items() if one and not others}
        source = self._imports.source_of(folder / name)
        # A project's Python wrappers are mostly named after the functions that they wrap.
        is_wrapper = (
            source
            and MARK not in self._sources[source]
            and any(one.startswith("kernels.") for one in stand_ins.values())
        )
        if not stand_ins or is_wrapper:
            return
        in_package = imported.level > 0 or len(imported.parts) > 1
        yield NativeModule(
            name=name,
            stand_ins=dict(sorted(stand_ins.items())),
            missing=tuple(sorted(offered.keys() - stand_ins.keys())),
            called_at=called_at,
            folder=str(folder),
            package=(folder.name or self._texts.tree.root.resolve().name) if in_package else "",
            needs_package=not self._imports.has_folder(folder),
            source=str(source) if source else None,
            built_in_place=any(
                file.parent == folder and file.suffix in _BINARIES and file.name.startswith(f"{name}.")
                for file in self._texts.tree.files
            ),
        )

    def loaded(self) -> Iterator[LoadedModule]:
        if not any(self.forms.values()):
            return
        for path, source in self._sources.items():
            if "cpp_extension" in source and "load" in source:
                for statement in load_statements(source, self._uses(path) or []):
                    yield from self._loaded(path, statement)

    def _loaded(self, path: PurePosixPath, statement: LoadStatement) -> Iterator[LoadedModule]:
        named = [one for one in self.forms if one.path.name in statement.files]
        depths = [shared_depth(one.path, path) for one in named]
        nearest = [one for one, depth in zip(named, depths, strict=True) if depth == max(depths)]
        # A file that also imports it by name compiles it only for want of that module.
        is_imported = any(module.parts[-1] == statement.name for module in self._by_module(path))
        if len(nearest) != 1 or not self.forms[nearest[0]] or is_imported:
            return
        stand_ins = _paths(self.forms[nearest[0]])
        module = NativeModule(
            name=statement.name,
            stand_ins=stand_ins,
            missing=tuple(sorted(nearest[0].exports.keys() - stand_ins.keys())),
            called_at=Location(str(path), statement.line),
            folder=str(path.parent),
            package="" if path.parent in self._imports.roots(path) else path.parent.name,
        )
        content = (self._texts.tree.root / path).read_bytes()
        if b"\0" not in content and statement.variable.isascii():  # Python does not run UTF-16
            yield LoadedModule(
                module=module,
                variable=statement.variable,
                first_line=statement.line,
                last_line=statement.last_line,
                content=content,
            )


def extensions_in(texts: Texts) -> Extensions:
    """The native modules that the repository imports and that have any stand-in. Nothing in it is run."""
    reader = _Reader(texts)
    modules = tuple(reader.modules())
    bindings = {str(binding.path): _paths(forms) for binding, forms in reader.forms.items()}
    return Extensions(
        modules, tuple(dict.fromkeys(reader.notes)), texts.tree.left_out(), bindings, tuple(reader.loaded())
    )


def with_portable(builds: tuple[NativeBuild, ...], texts: Texts) -> tuple[NativeBuild, ...]:
    """Marks the builds that plain PyTorch can replace. A build that is already replaced is not needed."""
    if not any(build.modules for build in builds):
        return builds
    found = extensions_in(texts)
    modules = [*found.modules, *(one.module for one in found.loaded)]
    supplied = {one.name: bool(one.source) for one in modules if one.source or one.is_mostly_covered}

    def marked(build: NativeBuild) -> NativeBuild:
        if not build.modules or not supplied.keys() >= set(build.modules):
            return build
        if not all(supplied[name] for name in build.modules):
            return replace(build, portable="offered")
        targets = tuple(one._replace(needed=False) for one in build.targets)
        return replace(build, portable="in-place", needed=False, targets=targets)

    return tuple(map(marked, builds))
