"""torchmend finds out why a PyTorch run failed on a GPU, and says how to mend it."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from torchmend._version import __version__

if TYPE_CHECKING:
    from torchmend.commands.check import check, snapshot
    from torchmend.commands.explain import explain, explain_files
    from torchmend.commands.fix import fix, undo
    from torchmend.commands.labels import labels
    from torchmend.commands.mend import mend
    from torchmend.commands.plan import plan
    from torchmend.commands.rehearse import rehearse
    from torchmend.model.errors import InputError
    from torchmend.model.findings import Finding, Report

__all__ = [
    "Finding",
    "InputError",
    "Report",
    "__version__",
    "check",
    "explain",
    "explain_files",
    "fix",
    "labels",
    "mend",
    "plan",
    "rehearse",
    "snapshot",
    "undo",
]

# Each name is imported on first use, so that a command pays only for what it needs.
_HOMES = {
    "check": "commands.check",
    "snapshot": "commands.check",
    "explain": "commands.explain",
    "explain_files": "commands.explain",
    "labels": "commands.labels",
    "fix": "commands.fix",
    "undo": "commands.fix",
    "mend": "commands.mend",
    "plan": "commands.plan",
    "rehearse": "commands.rehearse",
    "InputError": "model.errors",
    "Finding": "model.findings",
    "Report": "model.findings",
}


def load_ipython_extension(shell: object) -> None:
    """`%load_ext torchmend` calls this."""
    import_module(f"{__name__}.ipython").load(shell)


def unload_ipython_extension(shell: object) -> None:
    import_module(f"{__name__}.ipython").unload(shell)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
