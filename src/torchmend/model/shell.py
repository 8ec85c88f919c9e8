"""Commands for the user to paste. A word stays one word, whatever it holds."""

import re
import shlex
import sys
from typing import Literal

from torchmend.model.text import printable

Shell = Literal["", "cmd", "powershell", "notebook"]  # Without a name it is sh, or either one on Windows.

_BARE = re.compile(r"[\w@+=:,./-]+", re.ASCII)
_BARE_ON_WINDOWS = re.compile(r"(?!-[a-zA-Z].*[.:])[\w+=:./\\-]+", re.ASCII)  # PowerShell splits `-a.b`
_LIVE_IN_DOUBLE_QUOTES = re.compile(r'["$`%\\]|!(?!=)')  # no shell expands `!=`
_LIVE_IN_POWERSHELL = re.compile('["$`“”„]')
_LIVE_IN_CMD = re.compile('"|%.*%')


class _Local:
    shell: Shell = ""


def started_from(shell: Shell) -> None:
    """Names the shell on Windows that torchmend was typed in, and that its commands will be pasted into."""
    _Local.shell = shell


def local_shell() -> Shell:
    return _Local.shell


def powershell_string(text: str) -> str:
    return "'{}'".format(re.sub("['‘’‚‛]", r"\g<0>\g<0>", printable(text)))


def _for_windows_program(word: str) -> str:
    """A program splits its own command line, where backslashes count only before a double quote."""
    escaped = re.sub(r'(\\*)"', r'\1\1\\"', word)
    return '"' + re.sub(r"\\+$", r"\g<0>\g<0>", escaped) + '"'


def _on_windows(word: str, shell: Shell) -> str:
    if _BARE_ON_WINDOWS.fullmatch(word):
        return word
    if shell == "cmd" and _LIVE_IN_CMD.search(word):
        return re.sub(r'["%^&|<>()]', r"^\g<0>", _for_windows_program(word))
    if shell != "cmd" and _LIVE_IN_POWERSHELL.search(word):
        return powershell_string(word)
    return _for_windows_program(word)


def quote(word: str, system: str | None = None, shell: Shell = "") -> str:
    """`word` as a shell reads it back.

    Double quotes come first because sh, cmd and PowerShell all take them, and a log seldom says which
    its author uses. Where they would not hold, Windows gets PowerShell's single quotes, or cmd's carets.
    """
    word = printable(word)
    if system == "windows":
        return _on_windows(word, shell)
    if _BARE.fullmatch(word):
        return word
    return shlex.quote(word) if _LIVE_IN_DOUBLE_QUOTES.search(word) else f'"{word}"'


def called(line: str, shell: Shell) -> str:
    """PowerShell takes a quoted program for a string, unless it is told to call it."""
    return f"& {line}" if shell == "powershell" and line.startswith(('"', "'")) else line


def command(*words: str, system: str | None = None, shell: Shell = "") -> str:
    return called(" ".join(quote(word, system, shell) for word in words), shell)


def local_command(*words: str) -> str:
    """A command for the machine that torchmend runs on."""
    return command(*words, system="windows" if sys.platform == "win32" else None, shell=local_shell())


def operand(path: str) -> str:
    """`path` as a command's argument, which a leading dash would make an option."""
    return f"./{path}" if path.startswith("-") else path
