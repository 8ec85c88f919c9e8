"""Statements that compile an extension at run time and keep it in a variable."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from torchmend.evidence.repo.uses import Use
from torchmend.model.syntax import syntax_tree_if_valid


@dataclass(frozen=True, kw_only=True)
class LoadStatement:
    variable: str
    name: str  # the extension's
    files: frozenset[str]  # the last part of every path that the statement spells out
    line: int
    last_line: int


def _has_its_lines(node: ast.stmt, lines: list[bytes]) -> bool:
    after = lines[(node.end_lineno or 0) - 1][node.end_col_offset :].strip()
    return not lines[node.lineno - 1][: node.col_offset].strip() and after[:1] in (b"", b"#")


def load_statements(source: str, uses: list[Use]) -> Iterator[LoadStatement]:
    """Only those that an import can take the place of, line for line."""
    calls = {
        use.line for use in uses if use.name == "load" and use.module and "cpp_extension" in use.module.parts
    }
    tree = syntax_tree_if_valid(source) if calls else None
    for node in ast.walk(tree) if tree else ():
        match node:
            case ast.Assign(targets=[ast.Name(id=variable)], value=ast.Call() as call) if (
                call.lineno in calls and ast.unparse(call.func).rpartition(".")[2] == "load"
            ):
                if _has_its_lines(node, source.encode(errors="replace").split(b"\n")):
                    yield _statement(node, call, variable)


def _statement(node: ast.stmt, call: ast.Call, variable: str) -> LoadStatement:
    named = [*call.args[:1], *(one.value for one in call.keywords if one.arg == "name")]
    name = named[0].value if named and isinstance(named[0], ast.Constant) else variable
    strings = (one.value for one in ast.walk(call) if isinstance(one, ast.Constant))
    return LoadStatement(
        variable=variable,
        name=name if isinstance(name, str) and name.isidentifier() and name.isascii() else variable,
        files=frozenset(PurePosixPath(one).name for one in strings if isinstance(one, str)),
        line=node.lineno,
        last_line=node.end_lineno or node.lineno,
    )
