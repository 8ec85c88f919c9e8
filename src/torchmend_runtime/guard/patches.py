"""Replaces attributes of torch and of extensions, and puts them back."""

from typing import Any, Callable, List, Tuple

from ..recording import is_recording


def _never() -> bool:
    return False


class Patches:
    """A replacement that someone kept or wrapped outlives `undo`, so each one asks `active` first."""

    def __init__(self, wanted: Callable[[], bool] = lambda: True) -> None:
        self._wanted = wanted
        self._made: List[Tuple[Any, str, Any, Any]] = []

    def active(self) -> bool:
        return not is_recording() and self._wanted()

    def replace(self, owner: Any, name: str, replacement: Any) -> None:
        self._made.append((owner, name, vars(owner).get(name), replacement))
        setattr(owner, name, replacement)

    def undo(self) -> None:
        self._wanted = _never
        while self._made:
            owner, name, original, replacement = self._made.pop()
            if vars(owner).get(name) is not replacement:
                continue
            if original is None:  # it was inherited
                delattr(owner, name)
            else:
                setattr(owner, name, original)
