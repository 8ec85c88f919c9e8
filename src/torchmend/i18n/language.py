"""Chooses the language, and loads its catalogue."""

import gettext
import locale
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from torchmend.model.text import translate

LANGUAGES = ("en", "zh")
Say = Callable[[str], str]


def default_language() -> str:
    names = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    name = next(filter(None, names), None)
    if name is None and os.name == "nt":
        name = locale.getlocale()[0]
    if name not in (None, "C", "POSIX"):
        name = os.environ.get("LANGUAGE") or name
    return "zh" if (name or "").lower().startswith(("zh", "chinese")) else "en"


@cache
def lookup(language: str) -> Say:
    """From an English template to its translation."""
    if language == "en":
        return str
    with Path(__file__).with_name(f"{language}.mo").open("rb") as file:
        return gettext.GNUTranslations(file).gettext


def speaker(language: str) -> Say:
    """From a `Text` to the sentence in this language."""
    return lambda text: translate(text, lookup(language))
