"""Code that runs only if the user asks for it."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from torchmend.evidence.repo.mentions.python import Module
from torchmend.evidence.repo.mentions.reach import Surroundings
from torchmend.evidence.repo.python_source import ancestors, text_of

_ENTRY = r"""['"][\w.-]+['"]\s*:\s*\w+"""


def _switches(node: Node) -> Iterator[str]:
    """The `x` of each `if self.x:` or `if args.x and ...:` that holds `node`."""
    inner = node
    for outer in ancestors(node):
        if outer.type in ("if_statement", "elif_clause") and inner.type == "block":
            condition = text_of(outer.child_by_field_name("condition"))
            for part in () if re.search(r"\bor\b|\(", condition) else re.split(r"\s+and\s+", condition):
                if re.fullmatch(r"\w+(?:\.\w+)+", part):
                    yield part.rpartition(".")[2]
        inner = outer


def _is_off(name: str, around: Surroundings) -> bool:
    """It starts as False, and no code, script, page or config sets it to anything else."""
    flag = "--" + name.replace("_", "[-_]")
    default = rf"{name}(?:: *bool)? *= *False\b"
    declared = rf"""{flag}['"][^()]{{0,200}}store_true"""
    given = rf"""(?<!['"]){flag}(?![\w-])|{flag}['"][^()]{{0,200}}default *= *(?!False)"""
    assigned = rf"\b{name}(?:: *bool)? *=(?!=| *(?:False|(?:\w+\.)*{name})\b)"
    return (
        around.mentions(f"{default}|{declared}")
        and not around.mentions(f"{given}|{assigned}")
        and not around.configures(rf"""(?i)\b{name}['"]? *: *true""")
    )


def _table_key(file: Module, node: Node, around: Surroundings) -> str:
    """The key of a function that is named only as one of several in a dictionary."""
    outer = [one for one in ancestors(node) if one.type.endswith("_definition")]
    if not outer or outer[-1].type != "function_definition":
        return ""
    name = text_of(outer[-1].child_by_field_name("name"))
    if around.times_named(name) != 2:
        return ""
    entry = rf"""['"]([\w.-]+)['"]\s*:\s*{re.escape(name)}\b(?=\s*[,}}])"""
    found = re.search(rf"{_ENTRY},\s*{entry}|{entry},\s*{_ENTRY}", file.text)
    return (found[1] or found[2]) if found else ""


def option_for(file: Module, node: Node, around: Surroundings) -> str:
    """The option or choice that alone leads to `node`; empty if there is none."""
    off = (name for name in _switches(node) if file.once(_is_off, name, around))
    return next(off, "") or _table_key(file, node, around)
