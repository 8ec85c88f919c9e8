"""Version ranges that a package asserts when it is imported: `assert LOW <= mmcv_version <= HIGH`."""

import re
from collections.abc import Iterator
from itertools import pairwise

from tree_sitter import Node

from torchmend.evidence.repo.python_source import PythonSource, line_of, string_value, text_of
from torchmend.model.span import Span

_SUBJECTS = {
    "mmcv.__version__": "mmcv",
    "torch.__version__": "torch",
    "torchvision.__version__": "torchvision",
    "sys.version_info": "python",
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}


def _subject(source: PythonSource, side: Node) -> str | None:
    names = (
        source.resolve(text_of(n)) for n in source.expanded(side) if n.type in ("attribute", "identifier")
    )
    return next((_SUBJECTS[name] for name in names if name in _SUBJECTS), None)


def _literal(source: PythonSource, side: Node) -> str | None:
    """The one version that the expression holds, as a string or as a tuple or list of numbers."""
    versions = set()
    for node in source.expanded(side):
        if node.type in ("tuple", "list"):
            versions.add(".".join(text_of(part) for part in node.named_children))
        elif value := string_value(node):
            versions.add(value)
    found = [version for version in versions if re.fullmatch(r"\d{1,3}\.\d{1,3}[\w.]*", version, re.ASCII)]
    return found[0] if len(found) == 1 else None


def _comparisons(condition: Node) -> Iterator[Node]:
    """Yields the comparisons that must all hold. Nothing follows from one side of an `or`."""
    stack = [condition]
    while stack:
        node = stack.pop()
        if node.type == "comparison_operator":
            yield node
        elif (
            node.type == "parenthesized_expression" or text_of(node.child_by_field_name("operator")) == "and"
        ):
            stack.extend(node.named_children)


def _clauses(source: PythonSource, comparison: Node) -> Iterator[tuple[str, Span]]:
    sides = [side for side in comparison.named_children if not side.is_extra]
    operators = [text_of(node) for node in comparison.children_by_field_name("operators")]
    for (left, right), operator in zip(pairwise(sides), operators, strict=False):
        if operator not in _MIRRORED:
            continue
        for subject, other, facing in ((left, right, operator), (right, left, _MIRRORED[operator])):
            package, version = _subject(source, subject), _literal(source, other)
            if package and version and not _subject(source, other):
                series = Span.starting_with(version)
                # `<= (1, 7)` on two numbers lets 1.7.1 in.
                by_series = {"==": series, "<=": Span(below=series.below)}
                yield package, by_series[facing] if facing in by_series else Span.compared(facing, version)


def asserted_ranges(source: PythonSource) -> Iterator[tuple[str, Span, int]]:
    """The package, its range and the line, for each top-level assert that compares a version."""
    if b"assert" not in source.data or b"version" not in source.data:
        return
    for statement in source.root.named_children:
        if statement.type == "assert_statement" and statement.named_children:
            spans: dict[str, Span] = {}
            for comparison in _comparisons(statement.named_children[0]):
                for package, span in _clauses(source, comparison):
                    spans[package] = spans.get(package, Span()) & span
            yield from ((package, span, line_of(statement)) for package, span in spans.items())
