"""Finds out whether other packages' modules load in an environment. None of the project's code is run."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from torchmend.model.charset import of_program
from torchmend.model.needs import FailedImport
from torchmend.model.usage import Use

_SECONDS = 600


def _statement(use: Use) -> str:
    name = use.name.removeprefix(use.module).removeprefix(".")
    return f"from {use.module} import {name}" if name else f"import {use.module}"


def _tracebacks(python: str, uses: Sequence[Use], folder: Path) -> list[str]:
    """One for each of the first uses, up to the one that ended the process."""
    package = find_spec("torchmend_runtime")
    program = Path(package.origin or "" if package else "").with_name("loading.py")
    jobs, results = folder / "jobs.json", folder / "results.json"
    places = [[_statement(use), use.spot.location.path, use.spot.location.line or 1] for use in uses]
    jobs.write_text(json.dumps(places), encoding="utf-8")
    results.write_text("", encoding="utf-8")
    try:
        ended = subprocess.run(
            [python, "-I", "-X", "faulthandler", program, jobs, results],
            cwd=folder,
            env=os.environ | {"MPLBACKEND": "Agg", "HF_HUB_OFFLINE": "1", "NO_ALBUMENTATIONS_UPDATE": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        )
        last_words = f"{of_program(ended.stderr)[-4000:]}\nexit status {ended.returncode}"
    except subprocess.TimeoutExpired:
        last_words = f"TimeoutError: the import did not end in {_SECONDS} seconds"
    found = [json.loads(line) for line in results.read_text(encoding="utf-8").splitlines()]
    return found + [last_words] * (len(found) < len(uses))


def failed_imports(python: str, uses: Sequence[Use]) -> Iterator[FailedImport]:
    """Tries each distinct statement once, in order, from an empty folder."""
    first = {_statement(use): use for use in reversed(uses) if re.fullmatch(r"[\w.]+", use.name)}
    waiting = [use for use in uses if first.get(_statement(use)) is use]
    with tempfile.TemporaryDirectory(prefix="torchmend-") as folder:
        while waiting:
            found = _tracebacks(python, waiting, Path(folder))
            for use, traceback in zip(waiting, found, strict=False):
                if traceback:
                    errors = re.findall(r"(?m)^[\w.]+(?:Error|Exception)\b.*", traceback)
                    yield FailedImport(use, (errors or traceback.strip().splitlines())[-1], traceback)
            waiting = waiting[len(found) :]
