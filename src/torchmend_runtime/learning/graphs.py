"""Walks autograd's graphs."""

import re
from typing import Any, Dict, Iterable, List, Optional

_LARGEST = 200000  # nodes
_VIEWS = re.compile(
    r"(Unsafe)?View|Reshape|Permute|Transpose|T$|Squeeze|Unsqueeze|Slice|Select|Index$|IndexSelect|MaskedSelect|"
    r"Expand|Clone|Alias|ToCopy|Copy$|AsStrided|Gather$|_DDPSink|BackwardHookFunction"
)
_LAYERS = re.compile(r"mm$|Mm$|Matmul|Conv|Linear|Embedding|Attention|Rnn|Lstm|Compiled|Checkpoint")
_kinds: Dict[type, str] = {}


def kind(node: Any) -> str:
    """The operator that made it, as `LogSoftmax` for `LogSoftmaxBackward0`."""
    if type(node) not in _kinds:
        _kinds[type(node)] = re.sub(r"Backwards?\d*$", "", type(node).__name__)
    return _kinds[type(node)]


def inputs(node: Any) -> List[Any]:
    return [following for following, _ in node.next_functions if following is not None]


def nodes_below(roots: Iterable[Any], past_layers: bool = True) -> List[Any]:
    """Breadth first. Without `past_layers`, only what follows the model's last layers: the loss."""
    found = list(dict.fromkeys(root for root in roots if root is not None))
    seen = set(found)
    for node in found:
        if len(found) > _LARGEST:
            break
        if past_layers or not _LAYERS.search(kind(node)):
            for following, _ in node.next_functions:
                if following is not None and following not in seen:
                    seen.add(following)
                    found.append(following)
    return found


def leaves(nodes: Iterable[Any]) -> List[Any]:
    return [node.variable for node in nodes if kind(node) == "AccumulateGrad"]


def maker(node: Any, output: int = 0) -> Optional[Any]:
    """The node that computed these values, before any views and copies of them."""
    while node is not None and _VIEWS.match(kind(node)):
        edges = node.next_functions
        passes_each = kind(node) in ("_DDPSink", "BackwardHookFunction") and output < len(edges)
        node, output = edges[output] if passes_each else next((one for one in edges if one[0]), (None, 0))
    return node


def source(node: Any) -> Optional[Any]:
    """The maker of its first input."""
    return maker(*node.next_functions[0]) if node.next_functions else None


def in_order(nodes: List[Any]) -> List[Any]:
    """Each of those nodes after its inputs."""
    found, seen = [], set()
    waiting = [(node, False) for node in nodes[::-1]]
    while waiting:
        node, has_inputs = waiting.pop()
        if has_inputs:
            found.append(node)
        elif node not in seen:
            seen.add(node)
            waiting += [(node, True), *((one, False) for one in inputs(node))]
    return found
