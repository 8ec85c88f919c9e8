"""Catches the import of a compiled extension, built or not. It starts before torch, and needs none."""

import ast
import importlib
import importlib.util
import linecache
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from typing import Any, Optional

from . import blame, faults
from .settings import ABSENT_PACKAGES, DECLARED, LIBRARIES, ROOT, STAND_INS, stand_ins_of

_NAMES = {
    *DECLARED,
    *ABSENT_PACKAGES,
    *(name.rpartition(".")[2] for name in STAND_INS),
    *(os.path.basename(path).split(".")[0] for path in LIBRARIES),
}


def _native_calls() -> Any:
    """That module needs torch, which the script may not have imported yet."""
    blame.hand_on(importlib.import_module, "torch")
    from . import native_calls

    return native_calls


@faults.entries
class _Loader:
    def __init__(self, real: Optional[ModuleSpec] = None, has_kernels: bool = True) -> None:
        self._real, self._has_kernels = real, has_kernels

    def create_module(self, spec: ModuleSpec) -> Any:
        native_calls = _native_calls()
        if self._real is not None:
            try:
                module = blame.hand_on(importlib.util.module_from_spec, self._real)
                blame.hand_on(self._real.loader.exec_module, module)  # type: ignore[union-attr]
                return native_calls.watched(module, spec.name, self._has_kernels)
            except ImportError as error:
                if not self._has_kernels or "cannot open shared object" not in str(error):
                    raise
        # An extension that is built, yet gets here, needs CUDA libraries that only the real machine has.
        return native_calls.Absent(spec.name)

    def exec_module(self, module: Any) -> None:
        pass


def _importer() -> Any:
    frame: Any = sys._getframe(2)
    while frame.f_back and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    return frame


def _gives_up(body: Any) -> bool:
    """A condition on the `raise` is mostly for setup.py or the docs, which import the package unbuilt."""
    last = body[-1]
    if isinstance(last, ast.If):
        return _gives_up(last.body) and (not last.orelse or _gives_up(last.orelse))
    return isinstance(last, ast.Raise)


def _is_optional(frame: Any) -> bool:
    """Whether the importing line lies in a `try` with a way round it, as it would on the real machine."""
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except (SyntaxError, ValueError):
        return False
    return any(
        getattr(inner, "lineno", None) == frame.f_lineno
        for node in ast.walk(tree)
        if isinstance(node, ast.Try) and not all(_gives_up(one.body) for one in node.handlers)
        for statement in node.body
        for inner in ast.walk(statement)
    )


def _in_repository(folders: Any) -> bool:
    return any(os.path.realpath(folder).startswith(os.path.join(ROOT, "")) for folder in folders)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Optional[ModuleSpec]:
        last = name.rpartition(".")[2]
        if last not in _NAMES:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = (
            blame.hand_on(one.find_spec, name, path, target) for one in later if hasattr(one, "find_spec")
        )
        real: Optional[ModuleSpec] = next(filter(None, found), None)
        if real is not None and isinstance(real.loader, ExtensionFileLoader):
            has_kernels = LIBRARIES.get(os.path.realpath(real.loader.path))
            if has_kernels is None:
                return real
            return ModuleSpec(name, _Loader(real, has_kernels), origin=real.origin)  # type: ignore[arg-type]
        if real is None and name in ABSENT_PACKAGES and not _is_optional(_importer()):
            package = ModuleSpec(name, None, is_package=True)
            package.submodule_search_locations = [os.path.join(ROOT, name)]
            return package
        has_stand_ins = bool(stand_ins_of(name))
        # A folder of sources with the module's name is a namespace package, which has no origin.
        is_missing = real is None or (real.origin in (None, "namespace") and has_stand_ins)
        if not is_missing or not (last in DECLARED or has_stand_ins):
            return real
        if (path is not None and not _in_repository(path)) or _is_optional(_importer()):
            return real
        faults.once("extension-absent", module=name)
        return ModuleSpec(name, _Loader())  # type: ignore[arg-type]


def install() -> None:
    if _NAMES:
        sys.meta_path.insert(0, _Finder())
