"""Goes down a syntax tree to the places that were asked for, and tells under what terms each runs."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from torchmend.evidence.repo.python_source import PythonSource
from torchmend.model.usage import When

_ASKS_FIRST = re.compile(
    r"version|_ver\b|hasattr|getattr|type_checking|\bmypy\b|find_spec|sys\.modules|platform|os\.name|\bdir\("
    r"|(?<!cuda\.is_)(?<!cuda_)(?<!gpu_)available|installed|\bsignature\(|\bpy(?:thon)?_?[23]"
    r"|torch_?(?:\d|major|minor|g[et]|greater)|_(?:greater|less|lower)_|(?-i:\b_*(?:HAS|HAVE|IS)_[A-Z])",
    re.IGNORECASE,
)
_FILLS_A_CACHE = re.compile(r"\w+ not in \w+")  # which is empty the first time
_IS_MAIN = re.compile(r"""\(?(?:__name__ *== *['"]__main__['"]|['"]__main__['"] *== *__name__)\)?""")
_CATCHES = re.compile(r"^except\s*$|Import|ModuleNotFound|Attribute|TypeError|\b(?:Base)?Exception\b")
_SUPPRESSES = re.compile(r"suppress\(|(?:try|optional|ignore)_?import|import_?(?:guard|error)", re.IGNORECASE)
_STOPS = re.compile(r"raise\b|(?:\w+\.)?_?(?:exit|quit)\(")
_UNLESS = re.compile(r"not (?!.*(?:isinstance|startswith|endswith|\.name\b|\bstr\())")
_LEAVES = ("return_statement", "continue_statement", "break_statement")
_WHOLE = frozenset({"import_statement", "import_from_statement"})
_LONGEST_TEST = 500
_DEEPEST = 200


class Context(NamedTuple):
    when: When = When.ALWAYS  # within its function
    scopes: tuple[Node, ...] = ()  # the functions, lambdas and classes around it, outermost first
    in_main: bool = False  # under `if __name__ == "__main__"`
    in_loop: bool = False
    handles: Node | None = None  # the body of the `try` in whose `except` it is, if that `try` is sure

    def at_most(self, when: When) -> "Context":
        if when is When.ALWAYS or (when <= self.when and not self.handles):
            return self
        return self._replace(when=max(when, self.when), handles=None)

    @property
    def in_function(self) -> bool:
        return any(one.type != "class_definition" for one in self.scopes)


class Path(NamedTuple):
    """A node with those around it. `Node.parent` searches from the root each time."""

    node: Node
    up: "Path | None"
    depth: int = 0


def _last(block: Node | None) -> Node | None:
    statements = [one for one in block.named_children if one.type != "comment"] if block else []
    return statements[-1] if statements else None


class Descent:
    def __init__(self, source: PythonSource) -> None:
        self._source = source
        self._postpones = re.search(rb"__future__ +import .*annotations", source.data) is not None

    def _start_of(self, node: Node | None) -> str:
        """The whole text of each node in a long chain of operators would take quadratic time."""
        start, end = node.byte_range if node else (0, 0)
        return self._source.data[start : min(end, start + _LONGEST_TEST)].decode(errors="replace")

    def _on(self, condition: Node | None) -> When:
        """When the code behind a condition runs. A flag is looked up, as in `OLD = version < "1.8"`."""
        text = self._start_of(condition)
        if text in ("False", "0") or _ASKS_FIRST.search(text):
            return When.GUARDED
        flags = map(self._source.assignments.get, re.findall(r"(?<![\w.])\w+(?![\w.])", text))
        is_probe = any(_ASKS_FIRST.search(self._start_of(flag)) for flag in flags if flag)
        return When.GUARDED if is_probe else When.CALLED if _FILLS_A_CACHE.fullmatch(text) else When.PERHAPS

    def _if_statement(self, node: Node, parts: list[Node], context: Context) -> Iterator[Context]:
        behind = context
        for part in parts:
            test = part.child_by_field_name("condition") if part.type == "elif_clause" else None
            if part.type == "block":
                test = node.child_by_field_name("condition")
                if _IS_MAIN.fullmatch(self._start_of(test)):
                    behind = context.at_most(When.PERHAPS)
                    yield context._replace(in_main=True)
                    continue
            behind = behind.at_most(self._on(test)) if test else behind
            yield behind

    def _stops(self, handler: Node | None) -> bool:
        """It also stops if it does nothing but raise unless a switch is set, as for a build or the docs."""
        last = _last(handler)
        if handler and last and last.type == "if_statement" and not last.child_by_field_name("alternative"):
            is_alone = sum(one.type != "comment" for one in handler.named_children) == 1
            if is_alone and _UNLESS.match(self._start_of(last.child_by_field_name("condition"))):
                last = _last(last.child_by_field_name("consequence"))
        return _STOPS.match(self._start_of(last)) is not None

    def _try_statement(self, node: Node, parts: list[Node], context: Context) -> Iterator[Context]:
        """A handler that only stops the program makes nothing optional."""
        handlers = [one for one in parts if one.type == "except_clause"]
        catching = [one for one in handlers if _CATCHES.search(self._start_of(one).partition(":")[0])]
        recovers = any(not self._stops(_last(one)) for one in catching)
        tried = context.at_most(When.GUARDED) if recovers else context
        body = node.child_by_field_name("body") if context.when is When.ALWAYS or context.handles else None
        for part in parts:
            if part.type == "except_clause":
                yield context._replace(when=When.GUARDED, handles=body)
            else:
                yield context if part.type == "finally_clause" else tried

    def _block(self, node: Node, parts: list[Node], context: Context) -> Iterator[Context]:
        """What follows an early `return` stands on its condition."""
        for part in parts:
            yield context
            if part.type in _LEAVES or part.type == "raise_statement":
                context = context.at_most(When.GUARDED)
            elif part.type == "if_statement" and context.when is not When.GUARDED:
                last = _last(part.child_by_field_name("consequence"))
                if last and last.type in _LEAVES:
                    context = context.at_most(self._on(part.child_by_field_name("condition")))

    def _definition(self, node: Node, parts: list[Node], context: Context) -> Iterator[Context]:
        inside = context._replace(scopes=(*context.scopes, node))
        if node.type != "class_definition":
            inside = inside._replace(handles=None).at_most(
                When.PERHAPS if node.type == "lambda" else inside.when
            )
        return (inside if part is parts[-1] or part.type == "block" else context for part in parts)

    def _annotated(self, node: Node, parts: list[Node], context: Context) -> Iterator[Context]:
        is_idle = self._postpones or context.in_function
        return (context.at_most(When.GUARDED) if is_idle else context for _ in parts)

    def _branch(self, node: Node, parts: list[Node], context: Context) -> Iterator[Context]:
        """`a if test else b`, and `test and a`."""
        test = parts[0] if node.type == "boolean_operator" else parts[min(1, len(parts) - 1)]
        behind = context.at_most(self._on(test))
        return (context if part is test else behind for part in parts)

    def _with_statement(self, node: Node, parts: list[Node], context: Context) -> Iterator[Context]:
        inside = context.at_most(When.GUARDED) if _SUPPRESSES.search(self._start_of(parts[0])) else context
        return (inside if part.type == "block" else context for part in parts)

    def _loop(self, node: Node, parts: list[Node], context: Context) -> Iterator[Context]:
        inside = context._replace(in_loop=True)
        return (inside for _ in parts)

    def _cases(self, node: Node, parts: list[Node], context: Context) -> Iterator[Context]:
        return (context.at_most(When.PERHAPS) for _ in parts)

    _RULES = {  # noqa: RUF012 (never changed)
        "if_statement": _if_statement,
        "try_statement": _try_statement,
        "block": _block,
        "with_statement": _with_statement,
        "type": _annotated,
        **dict.fromkeys(("function_definition", "class_definition", "lambda"), _definition),
        **dict.fromkeys(("conditional_expression", "boolean_operator"), _branch),
        **dict.fromkeys(("for_statement", "list_comprehension"), _loop),
        # Nothing is sure in source that the grammar could not follow.
        **dict.fromkeys(("case_clause", "ERROR"), _cases),
    }

    def to(self, offsets: Sequence[int]) -> Iterator[tuple[Path, Context]]:
        """Yields the token, or the import statement, at each of these sorted byte offsets."""
        stack = [(Path(self._source.root, None), Context(), 0, len(offsets))] if offsets else []
        while stack:
            path, context, low, high = stack.pop()
            node = path.node
            kind = node.type
            if kind in _WHOLE or path.depth > _DEEPEST or not (parts := node.named_children):
                yield path, context
                continue
            rule = self._RULES.get(kind)
            contexts = rule(self, node, parts, context) if rule else None
            found = []
            for part in parts:
                inner = next(contexts) if contexts else context
                if (end := part.end_byte) > offsets[low]:
                    after = bisect_left(offsets, end, low, high)
                    if (first := bisect_left(offsets, part.start_byte, low, after)) < after:
                        found.append((Path(part, path, path.depth + 1), inner, first, after))
                    if (low := after) == high:
                        break
            stack += reversed(found)
