"""Whether `from module import *` gives an imported name another meaning, as `pylab` does to `random`."""

import re
from collections.abc import Iterable
from functools import lru_cache

from torchmend.evidence.repo.texts import File
from torchmend.knowledge.history import history_of

_IMPORT = re.compile(r"(?m)^(?:from +(\S+) +)?import +([\w., ]+)")
_DEFINED = re.compile(r"(?m)^(?:(?:def|class) +(\w+)|(\w+) *=)")


@lru_cache(maxsize=64)
def _bound_in(file: File) -> dict[str, str]:
    """The package from which each top-level name comes. It is empty for those that the file defines."""
    bound = {one or other: "" for one, other in _DEFINED.findall(file.text)}
    for module, names in _IMPORT.findall(file.text):
        for words in filter(None, map(str.split, names.split(","))):
            bound[words[-1].partition(".")[0]] = (module or words[0]).partition(".")[0]
    return bound


def own_module_rebinds(files: Iterable[File], word: str, meaning: str) -> bool:
    """An import of the word from the same package is taken to mean the same."""
    package = meaning.partition(".")[0]
    return any(_bound_in(file).get(word, package) != package for file in files)


@lru_cache(maxsize=1024)
def library_rebinds(module: str, word: str, meaning: str) -> bool:
    """A library without a history is taken to leave the word alone."""
    known = history_of(module)
    return known is not None and meaning != f"{module}.{word}" and known.life(f"{module}.{word}") is not None
