"""`loss.data[0]`, from the time when a loss had one dimension."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from torchmend.evidence.repo.mentions import values
from torchmend.evidence.repo.mentions.python import Call, Found, Module, bindings, scope_of
from torchmend.evidence.repo.mentions.reach import Surroundings
from torchmend.evidence.repo.python_source import text_of
from torchmend.model.text import Text

_REDUCED = re.compile(r"\.(?:mean|sum)\(\)$")
_LOSS = re.compile(r"(?i)(?:criterion|_loss|cross_entropy)\w*$")
_TORCH_LOSS = r"\s*(?:torch\.)?nn\.\w+Loss\("
_OTHER_CRITERION = (
    rf"def criterion|criterion\w*\s*=(?!=|{_TORCH_LOSS}|\s*criterion\b)"
    r"""|reduction\s*=(?!\s*['"](?:mean|sum))|reduce\s*=(?!\s*True)"""
)


def _called(value: Node) -> str:
    return text_of(value.children[0]) if value.type == "call" and "reduc" not in text_of(value) else ""


def _is_reduced(file: Module, node: Node, depth: int = 4) -> bool:
    """A third argument by position can turn a loss's reduction off."""
    value = values.certain_value(file, node)
    if value.type == "binary_operator" and depth:
        return all(_is_reduced(file, side, depth - 1) for side in (value.children[0], value.children[-1]))
    if value.type != "call":
        return value.type in ("integer", "float")
    call = Call(value)
    if _LOSS.search(_called(value)) and file.callee(call).startswith("torch."):
        return call.plain and len(call.positional) < 3
    return values.method(value) in ("mean", "sum") and not call.items


def _is_one_number(file: Module, loss: Node, around: Surroundings) -> bool:
    """`backward()` without a gradient proves it too, as that fails for anything else."""
    if file.once(bindings, file.source, f"{text_of(loss)}.data"):
        return False
    if _is_reduced(file, loss):
        return True
    called = _called(values.certain_value(file, loss))
    is_criterion = re.search(r"\bcriterion\w*$", called) and around.mentions(
        rf"criterion\w*\s*={_TORCH_LOSS}"
    )
    if is_criterion and not around.mentions(_OTHER_CRITERION):
        return True
    bound = values.last_binding(file, loss)
    return bound is not None and any(
        values.last_binding(file, one) == bound
        for one in file.once(_sent_backward, file).get((text_of(loss), scope_of(loss)), ())[:20]
    )


def _sent_backward(file: Module) -> dict[tuple[str, Node], list[Node]]:
    found: dict[tuple[str, Node], list[Node]] = {}
    for call in file.calls("backward"):
        if call.plain and not call.argument(0, "gradient"):
            found.setdefault((text_of(call.receiver), scope_of(call.node)), []).append(call.receiver)
    return found


def first_element(file: Module, around: Surroundings) -> Iterator[Found]:
    """`.data[0]` still works on a vector, so it counts only for a loss."""
    for dot in file.source.code_matching(re.compile(rb"\.data\[0\]")):
        element = dot.parent and dot.parent.parent
        if not dot.parent or not element or element.type != "subscript" or not (outer := element.parent):
            continue
        owner, is_first = dot.parent.children[0], outer.children[0] == element
        value = file.value_of(owner)
        sure = bool(_REDUCED.search(text_of(value)) or _LOSS.search(_called(value)))
        if (is_first and "assignment" in outer.type) or not (
            sure or re.search(r"(?i)loss\w*$", text_of(owner))
        ):
            continue
        is_exact = _is_one_number(file, owner, around)
        risk = "" if is_exact else Text("`.item()` fails if the loss has several elements")
        is_used_as_tensor = is_first and outer.type in ("attribute", "subscript")
        mend = None if is_used_as_tensor else file.replacing(element, f"{text_of(owner)}.item()", risk=risk)
        yield Found(element, mend, sure or is_exact)
