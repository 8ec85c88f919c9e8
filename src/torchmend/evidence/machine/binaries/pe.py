"""64-bit Windows libraries: .dll and .pyd."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import count

from torchmend.evidence.machine.binaries.image import Bytes, DamagedError, ForeignError, Image

_PE32, _PE32_PLUS = 0x10B, 0x20B
_BY_ORDINAL = 1 << 63


class Pe(Image):
    def __init__(self, data: Bytes) -> None:
        super().__init__(data)
        (header,) = self.unpack("<I", 0x3C)
        signature, sections, optional_size, magic = self.unpack("<4s2xH12xH2xH", header)
        if signature == b"PE\0\0" and magic == _PE32:
            raise ForeignError
        if signature != b"PE\0\0" or magic != _PE32_PLUS:
            raise DamagedError("corrupt")
        self._exports, imports = self.unpack("<I4xI", header + 24 + 112)
        self._sections: list[tuple[int, range]] = []
        for name, used, address, size, offset in self.table(
            "<8sIIII16x", header + 24 + optional_size, sections
        ):
            span = self.span(offset, size)
            self._sections.append((address, span))
            if name == b".nv_fatb":  # a section's name has room for eight characters
                self.fatbin = span[: used or size]
        self._imported = list(self._import_directory(imports)) if imports else []
        self.needed = tuple(dict.fromkeys(library for library, _ in self._imported))

    def _offset(self, address: int) -> int:
        for start, span in self._sections:
            if 0 <= address - start < len(span):
                return span[address - start]
        raise DamagedError("corrupt")

    def _import_directory(self, address: int) -> Iterator[tuple[str, int]]:
        """Delay-loaded libraries are listed elsewhere, and loading does not need them."""
        for at in count(address, 20):
            lookup, name, bound = self.unpack("<I8xII", self._offset(at))
            if not name:
                return
            yield self.string(self._offset(name)), lookup or bound

    def imports(self) -> list[tuple[str, str | None]]:
        found: list[tuple[str, str | None]] = []
        for library, lookup in self._imported:
            for at in count(lookup, 8):
                (entry,) = self.unpack("<Q", self._offset(at))
                if not entry:
                    break
                if not entry & _BY_ORDINAL:
                    found.append((self.string(self._offset(entry) + 2), library))
        return found

    def defines(self, name: str) -> bool:
        """The format keeps exported names in order, for this binary search."""
        if not self._exports:
            return False
        total, names = self.unpack("<24xI4xI", self._offset(self._exports))

        def name_at(index: int) -> str:
            return self.string(self._offset(self.unpack("<I", self._offset(names + 4 * index))[0]))

        index = bisect_left(range(total), name, key=name_at)
        return index < total and name_at(index) == name
