"""The functions and macros of a C++ or CUDA file, read with tree-sitter's CUDA grammar."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from torchmend.evidence.repo import native_source
from torchmend.evidence.repo.python_source import text_of
from torchmend.evidence.repo.texts import File

_DIRECTIVE = re.compile(r"^[ \t]*#(?:\s*define\s+(\w+))?(?:[^\n]*\\[ \t]*\n)*[^\n]*", re.MULTILINE)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)', re.MULTILINE)
_SPACED_CHEVRONS = re.compile(r"<<\s<|>>\s>|>\s>>(?!>)")
_MOST_BLOCKS = 3000  # parsing stops after these; only generated files have more
_STRUCTS = ("struct_specifier", "class_specifier")


class Function(NamedTuple):
    name: str
    start: int  # the offset of its name
    opened: int  # the offset just after its opening brace
    closed: int
    parameters: str = ""
    owner: str = ""  # the struct that holds it
    on_device: bool = False
    is_macro: bool = False


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_cuda.language()))


def _own_name(node: Node | None) -> Node | None:
    """Leaves out the scope and the template arguments: `f` of `A<T>::f<int>`."""
    while node and (inner := node.child_by_field_name("name")):
        node = inner
    return node


class NativeFile(File):
    @cached_property
    def _live(self) -> str:
        return native_source.unconditional(self.text, dead_only=True)

    @cached_property
    def includes(self) -> list[str]:
        return _INCLUDE.findall(self._live)

    @cached_property
    def code(self) -> str:
        """The text without comments, strings and `#if 0`, at the same offsets."""
        return native_source.without_strings(self._live)

    def _parsed(self) -> Node:
        """Directives are blanked, as they may stand anywhere. One byte stands for each character."""
        ends = [brace.end() for brace in islice(re.finditer("}", self.code), _MOST_BLOCKS)]
        code = self._live[: max(ends, default=0)]
        code = _DIRECTIVE.sub(lambda match: native_source.blank(match[0]), code)
        # Visual Studio's formatter writes a launch as `<< <1, 1 >> >`, which nvcc accepts.
        code = _SPACED_CHEVRONS.sub(lambda match: match[0][0] * 3 + " ", code)
        return _parser().parse(code.encode("ascii", "replace")).root_node

    @cached_property
    def macros(self) -> list[Function]:
        defines = (match for match in _DIRECTIVE.finditer(self.code) if match[1])
        return [Function(one[1], one.start(), one.end(1), one.end(), is_macro=True) for one in defines]

    @cached_property
    def functions(self) -> list[Function]:
        return list(self._functions())

    def body(self, function: Function) -> str:
        return self.code[function.opened : function.closed]

    def _functions(self) -> Iterator[Function]:
        stack = [(self._parsed(), "")]
        while stack:
            node, owner = stack.pop()
            if node.type in _STRUCTS:
                owner = text_of(_own_name(node.child_by_field_name("name")))
            if node.type != "function_definition":
                stack += [(child, owner) for child in reversed(node.named_children)]
            elif function := self._defined(node, owner):
                yield function

    def _defined(self, node: Node, owner: str) -> Function | None:
        body, head = node.child_by_field_name("body"), node.child_by_field_name("declarator")
        while head and head.type != "function_declarator":  # it returns a pointer or a reference
            head = head.named_children[-1] if head.named_children else None
        name = head and _own_name(head.child_by_field_name("declarator"))
        if not (body and head and name):
            return None
        return Function(
            text_of(name),
            name.start_byte,
            body.start_byte + 1,
            body.end_byte - 1,
            text_of(head.child_by_field_name("parameters")),
            owner,
            re.search(r"__global__|__device__", self.code[node.start_byte : name.start_byte]) is not None,
        )
