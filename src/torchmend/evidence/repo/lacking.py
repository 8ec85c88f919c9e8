"""Tells a failure for want of a data set or a checkpoint, and finds what the project's docs say of it."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath

from torchmend.evidence.repo.texts import Texts
from torchmend.model.findings import Location
from torchmend.model.job import JobEvent
from torchmend.model.mend import Lacking
from torchmend.model.text import shorten

_NOT_THERE = re.compile(
    r"(?i)FileNotFound|No such file|not (?:be )?found|(?:not|n't) exist|nonexist|non-exist|"
    r"(?:not|n't|unable to|failed to) (?:find|open|locate|read|load)|not a (?:valid )?(?:dir|file|folder)|"
    r"missing|invalid (?:path|dir)|incorrect path|不存在|找不到"
)
_NO_SAMPLES = re.compile(
    r"(?i)num_samples=0|find any class folder|found (?:no|0) (?:valid )?(?:file|image|sample)|"
    r"dataset not found|no (?:\w+ )?(?:images|data|files|samples) (?:were )?found"
)
_NO_DOWNLOAD = re.compile(
    r"URLError|HTTPError|(?:requests|httpx)\.\S*(?:Connect|Timeout)|GatedRepo|gated repo|couldn't connect to|"
    r"LocalEntryNotFound|RepositoryNotFound|is not a local folder|"
    r"Error downloading|^ConnectionError: Couldn't reach"
)
_NEVER = re.compile(
    r"^(?:Import|ModuleNotFound|Syntax|Name|Key)Error|localhost|127\.0\.0\.1|CUDA_HOME|"
    r"python[\d.]*: can't open"
)
_DOES_NOT_READ = re.compile(
    r"""open\(.*['"][wax][bt+]*['"]|mkdir|makedirs|FileHandler|basicConfig|\.?save\w*\(|\.to_\w+\(|write|"""
    r"chdir|rmtree|remove\(|unlink|Popen|subprocess|_execute_child|CDLL|load_library"
)
_NOT_DATA = re.compile(
    r"\.(?:py|so[.\d]*|sh|ya?ml|cfg|ini|toml|cu|cpp|h|log)$|(?:^|/)(?:logs?|bin)/[^/]*$|^/usr/|^/dev/|^/proc/"
)
_QUOTED = re.compile(r"""(?<!\w)['"`]([^'"`\n]{1,400})['"`]""")
# Without a folder, only its ending tells a file from a dotted name.
_ENDINGS = (
    "pth?|ckpt|bin|safetensors|onnx|h5|hdf5|pkl|pickle|np[yz]|mat|jsonl?|[ct]sv|txt|xml|lmdb|parquet|"
    "jpe?g|png|tiff?|wav|flac|mp[34]|ply|zip|tar|t?gz"
)
_LIKE_A_PATH = re.compile(rf"[^\s'\"`=:,()\[\]]*(?:/[^\s'\"`,()\[\]]*|\.(?:{_ENDINGS})\b)")
_ADDRESS = re.compile(r"https?://[^\s'\"]+")
_UNREAD_IMAGE = re.compile(r"imread_\('([^\n]+?)'\): can't open")
_ABOUT_DATA = re.compile(r"(?i)download|data ?set|data prep|prepar\w+ .*data|pre-?trained|数据|下载|预训练")
_COMMON = frozenset(
    ["data", "dataset", "datasets", "home", "root", "train", "val", "tmp", "mnt", "path", "cache"]
)
_MOST_HINTS = 6


def _absent(words: Sequence[str], start: Path) -> list[str]:
    def is_there(path: str) -> bool:
        return os.path.exists(start / os.path.expanduser(path))  # noqa: PTH110, PTH111 - these never raise

    return [
        one for one in dict.fromkeys(word.strip().rstrip(".:") for word in words) if one and not is_there(one)
    ]


def _in_message(message: str) -> list[str]:
    quoted = [
        one for one in _QUOTED.findall(message) if "No such file" in message or _LIKE_A_PATH.search(one)
    ]
    return quoted or _LIKE_A_PATH.findall(message)


def _in_command(command: Sequence[str], start: Path) -> list[str]:
    """The values of the options that name data, where there is nothing."""
    words = [part for word in command for part in word.split("=", 1)]
    named = [word for option, word in pairwise(words) if re.match(r"-.*(?:data|root|path|dir)", option)]
    named = [word for word in named if not word.startswith("-")]
    return [
        *_absent(named, start),
        *(one for one in named if (start / one).is_dir() and not any((start / one).iterdir())),
    ]


def _paths(
    error: str, event: JobEvent | None, output: str, command: Sequence[str], start: Path
) -> list[str] | None:
    """None if the failure is of another kind."""
    message = error.partition(": ")[2] if event else error
    code = [f"{one.function} {one.code}" for one in (event.frames[-3:] if event else ())]
    if _NEVER.search(error):
        return None
    if _NO_DOWNLOAD.search(error):
        return _ADDRESS.findall(output)[-1:] if "Downloading" in output else _QUOTED.findall(message)[:1]
    if unread := _absent(_UNREAD_IMAGE.findall(output), start):
        return unread[:1]
    tested = _absent(event.values.get("tested", ()), start) if event else []
    if _NO_SAMPLES.search(error):
        return _LIKE_A_PATH.findall(message.rstrip("."))[:1] or tested or _in_command(command, start)
    is_reading = not any(map(_DOES_NOT_READ.search, code)) and "Parent directory" not in error
    found = _absent(_in_message(message), start) if _NOT_THERE.search(error) and is_reading else []
    return [one for one in found[:1] or tested if not _NOT_DATA.search(one)] or None


def _hints(paths: Sequence[str], texts: Texts) -> Iterator[tuple[Location, str]]:
    """The lines that name the path's last parts, and then those about getting data."""
    pages = sorted(
        texts.of_kind("prose").items(),
        key=lambda one: (len(one[0].parts), "readme" not in one[0].name.lower()),
    )
    lines = [
        (Location(str(path), number), line.strip())
        for path, file in pages[:30]
        for number, line in enumerate(file.text.split("\n"), 1)
        if 0 < len(line.strip()) < 600
    ]
    own = {part.lower() for part in texts.tree.root.parts}
    parts = (
        part.lower()
        for path in paths
        for part in reversed(PurePosixPath(path).parts[-1 if "://" in path else -4 :])
    )
    for word in (one for one in parts if len(one) > 2 and one not in _COMMON | own):
        yield from [one for one in lines if word in one[1].lower()][:3]
    about = [one for one in lines if _ABOUT_DATA.search(one[1])]
    yield from sorted(about[:40], key=lambda one: not re.search(r"(?i)download|prepar|下载", one[1]))[:3]


def lacking_in(
    error: str, event: JobEvent | None, output: str, command: Sequence[str], start: Path, texts: Texts
) -> Lacking | None:
    """`event` is the job's crash, if it left by an exception. `start` is the folder in which it started."""
    if (paths := _paths(error, event, output, command, start)) is None:
        return None
    hints = [(place, shorten(line, 200)) for place, line in dict.fromkeys(_hints(paths, texts))][:_MOST_HINTS]
    return Lacking(
        tuple(paths), shorten(error, 600), tuple(sorted(hints, key=lambda one: (one[0].path, one[0].line)))
    )
