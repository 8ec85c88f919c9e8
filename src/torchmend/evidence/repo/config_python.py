"""Works out the values of an mmcv-style Python config from its syntax tree. None of it is executed."""

import ast
import operator
import posixpath
import re
from collections.abc import Callable
from typing import Any

from torchmend.evidence.repo.config_values import UNKNOWN, Value
from torchmend.model.findings import Location

_LONGEST = 10_000  # of a computed string or list
_LARGEST = 1 << 64
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "int": int,
    "float": float,
    "str": str,
    "round": round,
    "min": min,
    "max": max,
    "os.path.join": posixpath.join,
    "osp.join": posixpath.join,
}
_MUTATORS = frozenset(
    {"append", "extend", "insert", "pop", "remove", "clear", "update", "merge", "setdefault"}
)


class _NotStaticError(Exception):
    pass


def _scalar(value: Value) -> Any:  # noqa: ANN401 (the operator that takes it checks its type)
    if not value.known or isinstance(value.data, list | dict):
        raise _NotStaticError
    return value.data


def _too_costly(op: ast.operator, left: object, right: object) -> bool:
    if isinstance(op, ast.Pow):
        return not isinstance(right, int | float) or abs(right) > 64
    if isinstance(op, ast.Mod) and isinstance(left, str):
        return bool(re.search(r"%[^a-zA-Z%]*\d{3}", left))
    if isinstance(op, ast.Mult):
        for sequence, times in ((left, right), (right, left)):
            if isinstance(sequence, str | list) and isinstance(times, int):
                return len(sequence) * times > _LONGEST
    return False


def _root_name(node: ast.AST) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


class Evaluator:
    """`names` holds the top-level variables. `inherit` gives the merged configs that `_base_` names."""

    def __init__(self, path: str, inherit: Callable[[Value], Value], tick: Callable[[int], None]) -> None:
        self.names: dict[str, Value] = {}
        self._path = path
        self._inherit = inherit
        self._tick = tick

    def _at(self, node: ast.AST) -> Location:
        return Location(self._path, getattr(node, "lineno", None))

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            try:
                self._statement(statement)
            except _NotStaticError:
                self._forget(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=[ast.Name(id="_base_")]):
                self.names["_base_"] = self._inherit(self._value(node.value))
            case ast.Assign():
                value = self._value(node.value)
                for target in node.targets:
                    self._assign(target, value)
            case ast.AnnAssign(value=ast.expr() as right):
                self._assign(node.target, self._value(right))
            case ast.AugAssign():
                total = ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)
                self._assign(node.target, self._value(total))
            case ast.Expr(value=ast.Call(func=ast.Attribute() as method) as call):
                self._mutate(self._value(method.value), method.attr, call)
            case ast.If():
                self.run(node.body if _scalar(self._value(node.test)) else node.orelse)
            case ast.With(items=[ast.withitem(context_expr=ast.Call(func=ast.Name(id="read_base")))]):
                for line in node.body:
                    if isinstance(line, ast.ImportFrom) and line.level and line.module:
                        self._import(line, "../" * (line.level - 1) + line.module.replace(".", "/") + ".py")
            case ast.FunctionDef() | ast.ClassDef():
                pass
            case _:
                raise _NotStaticError

    def _import(self, node: ast.ImportFrom, file: str) -> None:
        theirs = self._inherit(Value(file, self._at(node))).fields
        for alias in node.names:
            if alias.name == "*":
                self.names |= theirs
            elif alias.name in theirs:
                self.names[alias.asname or alias.name] = theirs[alias.name]

    def _forget(self, statement: ast.stmt) -> None:
        """Whatever a loop or an undecided branch may change is no longer known."""
        unknown = Value(UNKNOWN, self._at(statement))
        for node in ast.walk(statement):
            if isinstance(node, ast.Attribute) and node.attr in _MUTATORS:
                target: ast.AST = node.value
            elif isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                target = node
            else:
                continue
            if isinstance(target, ast.Name | ast.Attribute | ast.Subscript):
                try:
                    self._assign(target, unknown)
                except _NotStaticError:
                    if name := _root_name(target):
                        self.names[name] = unknown

    def _slot(self, node: ast.Attribute | ast.Subscript) -> tuple[Any, str | int]:
        holder = self._value(node.value).data
        key = node.attr if isinstance(node, ast.Attribute) else _scalar(self._value(node.slice))
        if isinstance(holder, dict):
            return holder, str(key)
        if isinstance(holder, list) and isinstance(key, int) and -len(holder) <= key < len(holder):
            return holder, key
        raise _NotStaticError

    def _assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = value
        elif isinstance(target, ast.Attribute | ast.Subscript):
            holder, key = self._slot(target)
            holder[key] = value
        elif isinstance(target, ast.Tuple | ast.List) and len(target.elts) == len(value.items):
            for part, item in zip(target.elts, value.items, strict=True):
                self._assign(part, item)
        else:
            raise _NotStaticError

    def _mutate(self, owner: Value, method: str, call: ast.Call) -> None:
        if isinstance(owner.data, dict) and method in ("update", "merge"):
            self._update(owner.data, self._keywords(call))
        elif isinstance(owner.data, list) and method == "append" and len(call.args) == 1:
            owner.data.append(self._value(call.args[0]))
        else:
            raise _NotStaticError

    def _update(self, old: dict[str, Value], new: dict[str, Value]) -> None:
        """An inherited mapping is mmengine's ConfigDict, which updates at every depth."""
        self._tick(len(new))
        for key, value in new.items():
            if key in old and old[key].location.path != self._path and old[key].fields and value.fields:
                self._update(old[key].fields, dict(value.fields))
            else:
                old[key] = value

    def _value(self, node: ast.expr) -> Value:
        try:
            found = self._expression(node)
        except (_NotStaticError, ArithmeticError, LookupError, TypeError, ValueError):
            found = UNKNOWN
        if isinstance(found, Value):
            self._tick(1)
            return found
        self._tick(1 + len(found) if isinstance(found, list | dict) else 1)
        too_large = isinstance(found, int) and abs(found) > _LARGEST
        too_long = isinstance(found, str | list) and len(found) > _LONGEST and not isinstance(node, ast.List)
        if too_large or too_long or not isinstance(found, int | float | str | list | dict | None):
            return Value(UNKNOWN, self._at(node))
        return Value(found, self._at(node))

    def _expression(self, node: ast.expr) -> object:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.names[node.id]
            case ast.Set(elts=[ast.Set(elts=[inner])]):  # {{_base_.name}}
                return self._value(inner)
            case ast.List() | ast.Tuple():
                return self._elements(node.elts)
            case ast.ListComp(generators=[ast.comprehension(target=ast.Name()) as loop]):
                return self._comprehension(node.elt, loop)
            case ast.Dict():
                return self._pairs(node)
            case ast.Attribute() | ast.Subscript():
                holder, key = self._slot(node)
                return holder[key]
            case ast.Call():
                return self._call(node)
            case ast.BinOp():
                sides = [self._value(side) for side in (node.left, node.right)]
                left, right = (side.data if isinstance(side.data, list) else _scalar(side) for side in sides)
                formats_a_list = isinstance(node.op, ast.Mod) and isinstance(right, list)
                if formats_a_list or _too_costly(node.op, left, right):
                    raise _NotStaticError
                return _OPERATORS[type(node.op)](left, right)
            case ast.UnaryOp():
                return _OPERATORS[type(node.op)](_scalar(self._value(node.operand)))
            case ast.Compare(ops=[op], comparators=[other]):
                return _OPERATORS[type(op)](_scalar(self._value(node.left)), _scalar(self._value(other)))
            case ast.IfExp():
                return self._value(node.body if _scalar(self._value(node.test)) else node.orelse)
            case ast.JoinedStr():
                return "".join(str(_scalar(self._value(part))) for part in node.values)
            case ast.FormattedValue(conversion=-1, format_spec=None):
                return self._value(node.value)
        raise _NotStaticError

    def _list(self, node: ast.expr) -> list[Value]:
        data = self._value(node).data
        if not isinstance(data, list):
            raise _NotStaticError
        return data

    def _mapping(self, node: ast.expr) -> dict[str, Value]:
        data = self._value(node).data
        if not isinstance(data, dict):
            raise _NotStaticError
        return data

    def _elements(self, nodes: list[ast.expr]) -> list[Value]:
        found = []
        for node in nodes:
            found += self._list(node.value) if isinstance(node, ast.Starred) else [self._value(node)]
            if len(found) > max(_LONGEST, len(nodes)):
                raise _NotStaticError
        return found

    def _comprehension(self, element: ast.expr, loop: ast.comprehension) -> list[Value]:
        items, outer = self._list(loop.iter), self.names
        self._tick(len(outer))
        self.names, found = dict(outer), []
        try:
            for item in items:
                self._assign(loop.target, item)
                if all(_scalar(self._value(test)) for test in loop.ifs):
                    found.append(self._value(element))
        finally:
            self.names = outer
        return found

    def _pairs(self, node: ast.Dict) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            found |= {str(_scalar(self._value(key))): self._value(value)} if key else self._mapping(value)
        return found

    def _keywords(self, call: ast.Call) -> dict[str, Value]:
        found = dict(self._mapping(call.args[0])) if call.args else {}
        for word in call.keywords:
            found |= {word.arg: self._value(word.value)} if word.arg else self._mapping(word.value)
        return found

    def _call(self, call: ast.Call) -> object:
        name = ast.unparse(call.func) if _root_name(call.func) else ""
        if name in ("dict", "ConfigDict", "OrderedDict"):
            return self._keywords(call)
        if call.keywords:
            raise _NotStaticError
        if name in ("list", "tuple"):
            return list(self._list(call.args[0]))
        if name == "sum" and len(call.args) == 1:
            return sum(map(_scalar, self._list(call.args[0])))
        if name == "len":
            data = self._value(call.args[0]).data
            return len(data) if isinstance(data, str | list | dict) else UNKNOWN
        arguments = [_scalar(self._value(argument)) for argument in call.args]
        if name == "range" and len(numbers := range(*arguments)) <= _LONGEST:
            return [Value(number, self._at(call)) for number in numbers]
        if name == "round" and any(abs(digits) > 64 for digits in arguments[1:]):
            raise _NotStaticError
        return _FUNCTIONS[name](*arguments)
