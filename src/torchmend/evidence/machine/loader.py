"""Follows needed libraries as the system's loader would, without loading any.

On Linux the order is that of ld.so(8): what is loaded already, the RPATH of the library and of those
that led to it (unless it has a RUNPATH), LD_LIBRARY_PATH, its RUNPATH, and the system's cache.
"""

from __future__ import annotations

import copy
import os
import re
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from torchmend.evidence.machine.binaries.image import DamagedError, ForeignError, Image
from torchmend.evidence.machine.binaries.opening import open_image, sound_image
from torchmend.evidence.machine.files import is_file, names_in, search_path, text_of
from torchmend.knowledge.cuda.shared_objects import is_torch_library, nvidia_component
from torchmend.model.machine import Damage, MissingLibrary, Shadow

_SYSTEM_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")


class Loaded(NamedTuple):
    path: str
    image: Image
    rpath: tuple[str, ...] = ()  # its own, and that of the libraries which led to it


@cache
def _system_cache() -> dict[str, list[str]]:
    """The cache's string table holds every library's full path, in all versions of its format."""
    found: dict[str, list[str]] = {}
    for path in text_of("/etc/ld.so.cache").split("\0"):
        if path.startswith("/"):
            found.setdefault(path.rpartition("/")[2], []).append(path)
    return found


def _expand(folders: Iterable[str], library: str) -> tuple[str, ...]:
    origin = str(Path(library).parent)
    return tuple(folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for folder in folders)


def _first(name: str, folders: Iterable[str]) -> str | None:
    return next((path for folder in folders if is_file(path := f"{folder}/{name}")), None)


def _cached(name: str) -> str | None:
    return next(filter(is_file, _system_cache().get(name, ())), None) or _first(name, _SYSTEM_FOLDERS)


class Loader:
    """One process's libraries. `own_folders` are the environment's, where torch looks for itself."""

    def __init__(self, own_folders: Sequence[Path], *, windows: bool) -> None:
        self._own = [str(folder) for folder in own_folders]
        self._windows = windows
        self._variable = [] if windows else search_path("LD_LIBRARY_PATH")
        preloaded = re.split(r"[\s:]+", "" if windows else os.environ.get("LD_PRELOAD", ""))
        self._preloaded = {image.soname: path for path in preloaded if (image := sound_image(path))}
        self.loaded: dict[str, Loaded] = {}
        self.missing: list[MissingLibrary] = []
        self.shadows: list[Shadow] = []
        self.damaged: list[Damage] = []

    def fork(self) -> Loader:
        """Returns a loader that has loaded the same libraries, and has met no trouble yet."""
        other = copy.copy(self)
        other.loaded, other.missing, other.shadows, other.damaged = dict(self.loaded), [], [], []
        return other

    def load(self, path: Path | str) -> None:
        """Loads breadth first. The system's libraries are followed only if they are NVIDIA's."""
        name = Path(path).name
        queue = deque([] if self._key(name) in self.loaded else self._open(name, str(path), ()))
        while queue:
            parent = queue.popleft()
            for name in (*parent.image.needed, *_plugins(parent)):
                if self._key(name) in self.loaded:
                    continue
                if found := self._find(name, parent):
                    queue += self._open(name, found, parent.rpath)
                elif (nvidia_component(name) or is_torch_library(name)) and not any(
                    name == one.name for one in self.missing
                ):
                    self.missing.append(MissingLibrary(name, Path(parent.path).name))

    def _key(self, name: str) -> str:
        return name.lower() if self._windows else name

    def _open(self, name: str, path: str, inherited: tuple[str, ...]) -> list[Loaded]:
        try:
            image = open_image(path)
        except ForeignError:
            return []
        except DamagedError as error:
            self.damaged.append(Damage(os.path.realpath(path), error.problem))
            image = Image(b"")
        loaded = Loaded(path, image, (*(() if image.runpath else _expand(image.rpath, path)), *inherited))
        self.loaded[self._key(name)] = loaded
        self.loaded.setdefault(image.soname or self._key(name), loaded)
        return [loaded]

    def _find(self, name: str, parent: Loaded) -> str | None:
        is_nvidia = nvidia_component(name) is not None
        if self._windows:
            folders = [str(Path(parent.path).parent), *self._own]
            if is_nvidia:
                folders += [*(f"{home}/bin" for home in search_path("CUDA_PATH")), *search_path("PATH")]
            return _first(name, folders)
        early = _first(name, () if parent.image.runpath else parent.rpath)
        own = early or _first(name, _expand(parent.image.runpath, parent.path))
        if not is_nvidia and not is_torch_library(name):
            return own
        own = own or _first(name, self._own)
        variable, outside = "LD_PRELOAD", self._preloaded.get(name)
        if not outside and not early:
            variable, outside = "LD_LIBRARY_PATH", _first(name, self._variable)
        if outside and own and _differ(outside, own):
            lacks = _lacking(parent.image, own, outside)
            self.shadows.append(Shadow(os.path.abspath(outside), os.path.realpath(own), variable, lacks))  # noqa: PTH100
        if outside or own:
            return outside or own
        return _cached(name)

    def driver_library(self) -> Path | None:
        """Returns the libcuda that the runtime would open. Its folder tells what kind it is."""
        found = _first("libcuda.so.1", self._variable) or _cached("libcuda.so.1")
        return Path(os.path.realpath(found)) if found and not self._windows else None


def _plugins(library: Loaded) -> list[str]:
    """From version 8, libcudnn is a shim that opens its parts by name."""
    match = re.fullmatch(r"libcudnn(\.so\.\d+)", library.image.soname or "")
    names = names_in(Path(library.path).parent) if match else []
    return [name for name in names if match and name.startswith("libcudnn_") and name.endswith(match[1])]


def _differ(one: str, other: str) -> bool:
    """Compares sizes, which differ between any two releases of a library."""
    return Path(one).stat().st_size != Path(other).stat().st_size


def _lacking(needer: Image, own: str, outside: str) -> tuple[str, ...]:
    good, bad = sound_image(own), sound_image(outside)
    if good is None or bad is None:
        return ()
    try:
        return tuple(name for name, _ in needer.imports() if good.defines(name) and not bad.defines(name))[:3]
    except DamagedError:
        return ()
