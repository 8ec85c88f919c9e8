"""The history of Python's own library, from real interpreters."""

import json
import subprocess
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from packaging.version import Version

from history.ledger import Ledger
from torchmend.knowledge.history.releases import Release
from torchmend.knowledge.history.store import Store

_PROBE = Path(__file__).with_name("standard_probe.py")
# From 3.8 on, a series comes out each October.
_EARLY = {6: date(2016, 12, 1), 7: date(2018, 6, 1)}


def mine(interpreters: Sequence[str], shipped: Store | None) -> tuple[bytes, list[str]]:
    """The file, and the top-level modules of every release. Give the oldest interpreter first."""
    ledger = Ledger(shipped)
    for interpreter in interpreters:
        known = {
            scope: [name for name in facts if name.isidentifier()] for scope, facts in ledger.scopes().items()
        }
        ran = subprocess.run(
            [interpreter, "-I", "-S", "-B", _PROBE], input=json.dumps(known), capture_output=True, text=True
        )
        if ran.returncode:
            raise ValueError(f"{interpreter} could not list its library: {ran.stderr[-400:]}")
        found = json.loads(ran.stdout)
        if found["series"] not in ledger.read:
            ledger.add(found["series"], found["scopes"].items())
    minors = sorted(Version(series).minor for series in ledger.read)
    releases = [
        Release(f"3.{minor}", _EARLY.get(minor, date(2011 + minor, 10, 1)), "", (), ()) for minor in minors
    ]
    return ledger.packed(ledger.read, releases), sorted(filter(str.isidentifier, ledger.scopes()))
