"""What build scripts do that later releases of torch, setuptools and Python refuse."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from torchmend.evidence.repo.mentions.python import Call, Found, Module, call_of, primary, unwrapped
from torchmend.evidence.repo.python_source import ancestors, string_value, text_of
from torchmend.model.source import Mend
from torchmend.model.text import Text

_INCLUDE_FLAG = re.compile(rb"""[rf]{0,2}['"]-I""")
_SETTLES = re.compile(r"subprocess|(?:system|spawn|Popen|check_call|check_output|abspath)$")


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


def _first_filling(file: Module, template: Node) -> Node | None:
    """What fills the first gap of a string: by `format`, by `%` or as an f-string."""
    if gap := next((one for one in template.named_children if one.type == "interpolation"), None):
        return gap.named_children[0]
    outer = template.parent
    if outer and outer.type == "attribute" and text_of(outer.children[-1]) == "format":
        call = call_of(outer)
        key = re.search(r"\{(\w*)\}", string_value(template) or "")
        if not (call and call.plain and key):
            return None
        return (
            call.argument(int(key[1] or 0), "") if re.fullmatch(r"\d*", key[1]) else call.argument(99, key[1])
        )
    if outer and outer.type == "binary_operator" and text_of(outer.children[1]) == "%":
        given = outer.children[-1]
        return given.named_child(0) if given.type == "tuple" and given.named_child_count else given
    return None


def _is_relative(file: Module, path: Node | None) -> bool:
    """Follows a path back to the literal that it starts with."""
    for _ in range(10):
        if path is None:
            return False
        path = _value(file, unwrapped(path))
        if path.type == "call" and file.callee(Call(path)) == "os.path.join":
            path = Call(path).argument(0, "")
        elif path.type == "call" and text_of(Call(path).function).endswith(".format"):
            path = Call(path).receiver
        elif path.type == "binary_operator" and text_of(path.children[1]) in ("+", "%"):
            path = path.children[0]
        elif (value := string_value(path)) is not None and value.startswith(("{", "%s")):
            path = _first_filling(file, path)
        else:
            return value is not None and not re.match(r"[/\\~$]|\w:", value)
    return False


def _uses_ninja(file: Module) -> bool:
    """Where ninja is installed, torch compiles from the build folder, where relative paths name nothing."""
    return not re.search(r"use_ninja['\"]?\s*[=:]\s*False", file.text)


def _made_absolute(file: Module, folder: Node) -> Found:
    return Found(folder, file.replacing(folder, f"os.path.abspath({text_of(folder)})", "import os"), False)


def _folder_after(file: Module, flag: Node, rest: str) -> Node | None:
    """The expression that a folder starts with, where the flag's own string does not hold that."""
    outer = flag.parent
    if rest:
        return _first_filling(file, flag)
    if outer and outer.type == "binary_operator" and text_of(outer.children[1]) == "+":
        return outer.children[-1] if outer.children[0] == flag else None
    return flag.next_named_sibling if outer and outer.type == "list" else None


def _whole(file: Module, flag: Node) -> Found:
    """Makes the path absolute once the flag has been put together."""
    node = flag
    while (outer := node.parent) and outer.children[0] == node:
        is_format = outer.type == "attribute" and text_of(outer.children[-1]) == "format"
        if not (is_format or outer.type in ("binary_operator", "concatenated_string", "call")):
            break
        node = outer
    if outer and outer.type in ("attribute", "binary_operator", "concatenated_string", "subscript"):
        return Found(flag, None, False)
    path = re.sub(r"-I\s*", "", text_of(flag), count=1) if node == flag else f"{primary(node)}[2:]"
    return Found(flag, file.replacing(node, f'"-I" + os.path.abspath({path})', "import os"), False)


def relative_flags(file: Module) -> Iterator[Found]:
    """`-I` among a compiler's arguments. Those of a program that the script starts itself are left."""
    for quote in file.source.code_matching(_INCLUDE_FLAG) if _uses_ninja(file) else ():
        flag = quote.parent
        if not flag or quote.type != "string_start":
            continue
        if any(_SETTLES.search(text_of(one.children[0])) for one in ancestors(flag) if one.type == "call"):
            continue
        rest = (string_value(flag) or "")[2:].strip()
        if rest and not rest.startswith(("{", "%s")):
            if re.fullmatch(r"(?![/\\~$]|\w:)\S+", rest):
                yield _whole(file, flag)
        elif (folder := _folder_after(file, flag, rest)) and _is_relative(file, folder):
            # abspath would drop a last slash, which parts the folder from what is added to it.
            has_slash = re.search(r"""[/\\]['"]$""", text_of(_value(file, folder)))
            is_apart = flag.parent and flag.parent.type == "list" and not rest
            yield _whole(file, flag) if has_slash and not is_apart else _made_absolute(file, folder)


def relative_includes(file: Module) -> Iterator[Found]:
    if not _uses_ninja(file):
        return
    folders: dict[Node, None] = {}
    for call in file.calls(r"\w*[eE]xtension"):
        given = call.keywords.get("include_dirs")
        if given and text_of(call.function).rpartition(".")[2] != "Extension":
            listed = _value(file, given.children[-1])
            folders |= dict.fromkeys(listed.named_children if listed.type == "list" else ())
    for folder in folders:
        if _is_relative(file, folder):
            yield _made_absolute(file, folder)


def use_2to3(file: Module) -> Iterator[Found]:
    for call in file.calls("setup"):
        if (flag := call.keywords.get("use_2to3")) and text_of(flag.children[-1]) == "True":
            yield Found(flag, None)


def distutils(file: Module) -> Iterator[Found]:
    """setuptools supplies it, where that is installed."""
    for dotted, _, statement in file.source.imports:
        if dotted.partition(".")[0] == "distutils":
            yield Found(statement, None, sure=False)
