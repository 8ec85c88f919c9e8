"""Writes a class statement as the facts of its scope."""

import ast
import re
from collections.abc import Iterator

from history import functions
from history.functions import Refer
from history.outline import Outline, dotted
from torchmend.knowledge.history.store import BASES, DECORATORS, FIELDS, LOOSE, OPENNESS, WRAPS

_EMPTY_BASES = {"object", "Generic", "ABC", "Protocol"}
_ASSIGNED = re.compile(r"\n *\(?((?:\w+, )*(?:self|cls)\.[^=\n]*)=(?!=)")
_ATTRIBUTE = re.compile(r"\b(?:self|cls)\.(\w+) *(?:[,:)]|$)")
_REGISTERED = re.compile(r"\.(?:register_buffer|register_parameter|add_module)\(\s*['\"](\w+)['\"]")
_SETS_ANY = re.compile(r"setattr\((?:self|cls)|__setattr__\(|self\.__dict__")


def scopes(node: ast.ClassDef, outline: Outline, refer: Refer, is_stub: bool) -> dict[str, dict[str, str]]:
    """Its own scope and those of the classes inside it, by their names in the module."""
    names, found, bodies = dict[str, str](), dict[str, dict[str, str]](), []
    for statement in _statements(node.body):
        match statement:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                bodies.append(body := outline.body(statement))
                names[name] = "v" if is_stub else functions.fact(statement, body, refer, is_method=True)
                if name == "__init_subclass__" and re.search("__init__|dataclass", body):
                    names[WRAPS] = "v"
            case ast.ClassDef(name):
                names[name] = "c"
                found |= {
                    f"{node.name}.{key}": v for key, v in scopes(statement, outline, refer, is_stub).items()
                }
            case ast.Assign([ast.Name("__slots__")], ast.Tuple(slots) | ast.List(slots)):
                names |= {str(slot.value): "v" for slot in slots if isinstance(slot, ast.Constant)}
            case ast.Assign(targets, value):
                same = names.get(dotted(value), "v")
                for target in (n for t in targets for n in ast.walk(t) if isinstance(n, ast.Name)):
                    names[target.id] = same if same[0] == "f" else "v"
            case ast.AnnAssign(ast.Name(name)):
                names[name] = "v"
            case ast.Import(aliases) | ast.ImportFrom(_, aliases):
                names |= {(alias.asname or alias.name).partition(".")[0]: "v" for alias in aliases}
    text = "\n" + "".join(bodies)
    assigned = [name for left in _ASSIGNED.findall(text) for name in _ATTRIBUTE.findall(left)]
    names = dict.fromkeys(assigned + _REGISTERED.findall(text), "v") | names
    names |= _about(node, names, refer, is_stub or bool(_SETS_ANY.search(text)))
    return found | {node.name: names}


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If | ast.Try | ast.With):
            inner = list(_statements(statement.body + getattr(statement, "orelse", [])))
            # A method that each branch defines in its own way has no one signature.
            defined = [one.name for one in inner if isinstance(one, ast.FunctionDef)]
            yield from inner
            yield from (
                ast.AnnAssign(ast.Name(name), None, None, 1) for name in defined if defined.count(name) > 1
            )
        else:
            yield statement


def _about(node: ast.ClassDef, names: dict[str, str], refer: Refer, sets_any: bool) -> dict[str, str]:
    bases = [
        dotted(base.value if isinstance(base, ast.Subscript) else base) or "unknown" for base in node.bases
    ]
    decorators = functions.decorator_names(node)
    about = {
        BASES: ",".join(refer(base) for base in bases if base.rpartition(".")[2] not in _EMPTY_BASES),
        DECORATORS: functions.doubtful(decorators, refer),
    }
    if any(one.arg == "metaclass" and not dotted(one.value).endswith("ABCMeta") for one in node.keywords):
        about[WRAPS] = "v"
    if sets_any or about[DECORATORS] or WRAPS in about or names.keys() & {"__getattr__", "__getattribute__"}:
        about[OPENNESS] = LOOSE
    if any(name.endswith("dataclass") for name in decorators):
        options = "".join(map(ast.unparse, node.decorator_list))
        about[FIELDS] = ",".join(_fields(node, "kw_only=True" in options))
        if "__init__" not in names and "init=False" not in options:
            about["__init__"] = f"v{FIELDS}"
    return {name: fact for name, fact in about.items() if fact}


def _fields(node: ast.ClassDef, keyword_only: bool) -> Iterator[str]:
    for statement in node.body:
        if not (isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)):
            continue
        kind = statement.annotation
        kind_name = dotted(kind.value if isinstance(kind, ast.Subscript) else kind)
        if kind_name.endswith("KW_ONLY"):
            keyword_only = True
        elif not kind_name.endswith("ClassVar"):
            value, mark, default = statement.value, "*" * keyword_only, statement.value
            if isinstance(value, ast.Call) and dotted(value.func).rpartition(".")[2] == "field":
                options = {one.arg: getattr(one.value, "value", None) for one in value.keywords}
                default = next(
                    (one.value for one in value.keywords if one.arg in ("default", "default_factory")), None
                )
                mark = (
                    "-" if options.get("init") is False else "*" if options.get("kw_only") is True else mark
                )
            yield mark + statement.target.id + functions.digest(default)
