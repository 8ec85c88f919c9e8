"""Python code that does not run where the name that it uses is gone."""

import re

from tree_sitter import Node

from torchmend.evidence.repo.mentions.python import Module
from torchmend.evidence.repo.python_source import ancestors, enclosing, text_of

_LEAVES = ("return_statement", "raise_statement", "continue_statement", "break_statement")
_ASKS_VERSION = re.compile(r"__version__|version_info|hasattr\(|torch_?version|torch_?\d", re.IGNORECASE)
_SUPPRESSES = re.compile(r"suppress\(.*(?:ImportError|ModuleNotFoundError|AttributeError|Exception)")


def _leaves(statement: Node) -> bool:
    """Whether it ends its block, always or for some releases."""
    if statement.type != "if_statement":
        return statement.type in _LEAVES
    body = statement.child_by_field_name("consequence")
    asks = _ASKS_VERSION.search(text_of(statement.child_by_field_name("condition")))
    return bool(asks and body and body.named_children and body.named_children[-1].type == "return_statement")


def _left_at(block: Node) -> int:
    return next((one.end_byte for one in block.named_children if _leaves(one)), block.end_byte)


def never_fails(file: Module, node: Node) -> bool:
    """Whether the node cannot be reached, or is reached only after a test of versions."""
    inner = node
    for outer in ancestors(node):
        if outer.type in ("if_statement", "while_statement") and inner.type == "block":
            if text_of(outer.child_by_field_name("condition")) in ("False", "0"):
                return True
        elif outer.type == "with_statement" and _SUPPRESSES.search(text_of(outer.named_children[0])):
            return True
        if outer.type == "block" and file.once(_left_at, outer) <= inner.start_byte:
            return True
        inner = outer
    return file.source.is_guarded(node)


def attempt_of(node: Node) -> tuple[Node, bool] | None:
    """The innermost `try` that has a handler, and whether `node` is in the handler."""
    inner = node
    for outer in ancestors(node):
        handled = outer.type == "try_statement" and any(one.type == "except_clause" for one in outer.children)
        if handled and inner.type in ("block", "except_clause"):
            return outer, inner.type == "except_clause"
        if outer.type == "function_definition":
            break
        inner = outer
    return None


def is_retry_without(node: Node, keyword: str) -> bool:
    """Whether the node runs only after a release has refused `keyword`, which the `try` passes."""
    attempt = attempt_of(node)
    if not attempt or not attempt[1] or f"{keyword}=" not in text_of(attempt[0].child_by_field_name("body")):
        return False
    return "TypeError" in text_of(enclosing(node, "except_clause")).partition(":")[0]
