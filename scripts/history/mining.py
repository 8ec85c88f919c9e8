"""Chooses the releases of one library that are to be read, and reads those that the shipped file lacks."""

import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import cache, partial
from itertools import groupby, pairwise

import msgspec

from history import archives, index
from history.cache import Cache
from history.index import Upload
from history.ledger import Ledger
from history.linking import File, Linker, placed
from history.summary import VERSION, Summary, summarise
from torchmend.knowledge.history.releases import Release
from torchmend.knowledge.history.store import Store

_SINCE = "2017-06"
_CONNECTIONS = 8


class Library(msgspec.Struct, forbid_unknown_fields=True):
    imports: list[str]
    aliases: list[str] = []
    forwards: dict[str, str] = {}
    ends_only: bool = False


def mine(name: str, library: Library, address: str, kept: Cache, shipped: Store | None) -> bytes:
    uploads = index.uploads(address, name)
    known = {release.version: release.requirements for release in (shipped.releases if shipped else ())}
    ledger, load = Ledger(shipped), cache(partial(_load, kept))
    all_series = (list(group) for _, group in groupby(uploads, lambda upload: upload.version.release[:2]))
    series = [{str(u.version): u for u in group} for group in all_series if group[-1].date >= _SINCE]
    by_version = {version: upload for one in series for version, upload in one.items()}
    wanted, chosen = (
        {version for one in series for version in (next(iter(one)), next(reversed(one)))},
        set[str](),
    )
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        while wanted and library.imports:
            new = [upload for version, upload in by_version.items() if version in wanted - set(ledger.read)]
            listings = pool.map(lambda upload: archives.listing(upload, library.imports, kept), new)
            for upload, listing in zip(new, listings, strict=True):
                if listing.files:
                    ledger.add(str(upload.version), Linker(listing, load).scopes())
                known[str(upload.version)] = _plain(listing.requires)
            chosen |= wanted
            read = chosen.intersection(ledger.read)
            wanted = set() if library.ends_only else _halfway(series, read, ledger) - chosen
        lacking = [upload for version, upload in by_version.items() if version not in known]
        for upload, listing in zip(
            lacking, pool.map(lambda u: archives.listing(u, (), kept), lacking), strict=True
        ):
            known[str(upload.version)] = _plain(listing.requires)
    releases = [
        Release(
            str(u.version), date.fromisoformat(u.date), u.requires_python, known.get(str(u.version)), u.wheels
        )
        for u in uploads
    ]
    if not (read := chosen.intersection(ledger.read)) and library.imports:
        raise ValueError(f"no release of {name} holds {' or '.join(library.imports)}")
    return ledger.packed(read, releases)


def _halfway(series: list[dict[str, Upload]], read: set[str], ledger: Ledger) -> set[str]:
    """The releases that halve each stretch of a series in which a boundary lies."""
    middles = {}
    for versions in map(list, series):
        for low, high in pairwise(at for at, version in enumerate(versions) if version in read):
            if high - low > 1:
                middles[versions[low], versions[high]] = versions[(low + high) // 2]
    return {middles[pair] for pair in ledger.differing(list(middles))}


def _load(kept: Cache, key: str, module: str, is_package: bool, is_stub: bool) -> File:
    def made() -> bytes:
        return msgspec.msgpack.encode(summarise(archives.content(key, kept), is_stub))

    packed = kept.made(f"summary {VERSION} {sys.version_info[1]} {key} {is_stub}", made)
    return placed(msgspec.msgpack.decode(packed, type=Summary), module, is_package)


def _plain(requirements: list[str] | None) -> tuple[str, ...] | None:
    if requirements is None:
        return None
    return tuple(line for line in requirements if "extra" not in line.partition(";")[2])
