"""Which module holds which parameter, and what they are called."""

from typing import Any, Dict, Iterable, List, Optional, Tuple

from .. import alive

_WRAPPERS = ("module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_forward_module")
_NAMED = 3


def _own(module: Any, kind: str) -> List[Tuple[str, Any]]:
    """A module that is half built or half unpickled has no such table."""
    table = vars(module).get(kind)
    return [(name, one) for name, one in table.items() if one is not None] if table is not None else []


def children(module: Any) -> List[Any]:
    return [child for _, child in _own(module, "_modules")]


def parameters(module: Any) -> List[Any]:
    """Those of its children too. A subclass's own `parameters` may leave some out, or gather shards."""
    found, seen = [module], {id(module)}
    for one in found:
        found += [child for child in children(one) if id(child) not in seen]
        seen.update(map(id, children(one)))
    return list({id(one): one for each in found for _, one in _own(each, "_parameters")}.values())


class Models:
    """The process's modules at this moment. It holds them, so it must not be kept."""

    def __init__(self) -> None:
        self._holders: Dict[int, Tuple[Any, str]] = {}
        for module in list(alive.modules.values()):
            for name, one in (*_own(module, "_modules"), *_own(module, "_parameters")):
                self._holders[id(one)] = module, name

    def holder(self, part: Any) -> Optional[Any]:
        """The module that has this parameter or module as its own."""
        return self._holders.get(id(part), (None, ""))[0]

    def ancestors(self, part: Any) -> List[Any]:
        """The nearest comes first."""
        found: List[Any] = []
        holder = self.holder(part)
        while holder is not None and not any(holder is one for one in found):
            found.append(holder)
            holder = self.holder(holder)
        return found

    def root(self, part: Any) -> Any:
        return (part, *self.ancestors(part))[-1]

    def name(self, part: Any) -> str:
        """As `Net.head.weight`."""
        chain = [part, *self.ancestors(part)]
        while len(chain) > 1 and self._holders[id(chain[-2])][1] in _WRAPPERS:
            chain.pop()
        steps = [self._holders[id(one)][1] for one in reversed(chain[:-1])]
        top = type(chain[-1]).__name__
        if len(chain) == 1 and hasattr(type(part), "shape"):
            return f"{top}{list(part.shape)}"
        is_loose = len(chain) == 2 and hasattr(type(part), "shape") and not children(chain[1])
        shape = str(list(part.shape)) if is_loose else ""  # which tells one lone layer from another
        return ".".join([top, *(step for step in steps if step not in _WRAPPERS)]) + shape

    def listed(self, parts: Iterable[Any]) -> Dict[str, Any]:
        """The values by which an event names some parts."""
        every = list(parts)
        return {"names": [self.name(one) for one in every[:_NAMED]], "count": len(every)}
