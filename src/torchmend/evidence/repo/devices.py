"""The device numbers and process counts that Python files and configs name."""

import re
from collections.abc import Iterator
from typing import Literal

from tree_sitter import Node

from torchmend.evidence.repo.imports import Imports
from torchmend.evidence.repo.mentions.python import Module
from torchmend.evidence.repo.mentions.reach import Surroundings
from torchmend.evidence.repo.python_source import ancestors
from torchmend.evidence.repo.reach import COUNTS_CARDS, code_at, doubt_at, is_unit_test
from torchmend.evidence.repo.settings import Setting, settings
from torchmend.evidence.repo.texts import File, is_aside, is_test, matches
from torchmend.model.source import DeviceUse, Doubt

DEVICE_LISTS = re.compile(r"(?:gpu|device)(?:[_-]?(?:ids?|list)|s)?\b")
_NAMES = re.compile(rf"{DEVICE_LISTS.pattern}|n(?:um)?[_-]?gpus?\b|nprocs\b|nproc_per_node\b|world_size\b")
_CALLS = re.compile(
    r"""(?:\.cuda\(|cuda\.(?:set_)?device\(|\.device\(\s*['"]cuda['"]\s*,)\s*([1-9]\d?)\s*[,)]"""
    r"""|['"]cuda:([1-9]\d?)['"]"""
)
_USES_STRING = re.compile(
    r"""(?i)(?:(?:\.to|\.cuda|device)\(|(?:dev|gpu)\w*['"]?\]?(?:\s*:\s*str)?\s*=)\s*"""
    r"""(?:[\[(](?:\s*['"]cuda:\d+['"],)*\s*)?$"""
)
_SELECTION = re.compile(
    r"""CUDA_VISIBLE_DEVICES['"](?:\]\s*=(?!=)|(?P<default>\s*,))\s*"""
    r"""(?:['"](?P<ids>\d[\d, ]*)['"]\s*(?:[)#;]|$))?""",
    re.MULTILINE,
)
_RANGE = re.compile(r"(?:device_ids|gpu_ids|gpus)\s*=\s*(?:list\()?range\((?:0,\s*)?(\d\d?)\)")
_ABOUT_CARDS = re.compile("cuda|gpu|torch|parallel|nccl")
_MOST_CARDS = 64  # a larger number is not a device's

Kind = Literal["number", "processes", "selection"]


def _meaning(setting: Setting) -> tuple[int, Kind, Doubt | None] | None:
    """Whether a setting lists devices or counts them. A bare `gpu: 1` may also mean "yes"."""
    name, highest = setting.name, max(setting.numbers)
    if setting.is_card or (DEVICE_LISTS.fullmatch(name) and (setting.is_list or name.endswith("id"))):
        return highest + 1, "number", None
    if setting.is_list or name == "world_size":
        return None
    if name in ("gpu", "device"):
        return (highest + 1, "number", "default") if highest > 1 else None
    if name.endswith(("ids", "list")):
        return highest + 1, "number", "default"
    return highest, "processes", None if name.startswith("nproc") else "count"


def in_config(file: File, feeds_selection: bool) -> Iterator[DeviceUse]:
    if is_test(file.path) or "compose" in file.path.name:  # Docker's `device_ids` are the host's
        return
    for setting in settings(file, _NAMES):
        if (meaning := _meaning(setting)) and 1 < meaning[0] <= _MOST_CARDS:
            cards, kind, doubt = meaning
            doubt = "condition" if feeds_selection and setting.is_list else doubt
            spot = file.spot(setting.start, setting.end)
            yield DeviceUse(spot, cards, kind, "aside" if is_aside(file.path) else doubt)


def _spawned(file: File, setting: Setting) -> bool:
    """Whether this many processes are started, each for a GPU."""
    is_passed = setting.name == "nprocs" or re.search(r"nprocs\s*=\s*(?:\w+\.)?world_size\b", file.lowered)
    return bool(is_passed and "spawn" in file.text and "nccl" in file.lowered and "rpc" not in file.text)


def _is_default(file: File, setting: Setting) -> bool:
    """Whether it is the default of an option or a dataclass field, or lies in yacs's tree of defaults."""
    line = file.text[max(setting.start - 200, 0) : setting.start].rpartition("\n")[2]
    return setting.is_option or re.match(r"\s*(?:_+C\.|\w+\s*:[^=]+=)", line) is not None


def _candidates(file: File) -> Iterator[tuple[int, int, Kind, Doubt | None]]:
    """The offset, the GPUs needed, the kind and any doubt that the wording alone raises."""
    if not _ABOUT_CARDS.search(file.lowered):  # a camera or a microphone has a `device_id` too
        return
    for setting in settings(file, _NAMES):
        meaning = _meaning(setting)
        if setting.name in ("nprocs", "world_size"):
            meaning = (setting.numbers[0], "processes", None) if _spawned(file, setting) else None
        if meaning:
            yield setting.start, *meaning[:2], "default" if _is_default(file, setting) else meaning[2]
    for counted in matches(_RANGE, file.text) if "range(" in file.text else ():
        yield counted.start(), int(counted[1]), "number", None
    for call in matches(_CALLS, file.text) if "cuda" in file.text else ():
        if call[1] or _USES_STRING.search(file.text, max(call.start() - 140, 0), call.start()):
            yield call.start(call.lastindex or 0), int(call[1] or call[2]) + 1, "number", None


def _selections(file: File) -> list[re.Match[str]]:
    found = matches(_SELECTION, file.text)
    before = ((one, file.text[max(one.start() - 12, 0) : one.start()]) for one in found)
    return [one for one, text in before if not one["default"] or "setdefault(" in text]


def computes_selection(file: File) -> bool:
    """Whether the file computes CUDA_VISIBLE_DEVICES. A missing GPU that is listed there is only dropped."""
    return any(not one["ids"] for one in _selections(file))


def _is_only_compared(node: Node) -> bool:
    return any(outer.type in ("comparison_operator", "assert_statement") for outer in ancestors(node, 6))


def in_python(plain: File, imports: Imports, around: Surroundings) -> Iterator[DeviceUse]:
    candidates = {one[0]: one for one in reversed(list(_candidates(plain))) if 1 < one[1] <= _MOST_CARDS}
    selections = _selections(plain)
    if not (candidates or any(one["ids"] for one in selections)) or is_unit_test(plain):
        return
    file = Module(plain)

    def reach(node: Node) -> Doubt | None:
        return doubt_at(file, node, imports) or (None if around.runs(file, node) else "unused")

    live = [(one, node) for one in selections if (node := code_at(file, one.start()))]
    listed = None
    for selection, node in live:
        if selection["ids"]:
            ids = tuple(map(int, re.findall(r"\d+", selection["ids"])))
            doubt = "default" if selection["default"] else reach(node)
            listed = ids if len(live) == 1 and not doubt else None
            if ids[0]:
                yield DeviceUse(file.spot(*selection.span("ids")), ids[0] + 1, "selection", doubt)
    asks: Doubt | None = "condition" if computes_selection(file) or COUNTS_CARDS.search(file.text) else None
    for offset, cards, kind, doubt in sorted(candidates.values()):
        if (place := code_at(file, offset)) and not _is_only_compared(place):
            doubt = doubt or reach(place) or asks
            yield DeviceUse(file.spot(offset, offset + 1), cards, kind, doubt, listed)
