"""The statement at which a run failed, and splices in its terms."""

import ast
from collections.abc import Iterator
from itertools import accumulate
from typing import TypeVar

from torchmend.model.source import Splice
from torchmend.model.syntax import syntax_tree_if_valid

N = TypeVar("N", bound=ast.AST)
Located = ast.expr | ast.stmt | ast.keyword
_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript)


def name_of(call: ast.Call) -> str:
    """The last name of what is called."""
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


class Statement:
    def __init__(self, text: str, line: int) -> None:
        self._text, self._lines = text, text.split("\n")
        self._starts = [0, *accumulate(len(one) + 1 for one in self._lines)]
        self.tree = syntax_tree_if_valid(text) or ast.Module([], [])
        around = [
            one
            for one in ast.walk(self.tree)
            if isinstance(one, ast.stmt) and one.lineno <= line <= (one.end_lineno or 0)
        ]
        # Of an `if` or a loop, only the head.
        own = [one for one in around if one is around[-1] or one.lineno == line]
        parts = (part for one in own for part in ast.iter_child_nodes(one) if not isinstance(part, ast.stmt))
        self._nodes = [*own[-1:], *(one for part in parts for one in ast.walk(part))]
        self.owner = next((one for one in reversed(around) if isinstance(one, ast.ClassDef)), None)
        self._scope = next((one for one in reversed(around) if isinstance(one, ast.FunctionDef)), None)

    def later(self) -> str:
        """What follows it, up to the end of its function."""
        start = self.span(next(self.all(ast.stmt)))[1]
        return self._text[start : self.span(self._scope)[1] if self._scope else None]

    def all(self, kind: type[N]) -> Iterator[N]:
        return (one for one in self._nodes if isinstance(one, kind))

    def methods(self, *names: str) -> Iterator[tuple[ast.Call, ast.Attribute]]:
        calls = (one for one in self.all(ast.Call) if name_of(one) in names)
        return ((one, one.func) for one in calls if isinstance(one.func, ast.Attribute))

    def _offset(self, line: int | None, byte: int | None) -> int:
        at = (line or 1) - 1
        return self._starts[at] + len(
            self._lines[at].encode(errors="replace")[:byte].decode(errors="replace")
        )

    def span(self, node: Located) -> tuple[int, int]:
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset)

    def text(self, node: Located) -> str:
        return self._text[slice(*self.span(node))]

    def between(self, node: ast.stmt) -> str:
        """What separates two statements that take its place."""
        before = self._text[self._starts[node.lineno - 1] : self.span(node)[0]]
        return "; " if before.strip() else f"\n{before}"

    def atom(self, node: ast.expr) -> str:
        """Its text, fit to have a method called on it."""
        return self.text(node) if isinstance(node, _ATOMS) else f"({self.text(node)})"

    def replacing(self, node: Located, text: str) -> Splice:
        return Splice(*self.span(node), text)

    def renaming(self, node: ast.Attribute, text: str) -> Splice:
        end = self.span(node)[1]
        return Splice(end - len(node.attr), end, text)

    def appending(self, call: ast.Call, argument: str) -> Splice:
        """The call has an argument already."""
        given: list[Located] = [*call.args, *call.keywords]
        end = max(self.span(one)[1] for one in given)
        closing = self.span(call)[1] - 1
        if self._text[end:closing].lstrip().startswith(")"):  # The last argument is in brackets of its own.
            end = closing - len(self._text[end:closing].rpartition(")")[2])
        return Splice(end, end, f", {argument}")
