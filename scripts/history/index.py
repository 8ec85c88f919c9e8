"""Asks a package index for a library's releases, and chooses the file to read of each."""

import json
import re
import ssl
import time
from dataclasses import dataclass
from functools import cache
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urljoin
from urllib.request import Request, urlopen

from packaging.version import InvalidVersion, Version

PYPI = "https://pypi.org/pypi"
_TRIES = 4
_tls = cache(ssl.create_default_context)


@dataclass(frozen=True)
class Upload:
    """A final release that is not yanked, and the one file that stands for it."""

    version: Version
    date: str
    requires_python: str
    wheels: tuple[str, ...]
    filename: str
    url: str
    size: int


def download(url: str, span: range | None = None) -> bytes:
    headers = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
    for attempt in range(1, _TRIES + 1):
        try:
            with urlopen(Request(url, headers=headers), timeout=120, context=_tls()) as answer:
                if span and answer.status != 206:
                    raise ValueError(f"{url} is not served in ranges")
                return bytes(answer.read())
        except (OSError, HTTPException) as error:
            if attempt == _TRIES or (isinstance(error, HTTPError) and error.code < 429):
                raise OSError(f"cannot fetch {url}: {error}") from error
            time.sleep(attempt)
    raise AssertionError


def uploads(index: str, library: str) -> list[Upload]:
    """Oldest version first."""
    page = f"{index}/{library}/json"
    found = []
    for number, listed in json.loads(download(page))["releases"].items():
        try:
            version = Version(number)
        except InvalidVersion:
            continue
        files = [f for f in listed if not f["yanked"] and f["filename"].endswith((".whl", ".tar.gz"))]
        if files and not version.is_prerelease:
            best = max(files, key=_preference)
            tags = {tag for file in files for tag in _wheel_tags(file["filename"])}
            date = min(file["upload_time"] for file in files)[:10]
            python, url = best["requires_python"] or "", urljoin(page, best["url"])
            found.append(
                Upload(version, date, python, tuple(sorted(tags)), best["filename"], url, best["size"])
            )
    return sorted(found, key=lambda upload: upload.version)


def _preference(file: dict[str, Any]) -> tuple[bool, bool, bool, int, str]:
    """A wheel for Python 3 on x86-64 Linux, as most users have, and of those the newest Python's."""
    name = file["filename"]
    wheel = name.endswith(".whl")
    python = re.search(r"-cp3(\d+)-", name)
    linux = bool(re.search(r"manylinux.*x86_64|-any\.whl", name))
    return (
        wheel and bool(re.search(r"[-.](py|cp)3", name)),
        linux,
        not wheel,
        int(python[1]) if python else 0,
        name,
    )


def _wheel_tags(filename: str) -> list[str]:
    """Such as `any`, `linux-x86_64 3.9`, or `windows-x86_64 3.9+` for the stable ABI."""
    if not filename.endswith(".whl"):
        return []
    python, abi, platform = filename.removesuffix(".whl").split("-")[-3:]
    minor = re.fullmatch(r"cp3(\d+)", python)
    if abi.endswith("t") or not (minor or "py3" in python):
        return []
    pythons = f"3.{minor[1]}" + "+" * (abi == "abi3") if minor else "3.0+"
    if platform == "any":
        return ["any"]
    return [f"{name} {pythons}" for name, pattern in _PLATFORMS.items() if re.search(pattern, platform)]


_PLATFORMS = {
    "linux-x86_64": r"manylinux.*x86_64",
    "linux-aarch64": r"manylinux.*aarch64",
    "windows-x86_64": r"win_amd64",
    "macos-arm64": r"macosx.*(arm64|universal2)",
}
