"""What the functions of the API have in common: the forms of their arguments, and strictness."""

import os
from collections.abc import Iterable

PathLike = str | os.PathLike[str]


def listed(values: str | Iterable[str]) -> list[str]:
    """A repeatable option's values. A string is one value, and an iterator is read only once."""
    return [values] if isinstance(values, str) else list(values)


def is_strict() -> bool:
    """Whether a rule that crashes raises, as in the tests. Otherwise it is named in a note."""
    return "TORCHMEND_STRICT" in os.environ
