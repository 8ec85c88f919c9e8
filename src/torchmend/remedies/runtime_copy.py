"""Copies `torchmend_runtime` into a project or an environment."""

import hashlib
import os
import re
from pathlib import Path

from torchmend.model.edits import Edit
from torchmend.model.errors import InputError
from torchmend.model.text import Text
from torchmend.remedies.edits import apply_edits, current_bytes

PACKAGE = "torchmend_runtime"
# What an earlier copy wrote. Only a file that still matches its line here may be replaced or removed.
_RECORD = "COPIED.sha256"
_RECORD_LINE = re.compile(rb"(?m)^([0-9a-f]{64})  ([\w./-]+)\r?$")


def runtime_folder() -> Path:
    """Where the package is installed. A search of the import path might find a project's older copy."""
    folder = Path(__file__).parents[2] / PACKAGE
    if not (folder / "__init__.py").is_file():
        raise InputError(Text("`torchmend_runtime` is missing from this installation; reinstall torchmend"))
    return folder


def _digest(content: bytes) -> str:
    # Git on Windows may have changed the line ends of a committed copy.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def copy_runtime(into: Path) -> list[Edit]:
    """Brings `into/torchmend_runtime` up to the current version. Returns the edits that this took.

    Files that the user added stay. If one that they wrote or changed is in the way, nothing is changed.
    """
    source = runtime_folder()
    if os.path.lexists(into) and not os.path.isdir(into):  # noqa: PTH112 (Path.is_dir raises on some errors)
        raise InputError(Text("`{path}` is not a folder", path=into))
    if any(Path(os.path.realpath(one)).is_relative_to(source.resolve()) for one in (into, into / PACKAGE)):
        raise InputError(Text("`{path}` holds torchmend's own runtime; name another folder", path=into))
    shipped = {
        path.relative_to(source).as_posix(): path.read_bytes()
        for path in sorted([*source.rglob("*.py"), source / "py.typed"])
    }
    record = current_bytes(into, f"{PACKAGE}/{_RECORD}")
    recorded = {name.decode(): digest.decode() for digest, name in _RECORD_LINE.findall(record or b"")}
    edits = []
    for name in sorted({*shipped, *recorded}):
        path, new = f"{PACKAGE}/{name}", shipped.get(name)
        old = current_bytes(into, path)
        if old is not None and new is not None and _digest(old) == _digest(new):
            continue
        if old is None or _digest(old) == recorded.get(name):
            edits.append(Edit(path, old, new))
        elif new is not None:
            raise InputError(
                Text(
                    "`{path}` is not as torchmend wrote it, and would be lost; move it away and try again",
                    path=into / path,
                )
            )
    listing = "".join(f"{_digest(content)}  {name}\n" for name, content in shipped.items()).encode()
    if _digest(record or b"") != _digest(listing):
        edits.append(Edit(f"{PACKAGE}/{_RECORD}", record, listing))
    return apply_edits(into, edits)
