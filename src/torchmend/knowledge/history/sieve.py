"""A Bloom filter of a library's names, by which most libraries need not be opened to learn that they lack
one.
"""

import zlib
from collections.abc import Collection, Iterator

_BITS_A_NAME, _PROBES = 10, 4


def _bits(name: str, size: int) -> Iterator[tuple[int, int]]:
    start, step = (
        zlib.crc32(name.encode(errors="replace")),
        zlib.crc32(name[::-1].encode(errors="replace"), 1),
    )
    return (divmod((start + probe * step) % (size * 8), 8) for probe in range(_PROBES))


def sieve(names: Collection[str]) -> bytes:
    made = bytearray(len(names) * _BITS_A_NAME // 8 + 1)
    for name in names:
        for byte, bit in _bits(name, len(made)):
            made[byte] |= 1 << bit
    return bytes(made)


def may_hold(made: bytes, name: str) -> bool:
    return all(made[byte] >> bit & 1 for byte, bit in _bits(name, len(made)))
