"""Tells from a log which interpreter ran and in which shell, so that commands can be pasted as they are."""

import re
from collections.abc import Iterable, Sequence

from torchmend.evidence.logs.claims import find
from torchmend.evidence.logs.page import Page
from torchmend.model.log import Traceback
from torchmend.model.remedies import Terminal
from torchmend.model.shell import Shell

_NOTEBOOK = r"<ipython-input-|^(?:Cell|Input) In|/ipykernel_\d+/"
_WINDOWS = r"(?i)([a-z]:\\[^<>|?*\"%$`!]{1,200}?)\\lib\\site-packages\\"
_POSIX = r"(~?/[^<>*]{1,200}?)/lib(?:64)?/python[\d.]+t?/site-packages/"
# Folders that hold `python.exe` itself. A virtual environment has it in `Scripts`.
_WHOLE = r"(?i)\\(?:envs\\[^\\]+|\w*(?:conda|forge)\d?|installer_files\\env|python\w*|py\d+|runtime)$"
_VIRTUAL = r"(?i)\\[^\\]*env[^\\]*$"
# The system's Python, a user's own packages, an installer's build environment, or a path that was cut.
_NO_ENVIRONMENT = r"(?i)^/usr(?:/local)?$|/\.local$|pip-build-env|builds-v\d|\.\.\.|…"


def shell_of(page: Page) -> Shell:
    if any(find(page, "ps ", r"^(?:\([\w.-]+\) )?ps [a-z]:\\")):
        return "powershell"
    return "notebook" if "/dist-packages/" in page.lower and "/content/" in page.lower else ""


def _interpreter(path: str) -> str | None:
    if found := re.match(_WINDOWS, re.sub(r"[\\/]+", r"\\", path)):
        home = found[1]
        if re.search(_NO_ENVIRONMENT, home):
            return None
        if re.search(_WHOLE, home):
            return rf"{home}\python.exe"
        return rf"{home}\Scripts\python.exe" if re.search(_VIRTUAL, home) else None
    found = re.match(_POSIX, path)
    return f"{found[1]}/bin/python" if found and not re.search(_NO_ENVIRONMENT, found[1]) else None


def _paths(tracebacks: Sequence[Traceback]) -> Iterable[str]:
    return (frame.path for one in tracebacks for frame in reversed(one.frames))


def terminal_of(tracebacks: Sequence[Traceback], shell: Shell) -> Terminal:
    paths = list(dict.fromkeys(_paths(tracebacks)))
    if shell == "notebook" or any(re.search(_NOTEBOOK, path) for path in paths):
        return Terminal(shell="notebook")
    found = {python for path in paths if "site-packages" in path and (python := _interpreter(path))}
    if not found:  # ComfyUI's portable build keeps its Python beside the program.
        homes = (
            re.match(r"(?i)([a-z]:\\.*ComfyUI_windows_portable[^\\]*)\\ComfyUI\\", path) for path in paths
        )
        beside = (_interpreter(rf"{home[1]}\python_embeded\lib\site-packages\x") for home in homes if home)
        found = set(filter(None, beside))
    return Terminal(python=found.pop() if len(found) == 1 else "python", shell=shell)
