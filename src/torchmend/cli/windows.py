"""Tells cmd from PowerShell, which set variables and quote words differently."""

from contextlib import suppress

import psutil

from torchmend.model.shell import Shell

_SHELLS: dict[str, Shell] = {
    "cmd.exe": "cmd",
    "powershell.exe": "powershell",
    "pwsh.exe": "powershell",
    "bash.exe": "",
}


def calling_shell() -> Shell:
    """The nearest one above us. No variable tells, as each shell inherits those of the other."""
    with suppress(psutil.Error, OSError):
        process = psutil.Process().parent()
        while process:
            shell = _SHELLS.get(process.name().lower())
            # `cmd /c` only runs a batch file, such as a shim of pyenv's, for the shell above it.
            if shell is not None and not (shell == "cmd" and "/c" in map(str.lower, process.cmdline())):
                return shell
            process = process.parent()
    return ""
