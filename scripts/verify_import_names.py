"""Checks rows of tables/import_names.csv against real wheels.

    python scripts/verify_import_names.py PyWavelets timm      the newest wheel of each, from the index
    python scripts/verify_import_names.py ~/wheels             each wheel in a folder that has a row

It prints each wheel's summary, so that a reader can see whether it is the well-known project. Nothing is run.
"""

import argparse
import re
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import remote_wheels
from history.index import PYPI

from torchmend.knowledge.import_names import Supplier, normalised, supplier_named
from torchmend.model.errors import InputError


def faults(supplier: Supplier, wheel: zipfile.ZipFile) -> Iterator[str]:
    names = [re.sub(r"^[^/]+\.data/(?:pure|plat)lib/", "", name) for name in wheel.namelist()]
    for module in supplier.imports:
        pattern = re.escape(module.replace(".", "/")) + r"(?:/.*|\.[^/]+)?\.(?:py|so|pyd)"
        if not any(re.fullmatch(pattern, name) for name in names):
            yield f"it does not hold `{module}`"
    required = remote_wheels.metadata(wheel).get_all("Requires-Dist", [])
    if not supplier.needs_torch and any(re.match(r"torch(?![\w.-])(?!.*extra)", one) for one in required):
        yield "it requires torch, and the row does not say so"


def _wheels(given: str, index: str) -> Iterator[tuple[Supplier, zipfile.ZipFile]]:
    if Path(given).is_dir():
        for path in sorted(Path(given).glob("*.whl")):
            name = path.name.partition("-")[0]
            supplier = supplier_named(name)
            if supplier and normalised(supplier.distribution) == normalised(name):
                yield supplier, zipfile.ZipFile(path)
        return
    supplier = supplier_named(given)
    if supplier is None:
        raise InputError(f"{given} is neither a folder nor a distribution in the table")
    if supplier.origin:
        raise InputError(f"{given} does not come from an index, but from {supplier.origin}")
    files = [file for file in remote_wheels.files_of(supplier.distribution, index) if file.tags]
    if not files:
        raise InputError(f"{given} has no wheel; build one with `pip wheel`, and name its folder")
    yield supplier, remote_wheels.opened(files[-1])


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("given", nargs="+", metavar="DISTRIBUTION|FOLDER")
    parser.add_argument("--index", default=PYPI, help="the root of an index's JSON pages")
    options = parser.parse_args(argv)
    verdicts = []
    try:
        for supplier, wheel in (pair for one in options.given for pair in _wheels(one, options.index)):
            with wheel:
                about, found = remote_wheels.metadata(wheel), list(faults(supplier, wheel))
            verdicts.append(not found)
            print(f"{about['Name']} {about['Version']}: {'; '.join(found) or 'ok'} ({about['Summary']})")
    except (InputError, OSError, ValueError, zipfile.BadZipFile) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"{sum(verdicts)} of {len(verdicts)} wheels agree with the table")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
