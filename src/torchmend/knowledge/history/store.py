"""The file that holds one library's history: compressed chunks, of which a look-up opens only a few.

A scope is a module, `torch.nn`, or a class, `torch.nn.modules.module:Module`. Each of its names has facts,
and each fact has a mask, whose bit `i` says that it holds in the `i`-th release that was read. A fact starts
with its kind:

    m  a submodule       c  a class       v  any other value       ?  a name that may be served at run time
    =  an alias, and then `module:Name.attribute`; `module:` has the same name, and `module:.` is the module
    f  a function, followed by what `signatures.py` reads

`s` in front says that only a stub shows it. Inherited members and the targets of aliases are not repeated;
`walk.py` follows them.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import accumulate

import msgspec
import zstandard

from torchmend.knowledge.history.releases import Release

# What a scope says about itself is kept under names that no code can have.
EXISTS, OPENNESS, BASES, FIELDS, DECORATORS = "!", "?", "^", "%", "@"
# A class with this member, as from a metaclass, may change the constructors of its subclasses.
WRAPS = "&"
# Under an open scope anything may be there. A loose one lists its names, but the list may be incomplete.
OPEN, LOOSE = "open", "loose"
MODEL_TYPES = "-model types"

Facts = dict[str, dict[str, int]]
Scopes = Mapping[str, Facts]

_CHUNK = 1_000_000  # Chunks of a tenth of this open sooner, but take a quarter more room.
_LEVEL = 19


class _Table(msgspec.Struct, array_like=True, dict=True):
    """Texts by sorted key."""

    firsts: list[str]
    counts: list[int]
    chunks: list[bytes]

    @cached_property
    def _opened(self) -> dict[int, dict[str, str]]:
        return {}

    def chunk(self, number: int) -> dict[str, str]:
        if number not in self._opened:
            self._opened[number] = msgspec.msgpack.decode(zstandard.decompress(self.chunks[number]))
        return self._opened[number]

    def get(self, key: str) -> str:
        number = bisect_right(self.firsts, key) - 1
        return self.chunk(number).get(key, "") if number >= 0 else ""

    def key_at(self, position: int) -> str:
        starts = [0, *accumulate(self.counts)]
        number = bisect_right(starts, position) - 1
        return list(self.chunk(number))[position - starts[number]]


class _File(msgspec.Struct, array_like=True):
    read: list[str]
    releases: bytes
    scopes: _Table
    homes: _Table


class Store:
    def __init__(self, packed: bytes) -> None:
        self._file = msgspec.msgpack.decode(packed, type=_File)
        self._scopes: dict[str, dict[str, str]] = {}
        self._facts: dict[tuple[str, str], dict[str, int]] = {}
        self.read = tuple(self._file.read)
        self.everywhere = (1 << len(self.read)) - 1

    @cached_property
    def releases(self) -> tuple[Release, ...]:
        return msgspec.msgpack.decode(zstandard.decompress(self._file.releases), type=tuple[Release, ...])

    def names(self, scope: str) -> dict[str, str]:
        if scope not in self._scopes:
            self._scopes[scope] = dict(re.findall(r"([^\t\n]+)\t(.*)", self._file.scopes.get(scope)))
        return self._scopes[scope]

    def facts(self, scope: str, name: str) -> dict[str, int]:
        """A fact that is written without its releases holds wherever its scope exists."""
        if (found := self._facts.get((scope, name))) is not None:
            return found
        found = self._facts[scope, name] = {}
        text = self._file.scopes.get(scope)  # Finding one line is far quicker than splitting a large scope.
        at = 0 if text.startswith(f"{name}\t") else text.find(f"\n{name}\t") + 1 or len(text)
        end = text.find("\n", at)
        for entry in filter(None, text[at : end if end >= 0 else None].split("\t")[1:]):
            fact, _, runs = entry.partition(" ")
            found[fact] = _mask(runs, len(self.read)) if runs else self.exists(scope)
        return found

    def exists(self, scope: str) -> int:
        return sum(self.facts(scope, EXISTS).values())

    def homes(self, name: str) -> list[str]:
        """The scopes that define a name, and the packages that pass it on."""
        positions = accumulate(map(int, self._file.homes.get(name).split()))
        return [self._file.scopes.key_at(position) for position in positions]

    def all_names(self) -> list[str]:
        return [
            name for number in range(len(self._file.homes.chunks)) for name in self._file.homes.chunk(number)
        ]

    def unpacked(self) -> dict[str, Facts]:
        keys = (key for n in range(len(self._file.scopes.chunks)) for key in self._file.scopes.chunk(n))
        return {key: {name: self.facts(key, name) for name in self.names(key)} for key in keys}


def pack(read: list[str], releases: list[Release], scopes: Scopes, homes: Mapping[str, set[str]]) -> bytes:
    positions = {key: position for position, key in enumerate(sorted(scopes))}
    steps = {}
    for name, keys in homes.items():
        at = sorted(positions[key] for key in keys)
        steps[name] = " ".join(str(b - a) for a, b in zip([0, *at], at, strict=False))
    texts = {key: "\n".join(_lines(facts, len(read))) for key, facts in scopes.items()}
    listed = zstandard.compress(msgspec.msgpack.encode(releases), _LEVEL)
    return msgspec.msgpack.encode(_File(read, listed, _table(texts), _table(steps)))


def _lines(facts: Facts, count: int) -> Iterator[str]:
    whole = sum(facts[EXISTS].values())
    for name, masks in sorted(facts.items()):
        entries = (
            fact if mask == whole and name != EXISTS else f"{fact} {_runs(mask, count)}"
            for fact, mask in sorted(masks.items(), key=lambda item: (item[1], item[0]))
        )
        yield "\t".join([name, *entries])


def _runs(mask: int, count: int) -> str:
    """Such as `0-4,9-`, where the last run goes on to the newest release."""
    runs = re.finditer("1+", f"{mask:b}"[::-1])
    return ",".join(f"{run.start()}-{run.end() if run.end() < count else ''}" for run in runs)


def _mask(runs: str, count: int) -> int:
    ends = (run.split("-") for run in runs.split(","))
    return sum((1 << int(stop or count)) - (1 << int(start)) for start, stop in ends)


def _table(texts: Mapping[str, str]) -> _Table:
    groups, size = defaultdict[int, dict[str, str]](dict), 0
    for key in sorted(texts):
        groups[size // _CHUNK][key] = texts[key]
        size += len(key) + len(texts[key])
    chunks = list(groups.values())
    packed = [zstandard.compress(msgspec.msgpack.encode(chunk), _LEVEL) for chunk in chunks]
    return _Table([next(iter(chunk)) for chunk in chunks], [len(chunk) for chunk in chunks], packed)
