"""What one Python file takes from the modules that it imports."""

import ast
import re
from dataclasses import dataclass

from torchmend.model.syntax import syntax_tree_if_valid


@dataclass(frozen=True)
class Module:
    level: int  # the leading dots of a relative import
    parts: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Use:
    """A mention of `module.name`, whatever alias it goes by."""

    module: Module | None  # None: an attribute of something that was not imported
    name: str
    line: int
    owner: str  # the enclosing class, or ""
    arguments: tuple[str, ...] | None  # the source of each positional one; None if this is no call
    keywords: int  # how many more are passed by name
    takes_only_item: bool  # the result is read as a list of one

    def fits(self, parameters: int) -> bool:
        """Whether a function with that many could be meant."""
        if self.arguments is None or any(one.startswith("*") for one in self.arguments):
            return True
        return len(self.arguments) + self.keywords == parameters


def _imported_names(tree: ast.Module) -> dict[str, list[Module]]:
    """Each name may be bound several times, as in `try` and `except ImportError`."""
    names: dict[str, list[Module]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                parts = tuple(alias.name.split("."))
                names.setdefault(alias.asname or parts[0], []).append(
                    Module(0, parts if alias.asname else parts[:1])
                )
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            for alias in node.names:
                names.setdefault(alias.asname or alias.name, []).append(
                    Module(node.level, (*package, alias.name))
                )
    return names


def _takes_only_item(parent: ast.AST | None) -> bool:
    match parent:
        case ast.Subscript(slice=ast.Constant(value=0)):
            return True
        case ast.Assign(targets=[ast.Tuple(elts=[_]) | ast.List(elts=[_])]):
            return True
    return False


def read_uses(source: str) -> list[Use] | None:
    """In the order of their lines. None if `source` is not Python 3."""
    # `.cuda(async=True)` was valid up to Python 3.6.
    tree = syntax_tree_if_valid(re.sub(r"\basync(?=\s*=[^=])", "async_", source))
    if tree is None:
        return None
    imported = _imported_names(tree)
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    uses = []
    for start in (node for node in parents if isinstance(node, ast.Name)):
        end: ast.AST = start
        attributes: list[str] = []
        while isinstance(outer := parents[end], ast.Attribute):
            attributes.append(outer.attr)
            end = outer
        if not attributes and start.id not in imported:
            continue
        call = outer if isinstance(outer, ast.Call) and outer.func is end else None
        owners = [node.name for node in classes if node.lineno <= start.lineno <= (node.end_lineno or 0)]
        for binding in dict.fromkeys(imported.get(start.id, [None])):
            *package, name = (*(binding.parts if binding else ()), *attributes)
            uses.append(
                Use(
                    module=Module(binding.level, tuple(package)) if binding else None,
                    name=name,
                    line=start.lineno,
                    owner=owners[-1] if owners else "",
                    arguments=tuple(ast.unparse(argument) for argument in call.args) if call else None,
                    keywords=len(call.keywords) if call else 0,
                    takes_only_item=call is not None and _takes_only_item(parents[call]),
                )
            )
    return sorted(uses, key=lambda use: use.line)
