"""64-bit little-endian ELF libraries."""

from functools import cached_property, lru_cache
from typing import NamedTuple

from torchmend.evidence.machine.binaries.image import Bytes, DamagedError, ForeignError, Image

_DYNAMIC, _DYNSYM, _NOBITS, _GNU_HASH = 6, 11, 8, 0x6FFFFFF6  # section types
_NEEDED, _SONAME, _RPATH, _RUNPATH = 1, 14, 15, 29  # dynamic tags
_SYMBOL, _SYMBOL_SIZE = "<IBxH16x", 24  # name, binding and type, section
_GLOBAL = 1
_FATBIN = b".nv_fatbin\0"


class _Section(NamedTuple):
    name: int
    kind: int
    offset: int
    size: int
    link: int


@lru_cache(maxsize=4096)
def _gnu_hash(name: str) -> int:
    value = 5381
    for byte in name.encode():
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


class Elf(Image):
    def __init__(self, data: Bytes) -> None:
        super().__init__(data)
        width, order, start, entry_size, count, names = self.unpack("<4xBB34xQ10xHHH", 0)
        if (width, order) in ((1, 1), (1, 2), (2, 2)) or not start:
            raise ForeignError
        if (width, order, entry_size) != (2, 1, 64):
            raise DamagedError("corrupt")
        self._sections = [_Section(*row) for row in self.table("<II16xQQI20x", start, count)]
        self._by_kind = {section.kind: section for section in self._sections}
        titles = self._section(names).offset
        for section in self._sections:
            if section.kind != _NOBITS:
                span = self.span(section.offset, section.size)
                if data[titles + section.name : titles + section.name + len(_FATBIN)] == _FATBIN:
                    self.fatbin = span
        if dynamic := self._by_kind.get(_DYNAMIC):
            self._read_dynamic(dynamic)

    def _section(self, index: int) -> _Section:
        if index >= len(self._sections):
            raise DamagedError("corrupt")
        return self._sections[index]

    def _read_dynamic(self, dynamic: _Section) -> None:
        strings = self._section(dynamic.link).offset
        values: dict[int, list[str]] = {_NEEDED: [], _SONAME: [], _RPATH: [], _RUNPATH: []}
        for tag, value in self.table("<qQ", dynamic.offset, dynamic.size // 16):
            if tag == 0:
                break
            if tag in values:
                values[tag].append(self.string(strings + value))
        self.needed = tuple(values[_NEEDED])
        self.soname = next(iter(values[_SONAME]), None)
        self.rpath = tuple(folder for value in values[_RPATH] for folder in value.split(":"))
        self.runpath = tuple(folder for value in values[_RUNPATH] for folder in value.split(":"))

    def _symbols(self) -> tuple[int, list[tuple[int, ...]]]:
        symbols = self._by_kind.get(_DYNSYM)
        if symbols is None:
            return 0, []
        rows = self.table(_SYMBOL, symbols.offset, symbols.size // _SYMBOL_SIZE)
        return self._section(symbols.link).offset, rows

    def imports(self) -> list[tuple[str, str | None]]:
        """Weak symbols may stay undefined, so they are left out."""
        strings, rows = self._symbols()
        return [
            (self.string(strings + name), None) for name, info, at in rows if not at and info >> 4 == _GLOBAL
        ]

    def may_import(self, *fragments: bytes) -> bool:
        symbols = self._by_kind.get(_DYNSYM)
        if symbols is None:
            return False
        names = self._section(symbols.link)
        return any(self.data.find(part, names.offset, names.offset + names.size) >= 0 for part in fragments)

    @cached_property
    def _defined(self) -> frozenset[str]:
        strings, rows = self._symbols()
        return frozenset(self.string(strings + name) for name, _, at in rows if at)

    def defines(self, name: str) -> bool:
        """Looks the name up as the loader does, in the GNU hash table where there is one."""
        table, symbols = self._by_kind.get(_GNU_HASH), self._by_kind.get(_DYNSYM)
        if table is None or symbols is None:
            return name in self._defined
        buckets, first, bloom_words = self.unpack("<III", table.offset)
        if not buckets:
            return False
        wanted, start = _gnu_hash(name), table.offset + 16 + 8 * bloom_words
        (head,) = self.unpack("<I", start + 4 * (wanted % buckets))
        if head < max(first, 1):
            return False
        for index in range(head, symbols.size // _SYMBOL_SIZE):
            (hashed,) = self.unpack("<I", start + 4 * (buckets + index - first))
            if hashed | 1 == wanted | 1:
                title, _, at = self.unpack(_SYMBOL, symbols.offset + _SYMBOL_SIZE * index)
                if at and self.string(self._section(symbols.link).offset + title) == name:
                    return True
            if hashed & 1:  # the end of the chain
                break
        return False
