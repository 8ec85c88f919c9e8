"""How a repository is trained: its command, and the config that names its labels."""

import re
import shlex
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import PurePosixPath

from torchmend.evidence.repo.commands import logical_lines
from torchmend.evidence.repo.texts import is_aside
from torchmend.evidence.repo.walk import Tree

# These script names are in order of preference. The last serves a project that trains nothing.
_NAMES = (
    r"train",
    r"train\w*",
    r"main",
    r"\w+_train|(?:main|run|finetune)\w*",
    r"(?:generate|infer|demo)\w*",
)
_IS_PROGRAM = re.compile(r"__main__|\.parse_(?:known_)?args\(")
_PAGE = re.compile(r"(?i)(?:readme|getting.?started|get.?started|train|usage).*\.(?:md|rst)")
_COMMAND = re.compile(r"\s*(?:[$>] )?(?:\w+=\S+ +)*python[\d.]* +(?:-u +)?([\w./-]+\.py\b.*)")
_PLAIN_WORD = re.compile(r"(?!.*(?i:path.?to|your|xxx))(?![A-Z_]{4,}$)[\w./=,:+-]+", re.ASCII)
_CONFIGS = (".py", ".yaml", ".yml", ".json")
_YOLO_DATA = re.compile(r"(?ms)\A(?=.*^(?:nc|names) *:)(?=.*^train *:)")
_MOST_FILES = 200


def _rank(path: PurePosixPath) -> int | None:
    if path.suffix != ".py" or len(path.parts) > 3 or is_aside(path):
        return None
    return next((at for at, name in enumerate(_NAMES) if re.fullmatch(name, path.stem.lower())), None)


def _documented(tree: Tree) -> Iterator[tuple[PurePosixPath, list[str]]]:
    """Each script that a top-level page runs, with its arguments."""
    for page in (path for path in tree.files if len(path.parts) == 1 and _PAGE.fullmatch(path.name)):
        for _, line in logical_lines(tree.read(page) or ""):
            if command := _COMMAND.fullmatch(line[:2000]):
                try:
                    script, *words = shlex.split(command[1], comments=True)
                except ValueError:
                    continue
                yield PurePosixPath(script), list(takewhile(lambda word: word[:1] not in "|>&;", words))


def _config_words(script: str, config: str) -> list[str]:
    for name in ("--data", "--config") if config.endswith((".yaml", ".yml")) else ("config", "--config"):
        if re.search(rf"""add_argument\(\s*['"]{name}['"]""", script):
            return [name, config] if name.startswith("-") else [config]
    return []


def _is_ready(words: list[str], tree: Tree) -> bool:
    """Whether the arguments hold no blank to fill in, and name only configs that exist."""
    configs = (PurePosixPath(word.rpartition("=")[2]) for word in words if word.endswith(_CONFIGS))
    return all(map(_PLAIN_WORD.fullmatch, words)) and all(path in tree.files for path in configs)


def training_job(tree: Tree, config: str | None = None) -> list[str]:
    """Returns the training script, if any, with a page's arguments if those leave nothing to fill in."""
    ranks = {path: rank for path in tree.files if (rank := _rank(path)) is not None}
    documented = [(script, words) for script, words in _documented(tree) if script in ranks]
    named = {script for script, _ in documented}
    # Of the training scripts, one that the pages run beats one with a plainer name.
    ordered = sorted(
        ranks, key=lambda p: (ranks[p] == len(_NAMES) - 1, p not in named, ranks[p], len(p.parts))
    )
    for script in ordered[:_MOST_FILES]:
        text = tree.read(script) or ""
        if script in named or len(script.parts) == 1 or _IS_PROGRAM.search(text):
            ready = (words for path, words in documented if path == script and _is_ready(words, tree))
            return [str(script), *(_config_words(text, config) if config else next(ready, []))]
    notebooks = [path for path in tree.files if path.suffix == ".ipynb" and not is_aside(path)][:_MOST_FILES]
    training = [path for path in notebooks if re.search(r"\.(?:backward|fit|train)\(", tree.read(path) or "")]
    return [str(path) for path in (training or notebooks)[:1]]


def label_configs(tree: Tree) -> list[str]:
    """Finds up to two mmsegmentation configs or YOLO data files, which tells one from several."""
    python = (p for p in tree.files if p.suffix == ".py" and any("config" in part for part in p.parts[:-1]))
    yaml = (p for p in tree.files if p.suffix in (".yaml", ".yml") and not is_aside(p))
    mmseg = (p for p in islice(python, _MOST_FILES) if re.search(r"decode_head *= *dict", tree.read(p) or ""))
    yolo = (p for p in islice(yaml, _MOST_FILES) if _YOLO_DATA.search(tree.read(p) or ""))
    return [str(path) for path in [*islice(mmseg, 2), *islice(yolo, 2)][:2]]
