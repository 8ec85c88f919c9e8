"""What ELF and PE files have in common."""

import struct
from mmap import mmap
from typing import Any

from torchmend.model.machine import Problem

Bytes = bytes | mmap
_LONGEST_NAME = 1 << 16


class DamagedError(Exception):
    """The file claims to be a library, and contradicts its format."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem


class ForeignError(Exception):
    """The file is sound, but not a 64-bit library for Linux or Windows."""


class Image:
    """A library's bytes. Every accessor raises DamagedError rather than read outside them.

    Used as it is, this class stands for a library of which nothing could be read.
    """

    fatbin: range = range(0)  # the offsets of the section with GPU code
    needed: tuple[str, ...] = ()
    soname: str | None = None
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()

    def __init__(self, data: Bytes) -> None:
        self.data = data

    def imports(self) -> list[tuple[str, str | None]]:
        """Returns the symbols that loading needs, each with its library where the format names one."""
        return []

    def defines(self, name: str) -> bool:
        return False

    def may_import(self, *fragments: bytes) -> bool:
        """Looks quickly for symbols of a library that is not listed as needed. Only ELF allows those."""
        return False

    def span(self, offset: int, size: int) -> range:
        if offset < 0 or size < 0 or offset + size > len(self.data):
            raise DamagedError("truncated")
        return range(offset, offset + size)

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        self.span(offset, struct.calcsize(layout))
        return struct.unpack_from(layout, self.data, offset)

    def table(self, layout: str, offset: int, count: int) -> list[tuple[Any, ...]]:
        span = self.span(offset, struct.calcsize(layout) * count)
        return list(struct.iter_unpack(layout, self.data[span.start : span.stop]))

    def string(self, offset: int) -> str:
        self.span(offset, 1)
        end = self.data.find(b"\0", offset, offset + _LONGEST_NAME)
        if end < 0:
            raise DamagedError("corrupt")
        return self.data[offset:end].decode(errors="replace")
