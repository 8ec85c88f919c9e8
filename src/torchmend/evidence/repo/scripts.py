"""Shell, Slurm and make scripts: their comments, conditions and variables."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import lru_cache
from itertools import accumulate

_COMMENT = re.compile(r"(?:^|(?<=[ \t]))#[^\n]*|^[ \t]*(?:(?i:rem) |::)[^\n]*", re.MULTILINE)
_BLOCK = re.compile(r"(?:^|;)[ \t]*(?:(if|case|ifeq|ifneq|ifdef|ifndef)|fi|esac|endif)\b", re.MULTILINE)
_ASSIGNMENT = re.compile(r"(?<![\w${-])(\w+)=([^\s;]*)")
# Text that is shown, or thrown away. What goes to a file or a pipe may be run later.
_SHOWN = re.compile(
    r"(?:^|(?<=[;&|{)])|(?<=\bthen)|(?<=\belse))[ \t]{0,80}@?(?:echo|printf|:)(?=[ \t])"
    r"""(?:"(?:\\[\s\S]|[^"\\]){0,4000}"|'[^']{0,4000}'|\\[\s\S]|(?![ \t]#)[^\n"'\\;&|>]){0,200}"""
    r"(?=>&2|[\n;&]|\|\||[ \t]#|\Z)"
    r"""|^[ \t]{0,80}(?:cat|:) ?(?:>&2 ?)?<<-? ?['"]?(\w+)['"]?(?: ?>&2)?[ \t]*\n"""
    r"(?:[^\n]*\n){0,100}?\t*\1$"
    rf"|{_COMMENT.pattern}",
    re.MULTILINE,
)


def uncommented(text: str) -> str:
    """Replaces the comments with spaces, so that offsets stay as they were."""
    return _COMMENT.sub(lambda comment: " " * len(comment[0]), text)


def executed(text: str) -> str:
    """A script without its comments and without what it only prints. Offsets stay as they were."""
    return _SHOWN.sub(lambda shown: re.sub(r"[^\n]", " ", shown[0]), text)


@lru_cache(maxsize=2)
def _depths(code: str) -> tuple[list[int], list[int]]:
    """Where each `if` block opens or closes, and how many are open before each such place and at the end."""
    words = list(_BLOCK.finditer(code))
    return [word.end() for word in words], [0, *accumulate(1 if word[1] else -1 for word in words)]


def conditional_at(code: str, offset: int) -> bool:
    ends, depths = _depths(code)
    return depths[bisect_right(ends, offset)] > 0


@lru_cache(maxsize=2)
def _assignments(code: str) -> dict[str, list[tuple[int, str]]]:
    found = defaultdict(list)
    for assignment in _ASSIGNMENT.finditer(code):
        found[assignment[1]].append((assignment.start(), assignment[2]))
    return found


def value_of(word: str, code: str, offset: int) -> tuple[str, bool]:
    """What `word` stands for at `offset`, and whether that is only a default. Follows variables."""
    is_default = False
    for _ in range(5):
        word = word.strip("'\"")
        if default := re.fullmatch(r"\$\{\w+:?[-=](.+)\}", word):
            word, is_default = default[1], True
            continue
        name = re.fullmatch(r"\$[{(]?(\w+)[})]?", word)
        assigned = _assignments(code).get(name[1], []) if name else []
        if not (earlier := bisect_left(assigned, (offset, ""))):
            break
        offset, word = assigned[earlier - 1]
        is_default = is_default or conditional_at(code, offset)
    return word, is_default


def number_of(word: str, code: str, offset: int) -> tuple[int, bool] | None:
    value, is_default = value_of(word, code, offset)
    return (int(value), is_default) if re.fullmatch(r"[0-9]{1,4}", value) else None
