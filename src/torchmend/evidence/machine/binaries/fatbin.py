"""Lists the GPU code in a library's fatbin section. docs/check.md describes the layout."""

import struct
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from torchmend.evidence.machine.binaries.image import Bytes, DamagedError, Image
from torchmend.model.machine import Code

_MAGIC = 0xBA55ED50
_CONTAINER = struct.Struct("<I2xHQ")  # magic, header size, size of the entries
_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ")  # kind, header, payload, compressed, ISA minor, major, arch, flags
_PTX, _SASS = 1, 2
_A_TARGET, _F_TARGET = 0x100000, 0x200000
_LARGEST_STUB = 4096


class Container(NamedTuple):
    """The code compiled from one source file."""

    targets: tuple[str, ...]  # one for each entry, in the file's order
    ptx_isa: tuple[int, int] | None
    size: int
    has_kernels: bool


def containers(image: Image) -> list[Container]:
    data, at, end = image.data, image.fatbin.start, image.fatbin.stop
    found: list[Container] = []
    while at + _CONTAINER.size <= end:
        magic, header, size = _CONTAINER.unpack_from(data, at)
        if magic == 0 and found:  # Microsoft's linker pads between containers
            at += 4
            continue
        if magic != _MAGIC or header < _CONTAINER.size or at + header + size > end:
            raise DamagedError("corrupt")
        found.append(_container(data, at + header, size))
        at += header + size
    return found


def _container(data: Bytes, at: int, size: int) -> Container:
    end = at + size
    targets, isa = [], None
    stubs = cubins = 0
    while at < end:
        if at + _ENTRY.size > end:
            raise DamagedError("corrupt")
        kind, header, payload, compressed, minor, major, arch, flags = _ENTRY.unpack_from(data, at)
        start, at = at + header, at + header + payload
        if header < _ENTRY.size or at > end or (kind in (_PTX, _SASS) and not 10 <= arch < 1000):
            raise DamagedError("corrupt")
        suffix = "a" if flags & _A_TARGET else "f" if flags & _F_TARGET else ""
        if kind == _PTX:
            targets.append(f"compute_{arch}{suffix}")
            isa = (major, minor)
        elif kind == _SASS:
            targets.append(f"sm_{arch}{suffix}")
            cubins += 1
            # Linking with nvcc adds a cubin without a function, for nvcc's default target.
            stubs += not compressed and payload < _LARGEST_STUB and _is_stub(data[start:at])
    return Container(tuple(targets), isa, size, stubs < cubins or (not cubins and bool(targets)))


def _is_stub(cubin: bytes) -> bool:
    return cubin.startswith(b"\x7fELF") and b".text." not in cubin


def ordered(targets: Iterable[str]) -> tuple[str, ...]:
    """Sorts machine code before PTX, and each from the oldest target."""
    return tuple(
        sorted(set(targets), key=lambda name: (name[0] == "c", int(name.split("_")[1].rstrip("af")), name))
    )


def own_code(found: list[Container]) -> Code:
    """Picks the targets that most source files were compiled for. In a tie, the most code wins.

    The union would overstate support, because statically linked NVIDIA libraries bring targets of their
    own. The intersection would understate it, because some files are meant for one generation only.
    """
    real = [container for container in found if container.has_kernels]
    if not real:
        return Code()
    files: Counter[frozenset[str]] = Counter()
    sizes: Counter[frozenset[str]] = Counter()
    for container in real:
        key = frozenset(container.targets)
        files[key] += 1
        sizes[key] += container.size
    own = max(files, key=lambda key: (files[key], sizes[key]))
    isa = max((one.ptx_isa for one in real if one.ptx_isa and own.issuperset(one.targets)), default=None)
    return Code(ordered(own), ordered(own.union(*files) - own), "{}.{}".format(*isa) if isa else None)
