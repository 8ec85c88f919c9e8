"""Finds the calls that a cause asks about, so that a rule about a call needs no reader of its own."""

from collections.abc import Iterator

from tree_sitter import Node

from torchmend.evidence.repo.mentions import guards
from torchmend.evidence.repo.mentions.python import Module
from torchmend.evidence.repo.mentions.reach import Surroundings
from torchmend.evidence.repo.python_source import ancestors, string_value, text_of
from torchmend.evidence.repo.texts import Texts, is_test
from torchmend.model.source import Argument, CallSite

_BRANCHES = ("if_statement", "conditional_expression", "try_statement")


def call_sites(texts: Texts, around: Surroundings, *functions: str) -> Iterator[CallSite]:
    """`functions` are dotted names, which are found however they were imported. Tests are left out."""
    names = {function.rpartition(".")[2] for function in functions}
    for path, file in texts.of_kind("python").items():
        if is_test(path) or not any(name in file.text for name in names):
            continue
        module = Module(file)
        for call in module.calls("|".join(names)):
            if (function := module.callee(call)) not in functions or guards.never_fails(module, call.node):
                continue
            given: dict[int | str, Node] = dict(enumerate(call.positional))
            given |= {name: node.children[-1] for name, node in call.keywords.items()}
            tests = (
                text_of(outer.child_by_field_name("condition"))
                for outer in ancestors(call.node)
                if outer.type in _BRANCHES
            )
            yield CallSite(
                function,
                module.spot_of(call.node),
                {key: Argument(module.spot_of(node), string_value(node)) for key, node in given.items()},
                is_certain=around.runs(module, call.node) and all("__main__" in test for test in tests),
            )
