"""Which functions and methods the program leads to, as far as names can tell."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from tree_sitter import Node

from torchmend.evidence.repo.python_source import aliases_in, text_of, words_in
from torchmend.evidence.repo.texts import File, PythonFile

_DEFINITIONS = ("function_definition", "class_definition")
# Defining, importing or exporting a name calls nothing, and neither does a comment.
_IDLE = re.compile(
    r"#.*|def +\w+|class +\w+|import +(?:[\w., ]+$|\([^)]{0,5000})|__all__ *\+?= *[\[(][^\])]{0,20000}",
    re.MULTILINE,
)
_PLAIN_BASES = re.compile(r"\(\s*(?:object|(?:\w+\.)*(?:Module|Dataset))?\s*\)|")
_CALLED_UNNAMED = re.compile(r"__\w+__|forward")


class Definition(NamedTuple):
    """A top-level function or class, or a method of such a class. Offsets count characters."""

    name: str
    start: int
    end: int
    owner: int | None = None  # where a method's class starts
    is_hook: bool = False  # A base class, or Python itself, may call this method without naming it here.


def _directly_in(block: Node) -> Iterator[Node]:
    for statement in block.named_children:
        node = statement.child_by_field_name("definition") or statement
        if node.type in _DEFINITIONS:
            yield node


def definitions_in(file: PythonFile) -> list[Definition]:
    def of(node: Node) -> Definition:
        name = text_of(node.child_by_field_name("name"))
        return Definition(name, file.offset(node.start_byte), file.offset(node.end_byte))

    found = []
    for node in _directly_in(file.source.root):
        found.append(outer := of(node))
        if node.type == "class_definition" and (body := node.child_by_field_name("body")):
            is_plain = _PLAIN_BASES.fullmatch(text_of(node.child_by_field_name("superclasses")))
            found += [
                one._replace(
                    owner=outer.start, is_hook=not is_plain or bool(_CALLED_UNNAMED.fullmatch(one.name))
                )
                for one in map(of, _directly_in(body))
            ]
    return found


def _words(file: File, start: int, end: int, holes: Iterable[Definition]) -> set[str]:
    parts = []
    for hole in holes:
        parts.append(file.text[start : hole.start])
        start = hole.end
    return set(words_in(_IDLE.sub(" ", "\n".join([*parts, file.text[start:end]]))))


def led_to(files: Mapping[File, Sequence[Definition]], scripts: Set[File]) -> set[tuple[File, int]]:
    """Starts from the files' top levels. A script that names none of its definitions is taken whole."""
    by_name: dict[str, list[tuple[File, Definition]]] = defaultdict(list)
    inside: dict[tuple[File, int | None], list[Definition]] = defaultdict(list)
    originals: dict[str, set[str]] = defaultdict(set)
    for file, definitions in files.items():
        for one in definitions:
            by_name[one.name].append((file, one))
            inside[file, one.owner].append(one)
        for name, alias in aliases_in(file.text):
            originals[alias].add(name)
    named: set[str] = set()
    live: set[tuple[File, int]] = set()
    queue: list[tuple[File, Definition]] = []

    def hear(words: set[str]) -> None:
        fresh = words.union(*(originals[word] for word in words & originals.keys())) - named
        named.update(fresh)
        queue.extend(one for word in fresh & by_name.keys() for one in by_name[word])

    for file in files:
        hear(words := _words(file, 0, len(file.text), inside[file, None]))
        if file in scripts and not any(one.name in words for one in inside[file, None]):
            queue += [(file, one) for one in files[file]]
    for file, one in queue:
        if (file, one.start) not in live and (one.owner is None or (file, one.owner) in live):
            live.add((file, one.start))
            methods = inside[file, one.start]
            queue += [(file, method) for method in methods if method.is_hook or method.name in named]
            hear(_words(file, one.start, one.end, methods))
    return live
