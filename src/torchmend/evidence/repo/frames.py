"""Lays a traceback over a repository, and looks back from its last line for the kernels that ran before."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, takewhile
from operator import eq
from pathlib import PurePosixPath

from tree_sitter import Node

from torchmend.evidence.repo.calls import Calls, Reached
from torchmend.evidence.repo.imports import Imports
from torchmend.evidence.repo.python_source import ancestors, descendants, enclosing, line_of, text_of
from torchmend.evidence.repo.texts import File, PythonFile, Texts, is_aside
from torchmend.model.findings import Frame, Location
from torchmend.model.source import Lookback, Source, Trace
from torchmend.model.spot import Spot

_STATEMENTS = ("expression_statement", "return_statement", "assert_statement")
_DEFINITIONS = ("function_definition", "class_definition")
_CALLS_LOSS = re.compile(r"(?i)(?:loss|criteri)\w*(?:\[\w+\])?\(")
_INDEXES_BY_LABEL = re.compile(
    rb"(?<![\w])(?:F|functional)\.(?:cross_entropy|nll_loss)\(|nn\.(?:CrossEntropy|NLL)Loss\("
)
_MOST_STEPS = 60


def _letters(code: str) -> str:
    """Keeps only letters and digits, as Markdown drops stars and underscores, and pasting loses spaces."""
    return re.sub(r"[\W_]", "", code.partition("#")[0])


def _line_in(file: File, frame: Frame) -> int | None:
    """The line with the frame's code. The user's copy may have been edited, so it can have moved."""
    lines, code = file.text.split("\n"), _letters(frame.code.removesuffix("..."))
    stated = frame.line if frame.line and frame.line <= len(lines) else None
    if not code:
        return stated
    own = _letters(lines[stated - 1]) if stated else ""
    if own and (own.startswith(code) or code.startswith(own)):  # a flattened log runs on into the message
        return stated
    same = [number for number, line in enumerate(lines, 1) if _letters(line) == code]
    return min(same, key=lambda number: abs(number - (frame.line or 0)), default=None)


def _statements(scope: Node) -> Iterator[Node]:
    """Yields the statements of one function that hold a call, in order. The test of an `if` counts as one."""
    stack = list(reversed(scope.named_children))
    while stack:
        node = stack.pop()
        if node.type in _STATEMENTS or (node.parent and node == node.parent.child_by_field_name("condition")):
            if any(one.type == "call" for one in descendants(node)):
                yield node
        elif node.type not in _DEFINITIONS:
            stack += reversed(node.named_children)


def _in_other_branch(statement: Node, failing: Node) -> bool:
    """Whether it lies in an earlier branch of an `if` whose later branch failed."""
    later = [one.parent for one in ancestors(failing) if one.type in ("elif_clause", "else_clause")]
    for block in ancestors(statement):
        owner = block.parent.parent if block.parent and block.parent.type == "elif_clause" else block.parent
        holds_both = block.start_byte <= failing.start_byte < block.end_byte
        is_branch = block.type == "block" and owner and owner.type == "if_statement"
        if is_branch and owner in later and not holds_both:
            return True
    return False


class Tracer:
    def __init__(self, texts: Texts, source: Source) -> None:
        self._texts, self._python = texts, texts.of_kind("python")
        self._builds = [build for build in source.builds if build.entries or build.unchecked]
        self._by_name: dict[str, list[PurePosixPath]] = defaultdict(list)
        for path in self._python:
            self._by_name[path.name].append(path)

    def _place(self, frame: Frame) -> Spot | None:
        """Finds the frame's code in the file whose path has the longest ending in common with the frame's."""
        parts = tuple(re.split(r"[/\\]+", frame.path))
        name = "__init__.py" if parts[-1] == "init.py" else parts[-1]

        # An installed package is the repository's only under the same package name.
        site = max((at for at, one in enumerate(parts) if re.search(r"-packages$|\.egg$", one)), default=0)

        def common(path: PurePosixPath) -> int:
            return 1 + sum(takewhile(bool, map(eq, path.parts[-2::-1], parts[-2::-1])))

        for path in sorted(self._by_name.get(name, ()), key=lambda one: (-common(one), len(one.parts)))[:20]:
            if not frame.is_user and common(path) < len(parts[site + 1 :]):
                continue
            is_whole = common(path) == len(path.parts)
            file = self._python[path]
            if (frame.code or is_whole) and (line := _line_in(file, frame)):
                return file.spot(*file.line_span(line))
        return None

    def _earlier(self, places: Mapping[Frame, Spot]) -> Iterator[tuple[PythonFile, Node, bool]]:
        """The statements that have run, the last first, and whether each is the failing one."""
        for depth, spot in enumerate(reversed(list(places.values()))):
            file = self._texts.parsed(PurePosixPath(spot.location.path))
            text = file.text[spot.start : spot.end]
            failing = file.node_at(spot.start + len(text) - len(text.lstrip()))
            line = spot.location.line or 0
            scope = enclosing(failing, "function_definition") or file.source.root
            for statement in reversed([one for one in _statements(scope) if line_of(one) <= line]):
                is_current = statement.end_point[0] + 1 >= line
                # An outer frame's own call is the one under way, unless a loop has made it before.
                is_over = not is_current or not depth or enclosing(statement, "for_statement")
                if is_over and not _in_other_branch(statement, failing):
                    yield file, statement, is_current and not depth

    @cached_property
    def _label_loss(self) -> Location | None:
        """Finds any call of cross-entropy. It stands in for a loss that a config or a registry picks."""
        for path, file in self._python.items():
            if not is_aside(path) and _INDEXES_BY_LABEL.search(file.text.encode(errors="replace")):
                parsed = self._texts.parsed(path)
                if node := next(parsed.source.code_matching(_INDEXES_BY_LABEL), None):
                    return parsed.spot_of(node).location
        return None

    @cached_property
    def _imports(self) -> Imports:
        return Imports(self._python)

    def trace(self, frames: Sequence[Frame]) -> Trace:
        places = {frame: spot for frame in frames if (spot := self._place(frame))}
        if not places:
            return Trace({}, ())
        searches = {"loss": Calls(self._texts, self._imports, None)}
        if self._builds:
            searches = {"extension": Calls(self._texts, self._imports, self._builds), **searches}
        found, steps = [], 0
        for file, statement, is_failing in islice(self._earlier(places), _MOST_STEPS):
            steps += not is_failing
            for kind, calls in list(searches.items()):
                reached = calls.in_statement(file, statement)
                spot = file.spot_of(statement)
                is_unknown_loss = kind == "loss" and not reached and _CALLS_LOSS.search(text_of(statement))
                if is_unknown_loss and self._label_loss:
                    reached = Reached((self._label_loss,), None)
                if reached:
                    numbers = range(line_of(statement), statement.end_point[0] + 2)
                    lines = [Location(str(file.path), number) for number in numbers]
                    via = tuple(place for place in reached.via if place not in lines)
                    found.append(Lookback(spot, steps, via, reached.build))
                    del searches[kind]
        return Trace(places, tuple(found))
