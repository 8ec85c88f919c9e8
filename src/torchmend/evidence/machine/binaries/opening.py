"""Opens a library of either format."""

import contextlib
import mmap
import sys
from pathlib import Path

from torchmend.evidence.machine.binaries.elf import Elf
from torchmend.evidence.machine.binaries.image import Bytes, DamagedError, ForeignError, Image
from torchmend.evidence.machine.binaries.pe import Pe
from torchmend.evidence.machine.files import is_file

_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_LINKER_SCRIPTS = (b"/* GNU ld", b"INPUT", b"GROUP", b"OUTPUT_FORMAT")


def parse_image(data: Bytes) -> Image:
    start = data[:16]
    if start.startswith(b"\x7fELF"):
        return Elf(data)
    if start.startswith(b"MZ"):
        return Pe(data)
    if start.startswith(_MACH_O + _LINKER_SCRIPTS):
        raise ForeignError
    raise DamagedError("corrupt")


def open_image(path: Path | str) -> Image:
    """Raises DamagedError or ForeignError. The file stays mapped for as long as the image lives."""
    try:
        with Path(path).open("rb", buffering=0) as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except ValueError:  # an empty file cannot be mapped
        raise DamagedError("truncated") from None
    except OSError:
        raise DamagedError("unreadable") from None
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            data.madvise(mmap.MADV_RANDOM)  # Otherwise the kernel reads most of the file ahead.
    return parse_image(data)


def sound_image(path: Path | str) -> Image | None:
    """Opens a library, or returns None if the file is not a readable one."""
    try:
        return open_image(path) if is_file(path) else None
    except (DamagedError, ForeignError):
        return None
