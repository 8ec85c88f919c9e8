"""Writes a function as the fact that `knowledge/history/signatures.py` reads."""

import ast
import re
import zlib
from collections.abc import Callable

from history.outline import dotted

# These leave the arguments alone. A library's other decorators are judged by their own source.
_HARMLESS = re.compile(
    r"(static|class|abstract)method|wraps|(lru_)?cache|(async)?contextmanager|final|override|overload|total_ordering|unique"
    r"|no_grad|enable_grad|inference_mode|autocast|custom_[fb]wd|unused|ignore|export|no_type_check|runtime_checkable"
    r"|array_function_dispatch|set_module|doc|Appender|Substitution|register_module|dataclass|auto_docstring"
)
_ARGUMENTS = re.compile(r"(?<![*\w.])(?:args|kwargs|kw|kwds|kwarg)\b|__init__|setattr\(")
_PASSED_ON = re.compile(r"[\w.]+\((?:self, |cls, )?\*\w+, \*\*\w+\)")
_FORWARDED = re.compile(r"^ *return ([\w.]+)\([^\n]*\n(?:.*[,(]\n)*(?:.*\)\n)?\Z", re.MULTILINE)
_WARNS = re.compile(r"warn|deprecat", re.IGNORECASE)

Refer = Callable[[str], str]


def decorator_names(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> list[str]:
    return [
        dotted(one.func if isinstance(one, ast.Call) else one) or "unknown" for one in node.decorator_list
    ]


def doubtful(decorators: list[str], refer: Refer) -> str:
    return ",".join(refer(name) for name in decorators if not _HARMLESS.fullmatch(name.rpartition(".")[2]))


def fact(node: ast.FunctionDef | ast.AsyncFunctionDef, body: str, refer: Refer, is_method: bool) -> str:
    decorators = decorator_names(node)
    if any(
        re.search(r"(?i)property$|readonly$|\.(setter|getter|deleter)$|^overload$", name)
        for name in decorators
    ):
        return "v"
    words = _parameters(node.args, is_method and "staticmethod" not in decorators)
    if node.args.kwarg:
        words += _further_keywords(node.args.kwarg.arg, node.name, body, words)
    note = ""
    if not is_method and _leaves_arguments_alone(body):
        note = "+"
    elif len(body) < 1200 and _WARNS.search(body + "".join(decorators)):
        forwarded = _FORWARDED.search(body)
        note = refer(forwarded[1]) if forwarded and not is_method else ""
    return f"f{','.join(words)}|{doubtful(decorators, refer)}|{note}"


def _parameters(arguments: ast.arguments, bound: bool) -> list[str]:
    positional = [*arguments.posonlyargs, *arguments.args]
    required = len(positional) - len(arguments.defaults)
    defaults = [None] * required + arguments.defaults
    words = [one.arg + digest(default) for one, default in zip(positional, defaults, strict=True)]
    if arguments.posonlyargs:
        words.insert(len(arguments.posonlyargs), "/")
    words = words[bound:]
    if arguments.vararg or arguments.kwonlyargs:
        words.append("*a" if arguments.vararg else "*")
    named = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return words + [one.arg + digest(default) for one, default in named]


def digest(default: ast.expr | None) -> str:
    """Nothing for a required parameter, `=` for a default of None, or else a mark of the value."""
    if default is None:
        return ""
    text = repr(default.value) if isinstance(default, ast.Constant) else ast.unparse(default)
    return "=" + {"None": "", "True": "T", "False": "F"}.get(text, f"{zlib.crc32(text.encode()) % 4096:x}")


def _further_keywords(kwargs: str, function: str, body: str, words: list[str]) -> list[str]:
    taken = re.compile(rf"\b{kwargs}\.(?:pop|get)\(\s*['\"](\w+)['\"]")
    declared = {word.partition("=")[0] for word in words}
    names = [f"{name}=" for name in dict.fromkeys(taken.findall(body)) if name not in declared]
    star = ["*"] if names and not declared & {"*", "*a"} else []
    rest = taken.sub("", body)
    upward = re.search(rf"super\([^()]*\)\.{function}\([^()]*\*\*{kwargs},?\s*\)", rest)
    return [*star, *names, "**^" if upward and len(re.findall(rf"\b{kwargs}\b", rest)) == 1 else "**"]


def _leaves_arguments_alone(body: str) -> bool:
    """It returns what it was given, or a wrapper that hands on `*args, **kwargs` and does nothing else with
    them.
    """
    if len(body) > 4000 or not ("def " in body or "__doc__" in body) or _ARGUMENTS.search(body):
        return False
    returned = re.findall(r"\breturn (.*)", body)
    wrappers = re.findall(r"def \w+\(.*\*\*", body)
    if "**" in body and not (wrappers and _PASSED_ON.search(re.sub(r"def .*", "", body))):
        return False
    inner = re.findall(r"def \w+\([^*\n]*,[^*\n]*\)", body)
    return bool(returned) and not inner and all(r.isidentifier() or _PASSED_ON.fullmatch(r) for r in returned)
