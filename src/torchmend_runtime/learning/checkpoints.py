"""A checkpoint of which `strict=False` loads next to nothing."""

import collections
import weakref
from typing import Any, Dict, List, Optional, Sequence, Tuple

import torch

from . import listening, places, window

_LITTLE = 0.1  # of the checkpoint's entries, and of the model's
_loaded: Any = weakref.WeakValueDictionary()  # the modules that took a checkpoint, by id
# A script may try again with other keys, so these wait for the training to begin.
_failed: List[Tuple[places.Place, Dict[str, Any]]] = []


def is_loaded(module: Any) -> bool:
    """Whether its weights are likely to be pretrained. Hugging Face's models load theirs in other ways."""
    is_torchs = type(module).__module__.startswith("torch.")  # `nn.Embedding` has that method too
    return id(module) in _loaded or (hasattr(type(module), "from_pretrained") and not is_torchs)


def _prefix(longer: Sequence[str], shorter: Sequence[str]) -> Optional[str]:
    """What most of the first keys have in front of the second ones."""
    known = set(shorter)
    counts = collections.Counter(
        key[: at + 1]
        for key in longer
        for at, char in enumerate(key)
        if char == "." and key[at + 1 :] in known
    )
    best = counts.most_common(1)
    return best[0][0] if best and 2 * best[0][1] >= min(len(longer), len(shorter)) else None


def _holds_some(entry: Any, keys: Sequence[str]) -> bool:
    return isinstance(entry, dict) and any(str(key).endswith(keys[0]) for key in entry)


def _after_load(result: Any, module: Any, state_dict: Any, *_: Any, **__: Any) -> None:
    missing, unused = list(result.missing_keys), [str(key) for key in result.unexpected_keys]
    taken = max(len(state_dict) - len(unused), 0)
    if not missing or taken > _LITTLE * min(len(state_dict), taken + len(missing)):
        _loaded[id(module)] = module
        _failed[:] = [one for one in _failed if 2 * taken < min(one[1]["wanted"], one[1]["offered"])]
        return
    place = places.here()
    if unused or place.is_the_users:  # a library may well load an empty part
        values = {"taken": taken, "offered": len(state_dict), "wanted": taken + len(missing)}
        names = {"missing": missing[0], "unused": unused[0] if unused else None}
        prefixes = {"extra": _prefix(unused, missing), "lacking": _prefix(missing, unused)}
        nested = next((key for key in unused if _holds_some(state_dict.get(key), missing)), None)
        _failed.append((place, {**values, **names, **prefixes, "nested": nested}))


def _report(*_: Any) -> None:
    while _failed:
        place, values = _failed.pop(0)
        listening.notice("checkpoint-not-loaded", str(place), place, **values)


def install() -> None:
    listening.hear(torch.nn.Module, "load_state_dict", listening.always, after=_after_load)
    for moment in (window.before_pass, window.every_step, window.summing_up):
        moment.append(_report)
