"""Masks: comparisons give bool since torch 1.2, and `masked_fill` later came to insist on it.

A mask is converted where it is used, never where it is made. Two uint8 masks add up to 2 and two bool ones
to True, so a mask that became bool at its source would silently change every sum that it takes part in.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from torchmend.evidence.repo.mentions import values
from torchmend.evidence.repo.mentions.python import Call, Found, Module, primary, unwrapped
from torchmend.evidence.repo.mentions.reach import Surroundings
from torchmend.evidence.repo.python_source import text_of
from torchmend.model.text import Text

_COMPARES = frozenset({"eq", "ne", "gt", "ge", "lt", "le"})
_MAKES_BYTES = re.compile(r"(?:^|\.)(?:byte|ByteTensor)$")
_IS_BYTES = re.compile(r"(?:dtype\s*=\s*)?torch\.(?:uint8|(?:cuda\.)?ByteTensor)")
_CONVERTS = frozenset({"float", "double", "half", "long", "int", "byte", "bool", "type_as", "nonzero", "sum"})
_ONLY_ON_TENSORS = frozenset({"float", "double", "half", "long", "byte", "type_as", "unsqueeze"})
_COMPARISON = re.compile(r"[<>]|[=!]=|\.(?:eq|ne|[gl][te])\(")
_TAKES_MASK = r"masked_(?:fill|scatter|select)_?"
_GIVES_NO_TENSOR = re.compile(
    r"^torch\.(?:cuda\.[a-z]|distributed\.|numel|is_|get_|_)|\.(?:item|numel|size|dim|shape|tolist)\b"
)


def _origin(file: Module, node: Node) -> Node:
    """The expression that gave the mask its dtype, if the last assignment to each name did run."""
    return values.origin(file, node, Module.value_of)


def _is_bytes(file: Module, mask: Node) -> bool:
    origin = _origin(file, mask)
    if origin.type == "binary_operator" and text_of(origin.children[0]) == "1":
        origin = _origin(file, origin.children[-1])
    if origin.type != "call":
        return False
    arguments = origin.children[-1].named_children
    return bool(_MAKES_BYTES.search(text_of(origin.children[0]))) or any(
        _IS_BYTES.fullmatch(text_of(one)) for one in arguments
    )


def _may_be_bytes(file: Module, mask: Node, around: Surroundings) -> bool:
    """It comes from elsewhere, under a name that is given to bytes somewhere."""
    origin = _origin(file, mask)
    source = origin.children[0] if origin.type == "call" else origin
    return (
        source.type in ("identifier", "attribute") and text_of(source).rpartition(".")[2] in around.byte_names
    )


def _mask_of(file: Module, call: Call) -> Node | None:
    """Another function of the same name may take other arguments."""
    if name := file.callee(call):
        return call.argument(1, "mask") if name.startswith("torch.") else None
    is_method = call.function.type == "attribute" and text_of(call.receiver) != "self"
    return call.argument(0, "mask") if is_method else None


def byte_mask(file: Module, around: Surroundings) -> Iterator[Found]:
    for call in file.calls(_TAKES_MASK) if around.byte_names or re.search("[bB]yte|uint8", file.text) else ():
        mask = _mask_of(file, call)
        if mask is not None and ((sure := _is_bytes(file, mask)) or _may_be_bytes(file, mask, around)):
            yield Found(mask, file.replacing(mask, f"{primary(mask)}.bool()"), sure)


def _consumer(file: Module, node: Node) -> tuple[str, bool]:
    """The method that is called on `node` or takes it as its mask, and whether `node` is used as a mask."""
    while node.parent and node.parent.type in ("parenthesized_expression", "keyword_argument"):
        node = node.parent
    outer = node.parent
    if outer is None:
        return "", False
    if (
        outer.type == "argument_list"
        and outer.parent
        and re.fullmatch(_TAKES_MASK, values.method(outer.parent))
    ):
        mask = _mask_of(file, Call(outer.parent))
        return values.method(outer.parent), mask is not None and node in (mask, mask.parent)
    is_index = outer.type == "subscript" and outer.children[0] != node
    return values.method(outer) if outer.type == "attribute" else "", is_index


def _may_subtract_mask(text: str) -> bool:
    """Most files subtract from 1 somewhere, and few need parsing for it."""
    names = set()
    for match in re.finditer(r"1(?:\.0?)?\s*-\s*([\w.]*)([^\n]{0,120})", text):
        if _COMPARISON.search(match[0]):
            return True
        names.add(match[1].removeprefix("self.").partition(".")[0])
    assigned = re.finditer(r" ?= ?([^\n]*)", text) if names else ()
    return any(
        _COMPARISON.search(one[1])
        and re.split(r"\W", text[max(one.start() - 40, 0) : one.start()])[-1] in names
        for one in assigned
    )


def subtracted_mask(file: Module) -> Iterator[Found]:
    """NumPy and Python allow `1 - mask`, so the source must show that this one is a tensor."""
    if not _may_subtract_mask(file.text):
        return
    for one in file.source.code_matching(re.compile(rb"(?<![\w.])1(?:\.0?)?\s*-\s*[\w(]")):
        difference = one.parent
        if not difference or difference.type != "binary_operator" or difference.children[0] != one:
            continue
        mask = difference.children[-1]
        origin = _origin(file, mask)
        method, as_mask = _consumer(file, difference)
        if origin.type == "comparison_operator":
            is_tensor = method in _ONLY_ON_TENSORS or (as_mask and method.startswith("masked_"))
            compared = text_of(file.value_of(origin.children[0]))
            is_tensor |= compared.startswith("torch.") and not _GIVES_NO_TENSOR.search(compared)
        else:
            is_tensor = (
                origin.type == "call" and values.method(origin) in _COMPARES and not file.imports("pandas")
            )
            is_tensor &= values.maker(file, origin).partition(".")[0] in ("", "torch")
        if not is_tensor or not file.imports("torch"):
            continue
        risk = ""
        if values.origin(file, mask) != origin:
            risk = Text("the mask may come from elsewhere, and `~` gives other numbers unless it is bool")
        elif not as_mask and method not in _CONVERTS:
            risk = Text("the result is bool where it was uint8, so a sum of two such masks stops at 1")
        yield Found(difference, file.replacing(difference, f"~{primary(unwrapped(mask))}", risk=risk))
