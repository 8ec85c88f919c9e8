"""Fetches the Python files of a release into the cache.

Of a wheel, it takes only the byte ranges that are new.
"""

import email
import io
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence

import msgspec

from history.cache import Cache
from history.index import Upload, download

_TAIL = 1 << 17
_GAP = 1 << 20  # Reading over a gap of this size is quicker than another request.
_HEADER = 1024  # More than a zip entry's own header takes.
_SKIPPED = re.compile(r"/tests/|/_vendor/|/vendor/")
_CODE = re.compile(r"[\w/]+(?:\.pyi?|(?:\.[\w-]+)?\.(?:so|pyd))")


class Listing(msgspec.Struct):
    """`files` gives each path's key in the cache, or nothing for a file that is compiled or is not read."""

    files: dict[str, str]
    requires: list[str] | None
    built: bool


def listing(upload: Upload, imports: Sequence[str], cache: Cache) -> Listing:
    roots = tuple(name.replace(".", "/") + end for name in imports for end in "/.")
    read = _wheel if upload.filename.endswith(".whl") else _source_archive
    key = f"listing {upload.filename} {' '.join(imports)}"
    try:
        made = cache.made(key, lambda: msgspec.msgpack.encode(read(upload, roots, cache)))
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise ValueError(f"cannot unpack {upload.filename}: {error}") from error
    return msgspec.msgpack.decode(made, type=Listing)


def content(key: str, cache: Cache) -> bytes:
    return zlib.decompress(cache[key], -zlib.MAX_WBITS)


def _deflated(data: bytes) -> bytes:
    return zlib.compress(data, 1)[2:-4]


def _is_read(path: str) -> bool:
    return path.endswith((".py", ".pyi")) and not _SKIPPED.search(path)


class _Remote(io.RawIOBase):
    """Enough of a file for `zipfile` to read the directory at its end."""

    def __init__(self, upload: Upload) -> None:
        self._upload, self._at, self._start, self._tail = upload, 0, upload.size, b""

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max(0, offset + (0, self._at, self._upload.size)[whence])
        return self._at

    def read(self, size: int = -1) -> bytes:
        data = self.part(range(self._at, self._upload.size if size < 0 else self._at + size), ahead=True)
        self._at += len(data)
        return data

    def part(self, span: range, ahead: bool = False) -> bytes:
        if span.start < self._start:
            if not ahead:
                return download(self._upload.url, range(span.start, min(span.stop, self._upload.size)))
            start = max(0, span.start - _TAIL)
            self._tail = download(self._upload.url, range(start, self._start)) + self._tail
            self._start = start
        return self._tail[span.start - self._start : span.stop - self._start]


def _wheel(upload: Upload, roots: tuple[str, ...], cache: Cache) -> Listing:
    remote, files, wanted, metadata = _Remote(upload), {}, [], ""
    for entry in zipfile.ZipFile(remote).infolist():
        path = re.sub(r"^[^/]+\.data/(?:pure|plat)lib/", "", entry.filename)
        if path.endswith(".dist-info/METADATA") and path.count("/") == 1:
            metadata = _key(entry)
        elif path.startswith(roots) and _CODE.fullmatch(path):
            files[path] = _key(entry) if _is_read(path) else ""
            if not files[path]:
                continue
        else:
            continue
        if _key(entry) not in cache:
            wanted.append(entry)
    cache.keep(list(_entries(remote, wanted)))
    requires = email.message_from_bytes(content(metadata, cache)).get_all("Requires-Dist", [])
    return Listing(files, requires, built=True)


def _key(entry: zipfile.ZipInfo) -> str:
    return f"{entry.CRC:x} {entry.file_size}"


def _entries(remote: _Remote, wanted: list[zipfile.ZipInfo]) -> Iterator[tuple[str, bytes]]:
    def end(entry: zipfile.ZipInfo) -> int:
        return entry.header_offset + _HEADER + entry.compress_size

    runs: list[list[zipfile.ZipInfo]] = []
    for entry in sorted(wanted, key=lambda entry: entry.header_offset):
        if not runs or entry.header_offset - end(runs[-1][-1]) > _GAP:
            runs.append([])
        runs[-1].append(entry)
    for run in runs:
        data = remote.part(range(run[0].header_offset, end(run[-1])))
        for entry in run:
            at = entry.header_offset - run[0].header_offset
            at += 30 + sum(struct.unpack_from("<HH", data, at + 26))
            packed = data[at : at + entry.compress_size]
            yield _key(entry), packed if entry.compress_type == zipfile.ZIP_DEFLATED else _deflated(packed)


def _source_archive(upload: Upload, roots: tuple[str, ...], cache: Cache) -> Listing:
    files, new, requires = {}, [], None
    with tarfile.open(fileobj=io.BytesIO(download(upload.url))) as archive:
        for member in archive:
            path = re.sub(r"^[^/]+/(?:src/|lib3/|lib/)?", "", member.name)
            if member.isfile() and re.fullmatch(r"[^/]+\.egg-info/requires\.txt", path):
                requires = archive.extractfile(member).read().decode().partition("\n\n")[0].splitlines()
            is_python_2 = "/lib/" in member.name and path in files
            if not member.isfile() or not path.startswith(roots) or is_python_2:
                continue
            if path.endswith(".pyx"):
                files[path.removesuffix("pyx") + "so"] = ""
            elif _CODE.fullmatch(path):
                files[path] = ""
                if _is_read(path) and (file := archive.extractfile(member)):
                    data = file.read()
                    files[path] = f"{zlib.crc32(data):x} {len(data)}"
                    if files[path] not in cache:
                        new.append((files[path], _deflated(data)))
    cache.keep(new)
    return Listing(files, requires, built=False)
