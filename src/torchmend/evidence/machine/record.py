"""Compares a distribution's Python files with the hashes in its RECORD."""

import binascii
import hashlib
import re

from torchmend.evidence.machine.files import is_file, text_of
from torchmend.evidence.machine.packages import Distribution
from torchmend.model.machine import Record

_ROW = re.compile(r"^(\w[^,\"\n]*\.py),sha256=([\w-]{43})=?,", re.MULTILINE)
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def compare_record(distribution: Distribution) -> Record | None:
    """Returns None if there is no RECORD to trust. conda rewrites files after a wheel's RECORD is made."""
    rows = _ROW.findall(text_of(distribution.info / "RECORD"))
    if not rows or text_of(distribution.info / "INSTALLER").strip() == "conda":
        return None
    site = distribution.info.parent
    edited, missing = [], []
    for name, expected in rows:
        try:
            with open(f"{site}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 - half the time of Path
                digest = hashlib.sha256(file.read()).digest()
        except (OSError, ValueError):
            if not is_file(f"{site}/{name}"):
                missing.append(name)
            continue
        if binascii.b2a_base64(digest).translate(_URL_SAFE)[:43].decode() != expected:
            edited.append(name)
    return Record(len(rows), tuple(edited), tuple(missing))
