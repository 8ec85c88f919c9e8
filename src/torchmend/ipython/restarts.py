"""When a kernel must be restarted: it keeps what it has imported, and CUDA keeps its errors."""

import re
import sys
from importlib import metadata
from pathlib import Path
from types import ModuleType

import psutil

from torchmend.knowledge.import_names import normalised
from torchmend.model.findings import Report
from torchmend.model.remedies import Install, Rebuild, Setting
from torchmend.model.text import Text, some

# The errors after which CUDA's runtime API says that the process must be started again.
_STICKY = re.compile(
    r"device-side assert|illegal memory access|illegal instruction was|misaligned address|launch timed out|"
    r"unspecified launch failure|uncorrectable (?:ECC|NVLink) error|hardware stack error|"
    r"invalid program counter"
)
Stamp = tuple[int, int] | None


def _stamp(path: str) -> Stamp:
    try:
        found = Path(path).stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns


def _has_another_release(name: str) -> bool:
    loaded = vars(sys.modules[name]).get("__version__")
    on_disk = [metadata.version(one) for one in metadata.packages_distributions().get(name, ())]
    if not (isinstance(loaded, str) and on_disk):  # A package's private copy of another has no release.
        return False
    return not any(one.startswith(loaded.split("+")[0]) for one in on_disk)


class Imported:
    """The installed packages that the kernel has imported, and whether an install has replaced them since."""

    def __init__(self) -> None:
        self._stamps: dict[str, Stamp] = {}
        self._told: set[str] = set()
        started = psutil.Process().create_time() * 1e9
        self._changed()
        # A file that is newer than the kernel may have come before its import, so there the release decides.
        newer = (
            name
            for name, stamp in self._stamps.items()
            if stamp is None or Path(sys.modules[name].__file__ or "").stat().st_ctime_ns > started
        )
        self._replaced = set(filter(_has_another_release, newer))

    def _changed(self) -> set[str]:
        found = set()
        for name, module in list(sys.modules.items()):
            path = (
                None
                if "." in name or not issubclass(type(module), ModuleType)
                else vars(module).get("__file__")
            )
            if isinstance(path, str) and "-packages" in path:
                now = _stamp(path)
                found |= {name} if self._stamps.setdefault(name, now) != now else set()
        return found

    def replaced(self, *, again: bool) -> list[str]:
        """Each is named once, and with `again` for as long as it is loaded."""
        self._replaced |= self._changed()
        new, self._told = self._replaced - self._told, set(self._replaced)
        return sorted(self._replaced if again else new)


def reason_to_restart(error: BaseException | None, replaced: list[str], report: Report | None) -> str:
    if error and _STICKY.search(str(error)) and "CUDA" in str(error):
        return Text("CUDA stays unusable after this error, and every later call will repeat it")
    if replaced:
        return Text(
            "`{names}` changed on disk after it was imported, and the kernel still has the old code",
            names=some(replaced),
        )
    first = report.findings[0] if report else None
    remedy = next((step.remedy for step in first.help if step.remedy), None) if first else None
    if isinstance(remedy, Install):
        names = (normalised(re.split(r"[^\w.-]", one)[0]) for one in remedy.packages)
        suppliers = metadata.packages_distributions()
        owners = {
            normalised(one) for name in suppliers.keys() & sys.modules.keys() for one in suppliers[name]
        }
        if loaded := sorted(owners.intersection(names)):
            return Text(
                "do so after the install, since it has imported `{names}` already", names=some(loaded)
            )
    if isinstance(remedy, Rebuild):
        return Text("do so after the build, since it cannot load a compiled module again")
    if isinstance(remedy, Setting) and remedy.variables.keys() != {"PYTHONPATH"}:
        return Text("then set the variable in the first cell, before torch is imported")
    if first and first.cause == "gpu-out-of-memory":
        return Text(
            "it still holds the tensors of the failed cell, so the same code may fail again until then"
        )
    return ""
