"""Finds the native modules that have a portable replacement, by how the repository's Python calls them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import PurePosixPath

from torchmend.evidence.repo.import_roots import ImportRoots
from torchmend.evidence.repo.texts import Texts
from torchmend.evidence.repo.uses import Module, Use, read_uses
from torchmend.model.findings import Location
from torchmend.model.native_modules import Extensions, Interface, NativeModule
from torchmend.model.source import NativeBuild
from torchmend.model.text import Text

_BINARIES = (".so", ".pyd")

# The 2D extensions use the same two names, with two sizes where this one has three.
_DEFORM_ARGUMENTS = {"deform_conv_forward": 19, "deform_conv_backward": 20}
_DEFORM_TENSORS = ("input", "weight", "bias", "offset")
_POOL_ARGUMENTS = {"forward": 1, "backward": 2}
_POOLS: dict[str, Interface] = {
    "top": "top_pool",
    "bottom": "bottom_pool",
    "left": "left_pool",
    "right": "right_pool",
}
_POOL_NAME = r"(?i:(top|bottom|left|right)_?(?:corner_?)?pool)"


def _pool_interface(module: Module, uses: list[Use]) -> Interface | None:
    calls = [use for use in uses if use.name in _POOL_ARGUMENTS]
    if {call.name for call in calls} != set(_POOL_ARGUMENTS) or not all(
        call.takes_only_item and len(call.arguments or ()) == _POOL_ARGUMENTS[call.name] for call in calls
    ):
        return None
    # All four are called alike, so the direction is in the module's name, or else in its wrapper's.
    words = re.findall(_POOL_NAME, module.parts[-1]) or re.findall(_POOL_NAME, calls[0].owner)
    return _POOLS[words[0].lower()] if words else None


class _Reader:
    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        python = texts.of_kind("python")
        self._sources = {path: python[path].text for path in sorted(python) if path.suffix == ".py"}
        self._uses = cache(lambda path: read_uses(self._sources[path]))
        self.notes: list[str] = []

    @cached_property
    def _imports(self) -> ImportRoots:
        return ImportRoots(self._sources)

    @cached_property
    def _declares_deform3d(self) -> bool:
        return any(
            parameters.count(",") + 1 == _DEFORM_ARGUMENTS["deform_conv_forward"]
            for file in self._texts.of_kind("native").values()
            for parameters in re.findall(r"\bdeform_conv_forward\s*\(([^()]*)\)", file.text)
        )

    def _is_deform3d(self, call: Use) -> bool:
        if call.arguments is None or call.name not in _DEFORM_ARGUMENTS:
            return False
        if any(
            name in _DEFORM_TENSORS and name != due
            for name, due in zip(call.arguments, _DEFORM_TENSORS, strict=False)
        ):
            return False
        if any(argument.startswith("*") for argument in call.arguments):
            return self._declares_deform3d
        return len(call.arguments) == _DEFORM_ARGUMENTS[call.name]

    def _interface(self, module: Module, uses: list[Use]) -> Interface | None:
        calls = [use for use in uses if use.name in _DEFORM_ARGUMENTS and use.arguments is not None]
        if calls:
            return "deform_conv3d" if all(map(self._is_deform3d, calls)) else None
        return _pool_interface(module, uses)

    def _names_taken_from(self, name: str) -> set[str]:
        """Everything that any file takes from a module called `name`."""
        return {
            use.name
            for path, source in self._sources.items()
            if name in source
            for use in self._uses(path) or ()
            if use.module and use.module.parts[-1:] == (name,) and not use.name.startswith("__")
        }

    def modules(self) -> Iterator[NativeModule]:
        for path, source in self._sources.items():
            has_pool = "pool" in source.lower() and re.search(_POOL_NAME, source)  # the quick test first
            if not (has_pool or "deform_conv_forward" in source):
                continue
            uses = self._uses(path)
            if uses is None:
                self.notes.append(Text("`{path}` was passed over: it is not valid Python 3", path=path))
                continue
            by_module: dict[Module, list[Use]] = {}
            for use in uses:
                if use.module and use.module.parts:
                    by_module.setdefault(use.module, []).append(use)
                elif use.name == "deform_conv_forward" and self._is_deform3d(use):
                    self.notes.append(
                        Text(
                            "{place} calls a 3D deformable convolution that it does not import by name; "
                            "import the extension there, in place of loading it, and try again",
                            place=Location(str(path), use.line),
                        )
                    )
            for module, own in by_module.items():
                if interface := self._interface(module, own):
                    yield from self._place(path, module, interface, own[0].line)

    def _place(
        self, path: PurePosixPath, module: Module, interface: Interface, line: int
    ) -> Iterator[NativeModule]:
        name, called_at = module.parts[-1], Location(str(path), line)
        offered = _DEFORM_ARGUMENTS if interface == "deform_conv3d" else _POOL_ARGUMENTS
        if others := self._names_taken_from(name) - set(offered):
            self.notes.append(
                Text(
                    "`{name}` ({place}) must still be built: there is no portable {others}",
                    name=name,
                    place=called_at,
                    others=", ".join(sorted(others)),
                )
            )
            return
        folders = self._imports.folders(path, module)
        if not folders:
            self.notes.append(
                Text(
                    "`{name}` ({place}) belongs to a package outside this repository, and was left alone",
                    name=".".join(module.parts),
                    place=called_at,
                )
            )
        for folder in folders:
            source = self._imports.source_of(folder / name)
            yield NativeModule(
                name=name,
                interface=interface,
                called_at=called_at,
                folder=str(folder),
                in_package=module.level > 0 or len(module.parts) > 1,
                source=str(source) if source else None,
                built_in_place=any(
                    file.parent == folder and file.suffix in _BINARIES and file.name.startswith(f"{name}.")
                    for file in self._texts.tree.files
                ),
            )


def extensions_in(texts: Texts) -> Extensions:
    """The 3D deformable convolutions and corner pools that the repository imports. Nothing in it is run."""
    reader = _Reader(texts)
    modules: dict[tuple[str, str], NativeModule] = {}
    for module in reader.modules():
        modules.setdefault((module.folder, module.name), module)
    return Extensions(tuple(modules.values()), tuple(dict.fromkeys(reader.notes)), texts.tree.left_out())


def with_portable(builds: tuple[NativeBuild, ...], texts: Texts) -> tuple[NativeBuild, ...]:
    """Marks the builds that plain PyTorch can replace. A build that is already replaced is not needed."""
    if not any(build.modules for build in builds):
        return builds
    supplied = {module.name: bool(module.source) for module in extensions_in(texts).modules}

    def marked(build: NativeBuild) -> NativeBuild:
        if not build.modules or not supplied.keys() >= set(build.modules):
            return build
        if not all(supplied[name] for name in build.modules):
            return replace(build, portable="offered")
        targets = tuple(one._replace(needed=False) for one in build.targets)
        return replace(build, portable="in-place", needed=False, targets=targets)

    return tuple(map(marked, builds))
