"""Install commands for pip, uv, conda and mim, wherever they are written down."""

import re
from collections.abc import Iterator

from torchmend.evidence.repo.specs import Entry, Spec, cuda_in, from_conda, from_pip

_COMMAND = re.compile(
    r"\b(?:(pip[\d.]*|mim)\s+(?:-\S+\s+){0,4}install|(uv|poetry)\s+add"
    r"|(conda|mamba|micromamba)\s+(?:install|create)|uv\s+venv)\s+((?:(?!&&|\|\||\s#|[;`]|</).){1,2000})"
)
_WORD = re.compile(r""""([^"]*)"|'([^']*)'|((?:\S*\s*(?:[=<>~!]=|[=<>])\s*(?=\d))?\S+)""")
_TAKES_A_VALUE = frozenset(
    {"-n", "--name", "-p", "--prefix", "-c", "--channel", "-r", "-e", "-t", "--target"}
)
_NO_REQUIREMENT_FOLLOWS = _TAKES_A_VALUE | {
    *("-f", "--find-links", "-i", "--index-url", "--extra-index-url", "--index", "--trusted-host"),
    *("--python", "--file", "--no-binary", "--only-binary", "--proxy"),
}


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Joins lines that end in a backslash or in cmd's caret, and gives each its first line's number."""
    held: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = line.rstrip()
        if line.endswith(("\\", " ^")):
            held.append(line[:-1])
        else:
            yield number - len(held), " ".join([*held, line])
            held = []


def entries_in_commands(number: int, line: str) -> Iterator[Entry]:
    """What each command installs: requirements, addresses, folders, and the files that `-r` names."""
    for command in _COMMAND.finditer(line):
        words = ["".join(parts) for parts in _WORD.findall(command[4])]
        for before, word in zip(["", *words], words, strict=False):
            if before in ("-r", "--requirement"):
                yield Entry(number, f"-r {word}")
            elif before == "-e" or not (before in _NO_REQUIREMENT_FOLLOWS or word.startswith("-")):
                word = word if word.endswith(("/.", "..")) or word == "." else word.rstrip(".,)。")
                yield Entry(number, word.replace("\\", ""), is_conda=bool(command[3]))


def specs_in_commands(line: str) -> Iterator[Spec]:
    for command in _COMMAND.finditer(line):
        parse = from_conda if command[3] else from_pip
        words = ["".join(parts) for parts in _WORD.findall(command[4])]
        for before, word in zip(["", *words], words, strict=False):
            if before == "--python":
                yield from from_conda(f"python={word.removeprefix('python')}")
            elif "/whl/" in word and not word.endswith(".whl"):
                yield from cuda_in(word)
            elif before not in _TAKES_A_VALUE and not word.startswith("-"):
                yield from parse(word.replace("\\", "") if "\\>" in word else word.rstrip(".,)。"))
