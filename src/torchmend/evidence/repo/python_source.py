"""A Python file's names, read with tree-sitter, so that Python 2 and broken files can be read too."""

import re
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache

import tree_sitter_python
from tree_sitter import Language, Node, Parser

_IMPORTS = ("import_statement", "import_from_statement")
_BRANCHES = ("if_statement", "elif_clause", "conditional_expression", "boolean_operator")
_ASKS_FIRST = re.compile(
    r"version|_ver\b|hasattr|getattr|type_checking|torch_?(?:\d|major|minor|g[et]|greater)"
    r"|(?<!_six\.)\bpy[23]\b",
    re.IGNORECASE,
)
_PROBES = re.compile(r"__version__|version_info|^(?:not )?(?:has|get)attr\(")
_CATCHES_ABSENCE = re.compile(r"ImportError|ModuleNotFoundError|AttributeError")
_AS = re.compile(r" as +(\w+)")
_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum() and chr(code) != "_")
_NO_PUNCTUATION = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
_LARGEST_KEPT = 32 << 10


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_python.language()))


@lru_cache(maxsize=256)
def _parsed(data: bytes) -> Node:
    return _parser().parse(data).root_node


def words_in(text: str) -> list[str]:
    """Splits at ASCII punctuation and at spaces, several times as fast as a regular expression."""
    return text.encode(errors="replace").translate(_NO_PUNCTUATION).decode().split()


def aliases_in(text: str) -> list[tuple[str, str]]:
    """Gives both words of each `name as alias`."""
    before = ((words_in(text[max(one.start() - 100, 0) : one.start()]), one[1]) for one in _AS.finditer(text))
    return [(words[-1], alias) for words, alias in before if words]


def text_of(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node is not None and node.text else ""


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def descendants(node: Node) -> Iterator[Node]:
    """In source order, `node` first."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(node.named_children))


def string_value(node: Node) -> str | None:
    if node.type != "string":
        return None
    return "".join(text_of(part) for part in node.named_children[1:-1])


def ancestors(node: Node, limit: int = 60) -> Iterator[Node]:
    for _ in range(limit):
        if node.parent is None:
            return
        node = node.parent
        yield node


def enclosing(node: Node, kind: str, limit: int = 60) -> Node | None:
    return next((one for one in ancestors(node, limit) if one.type == kind), None)


def _condition(branch: Node) -> Node | None:
    if branch.type == "conditional_expression":
        return branch.named_children[1]
    return branch.child_by_field_name("left" if branch.type == "boolean_operator" else "condition")


class PythonSource:
    def __init__(self, text: str) -> None:
        self.data = text.encode(errors="replace")

    @cached_property
    def root(self) -> Node:
        # Several readers parse the same file. A tree is many times its text, so only small ones are kept.
        return (_parsed if len(self.data) < _LARGEST_KEPT else _parsed.__wrapped__)(self.data)

    def code_matching(self, pattern: re.Pattern[bytes]) -> Iterator[Node]:
        """The token at the start of each match that is in neither a comment nor a string."""
        for match in pattern.finditer(self.data):
            node = self.root.descendant_for_byte_range(match.start(), match.start() + 1)
            if node is not None and node.type not in ("comment", "string_content"):
                yield node

    @cached_property
    def imports(self) -> list[tuple[str, str, Node]]:
        """The dotted name, the local name that stands for it (empty if none) and the statement."""
        found = []
        for keyword in self.code_matching(re.compile(rb"import\b")):
            statement = keyword.parent
            if keyword.type != "import" or statement is None or statement.type not in _IMPORTS:
                continue
            module = text_of(statement.child_by_field_name("module_name"))
            names = statement.children_by_field_name("name")
            if not names:
                found.append((module, "", statement))
            for name in names:
                alias = text_of(name.child_by_field_name("alias"))
                dotted = text_of(name.child_by_field_name("name") or name)
                found.append(
                    (f"{module.removesuffix('.')}.{dotted}", alias or dotted, statement)
                    if module
                    else (dotted, alias, statement)
                )
        return found

    @cached_property
    def _meanings(self) -> dict[str, str]:
        plain = {dotted.partition(".")[0] for dotted, local, _ in self.imports if not local}
        return {name: name for name in plain} | {local: dotted for dotted, local, _ in self.imports if local}

    def resolve(self, expression: str) -> str | None:
        """`np.float` is `numpy.float`. None unless it starts with an imported name."""
        head, dot, rest = expression.partition(".")
        return self._meanings[head] + dot + rest if head in self._meanings else None

    def attributes(self, last_names: re.Pattern[bytes]) -> Iterator[tuple[str, Node]]:
        """The resolved attribute chains that end in a match of `last_names`, a dot included."""
        for dot in self.code_matching(last_names):
            chain = dot.parent
            if chain is None or chain.type != "attribute":
                continue
            outermost = chain
            while outermost.parent is not None and outermost.parent.type == "attribute":
                outermost = outermost.parent
            outer = chain.parent
            if outer and outer.type == "assignment" and outer.child_by_field_name("left") == chain:
                continue  # `np.float = float` puts the name back
            if name := self.resolve(text_of(outermost)[:300]):
                yield name, chain

    @cached_property
    def assignments(self) -> dict[str, Node]:
        """The last value given to each plain name at the top level."""
        found = {}
        for statement in self.root.named_children:
            for node in (statement, *statement.named_children[:1]):
                if node.type == "assignment" and (value := node.child_by_field_name("right")):
                    found[text_of(node.child_by_field_name("left"))] = value
        return found

    def expanded(self, node: Node, depth: int = 3) -> list[Node]:
        """The nodes of an expression, and of the top-level values of the names in it."""
        nodes = list(descendants(node))
        if depth:
            for name in dict.fromkeys(text_of(one) for one in nodes if one.type == "identifier"):
                if name in self.assignments and len(nodes) < 20_000:
                    nodes += self.expanded(self.assignments[name], depth - 1)
        return nodes

    def _asks_first(self, condition: Node) -> bool:
        """Whether it tests a version, itself or through a flag such as `OLD = torch.__version__ < "1.8"`."""
        text = text_of(condition)
        flags = [self.assignments[name] for name in re.findall(r"\w+", text) if name in self.assignments]
        return bool(_ASKS_FIRST.search(text)) or any(_PROBES.search(text_of(flag)) for flag in flags)

    def is_guarded(self, node: Node) -> bool:
        """Whether the code allows for this being absent, by a version test or by catching the error."""
        for outer in ancestors(node):
            if outer.type in _BRANCHES and (condition := _condition(outer)):
                in_condition = condition.start_byte <= node.start_byte < condition.end_byte
                if not in_condition and self._asks_first(condition):
                    return True
            elif outer.type == "try_statement":
                handlers = [child for child in outer.named_children if child.type == "except_clause"]
                heads = [text_of(handler).partition(":")[0] for handler in handlers]
                if handlers and (node.type in _IMPORTS or any(map(_CATCHES_ABSENCE.search, heads))):
                    return True
        return False
