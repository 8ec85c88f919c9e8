"""Follows a Python call by names, through classes, attributes and imports, to the kernels behind it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from tree_sitter import Node

from torchmend.evidence.repo.imports import Imports, shared_depth
from torchmend.evidence.repo.python_source import descendants, enclosing, text_of
from torchmend.evidence.repo.texts import PythonFile, Texts
from torchmend.model.findings import Location
from torchmend.model.source import NativeBuild

_LOSS = re.compile(r"torch\..*\.(?:cross_entropy|nll_loss|one_hot)$")
_LOSS_CLASS = re.compile(r"torch\..*\.(?:CrossEntropyLoss|NLLLoss(?:2d)?)$")
_LOADS = re.compile(r"\bload(?:_inline|_ext)?\(|import_module\(")
_ADDS = ("append", "add_module")
_RUNS = ("forward", "__call__")
_MOST_STEPS, _DEEPEST, _LONGEST_NAME = 5000, 40, 8


class Reached(NamedTuple):
    via: tuple[Location, ...]
    build: NativeBuild | None  # None means that a loss was reached


class _Name(NamedTuple):
    """A dotted name at a place. With `made`, the object that the name returns is called, not the name."""

    file: PythonFile
    node: Node
    parts: tuple[str, ...]
    made: bool


def _parts(node: Node | None) -> tuple[str, ...]:
    """`self.layers[0].conv` is (self, layers, conv). Empty for what does not start with a name."""
    parts = []
    while node is not None and node.type in ("attribute", "subscript"):
        if node.type == "attribute":
            parts.append(text_of(node.child_by_field_name("attribute")))
        node = node.named_children[0]
    return (text_of(node), *reversed(parts)) if node is not None and node.type == "identifier" else ()


def _callees(file: PythonFile, node: Node, made: bool) -> Iterator[_Name]:
    for call in descendants(node):
        if call.type == "call":
            callee = call.named_children[0]
            if callee.type == "call":  # as in `Function(size)(x)`
                yield _Name(file, call, _parts(callee.named_children[0]), True)
            yield _Name(file, call, _parts(callee), made)


def _values(file: PythonFile, value: Node, rest: tuple[str, ...], made: bool) -> Iterator[_Name]:
    """What may be called through a variable that was given `value`, with `rest` after its name."""
    if parts := _parts(value):
        yield _Name(file, value, (*parts, *rest), made)
    elif not made:
        for name in _callees(file, value, True):
            yield name._replace(parts=(*name.parts, *rest) if name.parts else ())
        for one in descendants(value) if not rest else ():
            if one.parent and one.parent.type in ("argument_list", "list", "tuple", "list_splat"):
                yield _Name(file, one, _parts(one), False)


def _bindings(scope: Node) -> dict[tuple[str, ...], list[Node]]:
    """What a module, a function or a class gives to each name: definitions, and values."""
    found: dict[tuple[str, ...], list[Node]] = {}
    stack = list(scope.named_children)
    while stack:
        node = stack.pop()
        target, value = node.child_by_field_name("left"), node.child_by_field_name("right")
        if node.type in ("function_definition", "class_definition"):
            found.setdefault(_parts(node.child_by_field_name("name")), []).append(node)
            if scope.type != "class_definition":
                continue
        elif node.type in ("assignment", "for_statement") and value:
            found.setdefault(_parts(target), []).append(value)
        elif node.type == "call" and (parts := _parts(node.named_children[0])) and parts[-1] in _ADDS:
            found.setdefault(parts[:-1], []).append(node.named_children[-1])
        stack += node.named_children
    return found


class Calls:
    """Looks for an extension's kernels or, if `builds` is None, for a loss that indexes by label."""

    def __init__(self, texts: Texts, imports: Imports, builds: Sequence[NativeBuild] | None) -> None:
        self._imports, self._builds = imports, builds
        self._file = texts.parsed
        self._bindings = cache(_bindings)
        self._seen: dict[_Name, Reached | None] = {}

    def in_statement(self, file: PythonFile, statement: Node) -> Reached | None:
        return self._first(_callees(file, statement, False), 0)

    def _first(self, names: Iterable[_Name], depth: int) -> Reached | None:
        for name in names:
            has_room = len(self._seen) < _MOST_STEPS and depth < _DEEPEST
            if has_room and 0 < len(name.parts) <= _LONGEST_NAME and name not in self._seen:
                self._seen[name] = None  # also ends a cycle
                self._seen[name] = self._follow(name, depth)
            if reached := self._seen.get(name):
                place = name.file.spot_of(name.node).location
                is_new = name.node.type == "call" and not name.made and place not in reached.via
                return reached._replace(via=(place, *reached.via)) if is_new else reached
        return None

    def _follow(self, name: _Name, depth: int) -> Reached | None:
        file, node, (head, *rest), made = name
        if head == "self":
            owner = enclosing(node, "class_definition")
            return self._first(self._member(file, owner, tuple(rest), made), depth + 1) if owner else None
        function = enclosing(node, "function_definition")
        own = self._bindings(function).get((head,), []) if function else []
        bound = own or self._bindings(file.source.root).get((head,), [])
        dotted = None if own else file.source.resolve(".".join(name.parts))
        if dotted and (found := self._end(name, dotted)):
            return found
        if rest and not made and (build := self._loaded(file, bound)):
            return Reached((), build)
        names = [one for value in bound for one in self._bound(file, value, tuple(rest), made)]
        return self._first([*names, *(() if own else self._imported(name, dotted, bool(bound)))], depth + 1)

    def _end(self, name: _Name, dotted: str) -> Reached | None:
        if self._builds is None:
            return Reached((), None) if (_LOSS_CLASS if name.made else _LOSS).match(dotted) else None
        # A Python file often has the name of the extension that it wraps.
        located = self._imports.located(name.file.path, dotted)
        is_wrapper = (
            bool(located) and located[0][0].name != "__init__.py" and "." in dotted.rpartition(".")[0]
        )
        modules = set((located[0][1] if is_wrapper else dotted.split("."))[:-1])
        if name.made or dotted.startswith("torch.ops.aten"):
            return None
        if dotted.startswith("torch."):
            is_operator = dotted.startswith("torch.ops.")
            builds = [build for build in self._builds if is_operator and dotted.split(".")[2] in build.name]
        else:
            builds = [build for build in self._builds if modules & set(build.modules)]
        return Reached((), self._nearest(builds, name.file)) if builds else None

    @staticmethod
    def _nearest(builds: Sequence[NativeBuild], file: PythonFile) -> NativeBuild:
        return max(builds, key=lambda one: (shared_depth(PurePosixPath(one.files[0]), file.path), one.needed))

    def _loaded(self, file: PythonFile, values: Sequence[Node]) -> NativeBuild | None:
        """The extension that a variable was given by `load(...)` or the like."""
        loads = " ".join(
            text for value in values if value.type == "call" and _LOADS.search(text := text_of(value))
        )
        words = set(re.findall(r"\w+", loads))
        builds = [
            build
            for build in (self._builds or () if loads else ())
            if build.script == str(file.path)
            or words & set(build.modules)
            or ("load_ext" in words and not build.modules)
        ]
        return self._nearest(builds, file) if builds else None

    def _imported(self, name: _Name, dotted: str | None, is_bound: bool) -> Iterator[_Name]:
        source = name.file.source
        if dotted is None and not is_bound:
            starred = [module for module, local, node in source.imports if not local and "*" in text_of(node)]
            choices = [".".join((module.removesuffix("."), *name.parts)) for module in starred]
        else:
            choices = [dotted] if dotted else []
        for choice in choices:
            # A package often exports a function in place of the module of that name.
            inside = [one for one in self._imports.located(name.file.path, choice) if one[1]]
            for path, rest in inside[:1]:
                file = self._file(path)
                yield _Name(file, file.source.root, rest, name.made)

    def _bound(self, file: PythonFile, value: Node, rest: tuple[str, ...], made: bool) -> Iterator[_Name]:
        if value.type == "function_definition":
            yield from () if rest else _callees(file, value, made)
        elif value.type != "class_definition":
            yield from _values(file, value, rest, made)
        elif rest == ("apply",) or (made and not rest):
            for method in _RUNS:
                yield from self._member(file, value, (method,), False)
        elif rest:
            yield from self._member(file, value, rest, False)

    def _member(self, file: PythonFile, owner: Node, parts: tuple[str, ...], made: bool) -> Iterator[_Name]:
        head, *rest = parts or _RUNS[:1]
        bindings = self._bindings(owner)
        methods = [one for one in bindings.get((head,), []) if one.type == "function_definition"]
        values = [*methods, *bindings.get(("self", head), [])]
        for value in values:
            yield from self._bound(file, value, tuple(rest), made)
        bases = None if values else owner.child_by_field_name("superclasses")
        for base in bases.named_children if bases else ():
            if inherited := _parts(base):
                is_loss = self._builds is None and head == "forward" and inherited[-1].endswith("Loss")
                yield _Name(file, owner, inherited if is_loss else (*inherited, head, *rest), made or is_loss)
