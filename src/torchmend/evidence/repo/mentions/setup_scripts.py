"""What build scripts do that later releases of torch, setuptools and Python refuse."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from torchmend.evidence.repo.mentions.python import Call, Found, Module
from torchmend.evidence.repo.python_source import ancestors, string_value, text_of
from torchmend.model.source import Mend
from torchmend.model.text import Text


def _without_flag(file: Module, flag: Node) -> Mend:
    """`-Xcompiler` goes with it, or it would pass on the next flag in its place."""
    before, splice = flag.prev_named_sibling, file.without(flag)
    if before and string_value(before) in ("-Xcompiler", "--compiler-options"):
        splice = splice._replace(start=min(splice.start, file.without(before).start))
    return Mend((splice,))


def standard(file: Module, years: str) -> Iterator[Found]:
    """torch adds the right `-std` itself, unless the script gives one."""
    pattern = rf"""['"](?:--?std=|/std:)(?:c|gnu)\+\+(?:{years})['"]"""
    for quote in file.source.code_matching(re.compile(pattern.encode())):
        flag = quote.parent
        if flag is None or flag.parent is None or flag.type != "string":
            continue
        mend = _without_flag(file, flag) if flag.parent.type == "list" else None
        call = flag.parent.parent
        if call and call.parent and re.fullmatch(rf"[\w.\[\]'\"]+\.append\(\s*{pattern}\s*\)", text_of(call)):
            mend = (
                file.replacing(call, "pass")
                if call.parent.type in ("expression_statement", "block")
                else None
            )
        if mend and "gnu++" in text_of(flag):
            mend = mend._replace(risk=Text("torch's own flag turns off GNU's extensions, such as `typeof`"))
        asks = any(outer.type in ("if_statement", "conditional_expression") for outer in ancestors(flag))
        yield Found(flag, mend, not asks)


def _value(file: Module, node: Node) -> Node:
    value = file.value_of(node)
    return file.source.assignments.get(text_of(value), value) if value.type == "identifier" else value


def _is_relative(file: Module, path: Node) -> bool:
    for _ in range(5):
        path = _value(file, path)
        if path.type == "call" and file.callee(Call(path)) == "os.path.join" and Call(path).positional:
            path = Call(path).positional[0]
    value = string_value(path)
    return value is not None and not re.match(r"[/\\{~$]|\w:", value)


def relative_includes(file: Module) -> Iterator[Found]:
    """Where ninja is installed, torch compiles from the build folder, and there they name nothing."""
    if re.search(r"use_ninja['\"]?\s*[=:]\s*False", file.text):
        return
    folders: dict[Node, None] = {}
    for call in file.calls(r"\w*[eE]xtension"):
        given = call.keywords.get("include_dirs")
        if given and text_of(call.function).rpartition(".")[2] != "Extension":
            listed = _value(file, given.children[-1])
            folders |= dict.fromkeys(listed.named_children if listed.type == "list" else ())
    for folder in folders:
        if _is_relative(file, folder):
            yield Found(
                folder, file.replacing(folder, f"os.path.abspath({text_of(folder)})", "import os"), False
            )


def use_2to3(file: Module) -> Iterator[Found]:
    for call in file.calls("setup"):
        if (flag := call.keywords.get("use_2to3")) and text_of(flag.children[-1]) == "True":
            yield Found(flag, None)


def distutils(file: Module) -> Iterator[Found]:
    """setuptools supplies it, where that is installed."""
    for dotted, _, statement in file.source.imports:
        if dotted.partition(".")[0] == "distutils":
            yield Found(statement, None, sure=False)
