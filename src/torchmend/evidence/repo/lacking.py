"""Tells a failure for want of a data set or a checkpoint, and finds what the project's docs say of it."""

import os
import re
from collections.abc import Iterator, Sequence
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
    r"LocalEntryNotFound|RepositoryNotFound|is not a local folder|Error downloading|^ConnectionError: Couldn't reach"
)
_NEVER = re.compile(r"(?:Import|ModuleNotFound|Syntax|Name|Key)Error")
_WRITES = re.compile(
    r"""open\(.*['"][wax][bt+]*['"]|mkdir|makedirs|FileHandler|basicConfig|\.?save\w*\(|\.to_\w+\(|write|"""
    r"rmtree|remove\(|unlink|Popen|subprocess|_execute_child|CDLL|load_library"
)
_NOT_DATA = (".py", ".so", ".sh", ".yaml", ".yml", ".cfg", ".ini", ".toml", ".cu", ".cpp")
_QUOTED = re.compile(r"""['"`]([^'"`\n]{1,400})['"`]""")
_LIKE_A_PATH = re.compile(r"[^\s'\"`=:,()\[\]]*(?:/[^\s'\"`,()\[\]]*|\.[a-z]\w{1,10}\b)")
_ADDRESS = re.compile(r"https?://[^\s'\"]+")
_UNREAD_IMAGE = re.compile(r"imread_\('([^\n]+?)'\): can't open")
_ABOUT_DATA = re.compile(r"(?i)download|data ?set|data prep|prepar\w+ .*data|pre-?trained|数据|下载|预训练")
_COMMON = frozenset(
    ["data", "dataset", "datasets", "home", "root", "train", "val", "tmp", "mnt", "path", "cache"]
)
_MOST_HINTS = 6


def _absent(words: Sequence[str], start: Path) -> list[str]:
    paths = (one.strip().rstrip(".:") for one in words)
    return [
        one for one in dict.fromkeys(paths) if one and not os.path.exists(start / os.path.expanduser(one))
    ]  # noqa: PTH110, PTH111


def _in_message(message: str) -> list[str]:
    quoted = [
        one for one in _QUOTED.findall(message) if "No such file" in message or _LIKE_A_PATH.search(one)
    ]
    return quoted or _LIKE_A_PATH.findall(message)


def _in_command(command: Sequence[str], start: Path) -> list[str]:
    """The values of the options that name data, where there is nothing."""
    words = [part for word in command for part in word.split("=", 1)]
    named = [
        word
        for option, word in zip(words, words[1:], strict=False)
        if re.match(r"-.*(?:data|root|path|dir)", option)
    ]
    named = [word for word in named if not word.startswith("-")]
    return [
        *_absent(named, start),
        *(one for one in named if (start / one).is_dir() and not any((start / one).iterdir())),
    ]


def _paths(event: JobEvent, output: str, command: Sequence[str], start: Path) -> list[str] | None:
    """None if the failure is of another kind."""
    headline = str(event.values.get("headline", ""))
    last = headline.splitlines()[-1] if "Original Traceback" in headline else headline
    message, code = last.partition(": ")[2], [f"{one.function} {one.code}" for one in event.frames[-3:]]
    if _NEVER.match(last):
        return None
    if _NO_DOWNLOAD.search(last):
        return _ADDRESS.findall(output)[-1:] if "Downloading" in output else _QUOTED.findall(message)[:1]
    if unread := _absent(_UNREAD_IMAGE.findall(output), start):
        return unread[:1]
    tested = _absent(event.values.get("tested", ()), start)
    if _NO_SAMPLES.search(last):
        return _LIKE_A_PATH.findall(message.rstrip("."))[:1] or tested or _in_command(command, start)
    is_writing = any(map(_WRITES.search, code)) or "Parent directory" in last
    found = _absent(_in_message(message), start) if _NOT_THERE.search(last) and not is_writing else []
    return [one for one in found[:1] or tested if not one.endswith(_NOT_DATA)] or None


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
    parts = (part.lower() for path in paths for part in reversed(PurePosixPath(path).parts[-4:]))
    for word in (one for one in parts if len(one) > 2 and one not in _COMMON | own):
        yield from [one for one in lines if word in one[1].lower()][:3]
    about = [one for one in lines if _ABOUT_DATA.search(one[1])]
    yield from sorted(about[:40], key=lambda one: not re.search(r"(?i)download|prepar|下载", one[1]))[:3]


def lacking_in(
    event: JobEvent, output: str, command: Sequence[str], start: Path, texts: Texts
) -> Lacking | None:
    """`event` is the job's first failure, and `start` the folder in which the job started."""
    if event.kind != "crash" or (paths := _paths(event, output, command, start)) is None:
        return None
    hints = [(place, shorten(line, 200)) for place, line in dict.fromkeys(_hints(paths, texts))][:_MOST_HINTS]
    error = str(event.values["headline"]).splitlines()[
        -1 if "Original Traceback" in event.values["headline"] else 0
    ]
    return Lacking(
        tuple(paths), shorten(error, 600), tuple(sorted(hints, key=lambda one: (one[0].path, one[0].line)))
    )
