"""Settings by name, as configs, assignments and argparse write them. No file is parsed for this."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from torchmend.evidence.repo.texts import MOST_PLACES, File

_NOTE = r"#[^\n]*"
_LINES = rf"(?:[ \t]*(?:{_NOTE})?\n){{1,50}}"  # the end of a line, with any comments and empty lines
_GAP = rf"(?:\s|{_NOTE}\n){{0,500}}"
_INLINE = rf"\d{{1,6}}(?:\s*,(?(bracket){_GAP}|\s*)\d{{1,6}}){{0,1023}}"
_BLOCK = rf"\d{{1,6}}(?:{_LINES}[ \t]*-[ \t]+\d{{1,6}}){{0,1023}}"
_VALUE = (
    rf"""(?P<quote>['"]?)(?:(?P<card>cuda:)(?=\d)|(?P<bracket>[\[(]){_GAP})?(?P<inline>{_INLINE})"""
    rf"""(?(bracket)(?:\s*,)?{_GAP}[\])])(?P=quote)(?=[ \t]*(?:[,;)}}#\n]|//|if\b|\Z))"""
    rf"""|{_LINES}[ \t]*-[ \t]+(?P<block>{_BLOCK})(?=[ \t]*(?:[#\n]|\Z))(?!{_LINES}[ \t]*-[ \t])"""
)
_SET = re.compile(rf"""['"]?\]?[ \t]*(?:(?::[ \t]*[\w\[\].]{{1,30}}[ \t]*)?=|:)[ \t]*(?:{_VALUE})""")
_DEFAULT = re.compile(
    rf"""['"]\s*,(?:(?!add_argument|click\.option)[\s\S]){{0,400}}?\bdefault\s*=\s*(?:{_VALUE})"""
)


class Setting(NamedTuple):
    """A name that is given a number, or several."""

    name: str  # lower case, with underscores
    numbers: tuple[int, ...]
    start: int  # of the first number
    end: int
    is_list: bool
    is_card: bool  # written as `cuda:N`
    is_option: bool  # the default of a command-line option


def settings(file: File, names: re.Pattern[str]) -> Iterator[Setting]:
    """Finds the settings outside `#` comments whose whole name, in lower case, matches `names`."""
    return islice(_settings(file, names), MOST_PLACES)


def _settings(file: File, names: re.Pattern[str]) -> Iterator[Setting]:
    text = file.text
    for name in names.finditer(file.lowered):
        before = text[max(name.start() - 200, 0) : name.start()].rpartition("\n")[2]
        is_option = before.endswith(("'--", '"--'))
        if "#" in before or (not is_option and re.match(r"[\w-]", before[-1:])):
            continue
        if found := (_DEFAULT if is_option else _SET).match(text, name.end()):
            group = "inline" if found["inline"] else "block"
            numbers = tuple(map(int, re.findall(r"\d+", re.sub(_NOTE, "", found[group]))))
            is_list = bool(found["bracket"] or found["block"] or numbers[1:])
            key = name[0].replace("-", "_")
            yield Setting(key, numbers, *found.span(group), is_list, bool(found["card"]), is_option)
