"""Calls, lists and variables of Python source, as the finders of removed APIs need them."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

from tree_sitter import Node

from torchmend.evidence.repo.python_source import PythonSource, aliases_in, ancestors, descendants, text_of
from torchmend.evidence.repo.texts import PythonFile
from torchmend.model.source import LOST_COMMENT, Mend, Splice

_T = TypeVar("_T")
_PRIMARIES = ("identifier", "attribute", "call", "subscript", "string", "parenthesized_expression")
_SCOPES = ("function_definition", "module")
_BINDS = re.compile(r"(?:lambda_)?parameters|typed_parameter|pattern_list|\w+_pattern(?:_target)?")
_BINDS_AT = dict.fromkeys(("assignment", "augmented_assignment", "for_statement", "for_in_clause"), "left")
_BINDS_AT |= dict.fromkeys(("default_parameter", "typed_default_parameter", "named_expression"), "name")
_BINDS_AT |= dict.fromkeys(("function_definition", "class_definition"), "name")
_DOTTED = re.compile(r"[\w.]+")
_STAR_FROM_TORCH = re.compile(r"from +torch +import +\*")  # brings the dtypes `float`, `int` and `bool`

FLAGS = {"True": True, "1": True, "False": False, "0": False}


class Found(NamedTuple):
    """A use that is known by its shape."""

    node: Node
    mend: Mend | None
    sure: bool = True


class Call:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.function = node.children[0]
        listed = node.children[-1]
        self.items = [one for one in listed.named_children if one.type != "comment"]
        self.keywords = {
            text_of(one.children[0]): one for one in self.items if one.type == "keyword_argument"
        }
        self.positional = [one for one in self.items if one.type != "keyword_argument"]
        # Whether the source shows every argument.
        self.plain = listed.type == "argument_list" and not any("splat" in one.type for one in self.items)

    @property
    def receiver(self) -> Node:
        """The `x` of `x.method()`."""
        found = self.function.children[0] if self.function.type == "attribute" else self.function
        return found.children[-1] if found.type == "list_splat" else found  # see `Module.replacing`

    def argument(self, position: int, name: str) -> Node | None:
        if name in self.keywords:
            return self.keywords[name].children[-1]
        return self.positional[position] if position < len(self.positional) else None

    def bound(self, *names: str) -> dict[str, str] | None:
        """The source of each argument, by the parameter's name. None if they do not fit `names`."""
        if not self.plain or len(self.positional) > len(names) or not set(self.keywords) <= set(names):
            return None
        given = dict(zip(names, map(text_of, self.positional), strict=False))
        return given | {name: text_of(node.children[-1]) for name, node in self.keywords.items()}


def call_of(function: Node) -> Call | None:
    parent = function.parent
    return Call(parent) if parent and parent.type == "call" and parent.children[0] == function else None


def primary(node: Node) -> str:
    """The source of `node`, in a form that a dot can follow."""
    is_whole = node.type in _PRIMARIES and (node.type.startswith("paren") or "\n" not in text_of(node))
    return text_of(node) if is_whole else f"({text_of(node)})"


def unwrapped(node: Node) -> Node:
    while node.type == "parenthesized_expression" and node.named_child_count == 1:
        node = node.named_children[0]
    return node


def scope_of(node: Node) -> Node:
    return next((outer for outer in ancestors(node) if outer.type in _SCOPES), node)


def _is_bound(name: Node) -> bool:
    parent = name.parent
    if parent is None:
        return False
    if parent.type != "as_pattern" and _BINDS.fullmatch(parent.type):
        return True
    return parent.child_by_field_name(_BINDS_AT.get(parent.type, "-")) == name


def _is_parameter(name: str, node: Node) -> bool:
    """Whether a function around `node` takes `name`, which hides an import unless that is its default."""
    for outer in ancestors(node):
        listed = outer.child_by_field_name("parameters")
        for one in listed.named_children if listed and listed.end_byte <= node.start_byte else ():
            if re.match(rf"\**{name}(?![\w.])", text_of(one)):
                return text_of(one.child_by_field_name("value")) != name
    return False


def occurrences(source: PythonSource, name: str) -> Iterator[Node]:
    """Of a name, or of a dotted one such as `self.x`."""
    size = len(name.encode())
    for first in source.code_matching(re.compile(rf"(?<![\w.]){re.escape(name)}(?!\w)".encode())):
        yield source.root.descendant_for_byte_range(first.start_byte, first.start_byte + size) or first


def bindings(source: PythonSource, name: str) -> list[Node]:
    """The places that give `name` a meaning other than by an import."""
    return list(filter(_is_bound, occurrences(source, name)))


def _functions_binding(source: PythonSource, name: str) -> set[Node]:
    """Those in which `name` is a variable of their own, and no import."""
    imported = {
        scope_of(statement) for dotted, local, statement in source.imports if name == (local or dotted)
    }
    assigned = (one for one in bindings(source, name) if one.parent and "parameter" not in one.parent.type)
    scopes = {scope_of(one.parent or one) for one in assigned} - imported
    return {one for one in scopes if one.type != "module" and f"global {name}" not in text_of(one)}


class Module(PythonFile):
    def splice(self, node: Node, text: str) -> Splice:
        """Before Python 3.12, an f-string cannot hold its own quotes."""
        if '"' in text and '"' not in text_of(node):
            strings = (one for one in ancestors(node) if one.type == "string")
            text = text.replace('"', "'") if any(text_of(one).endswith('"') for one in strings) else text
        return Splice(self.offset(node.start_byte), self.offset(node.end_byte), text)

    def replacing(self, node: Node, text: str, *needs: str, risk: str = "") -> Mend:
        if any(one.type == "comment" and f"{text_of(one)}\n" not in text for one in descendants(node)):
            risk = risk or LOST_COMMENT
        if starred := re.match(r"\*+(\w+)", text_of(node)):  # the grammar reads `[*a.f()]` as `[(*a).f()]`
            bare = re.sub(rf"(?:^|(?<=[(,])|(?<=[-,] )){re.escape(starred[0])}\b", starred[1], text)
            text = f"{starred[0].removesuffix(starred[1])}({bare})"
        return Mend((self.splice(node, text),), needs, risk)

    def appending(self, call: Call, argument: str, risk: str = "") -> Mend | None:
        if not call.plain or not call.items:
            return None
        end = self.offset(call.items[-1].end_byte)
        return Mend((Splice(end, end, f", {argument}"),), risk=risk)

    def without(self, item: Node) -> Splice:
        """Takes an item and one comma out of a list, and its line if that is left empty."""
        start, end = self.offset(item.start_byte), self.offset(item.end_byte)
        after, before = item.next_sibling, item.prev_sibling
        if after is not None and after.type == ",":
            end = self.offset(after.end_byte)
            end += len(self.text[end : end + 200]) - len(self.text[end : end + 200].lstrip(" \t"))
        elif before is not None and before.type == ",":
            return Splice(self.offset(before.start_byte), end, "")
        line_start = self.text.rfind("\n", 0, start) + 1
        if not self.text[line_start:start].strip() and self.text.startswith("\n", end):
            return Splice(line_start, end + 1, "")
        return Splice(start, end, "")

    def calls(self, names: str) -> Iterator[Call]:
        """Of the functions and methods whose last name, or what it is an alias of, matches `names`."""
        aliases = [alias for name, alias in self.once(aliases_in, self.text) if re.fullmatch(names, name)]
        names = "|".join([names, *aliases])
        for name in self.source.code_matching(re.compile(rf"(?<!\w)(?:{names})\s*\(".encode())):
            function = name.parent if name.parent and name.parent.type == "attribute" else name
            if call := call_of(function):
                yield call

    def meaning(self, expression: str, at: Node) -> str:
        """The dotted name that it was imported by; empty for anything else, and where a variable hides it."""
        dotted = self.source.resolve(expression) if _DOTTED.fullmatch(expression) else None
        if not dotted or _is_parameter(head := expression.partition(".")[0], at):
            return ""
        hiding = self.once(_functions_binding, self.source, head)
        return "" if hiding and not hiding.isdisjoint(ancestors(at)) else dotted

    def callee(self, call: Call) -> str:
        return self.meaning(text_of(call.function)[:300], call.node)

    def imports(self, package: str) -> bool:
        return any(dotted.partition(".")[0] == package for dotted, _, _ in self.source.imports)

    @cached_property
    def _answers(self) -> dict[object, Any]:
        return {}

    def once(self, work: Callable[..., _T], *arguments: Hashable) -> _T:
        """Remembers the answer, so that a file with thousands of uses is not gone through for each."""
        if (work, arguments) not in self._answers:
            self._answers[work, arguments] = work(*arguments)
        return cast("_T", self._answers[work, arguments])

    def is_free(self, name: str) -> bool:
        """Whether `name` means the builtin or the module of that name, or will once that is imported."""
        if self.source.resolve(name) not in (None, name):
            return False
        if self.path.suffix == ".pyx":  # there, `int n` reads like a parameter called `int`
            return not self.once(re.search, rf"cimport .*\b{name}\b", self.text)
        is_dtype = name in ("float", "int", "bool", "complex") and self.once(
            _STAR_FROM_TORCH.search, self.text
        )
        return not is_dtype and not self.once(bindings, self.source, name)

    def builtins(self, *names: str) -> tuple[list[str], tuple[str, ...]]:
        """How this file can spell these builtins, and the import that this needs."""
        spelled = [name if self.is_free(name) else f"builtins.{name}" for name in names]
        return spelled, ("import builtins",) * (spelled != list(names))

    @cached_property
    def _assignments(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in descendants(self.source.root):
            if node.type in ("assignment", "augmented_assignment", "for_statement"):
                left = node.child_by_field_name("left")
                for target in left.named_children if left and "pattern" in left.type else [left]:
                    found[text_of(target)].append(node)
        return found

    def value_of(self, node: Node) -> Node:
        """What was last assigned to this variable in its function, or else `node` itself."""
        node = unwrapped(node)
        if node.type not in ("identifier", "attribute"):
            return node
        everything, scope = self._assignments.get(text_of(node), [])[:200], scope_of(node)
        earlier = [one for one in everything if one.end_byte <= node.start_byte and scope_of(one) == scope]
        last = (earlier or (everything if node.type == "attribute" else []))[-1:]
        if last and last[0].type == "assignment" and text_of(last[0].children[0]) == text_of(node):
            return unwrapped(last[0].children[-1])
        return node
