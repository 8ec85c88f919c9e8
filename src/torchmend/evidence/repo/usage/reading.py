"""One Python file's imports, and the chains of attributes that start with them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from tree_sitter import Node

from torchmend.evidence.repo.python_source import descendants, string_value, text_of
from torchmend.evidence.repo.texts import MOST_PLACES, File, PythonFile
from torchmend.evidence.repo.usage.context import Context, Descent, Path
from torchmend.evidence.repo.usage.definitions import Definition, definitions_in
from torchmend.evidence.repo.usage.stars import library_rebinds, own_module_rebinds
from torchmend.model.spot import Spot
from torchmend.model.usage import Passed, When

# Gives the files that a dotted import runs, or None if it is another package's.
OwnFiles = Callable[[str], list[File] | None]

_IMPORT = re.compile(rb"import\b|import_module\(|__import__\(")
_CHAIN = re.compile(rb"([A-Za-z_]\w*)[\w.]*")
_BY_STRING = ("import_module", "__import__")
# Only generated files have more than these.
_MOST_HITS, _MOST_IMPORTS, _MOST_PATTERNS, _MOST_BEFORE_A_STAR = 5_000, 1_000, 10, 60
_BINDS = re.compile(r"(?:lambda_)?parameters|typed_parameter|pattern_list|\w+_pattern(?:_target)?")
_BINDS_FIRST = frozenset(
    {"assignment", "augmented_assignment", "for_statement", "for_in_clause", "named_expression"}
    | {"default_parameter", "typed_default_parameter", "function_definition", "class_definition"}
)
_PUT_IN_PLACE = re.compile(
    r"""sys\.modules(?:\[|\.setdefault\()['"]([\w.]+)['"](?:\]\s*=(?!=)|,)"""
    r"""|setattr\(\s*([\w.]+)\s*,\s*['"](\w+)['"]"""
)


class Place(NamedTuple):
    """A `Use`, before it is known how the program comes to its file and its function."""

    name: str  # A relative import keeps its dots.
    spot: Spot
    when: When
    function: int | None  # the offset of the top-level function or the method in which it runs
    in_main: bool
    module: str = ""
    head: str = ""
    passed: Passed | None = None
    fallback_for: tuple[str, ...] = ()


class Reading(NamedTuple):
    imports: list[Place]
    chains: list[Place]
    # What is known of each module name that is put together as the program runs, as in `models.*`.
    patterns: list[tuple[Place, bool]]  # with whether it is imported in a loop
    put_in_place: set[str]
    definitions: list[Definition]
    called: dict[int, bool]  # the functions that surely run, each with whether that takes `__main__`


def _names_in(statement: Node) -> Iterator[tuple[str, str, str, Node]]:
    """Yields the dotted name, its module, the name that it binds and its node."""
    module = "".join(text_of(statement.child_by_field_name("module_name")).split())
    items = statement.children_by_field_name("name")
    if not items and module:
        yield module, module, "*", statement
    for item in items[:MOST_PLACES]:
        alias = text_of(item.child_by_field_name("alias"))
        written = text_of(item.child_by_field_name("name") or item)
        if module:
            yield f"{module}{'' if module.endswith('.') else '.'}{written}", module, alias or written, item
        else:
            yield written, written, alias, item


def _passed(arguments: Node, data: bytes) -> Passed:
    if arguments.type != "argument_list":
        return Passed(1, (), True)
    items = [one for one in arguments.named_children if one.type != "comment"]
    keywords = tuple(text_of(one.child(0)) for one in items if one.type == "keyword_argument")
    starred = sum(data.startswith(b"*", one.start_byte) for one in items)
    return Passed(len(items) - len(keywords) - starred, keywords, not starred and not arguments.has_error)


def _pattern_of(argument: Node, file: PythonFile) -> str:
    """The module name that an expression gives, with `*` for each part that is not written out."""
    if argument.type == "identifier":
        given = re.search(rf"""\b{text_of(argument)} *= *f?['"]([\w.]*\.)(?=[{{%'"])""", file.text)
        return f"{given[1]}*" if given else "*"
    first = next((one for one in islice(descendants(argument), 5) if one.type == "string"), None)
    if first is None or first.start_byte != argument.start_byte:
        return "*"
    written = string_value(first) or ""
    known = re.split(r"[^\w.]", written)[0]
    return known if known == written and first == argument else f"{known}*"


class _Reader:
    def __init__(self, file: PythonFile, own_files: OwnFiles) -> None:
        self._file, self._own_files = file, own_files
        self._descent = Descent(file.source)
        self.found = Reading([], [], [], set(), definitions_in(file), {})
        # For each local name and scope: what imports make it mean. None stands for any other binding.
        self._bound: dict[str, dict[Node | None, list[Place | None]]] = defaultdict(lambda: defaultdict(list))

    def _place(self, name: str, node: Node, context: Context) -> Place:
        outer = next((one for one in context.scopes if one.type != "class_definition"), None)
        function = self._file.offset(outer.start_byte) if outer else None
        when = context.when
        if sum(one.type == "function_definition" for one in context.scopes) > 1:
            when = max(when, When.PERHAPS)
        return Place(name, self._file.spot_of(node), when, function, context.in_main)

    def _statement(self, statement: Node, context: Context) -> None:
        if statement.has_error:
            return
        attempts = context.handles.named_children[:20] if context.handles else ()
        tried = tuple(
            name for one in attempts if one.type.startswith("import") for name, *_ in _names_in(one)
        )
        for name, module, local, node in _names_in(statement):
            place = self._place(name, node, context)._replace(module=module, fallback_for=tried)
            self.found.imports.append(place)
            meaning = place if local else place._replace(name=name.partition(".")[0])
            scope = context.scopes[-1] if context.scopes else None
            if local == "*":
                self._star(name)
            else:
                self._bound[local or meaning.name][scope].append(
                    meaning if self._own_files(name) is None else None
                )

    def _star(self, module: str) -> None:
        own = self._own_files(module)
        for word, scopes in islice(self._bound.items(), _MOST_BEFORE_A_STAR):
            if (earlier := next(iter(scopes.get(None, ())), None)) and (
                library_rebinds(module, word, earlier.name)
                if own is None
                else own_module_rebinds(own[-1:], word, earlier.name)
            ):
                scopes[None].insert(0, None)

    def _by_string(self, path: Path, context: Context) -> None:
        call = path.up.up if path.up and path.up.node.type == "attribute" else path.up
        listed = call.node.child_by_field_name("arguments") if call and call.node.type == "call" else None
        if listed and (argument := listed.named_child(0) if listed.named_child_count else None):
            name = _pattern_of(argument, self._file)
            place = self._place(name, argument, context)._replace(module=name)
            if name.endswith("*"):
                self.found.patterns.append((place, context.in_loop))
            elif name.strip("."):
                self.found.imports.append(place)

    def read_imports(self) -> None:
        hits = [one.start() for one in islice(_IMPORT.finditer(self._file.source.data), _MOST_IMPORTS)]
        for path, context in self._descent.to(hits):
            if path.node.type.startswith("import_"):
                self._statement(path.node, context)
            elif (
                path.node.type == "identifier"
                and text_of(path.node) in _BY_STRING
                and len(self.found.patterns) < _MOST_PATTERNS
            ):
                self._by_string(path, context)

    def _meaning(self, word: str, context: Context) -> Place | None:
        """A class's variables are hidden from its methods. A name that is bound in two ways is unknown."""
        scopes = [
            one for one in context.scopes if one.type != "class_definition" or one == context.scopes[-1]
        ]
        for scope in (*reversed(scopes), None):
            if bindings := self._bound[word].get(scope):
                first = bindings[0]
                if first is None or any(one is None or one.name != first.name for one in bindings[:20]):
                    return None
                return min(filter(None, bindings[:20]), key=lambda one: one.when)
        return None

    def _binds(self, path: Path, context: Context) -> bool:
        """Notes a name that is given another meaning here."""
        if path.up is None:
            return False
        parent, kind = path.up.node, path.up.node.type
        is_first = kind in _BINDS_FIRST and parent.named_child(0) == path.node
        if not is_first and (kind == "as_pattern" or not _BINDS.fullmatch(kind)):
            return False
        scope, outer = context.scopes[-1] if context.scopes else None, path.up
        for _ in range(3):  # A parameter belongs to its function, though its default does not.
            if outer.up and outer.node.type.endswith("parameters"):
                scope = outer.up.node
            elif outer.up and ("parameter" in outer.node.type or "splat" in outer.node.type):
                outer = outer.up
        self._bound[text_of(path.node)][scope].insert(0, None)
        return True

    def _chain(self, path: Path, context: Context, meaning: Place) -> None:
        parts = [meaning.name]
        start = path.node.start_byte
        if path.up and path.up.node.type == "list_splat":  # The grammar reads `[*a.f()]` as `[(*a).f()]`.
            path = path.up
        while path.up and path.up.node.type == "attribute" and len(parts) < 12:
            path = path.up
            parts.append(text_of(path.node.child_by_field_name("attribute")))
        outer = path.up.node if path.up else path.node
        leads = outer.named_child(0) == path.node
        if leads and outer.type == "assignment":
            self.found.put_in_place.add(".".join(parts))
            return
        passed = (
            _passed(outer.children[-1], self._file.source.data) if leads and outer.type == "call" else None
        )
        if len(parts) > 1 or passed:
            place = self._place(".".join(parts), outer if passed else path.node, context)
            self.found.chains.append(
                place._replace(
                    spot=place.spot._replace(start=self._file.offset(start)),
                    when=When.GUARDED if meaning.when is When.GUARDED else place.when,
                    head=meaning.name,
                    passed=passed,
                )
            )

    def read_chains(self) -> None:
        words = {word.encode() for word, scopes in self._bound.items() if any(map(any, scopes.values()))}
        if not words:
            return
        seen: Counter[bytes] = Counter()
        hits: list[int] = []
        for match in _CHAIN.finditer(self._file.source.data):
            if match[1] in words and seen[match[0]] < MOST_PLACES and len(hits) < _MOST_HITS:
                seen[match[0]] += 1
                hits.append(match.start())
        names = [
            (path, context)
            for path, context in self._descent.to(hits)
            if path.node.type == "identifier" and not self._binds(path, context) and not _is_label(path)
        ]
        for path, context in names:
            if meaning := self._meaning(text_of(path.node), context):
                self._chain(path, context, meaning)

    def read_calls(self) -> None:
        """Follows the calls that stand on no condition, such as `main()`, if a function has an import."""
        if all(one.function is None for one in self.found.imports):
            return
        starts = {one.name.encode(): one.start for one in self.found.definitions if one.owner is None}
        found = (one.start() for one in _CHAIN.finditer(self._file.source.data) if one[0] in starts)
        calls = defaultdict(list)
        for path, context in self._descent.to(list(islice(found, _MOST_HITS))):
            if path.up and path.up.node.type == "call" and path.node.text in starts:
                place = self._place("", path.node, context)
                if place.when is When.ALWAYS:
                    calls[place.function].append((starts[path.node.text], place.in_main))
        queue = sorted(calls[None], key=lambda call: call[1])
        for function, in_main in queue:
            if function not in self.found.called:
                self.found.called[function] = in_main
                queue += [(callee, in_main) for callee, _ in calls[function]]

    def read_patches(self) -> None:
        text = self._file.text
        for match in _PUT_IN_PLACE.finditer(text) if "sys.modules" in text or "setattr" in text else ():
            head, dot, rest = (match[2] or "").partition(".")
            if match[1]:
                self.found.put_in_place.add(match[1])
            for meaning in (one for scope in self._bound[head].values() for one in scope[:1] if one):
                self.found.put_in_place.add(f"{meaning.name}{dot}{rest}.{match[3]}")


def _is_label(path: Path) -> bool:
    """Whether the word is a keyword or an attribute, which no import gives a meaning."""
    parent = path.up.node if path.up else path.node
    if parent.type == "keyword_argument":
        return parent.named_child(0) == path.node
    return parent.type == "attribute" and parent.named_child(0) != path.node


def read_file(file: File, own_files: OwnFiles) -> Reading:
    if "import" not in file.text:
        return Reading([], [], [], set(), [], {})
    reader = _Reader(PythonFile(file), own_files)
    reader.read_imports()
    reader.read_chains()
    reader.read_calls()
    reader.read_patches()
    return reader.found
