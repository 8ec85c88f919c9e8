"""Keeps what is recorded of a process private: files for their owner alone, and no secrets in them.

The rules for secrets are torchmend's own, which it names by their path. Without it nothing is hidden.
"""

import contextlib
import importlib.util
import os
import sys
from typing import Any, Mapping, Sequence, Set

RULES, PIPE = "TORCHMEND_SECRET_RULES", "TORCHMEND_SECRET_PIPE"


class _State:
    rules: Any = None
    pipe = ""
    told: Set[str] = set()  # noqa: RUF012


def opener(path: str, flags: int) -> int:
    """Opens a file for its owner alone. The job's umask is left as it is, and may deny even the owner."""
    fd = os.open(path, flags, 0o600)
    with contextlib.suppress(OSError, AttributeError):  # Windows, and some file systems, have no modes
        os.fchmod(fd, 0o600)
    return fd


def hide(data: Any) -> Any:
    """A string, or all the strings in a list or a dict, without their secrets."""
    return _State.rules.hide_in(data) if _State.rules else data


def _tell(values: Sequence[str]) -> None:
    """Hides these values from now on, both here and in torchmend's copy of the output."""
    new = [value for value in values if value not in _State.told]
    _State.told.update(new)
    _State.rules.remember(new)
    if new and _State.pipe:
        with open(os.open(_State.pipe, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
            for value in new:
                pipe.write(value.encode(errors="surrogateescape")[:4000] + b"\0")  # short enough to be atomic


def learn(environment: Mapping[str, str], words: Sequence[str] = (), text: str = "") -> None:
    """Notes the secrets in these, so that they are also hidden where they stand alone."""
    if _State.rules:
        with contextlib.suppress(Exception):  # on another node there is no pipe
            seen: Any = {}
            _State.rules.find(text, seen)
            _tell([*_State.rules.values_in(environment, words), *seen])


def _watch_environment() -> None:
    """A program often reads its keys from a `.env` file into the environment."""
    kind: Any = type(os.environ)
    store = kind.__setitem__

    def watched_store(self: Any, name: Any, value: Any) -> None:
        store(self, name, value)
        if isinstance(name, str):
            learn({name: value})

    kind.__setitem__ = watched_store


def install() -> None:
    path = os.environ.get(RULES)
    spec: Any = importlib.util.spec_from_file_location("_torchmend_secrets", path) if path else None
    if spec is not None:
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        _State.rules, _State.pipe = module, os.environ.get(PIPE, "")
        learn(os.environ, getattr(sys, "argv", ()))
        _watch_environment()
