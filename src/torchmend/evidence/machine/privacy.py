"""Keeps this machine's owner out of what is meant to be shared."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from torchmend.model import secrets

# These name nobody, and are also ordinary parts of paths.
_COMMON = frozenset(
    {"root", "user", "admin", "ubuntu", "localhost", "torch", "python", "cuda", "nvidia", "conda"}
)


def _home() -> str:
    return os.path.expanduser("~").rstrip("/\\")  # noqa: PTH111 - never raises


def _telling(*names: str) -> list[str]:
    return sorted({name for name in names if len(name) > 1 and name.lower() not in _COMMON})


def _accounts() -> list[str]:
    return _telling(
        *(os.environ.get(name, "") for name in ("USER", "LOGNAME", "USERNAME")), Path(_home()).name
    )


def _hosts() -> list[str]:
    return _telling(os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", ""))


def private_names() -> tuple[str, ...]:
    return (*_accounts(), *_hosts())


def _any_spelling(name: str) -> str:
    """Windows ignores case and takes either slash, and a `repr` doubles its backslashes."""
    if sys.platform != "win32":
        return re.escape(name)
    return "(?i:{})".format(r"[/\\]+".join(map(re.escape, re.split(r"[/\\]", name))))


def anonymiser() -> Callable[[str], str]:
    """Replaces secrets, the home folder, and the names of the account and the host."""
    secrets.remember(secrets.values_in(os.environ))
    homes = sorted({_home(), os.path.realpath(_home())} if len(_home()) > 1 else (), key=len, reverse=True)
    rules = [
        *((rf"(?<![\w.-]){_any_spelling(home)}(?![\w.-])", "~") for home in homes),
        *((rf"(?<=[/\\_-]){_any_spelling(name)}(?=[/\\_-]|$)", "USER") for name in _accounts()),
        *((rf"(?<![\w-]){_any_spelling(name)}(?![\w-])", "HOST") for name in _hosts()),
        (r"(?<=://)[^/\s@]+@", ""),  # a password in an address
    ]

    def anonymise(text: str) -> str:
        text = secrets.hide(text)
        if re.search(r"[/\\\n]", text):  # never a version or the name of a GPU
            for pattern, replacement in rules:
                text = re.sub(pattern, replacement, text)
        return text

    return anonymise
