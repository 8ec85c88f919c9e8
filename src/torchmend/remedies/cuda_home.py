"""Lays a toolkit out as build scripts expect it, as a folder of links.

NVIDIA's wheels have no `lib64` and no `libcudart.so`, conda keeps its files under `targets`, and a toolkit
that was installed in part lacks the libraries that the wheels beside torch have.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

_LIBRARY = re.compile(r"(lib(?:cu|nv|npp|nccl)\w*\.(?:so|a))(?:\.\d+)*")


def _link(folder: Path, entries: Iterable[tuple[str, Path]]) -> None:
    """Of several with one name, the first stays."""
    folder.mkdir(parents=True)
    for name, path in entries:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(path)


def _entries(folders: Iterable[Path]) -> list[Path]:
    return [path for folder in folders if folder.is_dir() for path in sorted(folder.iterdir())]


def is_system(toolkit: Path) -> bool:
    """Its folders are searched anyway, and hold much else that must not come first."""
    return toolkit in (Path("/usr"), Path("/usr/local"))


def assemble(toolkit: Path, import_path: Sequence[Path], home: Path) -> None:
    """Makes `home`. The toolkit's own files come before those of the wheels on `import_path`."""
    own = [] if is_system(toolkit) else [*_entries([toolkit / "targets"]), toolkit]
    parts = [*own, *_entries(one / "nvidia" for one in import_path)]
    _link(home, ((path.name, path) for path in _entries([toolkit]) if path.name in ("bin", "nvvm", "extras")))
    # CUDA 13 moved Thrust and CUB into `cccl`, where nvcc looks only in its own toolkit.
    headers = _entries(one / name for one in parts for name in ("include", "include/cccl"))
    _link(home / "include", ((path.name, path) for path in headers))
    libraries = _entries(one / name for one in parts for name in ("lib64", "lib"))
    named = [(found, path) for path in libraries if (found := _LIBRARY.fullmatch(path.name))]
    stubs = [("stubs", path) for path in libraries if path.name == "stubs"]
    _link(home / "lib64", [*stubs, *((found[at], path) for found, path in named for at in (0, 1))])
    (home / "lib").symlink_to("lib64")
