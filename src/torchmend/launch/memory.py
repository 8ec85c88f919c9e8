"""What tells a kill for memory from any other: the kernel's own count, and how low memory ran."""

import contextlib
import re
import shutil
from pathlib import Path

from torchmend.evidence.machine.files import text_of
from torchmend.model.run import Memory


def _number(path: Path, name: str = "") -> int | None:
    """Returns the file's one number, or the one after `name`."""
    match = re.search(rf"^{name}:?\s*(\d+)(?: kB)?$", text_of(path), re.MULTILINE)
    return int(match[1]) << (10 if match[0].endswith("kB") else 0) if match else None


def _control_groups(root: Path) -> list[Path]:
    """Ours and those above it. A container sees its own at the top, under whatever name it was given."""
    listed = text_of(root / "proc/self/cgroup")
    old = re.search(r"^\d+:(?:\w+,)*memory(?:,\w+)*:/(.*)$", listed, re.MULTILINE)
    match = old or re.search(r"^0::/(.*)$", listed, re.MULTILINE)
    top = root / "sys/fs/cgroup" / ("memory" if old else "")
    own = Path(match[1] if match else "")
    return [top / path for path in (own, *own.parents)]


def _least(*values: int | None) -> int | None:
    return min((value for value in values if value is not None), default=None)


def _rise(before: int | None, after: int | None) -> int | None:
    return None if before is None or after is None else max(after - before, 0)


class MemoryWatch:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root, self._groups = root, _control_groups(root)
        self._before = self._kills()
        self._least_free: int | None = None
        self._shm_size: int | None = None
        self._shm_free: int | None = None
        self.sample()

    def _kills(self) -> tuple[int | None, int | None]:
        files = [group / name for group in self._groups for name in ("memory.events", "memory.oom_control")]
        own = next((count for path in files if (count := _number(path, "oom_kill")) is not None), None)
        return own, _number(self._root / "proc/vmstat", "oom_kill")

    def sample(self) -> None:
        self._least_free = _least(self._least_free, _number(self._root / "proc/meminfo", "MemAvailable"))
        with contextlib.suppress(OSError):
            usage = shutil.disk_usage(self._root / "dev/shm")
            if usage.total:  # a tmpfs without a limit reports no blocks
                self._shm_size, self._shm_free = usage.total, _least(self._shm_free, usage.free)

    def seen(self) -> Memory:
        self.sample()
        total = _number(self._root / "proc/meminfo", "MemTotal")
        names = ("memory.max", "memory.limit_in_bytes")
        limit = _least(total, *(_number(group / name) for group in self._groups for name in names))
        own, everywhere = map(_rise, self._before, self._kills())
        least_free = self._least_free if limit == total else None  # the machine's says nothing of a limit
        return Memory(own, everywhere, limit, least_free, self._shm_size, self._shm_free)
