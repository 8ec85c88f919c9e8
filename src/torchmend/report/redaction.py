"""Takes home folders, host names and addresses, besides the secrets, out of text for the public."""

import re
from collections.abc import Iterable

from torchmend.i18n.language import Say, lookup
from torchmend.model.secrets import MARK, hide
from torchmend.model.text import translate

_RULES = (
    (r"(?<=://)[^/\s@]+@", "<credentials>@"),
    # An old key of Weights & Biases cannot be told from a commit's hash, but for the words around it.
    (r"(?i)(?<![\w/@.-])(?<!commit )(?<!commit: )(?<!revision )(?<!sha256:)[0-9a-f]{40}\b", MARK),
    (r"\b[\w.+-]{1,64}@[a-z][\w-]*(?:\.[a-z][\w-]*)+", "<email>"),
    (r"(?i)\b[a-z]:[\\/]+(?:users|用户)[\\/]+[^\\/:\"'<>]{1,60}(?=[\\/])", "~"),
    (
        r"(?i)(?:\b[a-z]:)?(?:[\\/]+[\w.-]{1,40}){0,6}?[\\/]+(?:homes?\d*"
        r"|users?(?=[\\/]+(?!local\b)))[\\/]+[^\\/\s:\"'<>]+",
        "~",
    ),
    (r"(?<![\w.+=-])(?!127\.|0\.0\.0\.0)(?:\d{1,3}\.){3}\d{1,3}(?![\w]|\.\d)", "<address>"),
    (
        r"(?i)(?<![\w:])(?:[0-9a-f]{1,4}:){3,7}[0-9a-f]{1,4}\b|\b(?:fe80|f[cd][0-9a-f]{2}"
        r"|2[0-9a-f]{3}):[0-9a-f:]{3,35}",
        "<address>",
    ),
    (
        r"(?i)(?<=://)(?!(?:[\w-]+\.)*(?:pytorch\.org|nvidia\.com|github\.com|huggingface\.co"
        r"|openmmlab\.com|localhost)(?![\w.-]))[a-z][\w.-]+",
        "<host>",
    ),
    (r"(?i)(\bhost(?:name)? ?[:=] ?['\"]?)(?!localhost)[a-z][\w.-]+", r"\1<host>"),
    (
        r"(?i)\b[a-z][\w-]*(?:\.[\w-]+)*\.(?:internal|lan|corp|edu|cluster\.local|edu\.\w\w"
        r"|ac\.\w\w)\b(?![.(\w])",
        "<host>",
    ),
)
# These names identify nobody, and most are ordinary words too.
_COMMON = {"localhost", "127.0.0.1", "0.0.0.0", "none", "true", "false"}
_COMMON |= {"root", "user", "admin", "ubuntu", "runner"}


class Redactor:
    """`names` are the hosts and accounts that the reader saw. A name that it could not tell is left in."""

    def __init__(self, names: Iterable[str]) -> None:
        private = sorted({name.lower() for name in names if len(name) > 1} - _COMMON, key=len, reverse=True)
        self._rules = [(re.compile(pattern), replacement) for pattern, replacement in _RULES]
        if private:
            listed = "|".join(map(re.escape, private))
            self._rules.append(
                (re.compile(rf"(?<![a-z0-9<])(?:{listed})(?![a-z0-9])", re.IGNORECASE), "<private>")
            )

    def __call__(self, text: str) -> str:
        text = hide(text)
        for pattern, replacement in self._rules:
            text = pattern.sub(replacement, text)
        return text


def redacting_speaker(language: str, names: Iterable[str]) -> tuple[Say, Say]:
    """Returns one function that translates and redacts sentences, and one that redacts the user's text."""
    clean = Redactor(names)
    return lambda text: translate(text, lookup(language), clean), clean
