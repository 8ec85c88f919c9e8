"""What Python source proves about a value. An edit is safe only as far as this can tell."""

import re
from collections.abc import Callable

from tree_sitter import Node

from torchmend.evidence.repo.mentions.python import Call, Module, bindings, scope_of, unwrapped
from torchmend.evidence.repo.python_source import ancestors, descendants, text_of

# The methods that give the same elements again, in another shape or place.
REARRANGES = re.compile(
    r"(?:un)?squeeze|(?:expand|view)(?:_as)?|reshape|repeat|contiguous|cuda|cpu|detach|clone|copy|[tT]"
    r"|transpose|permute|flatten|ravel|pad|tri[ul]|data"
)
_ONLY_READS = re.compile(
    rf"{REARRANGES.pattern}|size|dim|float|double|half|long|to|type(?:_as)?|astype|b?mm|matmul|dot|sum|mean"
    r"|abs|inverse|diag|conj|tobytes"
)
_IS_LIBRARY = re.compile(r"(?:torch|numpy)\.")
_HAS_EFFECT = re.compile(r"rand|normal|bernoulli|multinomial|poisson|dropout|seed|load|save|distributed|_$")
_LOOPS = ("for_statement", "while_statement")


def method(node: Node) -> str:
    """The `name` of `x.name` and of `x.name(...)`."""
    function = node.children[0] if node.type == "call" else node
    return text_of(function.children[-1]) if function.type == "attribute" else ""


def is_pure(file: Module, node: Node) -> bool:
    """Whether working it out twice, or not at all, changes nothing."""
    for part in descendants(node):
        if part.type in ("named_expression", "await", "yield"):
            return False
        if part.type == "call":
            call = Call(part)
            name = file.callee(call)
            is_known = _IS_LIBRARY.match(name) or _ONLY_READS.fullmatch(method(part))
            if not (is_known or text_of(call.function) in ("len", "int", "float")):
                return False
            if "out" in call.keywords or _HAS_EFFECT.search(name):
                return False
    return True


def _holds(outer: Node, inner: Node) -> bool:
    return outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte


def _always_precedes(statement: Node, node: Node) -> bool:
    """No branch, loop or `try` holds the statement without holding `node` too."""
    for outer in ancestors(statement):
        if _holds(outer, node):
            return outer.type in ("block", "module")
        if outer.type not in ("expression_statement", "block", "with_statement"):
            return False
    return False


def last_binding(file: Module, node: Node) -> Node | None:
    """The place that gave this variable its value, whichever way the program came here."""
    everywhere = file.once(bindings, file.source, text_of(node))
    if len(everywhere) == 1:
        return everywhere[0]
    if node.type != "identifier" or len(everywhere) > 200:
        return None
    if file.once(re.search, rf"\b(?:global|nonlocal) [\w, ]*\b{text_of(node)}\b", file.text):
        return None
    scope = scope_of(node)
    own = [one for one in everywhere if scope_of(one) == scope]
    last = next((one for one in own[::-1] if one.parent and one.parent.end_byte <= node.start_byte), None)
    if last is None or last.parent is None or not _always_precedes(last.parent, node):
        return None
    loops = [outer for outer in ancestors(node) if outer.type in _LOOPS and not _holds(outer, last)]
    return None if any(_holds(loop, one) for loop in loops for one in own) else last


def certain_value(file: Module, node: Node) -> Node:
    """As `Module.value_of`, but `node` itself unless nothing else can have been assigned."""
    node = unwrapped(node)
    bound = last_binding(file, node) if node.type in ("identifier", "attribute") else None
    if bound and bound.parent and bound.parent.type == "assignment":
        return unwrapped(bound.parent.child_by_field_name("right") or node)
    return node


def origin(file: Module, node: Node, value_of: Callable[[Module, Node], Node] = certain_value) -> Node:
    """The expression that made the elements, before they were indexed, reshaped or moved."""
    for _ in range(20):
        value = value_of(file, node)
        if value.type == "subscript":
            value = value.children[0]
        elif REARRANGES.fullmatch(name := method(value)) or name in ("fill_", "zero_"):
            call = Call(value) if value.type == "call" else None
            if call and file.callee(call):
                value = call.positional[0] if call.positional else value
            else:
                value = call.receiver if call else value.children[0]
        if value == node:
            break
        node = value
    return node


def maker(file: Module, node: Node) -> str:
    """The imported function that `node` calls; empty for anything else."""
    return file.callee(Call(node)) if node.type == "call" else ""
