"""A rewrite of a failing statement, which gives what an older release did.

It is a guess at which part of the statement failed. Each is tried alone, and a rehearsal judges it.
"""

import ast
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from torchmend.causes.installation._tolerated.statement import Statement
from torchmend.model.source import Splice
from torchmend.model.text import Text

Finder = Callable[[Statement, re.Match[str]], Iterator[Splice]]


class Rewrite(NamedTuple):
    package: str
    error: str  # a regular expression
    what: Text
    find: Finder
    risk: str = ""
    needs: tuple[str, ...] = ()
    is_far: bool = False  # The fault may lie in any file of the traceback.


def is_plain(node: ast.expr) -> bool:
    """Whether evaluating it twice does no harm."""
    return not any(isinstance(one, ast.Call | ast.NamedExpr) for one in ast.walk(node))
