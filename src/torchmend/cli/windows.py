"""Tells cmd from PowerShell, which set variables and quote words differently."""

from contextlib import suppress
from pathlib import PureWindowsPath

import psutil

from torchmend.model.shell import Shell

_SHELLS: dict[str, Shell] = {"cmd": "cmd", "powershell": "powershell", "pwsh": "powershell", "bash": ""}


def calling_shell() -> Shell:
    """The nearest one above us. No variable tells, as each shell inherits those of the other."""
    with suppress(psutil.Error, OSError):
        process = psutil.Process().parent()
        while process:
            words = [word.lower() for word in process.cmdline()]
            shell = _SHELLS.get(PureWindowsPath(*words[:1]).stem)
            # `cmd /c` only runs a batch file, such as a shim of pyenv's, for the shell above it.
            if shell is not None and not (shell == "cmd" and "/c" in words):
                return shell
            process = process.parent()
    return ""
