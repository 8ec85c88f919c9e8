"""Lets a rule that crashes cost only itself."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from torchmend.model.errors import InputError
from torchmend.model.text import Text

T = TypeVar("T")


def _owner(rule: Callable[..., object]) -> str:
    """The cause, or the group of causes, in whose folder the rule lies."""
    return rule.__module__.split(".")[:4][-1].lstrip("_").replace("_", "-")


class Guard:
    """With `strict`, as in the tests, a crash raises. Otherwise it becomes a note."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self.notes: dict[str, Text] = {}

    def call(self, rule: Callable[..., T], *arguments: object, owner: str = "") -> T | None:
        """None if the rule crashed."""
        try:
            return rule(*arguments)
        except InputError:  # the user's input, read on demand
            raise
        except Exception as error:
            if self._strict:
                raise
            owner = owner or _owner(rule)
            self.notes[owner] = Text(
                "the rule for `{cause}` failed and was skipped: {error}", cause=owner, error=repr(error)
            )
            return None

    def each(self, rule: Callable[..., Iterable[T]], *arguments: object, owner: str = "") -> list[T] | None:
        return self.call(lambda: list(rule(*arguments)), owner=owner or _owner(rule))
