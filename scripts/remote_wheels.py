"""Lists a distribution's files on an index, and reads parts of a wheel without downloading the rest."""

import email
import io
import json
import zipfile
from email.message import Message
from typing import NamedTuple
from urllib.parse import urljoin

from history.index import PYPI, download
from packaging.tags import Tag
from packaging.utils import (
    InvalidSdistFilename,
    InvalidWheelFilename,
    canonicalize_name,
    parse_sdist_filename,
    parse_wheel_filename,
)
from packaging.version import InvalidVersion, Version


class File(NamedTuple):
    version: Version
    tags: frozenset[Tag]  # An sdist has none.
    requires_python: str
    url: str
    size: int


def files_of(distribution: str, index: str = PYPI) -> list[File]:
    """The files of the final releases that are not yanked, oldest first."""
    page = f"{index}/{canonicalize_name(distribution)}/json"
    listed = [one for files in json.loads(download(page))["releases"].values() for one in files]
    found = []
    for one in listed:
        try:
            if one["filename"].endswith(".whl"):
                _, version, _, tags = parse_wheel_filename(one["filename"])
            else:
                version, tags = parse_sdist_filename(one["filename"])[1], frozenset()
        except (InvalidWheelFilename, InvalidSdistFilename, InvalidVersion):
            continue  # such as an egg
        if not (version.is_prerelease or one.get("yanked")):
            python = (one.get("requires_python") or "").replace(" ", "")
            found.append(File(version, tags, python, urljoin(page, one["url"]), one["size"]))
    return sorted(found, key=lambda one: (one.version, one.url.rpartition("/")[2]))


class _Ranges(io.RawIOBase):
    def __init__(self, file: File) -> None:
        self.file, self.at = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.at = offset + (0, self.at, self.file.size)[whence]
        return self.at

    def readinto(self, buffer: memoryview) -> int:
        end = min(self.at + len(buffer), self.file.size)
        if end <= self.at:
            return 0
        data = download(self.file.url, range(self.at, end))
        buffer[: len(data)] = data
        self.at += len(data)
        return len(data)


def opened(file: File) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BufferedReader(_Ranges(file), 1 << 16))


def metadata(wheel: zipfile.ZipFile) -> Message:
    name = next(n for n in wheel.namelist() if n.endswith(".dist-info/METADATA") and n.count("/") == 1)
    return email.message_from_bytes(wheel.read(name))
