"""The architectures that build scripts name: nvcc's flags, and TORCH_CUDA_ARCH_LIST."""

import re
from collections.abc import Iterator
from typing import Literal

from tree_sitter import Node

from torchmend.evidence.repo.python_source import ancestors, enclosing, text_of
from torchmend.evidence.repo.scripts import conditional_at, executed, uncommented
from torchmend.evidence.repo.texts import File, PythonFile, matches
from torchmend.model.source import ArchFlag

_THEN = r"""(?:=|[ \t]+|['"]\s*,\s*['"])"""  # in Python, the value may be the list's next item
_TARGET = r"(?:sm|compute)_\d{2,3}[af]?(?![\w{%$])"
_CODES = rf"""(?:\[{_TARGET}(?:,{_TARGET})*\]|\\?"{_TARGET}(?:,{_TARGET})*\\?"|{_TARGET})"""
_FLAG = re.compile(
    rf"(?:(?:-gencode|--generate-code){_THEN})?\barch={_TARGET}, ?code=(?P<codes>{_CODES})"
    rf"|(?:-arch|--gpu-architecture){_THEN}(?P<arch>{_TARGET})"
    rf"""(?:(?:[ \t]+|['"]\s*,\s*['"])(?:-code|--gpu-code){_THEN}(?P<code>{_TARGET}(?:,{_TARGET})*))?"""
)
_COMPUTED = re.compile(r"""(?:sm|compute)_(?:[{%$]|['"]\s*\+)|-arch[= ](?:native|all|[{%$])""")
_LIST = re.compile(
    r"""TORCH_CUDA_ARCH_LIST(?:['"]\]\s*=\s*|['"]\s*,\s*|[ \t]*[:?]?=[ \t]*|[ \t]+)"""
    r"""(?P<default>"?\$\{TORCH_CUDA_ARCH_LIST:?[-=])?(?P<quote>['"])?(?P<value>\d[\d.afPTX+; ]*)"""
    # A list that goes on with a name or a variable is not known.
    r"""(?(quote)(?=['"](?!\s*[+%]|[\w$]))|(?![\w$+.;]|\\[; ]))"""
)
_ADDS_TO_LIST = re.compile(
    r"""TORCH_CUDA_ARCH_LIST(?:['"]\])?[ \t]*(?:\+=|=[^\n]{0,200}?\$[{(]?TORCH_CUDA_ARCH_LIST\b(?!:?[-=]))"""
)
_READS_BINARY = re.compile(r"\b(?:cuobjdump|nvdisasm|nvprune|grep|sed)\b[^\n;|&]*$")
_NOT_COMPILING = re.compile(
    r"(?:^|\.)(?:print|warn(?:ing)?|info|debug|error|exit|remove|discard|index|replace|startswith)$"
)
_ENTRY = re.compile(r"(\d{1,2})\.(\d[af]?)(\+PTX)?")
_ASKS = re.compile(
    r"version|_ver\b|capabilit|arch|major|minor|\bcc\b|\bsm|environ|getenv|release|nvcc", re.IGNORECASE
)
_HAS_CUDA = re.compile(r"""os\.(?:getenv|environ\.get)\(\s*['"]FORCE_CUDA""")


def _targets(flag: re.Match[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    names = flag["codes"] or flag["code"] or flag["arch"]
    sass = tuple(re.findall(r"sm_(\w+)", names))
    ptx = tuple(re.findall(r"compute_(\w+)", names))
    return sass, ptx if flag["codes"] or flag["code"] else ptx or sass  # -arch=sm_80 also embeds PTX


def _is_choice(node: Node) -> bool:
    """Whether it is a table of flags by GPU or by version. torch's own table goes by compiler."""
    if node.type != "dictionary":
        return False
    choices = sum(_FLAG.search(text_of(one)) is not None for one in node.named_children[:100])
    return choices > 1 and not re.search(r"""['"]nvcc\w*['"]\s*:""", text_of(node))


def _is_only_named(string: Node) -> bool:
    """Whether the string is only printed, looked for or taken out, and so never reaches nvcc."""
    for outer in ancestors(string, 4):
        if outer.type in ("raise_statement", "assert_statement", "comparison_operator"):
            return True
        if outer.type == "call":
            function = outer.children[0]
            if function.end_byte > string.start_byte:  # a method of the string itself
                continue
            is_new_text = (
                text_of(function).endswith(".replace") and outer.children[-1].named_children[0] != string
            )
            if _NOT_COMPILING.search(text_of(function)[-40:]) and not is_new_text:
                return True
    return False


def _is_unread(file: PythonFile, string: Node) -> bool:
    """Whether the string is kept in a variable that the script never names again."""
    assignment = enclosing(string, "assignment", 3)
    name = text_of(assignment.child_by_field_name("left")) if assignment else ""
    is_plain = assignment is not None and assignment.children[-1].type in ("list", "tuple", "string")
    return is_plain and name.isidentifier() and file.text.count(name) == 1


def _asks_first(node: Node) -> bool:
    for outer in ancestors(node):
        if outer.type in ("if_statement", "elif_clause"):
            condition = text_of(outer.child_by_field_name("condition"))
        elif outer.type == "conditional_expression":
            condition = text_of(outer.named_children[1])
        elif (
            outer.type == "list_comprehension"
            or _is_choice(outer)
            or (outer.type == "except_clause" and "ImportError" not in text_of(outer).partition(":")[0])
        ):
            return True
        else:
            continue
        if _ASKS.search(_HAS_CUDA.sub("", condition)):
            return True
    return False


def _string_at(file: PythonFile, offset: int) -> Node | None:
    """Returns the string at `offset`, or None in a comment, a docstring or a message."""
    string = enclosing(file.node_at(offset), "string", 2)
    is_code = string and string.parent and string.parent.type != "expression_statement"
    return string if string and is_code and not _is_only_named(string) else None


def python_flags(file: PythonFile) -> Iterator[ArchFlag]:
    for flag in matches(_FLAG, file.text):
        first, last = _string_at(file, flag.start()), _string_at(file, flag.end() - 1)
        if first is None or last is None or first.parent is None:
            continue
        start, end = file.offset(first.start_byte), file.offset(last.end_byte)
        form: Literal["item", "string", "words"] = "item" if first.parent.type == "list" else "string"
        if flag[0].startswith("arch="):  # its `-gencode` is somewhere else
            form = "string"
        if (start + 1, end - 1) != flag.span():
            form, (start, end) = "words", flag.span()
        yield ArchFlag(
            file.spot(start, end), *_targets(flag), form, _asks_first(first) or _is_unread(file, first)
        )


def script_flags(file: File) -> Iterator[ArchFlag]:
    code = executed(file.text)
    for flag in matches(_FLAG, code):
        if _READS_BINARY.search(code, max(flag.start() - 300, 0), flag.start()):
            continue
        yield ArchFlag(file.spot(*flag.span()), *_targets(flag), "words", conditional_at(code, flag.start()))


def computes_more(file: File) -> bool:
    return _COMPUTED.search(uncommented(file.text)) is not None


def extends_list(file: File) -> bool:
    return _ADDS_TO_LIST.search(uncommented(file.text)) is not None


def arch_lists(file: File) -> Iterator[tuple[ArchFlag, ...]]:
    """The entries of each value that the file gives to TORCH_CUDA_ARCH_LIST.

    The values that depend on a test come as one, since the test may pick the one that suits.
    """
    if "TORCH_CUDA_ARCH_LIST" not in file.text:
        return
    code = uncommented(file.text) if isinstance(file, PythonFile) else executed(file.text)
    choices: list[ArchFlag] = []
    for found in matches(_LIST, code):
        before = code[max(found.start() - 20, 0) : found.start()]
        optional = bool(found["default"]) or "?=" in found[0] or bool(re.search(r"default|get", before))
        if isinstance(file, PythonFile):
            if (string := _string_at(file, found.start("value"))) is None:
                continue
            optional = optional or _asks_first(string)
        else:
            optional = optional or conditional_at(code, found.start())
        entries = []
        for entry in _ENTRY.finditer(code, *found.span("value")):
            spot, sass = file.spot(*entry.span()), (entry[1] + entry[2],)
            entries.append(ArchFlag(spot, sass, sass if entry[3] else (), "entry", optional))
        if optional:
            choices += entries
        elif entries:
            yield tuple(entries)
    if choices:
        yield tuple(choices)
