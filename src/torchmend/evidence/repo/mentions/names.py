"""Finds the removed names that Python source imports or reaches by attribute, and their successors.

A change's `names` give the port of each dotted name: `module:attribute`, `module:` for a module,
`=expression`, `@rewrite` for one of `calls.REWRITES`, or nothing where there is no mechanical successor.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Set
from functools import cache
from typing import NamedTuple

from tree_sitter import Node

from torchmend.evidence.repo.mentions import caveats
from torchmend.evidence.repo.mentions.calls import REWRITES
from torchmend.evidence.repo.mentions.mention import mention_of
from torchmend.evidence.repo.mentions.python import Module, call_of, occurrences, scope_of
from torchmend.evidence.repo.python_source import text_of
from torchmend.knowledge.libraries import all_changes
from torchmend.knowledge.libraries.schema import Change
from torchmend.model.source import Mend, Mention, Splice
from torchmend.model.text import Text

RISKS = {
    "_DataLoaderIter": Text(
        "the new class is only a base, so code that makes one or overrides it must change too"
    ),
    "inspect.getargspec": Text("the result has more fields, and calls `keywords` `varkw`"),
    "pkg_resources.packaging": Text("the `packaging` package must be installed"),
    "PIL._util.is_directory": Text("`isdir` fails on what is no path, for which `is_directory` gave False"),
}
# What `import *` gave. From the successor, it would hide builtins such as `list` or `sum`.
_EXPORTS = {"torchvision.models.utils": "load_state_dict_from_url"}
_BUILTINS = re.compile(r"\b(str|bytes|float)\b")
_CHAIN = re.compile(r"(?<![\w.])(\w+)(?:\.\w+)+")

_IMPORT = re.compile(r"(?:from[ \t]+([\w.]+)[ \t]+import|import)[ \t]*(\([^)]{0,5000}\)|(?:\\\n|[^\n])*)")
_ALIAS = re.compile(r"\b(\w+)\s+as\s+(\w+)")
_LAST_WORD = re.compile(r"\b\w+\Z")
_DECLARES = re.compile(r"[ \t]+(?!(?:if|else|for|in|is|and|or|not)\b)\w|\s*,\s*ndim\b")


class _Name(NamedTuple):
    dotted: str
    use: Change
    port: str

    @property
    def successor(self) -> str:
        """As a dotted name; empty if it is none."""
        return self.port.replace(":", ".").rstrip(".") if ":" in self.port and self.port[0] != "=" else ""

    def expression(self, file: Module) -> tuple[str, tuple[str, ...]] | None:
        """The port's, as this file can spell it, and the imports that it needs."""
        if "sys." in self.port:
            return (self.port[1:], ("import sys",)) if file.is_free("sys") else None
        parts = _BUILTINS.split(self.port[1:])
        parts[1::2], needs = file.builtins(*parts[1::2])
        return "".join(parts), needs

    def mention(self, file: Module, node: Node, mend: Mend | None) -> Mention:
        instead = self.port[1:] if self.port[0] == "=" else self.successor.removeprefix("builtins.")
        mend = mend and mend._replace(risk=mend.risk or RISKS.get(self.use.api, ""))
        found = mention_of(self.use, file.spot_of(node), mend, name=self.dotted)
        return found._replace(instead=instead or found.instead)


class _Item(NamedTuple):
    """A removed name in an import statement."""

    name: _Name
    node: Node
    dotted: str
    local: str
    binding: str | None


@cache
def _names() -> dict[str, _Name]:
    return {
        dotted: _Name(dotted, use, port or "-") for use in all_changes() for dotted, port in use.names.items()
    }


@cache
def _last_names() -> frozenset[str]:
    return frozenset(dotted.rpartition(".")[2] for dotted in _names())


@cache
def _endings() -> frozenset[tuple[str, ...]]:
    return frozenset(tuple(f".{dotted}".split(".")[-2:]) for dotted in _names())


@cache
def _after_dot() -> re.Pattern[str]:
    return re.compile(rf"\.({'|'.join(sorted(_last_names()))})\b")


def prefixes(dotted: str) -> list[str]:
    """Longest first: a.b.c, a.b, a."""
    parts = dotted.split(".")
    return [".".join(parts[:count]) for count in range(len(parts), 0, -1)]


def _lookup(dotted: str, supplied: Set[str]) -> _Name | None:
    names = prefixes(dotted)
    if supplied.isdisjoint(names):
        return next((_names()[name] for name in names if name in _names()), None)
    return None


def _binding(file: Module, name: _Name, dotted: str, local: str) -> str | None:
    """A statement that gives `local` the successor of `dotted`. Without `local`, it is a plain import."""
    rest = dotted[len(name.dotted) :]
    if name.port[0] == "=" and local and not rest:
        spelled = name.expression(file)
        return spelled and f"{local} = {spelled[0]}"
    if not name.successor or (name.successor == "numpy" and "._" in rest):
        return f"import {dotted.partition('.')[0]}" if dotted == "torch._six" and not local else None
    new = name.successor + rest
    if not local:
        return f"import {new}" if new.partition(".")[0] == dotted.partition(".")[0] else None
    module, _, last = new.rpartition(".")
    statement = f"from {module} import {last}" if module else f"import {last}"
    if new == "packaging":  # a bare import of it loads none of its modules
        return "import packaging.version" if local == last else None
    return statement if local == last else f"{statement} as {local}"


def moved(file: Module, statement: Node, items: list[Node], bindings: list[str]) -> tuple[Splice, ...]:
    """The new statements go where the old one is, ahead of what is left of it."""
    start = file.offset(statement.start_byte)
    before = file.text[file.text.rfind("\n", 0, start) + 1 : start]
    gap = "; " if before.strip() else "\n" + before
    kept = [one for one in statement.children_by_field_name("name") if one not in items]
    if not kept:
        return (file.splice(statement, gap.join(bindings)),)
    if len(items) == 1:
        return Splice(start, start, bindings[0] + gap), file.without(items[0])
    module = text_of(statement.child_by_field_name("module_name"))
    rest = (f"from {module} " if module else "") + "import " + ", ".join(map(text_of, kept))
    return (file.splice(statement, gap.join([*bindings, rest])),)


def _is_spent(file: Module, module: str, local: str) -> bool:
    """Whether each use of this module, its import aside, is of a name that has a successor elsewhere."""
    uses = [_names().get(module + rest) for rest in re.findall(rf"(?<![\w.]){local}\b(\.\w+)?", file.text)]
    return sum(use is None or use.port == "-" for use in uses) == 1


def _starred(file: Module, statement: Node, name: _Name, module: str) -> Mend | None:
    if not name.successor:
        return None
    risk = ""
    if name.successor == "numpy":
        risk = Text("`from numpy import *` also hides builtins, such as `sum` and `max`")
    new = f"from {name.successor}{module[len(name.dotted) :]} import {_EXPORTS.get(module, '*')}"
    mend = file.replacing(statement, new, risk=risk)
    return caveats.heeded(file, mend, name.dotted, f"{module}.resize", occurrences(file.source, "resize"))


def _imported_anew(file: Module, statement: Node, row: list[_Item]) -> Mend | None:
    """One mend serves all the names that a statement takes from one change."""
    if not (ported := [one for one in row if one.binding]):
        return None
    splices = moved(file, statement, [one.node for one in ported], [one.binding or "" for one in ported])
    spelled = (one.name.expression(file) for one in ported if one.name.port[0] == "=")
    mend = Mend(splices, tuple(line for one in spelled if one for line in one[1]))
    for one in ported:
        uses = (
            use
            for use in occurrences(file.source, one.local or one.dotted)
            if use.start_byte >= statement.end_byte or use.end_byte <= statement.start_byte
        )
        mend = caveats.heeded(file, mend, one.name.dotted, one.dotted, uses)
    return mend


def _in_statement(file: Module, statement: Node, supplied: Set[str]) -> Iterator[tuple[Mention, Node]]:
    module = text_of(statement.child_by_field_name("module_name"))
    items = statement.children_by_field_name("name")
    if not items and (starred := _lookup(module, supplied)):
        yield starred.mention(file, statement, _starred(file, statement, starred, module)), statement
    rows: dict[Change, list[_Item]] = defaultdict(list)
    for item in items:
        alias = text_of(item.child_by_field_name("alias"))
        written = text_of(item.child_by_field_name("name") or item)
        dotted, local = (f"{module}.{written}", alias or written) if module else (written, alias)
        if name := _lookup(dotted, supplied):
            binding = _binding(file, name, dotted, local)
            if dotted == "torch._six" and local and _is_spent(file, dotted, local):
                binding = "import torch"
            rows[name.use].append(_Item(name, item, dotted, local, binding))
    for row in rows.values():
        mend = _imported_anew(file, statement, row)
        for one in row:
            yield one.name.mention(file, statement, mend if one.binding else None), statement


def is_imported_later(file: Module, top: str, node: Node) -> bool:
    """An import further down in the same function makes `top` a local variable that has no value yet."""
    return any(
        (local or dotted.partition(".")[0]) == top
        and statement.start_byte > node.start_byte
        and scope_of(statement) == scope_of(node) != file.source.root
        for dotted, local, statement in file.source.imports
    )


def _spelled(
    file: Module, name: _Name, node: Node, head: str, meaning: str
) -> tuple[str, tuple[str, ...]] | None:
    """The successor, through the alias `head` of the module `meaning` if it lies there."""
    if name.port[0] == "=":
        return name.expression(file)
    module, _, attribute = name.port.partition(":")
    top = module.partition(".")[0]
    if not name.successor:
        return None
    if module == "builtins" and file.is_free(attribute):
        return attribute, ()
    if f"{name.successor}.".startswith(f"{meaning}."):
        is_lazy = top in sys.stdlib_module_names and module != meaning
        return head + name.successor[len(meaning) :], (f"import {module}",) * is_lazy
    needed = "packaging.version" if module == "packaging" else module
    is_free = file.is_free(top) and not is_imported_later(file, top, node)
    return (name.successor, (f"import {needed}",)) if is_free else None


def _in_chain(file: Module, chain: re.Match[str], supplied: Set[str]) -> tuple[Mention, Node] | None:
    """Found in the text, not in the tree, so that Cython's declarations are read too."""
    meaning = file.source.resolve(chain[1])
    name = meaning and _lookup(meaning + chain[0][len(chain[1]) :], supplied)
    if not meaning or not name or len(name.dotted) <= len(meaning):
        return None  # if the alias itself is gone, its import says so
    start, end = chain.start(), chain.end(1) + len(name.dotted) - len(meaning)
    node = file.node_at(start)
    if node.type in ("comment", "string_content") or not file.meaning(chain[1], node):
        return None
    while node.parent and node.parent.type == "attribute" and file.offset(node.end_byte) < end:
        node = node.parent
    is_c_type = file.path.suffix == ".pyx" and _DECLARES.match(file.text, end)  # Cython resolves these itself
    if is_c_type or (node.parent and node.parent.type == "dotted_name"):
        return None
    mend = None
    if name.port[0] == "@":
        call, home = call_of(node), chain[0][: end - start].rpartition(".")[0]
        mend = REWRITES[name.port[1:]](file, call, home) if call else None
    elif spelled := _spelled(file, name, node, chain[1], meaning):
        mend = Mend((Splice(start, end, file.splice(node, spelled[0]).text),), spelled[1])
        mend = caveats.heeded(file, mend, name.dotted, name.dotted, [node])
    return name.mention(file, node, mend)._replace(spot=file.spot(start, end)), node


def may_name(text: str) -> bool:
    """False for most files, which then need no parsing: no name's last two parts meet in them."""
    imports = _IMPORT.findall(text)
    pairs = {
        (module.rpartition(".")[2], name) for module, names in imports for name in re.findall(r"\w+", names)
    }
    pairs |= {("", module.partition(".")[0]) for module, _ in imports}
    for match in _after_dot().finditer(text):
        owner = _LAST_WORD.search(text[max(match.start() - 40, 0) : match.start()])
        pairs.add((owner[0] if owner else "", match[1]))
    aliases = {(alias, name) for _, names in imports for name, alias in _ALIAS.findall(names)}
    pairs |= {(meaning, name) for owner, name in pairs for alias, meaning in aliases if alias == owner}
    return not _endings().isdisjoint(pairs)


def named(file: Module, supplied: Set[str]) -> Iterator[tuple[Mention, Node]]:
    """`supplied` holds the dotted names that the repository provides itself, or puts back."""
    for statement in dict.fromkeys(statement for _, _, statement in file.source.imports):
        yield from _in_statement(file, statement, supplied)
    for chain in _CHAIN.finditer(file.text):
        if not _last_names().isdisjoint(chain[0].split(".")) and (found := _in_chain(file, chain, supplied)):
            yield found


def restored(file: Module) -> Iterator[str]:
    """The names that the file puts back, as `np.float = float` does."""
    patterns = (
        r"^[ \t]*(?:(?:try|if[^\n:]*):[ \t]*)?(\w+(?:\.\w+)*)\.(\w+)[ \t]*=(?!=)",
        r"""setattr\(\s*([\w.]+)\s*,\s*['"](\w+)['"]""",
    )
    is_assigned = any(
        re.match(r"[ \t]*=[^=]", file.text[one.end() : one.end() + 9])
        for one in _after_dot().finditer(file.text)
    )
    for pattern in patterns if is_assigned or "setattr" in file.text else ():
        for owner, attribute in re.findall(pattern, file.text, re.MULTILINE):
            if attribute in _last_names() and owner != "self" and (meaning := file.source.resolve(owner)):
                yield f"{meaning}.{attribute}"
    yield from re.findall(r"""sys\.modules\[['"]([\w.]+)['"]\]\s*=(?!=)""", file.text)
