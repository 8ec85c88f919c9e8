"""What one file binds.

A summary does not depend on the file's path or its release, so it is made once and kept.

A reference is `module:Name.attribute`. Its module may be relative, and is empty for the file's own.
"""

import ast
import builtins
import re

import msgspec

from history import classes, functions
from history.outline import Outline, dotted, strings
from history.served import Served, Tables

# Raise it when the same file would get another summary.
VERSION = 7

_WRITES_GLOBALS = re.compile(
    r"(?<!in )\bglobals\(\)(?!\.(?:get|keys|items|values)\(|\[(?![^\n]*\] = ))"
    r"|^ {0,4}(?:locals|vars)\(\)(?:\[|\.update)|^ {0,4}exec\b|setattr\(\s*_?sys\.modules"
    r"|sys\.modules\[[^\n]*\](?:\.__class__)? = |sys\.modules\.(?:update|setdefault)|sys\.meta_path"
    r"|= _?sys\.modules\[__name__\]|^ *__path__(?: \+?= |\.)",
    re.MULTILINE,
)
# The search above is slow, and few files have any of these.
_HINTS = ("globals()", "locals()", "vars()", "exec(", "sys.modules", "sys.meta_path", "__path__")
_LISTS_AT_RUN_TIME = re.compile(r"  __all__(?:\.append\(|\.extend\(| \+= )(?![\w.]*__all__)\w")
_EXPORTS = re.compile(r"register_\w+|_?export")  # Such a decorator may add to its module's `__all__`.
_GLOBAL = re.compile(r"  global (.*)")
_MODEL_TYPE = re.compile(r"\n    model_type(?:: \w+)? = ['\"]([\w-]+)['\"]")


class Bindings(msgspec.Struct):
    """`stars` are the modules from which all is imported. Of two that have a name, the later one wins."""

    names: dict[str, str] = {}
    stars: list[str] = []


class Summary(msgspec.Struct, omit_defaults=True):
    """`typed` is bound only for type checkers. `served` are the names in a lazy table or a `__getattr__`.

    `is_lazy` says that the module serves what it declares and no more, and `is_dynamic` that it may hold
    anything. `exported` is `__all__`, in which a reference stands for that module's own, and `*` for every
    public name. `patches` are what it assigns to other modules and classes.
    """

    run: Bindings
    typed: Bindings
    classes: dict[str, dict[str, str]] = {}
    exported: list[str] | None = None
    served: list[str] = []
    patches: list[str] = []
    model_types: list[str] = []
    is_lazy: bool = False
    is_dynamic: bool = False


def summarise(source: bytes, is_stub: bool) -> Summary:
    outline = Outline(source)
    if outline.tree is None:
        return Summary(Bindings(), Bindings(), is_dynamic=True)
    return _Reader(outline, is_stub).read(outline.tree)


class _Reader:
    def __init__(self, outline: Outline, is_stub: bool) -> None:
        self._outline, self._is_stub = outline, is_stub
        self._summary = Summary(Bindings(), Bindings())
        self._into = self._summary.run
        self._tables = Tables()
        self._lazily: list[ast.AST] = []
        self._registered: list[str] = []

    def read(self, tree: ast.Module) -> Summary:
        summary, text = self._summary, self._outline.text
        self._block(tree.body, fallback=False)
        for node in self._lazily:
            if isinstance(node, ast.FunctionDef):
                served = Served(node, self._tables)
                summary.served += sorted(served.names)
                summary.is_dynamic |= served.is_open
                text = re.sub(r"(?m)^( *)def __getattr__\(.*\n(?:\1[ )].*\n)*", "", text)
            elif re.search(r"attach(_stub)?\(|_LazyModule\(", ast.unparse(node)):
                summary.served += self._tables.mentioned(node)
                summary.is_lazy = True
            else:
                summary.is_dynamic = True
        if "_LazyModule" in text and "_import_structure" in self._tables.values:
            summary.is_lazy = True
            summary.served += self._tables.mentioned(ast.Name("_import_structure"))
        if not summary.is_lazy and any(hint in text for hint in _HINTS):
            summary.is_dynamic |= bool(_WRITES_GLOBALS.search(text))
        if summary.exported is not None:
            summary.exported += self._registered
        if summary.exported is not None and _LISTS_AT_RUN_TIME.search(text):
            summary.exported.append("*")
            summary.is_dynamic |= not summary.is_lazy
        for name in re.findall(r"\w+", " ".join(_GLOBAL.findall(text))):
            summary.run.names.setdefault(name, "v")
        summary.model_types = _MODEL_TYPE.findall(text)
        for table in self._tables.values.get("CONFIG_MAPPING_NAMES", ()):
            summary.model_types += re.findall(r"\('([\w-]+)', ", ast.unparse(table))
        return summary

    def _refer(self, name: str) -> str:
        first, dot, rest = name.partition(".")
        fact = self._into.names.get(first) or self._summary.typed.names.get(first, "")
        if fact.startswith("="):
            return fact[1:] + ("" if fact.endswith(":") else dot) + rest
        return f"builtins:{name}" if not fact and hasattr(builtins, first) else f":{name}"

    def _bind(self, name: str, fact: str, fallback: bool) -> None:
        """What an `except` or `else` binds does not replace what the first branch bound."""
        old = self._into.names.get(name)
        if not fallback or old is None:
            self._into.names[name] = fact
        elif old[0] == fact[0] == "f" and old != fact:
            self._into.names[name] = "v"

    def _block(self, body: list[ast.stmt], fallback: bool) -> None:
        for statement in body:
            self._statement(statement, fallback)

    def _statement(self, node: ast.stmt, fallback: bool) -> None:
        match node:
            case ast.Import(aliases):
                for alias in aliases:
                    top = alias.name.partition(".")[0]
                    if alias.asname or not self._is_stub:
                        self._bind(alias.asname or top, f"={alias.name if alias.asname else top}:", fallback)
            case ast.ImportFrom(module, aliases, level):
                self._import_from("." * level + (module or ""), aliases, fallback)
            case ast.FunctionDef("__getattr__"):
                self._lazily.append(node)
                self._summary.is_dynamic |= self._is_stub
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                body = self._outline.body(node)
                if any(_EXPORTS.fullmatch(dotted(one)) for one in node.decorator_list):
                    self._registered.append(name)
                self._bind(
                    name, "v" if self._is_stub else functions.fact(node, body, self._refer, False), fallback
                )
            case ast.ClassDef(name):
                if not (fallback and name in self._into.names):
                    self._summary.classes |= classes.scopes(node, self._outline, self._refer, self._is_stub)
                self._bind(name, "c", fallback)
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, value, fallback)
            case ast.AnnAssign(target, _, None) if isinstance(target, ast.Name):
                self._bind(target.id, "v" if self._is_stub else "?", fallback=True)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, value, fallback)
            case ast.AugAssign(ast.Name(name), _, value):
                self._extend(name, value)
            case ast.Expr(ast.Call() as call):
                self._call(call)
            case ast.Delete(targets) if node.col_offset == 0:
                for name in (
                    part.id
                    for target in targets
                    for part in getattr(target, "elts", [target])
                    if isinstance(part, ast.Name)
                ):
                    self._into.names[name] = "-"
            case ast.If(test, body, orelse):
                self._if(ast.unparse(test), body, orelse, fallback)
            case ast.Try(body, handlers, orelse, final):
                self._block(body + orelse + final, fallback)
                for handler in handlers:
                    self._block(handler.body, fallback=True)
            case ast.For(target, over, body):
                self._assign(target, ast.Tuple([over]), fallback=True)
                self._block(body, fallback)
            case ast.With(_, body) | ast.While(_, body):
                self._block(body, fallback)
            case _ if type(node).__name__ == "TypeAlias":
                self._bind(node.name.id, "v", fallback)

    def _if(self, test: str, body: list[ast.stmt], orelse: list[ast.stmt], fallback: bool) -> None:
        if re.match(r"__name__ == .__main__|(six\.)?PY2$", test):
            self._block(orelse, fallback)
        elif re.match(r"[\w.]*TYPE_CHECKING\b", test) and not self._is_stub:
            outer, self._into = self._into, self._summary.typed
            self._block(body, fallback)
            self._into = outer
            self._block(orelse, fallback)
        else:
            self._block(body, fallback)
            self._block(orelse, fallback=True)

    def _import_from(self, module: str, aliases: list[ast.alias], fallback: bool) -> None:
        for alias in aliases:
            if alias.name == "*":
                self._into.stars.insert(0 if fallback else len(self._into.stars), module)
            elif module != "__future__":
                self._bind(alias.asname or alias.name, f"={module}:{alias.name}", fallback)
                if "__all__" in (alias.name, alias.asname) and (alias.asname or alias.name) == "__all__":
                    self._summary.exported = [f"{module}:"]

    def _assign(self, target: ast.expr, value: ast.expr, fallback: bool) -> None:
        match target:
            case ast.Name("__getattr__"):
                self._lazily.append(value)
            case ast.Name(name):
                if name == "__all__" and not fallback and "__all__" not in map(dotted, ast.walk(value)):
                    self._summary.exported = []
                self._extend(name, value)
                self._bind(name, self._value(name, value), fallback)
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self._assign(part, ast.Starred(value), fallback)
            case ast.Subscript(ast.Name(name), key):
                self._tables.values[name].append(ast.Dict([key], [value]))
            case ast.Subscript(table, key) if (
                dotted(table).endswith("sys.modules") and dotted(key) == "__name__"
            ):
                self._lazily.append(value)
            case ast.Attribute(owner, name) if dotted(owner) and not name.startswith("__"):
                self._summary.patches.append(f"{self._refer(dotted(owner))} {name}")

    def _value(self, name: str, value: ast.expr) -> str:
        other = dotted(value)
        if not other or other.partition(".")[0] == name:
            return "v"
        return f"={self._refer(other)}"

    def _call(self, call: ast.Call) -> None:
        match call:
            case ast.Call(ast.Attribute(ast.Name("__all__"), "remove"), [ast.Constant(name)]):
                self._summary.exported = [other for other in self._summary.exported or ["*"] if other != name]
            case ast.Call(ast.Attribute(ast.Name(name), "append" | "extend" | "update" | "add"), [value]):
                self._extend(name, value)
            case ast.Call(ast.Attribute(ast.Subscript(ast.Name(name), key), "append" | "extend"), [value]):
                self._tables.values[name].append(ast.Dict([key], [value]))
            case ast.Call(ast.Name("setattr"), [owner, ast.Constant(str(name)), _]) if dotted(owner):
                self._summary.patches.append(f"{self._refer(dotted(owner))} {name}")
            case ast.Call(_, [ast.Name("__name__"), ast.Dict(keys)]):  # It may set these in the module.
                for name in strings(ast.Tuple([key for key in keys if key])):
                    self._bind(name, "?", fallback=True)
            case ast.Call(function, arguments):
                # A class that is handed to a function may come back with more members.
                for name in (dotted(function).rpartition(".")[0], *map(dotted, arguments[:1])):
                    if name in self._summary.classes or (name and dotted(function) == "setattr"):
                        self._summary.patches.append(f"{self._refer(name)} ?")

    def _extend(self, name: str, value: ast.expr) -> None:
        if name == "__all__":
            self._summary.exported = (self._summary.exported or []) + self._exports(value)
        self._tables.values[name].append(value)

    def _exports(self, node: ast.expr) -> list[str]:
        match node:
            case ast.Name("__all__"):
                return []
            case ast.Attribute(owner, "__all__") if dotted(owner):
                return [self._refer(dotted(owner))]
            case ast.BinOp(left, ast.Add() | ast.BitOr(), right):
                return self._exports(left) + self._exports(right)
            case (
                ast.List(parts)
                | ast.Tuple(parts)
                | ast.Set(parts)
                | ast.Call(ast.Name("list" | "set" | "sorted"), parts)
            ):
                return [name for part in parts for name in self._exports(part)]
            case ast.Starred(inner) | ast.Call(ast.Attribute(inner, "copy")):
                return self._exports(inner)
        keys = self._tables.keys(node)
        return ["*", *strings(node)] if keys is None else sorted(keys)
