"""Parses a file without its function bodies, which take most of a parser's time and are only searched as
text.

griffe is not used: it builds every release's whole package anew, where this parses each distinct file once,
and it leaves out what only `__getattr__` and lazy tables say.
"""

import ast
import re
import warnings

_QUOTED = re.compile(
    r'''"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""'''
    r"""|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''"""
    r"""|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'|#[^\n]*""",
    re.DOTALL,
)
_FUNCTION = re.compile(
    r"^(( *)(?:async )?def (?!__getattr__\(\w+[^,]*\))\w+\((?:[^\n]*(?<!:)\n(?=\2[ )]))*[^\n]*:\n)"
    r"((?:\2 [^\n]*\n|\n)+)",
    re.MULTILINE,
)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Outline:
    """`tree` is None for a file that this Python cannot parse. `text` has no comments or docstrings."""

    def __init__(self, source: bytes) -> None:
        whole = source.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        lines = _QUOTED.sub(_unless_prose, whole).split("\n")
        self.text = "".join(line.rstrip() + "\n" for line in lines if line.strip())
        self._bodies: list[str] = []
        self.tree = _parsed(_FUNCTION.sub(self._put_aside, self.text)) or _parsed(whole)

    def _put_aside(self, function: re.Match[str]) -> str:
        self._bodies.append(function[3])
        return f"{function[1]}{function[2]} {len(self._bodies) - 1}\n"

    def body(self, function: _Function) -> str:
        match function.body:
            case [ast.Expr(ast.Constant(int(number)))] if number < len(self._bodies):
                return self._bodies[number]
        return "".join(ast.unparse(statement) + "\n" for statement in function.body)


def _unless_prose(match: re.Match[str]) -> str:
    text = match[0]
    return "" if text[0] == "#" else '""' if "\n" in text else text


def _parsed(text: str) -> ast.Module | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError, RecursionError):
            return None


def dotted(node: ast.AST) -> str:
    """`a.b.c` for a chain of attributes, and nothing for any other expression."""
    if isinstance(node, ast.Attribute):
        return (start := dotted(node.value)) and f"{start}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def strings(node: ast.AST) -> list[str]:
    """Those that could be names."""
    constants = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
    return [value for value in constants if isinstance(value, str) and value.isidentifier()]
