"""Whether a run of the program surely comes to a place in a file."""

import re

from tree_sitter import Node

from torchmend.evidence.repo.imports import Imports
from torchmend.evidence.repo.python_source import ancestors, enclosing, text_of
from torchmend.evidence.repo.texts import File, PythonFile, is_aside, is_test
from torchmend.model.source import Doubt

COUNTS_CARDS = re.compile(r"device_count|get_?num_?gpus", re.IGNORECASE)
_UNIT_TEST = re.compile(r"^(?:import|from) (?:pytest|unittest)\b", re.MULTILINE)
_HAS_CARD = re.compile(r"(?:\w+\.)*(?:cuda\.is_available\(\)|(?:use|has|with)_(?:cuda|gpu)|cuda)")
_CONDITIONS = ("if_statement", "elif_clause", "conditional_expression")


def is_unit_test(file: File) -> bool:
    return is_test(file.path) or _UNIT_TEST.search(file.text) is not None


def code_at(file: PythonFile, offset: int) -> Node | None:
    """Returns None in a comment, and in a string unless that is the value itself, as in `"cuda:1"`."""
    node = file.node_at(offset)
    if node.type == "comment":
        return None
    string = enclosing(node, "string", 2)
    if string is None:
        return node
    opening = file.text[file.offset(string.start_byte) : offset]
    return node if re.fullmatch(r"""[rRuU]?['"](?:cuda:|[\[(])?""", opening) else None


def doubt_at(file: PythonFile, node: Node, imports: Imports) -> Doubt | None:
    if is_aside(file.path):
        return "aside"
    for outer in ancestors(node):
        if outer.type in ("default_parameter", "typed_default_parameter"):
            return "default"
        if outer.type == "try_statement" and any(one.type == "except_clause" for one in outer.children):
            return "condition"
        if outer.type in _CONDITIONS:
            test = text_of(outer.child_by_field_name("condition") or outer.named_children[1])
            if "__main__" in test:
                return "aside" if imports.importers_of(file.path) else None
            if not _HAS_CARD.fullmatch(test):
                return "condition"
    return None
