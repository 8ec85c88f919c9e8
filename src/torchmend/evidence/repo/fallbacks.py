"""Builds that a program tries as it runs, and does without when they fail."""

import re

from tree_sitter import Node

from torchmend.evidence.repo.imports import Imports
from torchmend.evidence.repo.mentions.guards import attempt_of
from torchmend.evidence.repo.mentions.python import Module, scope_of
from torchmend.evidence.repo.python_source import descendants, text_of
from torchmend.evidence.repo.texts import PythonFile, Texts, is_aside

_CATCHES_BUILD = re.compile(r"except\s*$|\b(?:(?:Base)?Exception|RuntimeError)\b")
_EXITS = re.compile(r"(?:\w+\.)?_?(?:exit|quit|abort)")
_GOES_ON = ("assignment", "return_statement", "import_statement", "import_from_statement")
_MOST_WRAPPERS = 3


def _stops(node: Node) -> bool:
    is_exit = node.type == "call" and _EXITS.fullmatch(text_of(node.children[0]))
    return bool(is_exit) or node.type in ("raise_statement", "assert_statement")


def _recovers(file: PythonFile, call: Node) -> bool:
    """A handler that only prints is no fallback, unless the module's name has a value without the build."""
    attempt = attempt_of(call)
    if not attempt or attempt[1]:
        return False
    handlers = (one for one in attempt[0].children if one.type == "except_clause")
    handler = next((one for one in handlers if _CATCHES_BUILD.search(text_of(one).partition(":")[0])), None)
    inside = list(descendants(handler)) if handler else []
    if not inside or any(map(_stops, inside)):
        return False
    name = text_of(call.parent.child_by_field_name("left")) if call.parent else ""
    has_default = name and re.search(rf"(?m)^[ \t]*{re.escape(name)}\b[^=\n]*=\s*None\b", file.text)
    return bool(has_default) or any(one.type in _GOES_ON for one in inside)


def falls_back(file: PythonFile, call: Node, texts: Texts, imports: Imports, depth: int = 0) -> bool:
    """Whether the failure of `call` is survived, there or wherever its function is called."""
    if _recovers(file, call):
        return True
    name = text_of(scope_of(call).child_by_field_name("name"))
    if not name or depth >= _MOST_WRAPPERS:
        return False
    python = texts.of_kind("python")
    users = (python[path] for path in (file.path, *imports.importers_of(file.path)) if not is_aside(path))
    modules = [Module(user) for user in users if name in user.text]
    calls = [(module, one.node) for module in modules for one in module.calls(re.escape(name))]
    return bool(calls) and all(falls_back(*one, texts, imports, depth + 1) for one in calls)
