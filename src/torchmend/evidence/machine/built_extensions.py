"""Reads each extension: its GPU code, and what it needs that the installed torch does not provide."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from torchmend.evidence.machine.binaries import fatbin
from torchmend.evidence.machine.binaries.image import DamagedError, ForeignError, Image
from torchmend.evidence.machine.binaries.opening import open_image, sound_image
from torchmend.evidence.machine.loader import Loader
from torchmend.evidence.machine.places import Candidate
from torchmend.knowledge.cuda.shared_objects import is_torch_library, is_torch_symbol, runtime_version
from torchmend.model.machine import Extension

_PYTHON_TAG = re.compile(r"\.(?:cpython-|cp)(\d)(\d{1,2})[a-z]*-[\w-]+\.(?:so|pyd)$")
_SYMBOLS_KEPT = 3


def read_extensions(candidates: Sequence[Candidate], loader: Loader | None) -> tuple[Extension, ...]:
    """`loader` must have loaded torch's libraries. Without one, what an extension lacks stays unknown."""
    found = []
    for candidate in candidates:
        tag = _PYTHON_TAG.search(candidate.path.name)
        extension = Extension(
            str(candidate.path),
            candidate.place,
            candidate.package,
            built_for_python=f"{tag[1]}.{tag[2]}" if tag else None,
        )
        try:
            image = open_image(candidate.path)
            extension = extension._replace(
                code=fatbin.own_code(fatbin.containers(image)),
                links_torch=_links_torch(image),
                cuda_runtime=next(filter(None, map(runtime_version, image.needed)), None),
            )
            if not extension.links_torch and not extension.code.targets:
                continue
            if loader:
                siblings = [one.path for one in candidates if one[1:] == candidate[1:] and one != candidate]
                extension = _with_needs(extension, image, loader, siblings)
        except ForeignError:
            continue
        except DamagedError as error:
            extension = extension._replace(damage=error.problem)
        found.append(extension)
    return tuple(found)


def _links_torch(image: Image) -> bool:
    """Up to 1.4, torch made its symbols global, and extensions did not list its libraries as needed."""
    if any(map(is_torch_library, image.needed)):
        return True
    hinted = image.may_import(b"3c10", b"2at6Tensor", b"THCuda", b"THFloat")
    return hinted and any(is_torch_symbol(name) for name, _ in image.imports())


def _with_needs(extension: Extension, image: Image, torch: Loader, siblings: list[Path]) -> Extension:
    loader = torch.fork()
    loader.load(extension.path)
    # A package may open its own libraries by path before the module that needs them.
    brought = {path.name for path in siblings} | {one.name for one in torch.missing}
    libraries = tuple(one.name for one in loader.missing if one.name not in brought)
    symbols: list[str] = []
    if (
        extension.links_torch
        and not torch.damaged
        and not any(is_torch_library(one.name) for one in torch.missing)
    ):
        symbols = _unresolved(image, loader)
    if symbols:
        beside = list(filter(None, map(sound_image, siblings)))
        symbols = [name for name in symbols if not _defines(beside, name)]
    return extension._replace(
        needs_checked=True,
        missing_libraries=libraries,
        missing_symbols=tuple(symbols[:_SYMBOLS_KEPT]),
        missing_symbol_count=len(symbols),
    )


def _unresolved(image: Image, loader: Loader) -> list[str]:
    by_name = sorted(loader.loaded.items(), key=lambda item: not is_torch_library(item[0]))
    everywhere = [one.image for _, one in by_name]
    missing = []
    for name, library in image.imports():
        if library is None:
            providers = everywhere if is_torch_symbol(name) else []
        else:
            provider = loader.loaded.get(library.lower()) if is_torch_library(library) else None
            providers = [provider.image] if provider else []
        if providers and not _defines(providers, name):
            missing.append(name)
    return missing


def _defines(images: Iterable[Image], name: str) -> bool:
    """A provider that turns out to be corrupt may well have had the symbol."""
    try:
        return any(image.defines(name) for image in images)
    except DamagedError:
        return True
