"""Works out which names a module's `__getattr__` serves, from the tests that guard its `return`s."""

import ast
from collections import defaultdict

from history.outline import dotted, strings


class Tables:
    """The values that a module puts into each of its variables, at its top level."""

    def __init__(self) -> None:
        self.values = defaultdict[str, list[ast.expr]](list)

    def keys(self, node: ast.expr, depth: int = 0) -> set[str] | None:
        """The strings that are `in` an expression, or None if the file does not say. It may give too many."""
        match node:
            case _ if depth > 6:
                return None
            case ast.Constant(value):
                return {value} if isinstance(value, str) else set()
            case ast.Name(name) if name in self.values:
                parts = self.values[name]
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
                pass
            case ast.Dict(keys, values):
                parts = [key or value for key, value in zip(keys, values, strict=True)]
            case ast.BinOp(left, _, right):
                parts = [left, right]
            case ast.Call(ast.Name("globals")):
                return set()
            case ast.Call(ast.Name("set" | "frozenset" | "list" | "tuple" | "dict" | "sorted"), parts, []):
                pass
            case ast.Starred(inner) | ast.Call(ast.Attribute(inner, "keys")):
                parts = [inner]
            case ast.DictComp(ast.Name(), _, [loop]) | ast.ListComp(ast.Name(), [loop]):
                return set(self.mentioned(loop.iter)) or None
            case _:
                return None
        found = [self.keys(part, depth + 1) for part in parts]
        return None if None in found else set().union(*filter(None, found))

    def mentioned(self, node: ast.AST) -> list[str]:
        """The strings in an expression and in the variables that it uses."""
        used = [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]
        return [
            text
            for part in (node, *(v for name in used for v in self.values.get(name, ())))
            for text in strings(part)
        ]


class Served:
    """`is_open` says that some `return` has no guard that can be read."""

    def __init__(self, function: ast.FunctionDef, tables: Tables) -> None:
        self.names, self.is_open = set[str](), False
        self._tables, self._looked_up = tables, dict[str, set[str] | None]()
        self._name = next((one.arg for one in (*function.args.posonlyargs, *function.args.args)), "")
        self._block(function.body)

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign([ast.Name(variable)], ast.Call(ast.Attribute(table, "get"), [key, *_])) if (
                    dotted(key) == self._name
                ):
                    self._looked_up[variable] = self._tables.keys(table)
                case ast.If(test, body, orelse) if (names := self._refused(test)) is not None and isinstance(
                    body[-1], ast.Raise
                ):
                    self.names |= names
                    return
                case ast.If(test, body, orelse):
                    if (names := self._admitted(test)) is None:
                        self._block(body)
                    elif any(isinstance(node, ast.Return) for part in body for node in ast.walk(part)):
                        self.names |= names
                    self._block(orelse)
                case ast.Try(body, handlers, orelse):
                    if (names := self._indexed(body[0])) is None:
                        self._block(body + orelse)
                    elif any(isinstance(part, ast.Return) for part in body + orelse):
                        self.names |= names
                    for handler in handlers:
                        self._block(handler.body)
                case ast.Raise():
                    return
                case _ if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
                    self.is_open = True

    def _indexed(self, statement: ast.stmt) -> set[str] | None:
        lookups = (
            n for n in ast.walk(statement) if isinstance(n, ast.Subscript) and dotted(n.slice) == self._name
        )
        return next((self._tables.keys(lookup.value) for lookup in lookups), None)

    def _admitted(self, test: ast.expr) -> set[str] | None:
        match test:
            case ast.Compare(left, [ast.Eq() | ast.In()], [right]) if dotted(left) == self._name:
                return self._tables.keys(right)
            case ast.Name(variable) | ast.Compare(ast.Name(variable), [ast.IsNot()]):
                return self._looked_up.get(variable)
            case ast.NamedExpr(_, ast.Call(ast.Attribute(table, "get"), [key, *_])) if (
                dotted(key) == self._name
            ):
                return self._tables.keys(table)
            case ast.Compare(ast.NamedExpr() as inner, [ast.IsNot()]):
                return self._admitted(inner)
            case ast.BoolOp(ast.And(), parts):
                return next((names for names in map(self._admitted, parts) if names is not None), None)
            case ast.BoolOp(ast.Or(), parts) if None not in (found := list(map(self._admitted, parts))):
                return set().union(*filter(None, found))
        return None

    def _refused(self, test: ast.expr) -> set[str] | None:
        """The names for which a test is false."""
        match test:
            case ast.Compare(left, [ast.NotEq() | ast.NotIn()], [right]) if dotted(left) == self._name:
                return self._tables.keys(right)
            case ast.Compare(ast.Name(variable), [ast.Is()]):
                return self._looked_up.get(variable)
            case ast.UnaryOp(ast.Not(), inner):
                return self._admitted(inner)
        return None
