"""Successors that differ from the removed name for some arguments.

Each function takes one use of the name, and gives what must change with it, or the risk.
"""

import re
from collections.abc import Callable, Iterable

from tree_sitter import Node

from torchmend.evidence.repo.mentions import values
from torchmend.evidence.repo.mentions.python import Module, call_of
from torchmend.evidence.repo.python_source import text_of
from torchmend.model.source import Mend
from torchmend.model.text import Text

_NOTHING = Mend(())
_SMOOTHS = Mend((), risk=Text("a tensor is now smoothed as it is made smaller"))
_SIZED = ("list", "tuple", "string", "dictionary", "set", "list_comprehension")


def _alen(file: Module, use: Node, dotted: str) -> Mend:
    call = call_of(use)
    if call and call.positional and values.certain_value(file, call.positional[0]).type in _SIZED:
        return _NOTHING
    return Mend((), risk=Text("`len` fails on a single number, for which `alen` gave 1"))


def _accumulate(file: Module, use: Node, dotted: str) -> Mend:
    call = call_of(use)
    function = call and call.keywords.get("fn")
    return file.replacing(function.children[0], "func") if function else _NOTHING


def _scale(file: Module, use: Node, dotted: str) -> Mend:
    """`antialias=None` is the old default: Pillow's images are smoothed, and tensors are not."""
    if not (call := call_of(use)):
        return _SMOOTHS
    steps = call.node.parent
    later = (
        [one for one in steps.named_children if one.start_byte > use.start_byte]
        if steps and steps.type == "list"
        else []
    )
    conversions = re.findall(r"\bTo(Tensor|PILImage)\(", " ".join(map(text_of, later)))
    if conversions[:1] == ["Tensor"] or call.argument(3, "antialias"):
        return _NOTHING
    return file.appending(call, "antialias=None") or _SMOOTHS


def _functional_tensor(file: Module, use: Node, dotted: str) -> Mend:
    return _SMOOTHS if dotted.endswith(".resize") or text_of(use.parent).endswith(".resize") else _NOTHING


_CAVEATS: dict[str, Callable[[Module, Node, str], Mend]] = {
    "numpy.alen": _alen,
    "torch._utils._accumulate": _accumulate,
    "torchvision.transforms.Scale": _scale,
    "torchvision.transforms.functional_tensor": _functional_tensor,
}


def heeded(file: Module, mend: Mend, removed: str, dotted: str, uses: Iterable[Node]) -> Mend:
    """`dotted` is the `removed` name as it was reached, or something inside it."""
    for use in uses if removed in _CAVEATS else ():
        more = _CAVEATS[removed](file, use, dotted)
        mend = Mend(mend.splices + more.splices, mend.needs, mend.risk or more.risk)
    return mend
