"""Adds a torch wheel to the build table, or corrects its row, from what the wheel really holds.

    python scripts/refresh_builds.py torch-2.16.0-cp312-cp312-manylinux_2_28_x86_64.whl --torchvision 0.29.2

Prints the change as a diff; `--write` saves it. Nothing in the wheel is run.
"""

from __future__ import annotations

import argparse
import csv
import difflib
import io
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from torchmend.evidence.machine.packages import constants
from torchmend.evidence.machine.torch_install import own_targets
from torchmend.knowledge import table
from torchmend.knowledge.cuda import toolkits
from torchmend.knowledge.cuda.builds import PYTORCH_WHEELS
from torchmend.model.errors import InputError
from torchmend.model.machine import Damage
from torchmend.model.versions import major_minor, numbers

TABLE = Path(table.__file__).with_name("tables") / "builds.csv"
_NEEDED = re.compile(
    r"torch/(?:version\.py|lib/(?:lib)?(?:torch(?:_cuda(?:_cu)?|_python)?|caffe2_gpu)\.(?:so|dll))"
)
_KEY = ("torch", "variant", "package", "platform")

Row = dict[str, str]


def _from_name(wheel: Path) -> tuple[Row, bool]:
    """What the file name says, and whether it has a `+cu...` tag."""
    try:
        name, version, _, tags = parse_wheel_filename(wheel.name.replace("%2B", "+"))
    except InvalidWheelFilename as error:
        raise InputError(f"{wheel.name} is not named like a wheel") from error
    tag = min(tags, key=str)
    machine = re.search(r"linux.*_(x86_64|aarch64)$|^win_amd64$", tag.platform)
    python = re.fullmatch(r"cp(\d)(\d+)", tag.interpreter)
    if name != "torch" or version.is_prerelease or not machine or not python:
        raise InputError(f"{wheel.name} is not a release of torch for CPython on Linux or Windows")
    row = {
        "torch": version.base_version,
        "package": "wheel",
        "platform": f"linux-{machine[1]}" if machine[1] else "windows-x86_64",
        "python": f"{python[1]}.{python[2]}" + ("t" if tag.abi.endswith("t") else ""),
    }
    return row, version.local is not None


def _from_contents(wheel: Path) -> tuple[str, tuple[str, ...]]:
    """The CUDA version, and the targets of torch's own kernels."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(scratch, [name for name in archive.namelist() if _NEEDED.fullmatch(name)])
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"cannot unpack {wheel}: {error}") from error
        folder, damaged = Path(scratch, "torch"), list[Damage]()
        cuda = constants(folder / "version.py").get("cuda", "")
        if not numbers(cuda):
            raise InputError(f"{wheel.name} is not a CUDA build")
        found = own_targets(folder, damaged)
    if found is None:
        problem = (
            f"{Path(damaged[0].path).name} is {damaged[0].problem}"
            if damaged
            else "no library shows which kernels are torch's own"
        )
        raise InputError(f"cannot list the architectures of {wheel.name}: {problem}")
    return major_minor(cuda), found[0]


def measure(wheel: Path) -> Row:
    row, tagged = _from_name(wheel)
    cuda, targets = _from_contents(wheel)
    if toolkits.toolkit(cuda) is None:
        raise InputError(f"CUDA {cuda} is not in toolkits.csv; add it first, or no plan could use this build")
    return row | {
        "variant": "cu" + cuda.replace(".", ""),
        "sass": " ".join(name.removeprefix("sm_") for name in targets if name.startswith("sm_")),
        "maybe_sass": "",
        "ptx": " ".join(name.removeprefix("compute_") for name in targets if name.startswith("compute_")),
        "pypi_default": "no" if tagged else "yes",
        "certainty": "measured",
        "source": "wheel-scan",
    }


def _new_row(rows: list[Row], measured: Row) -> Row:
    """Companions are the same for every build of a release, so a sibling row lends them."""
    sibling = next((row for row in rows if row["torch"] == measured["torch"]), {})
    return measured | {
        "torchvision": sibling.get("torchvision", ""),
        "torchaudio": sibling.get("torchaudio", ""),
        "advised": "yes",
        "install_by": "index",
        "install_from": f"{PYTORCH_WHEELS}/{measured['variant']}",
        "install_spec": f"torch=={measured['torch']}+{measured['variant']}",
        "listing_certainty": "measured",
        "listing_source": "wheel-files",
    }


def merge(rows: list[Row], measured: Row, pythons: Sequence[str], companions: Row) -> None:
    row = next((row for row in rows if all(row[key] == measured[key] for key in _KEY)), None)
    if row is None:
        row = _new_row(rows, measured)
        earlier = [at for at, old in enumerate(rows) if numbers(old["torch"]) <= numbers(row["torch"])]
        rows.insert(earlier[-1] + 1 if earlier else 0, row)
    listed = {*row["python"].split(), measured["python"], *pythons}
    # An old wheel has no tag in its name wherever it came from, so a listed row keeps its word on PyPI.
    kept = (
        {"pypi_default": row["pypi_default"]}
        if numbers(row["torch"]) < (1, 11) or measured["pypi_default"] == "no"
        else {}
    )
    if (row["sass"], row["ptx"], row["certainty"]) == (measured["sass"], measured["ptx"], "measured"):
        kept["source"] = row["source"]
    row |= (
        measured
        | kept
        | companions
        | {"python": " ".join(sorted(listed, key=lambda one: (numbers(one), one)))}
    )
    if not row["torchvision"]:
        raise InputError(f"torch {row['torch']} is new to the table; name its companion with --torchvision")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "wheels", nargs="+", type=Path, help="wheels under their own names; untagged means from PyPI"
    )
    parser.add_argument(
        "--python", action="append", default=[], metavar="X.Y", help="a further Python that has this build"
    )
    parser.add_argument("--torchvision", metavar="X.Y.Z", help="the release that pairs with it")
    parser.add_argument("--torchaudio", metavar="X.Y.Z", help="likewise")
    parser.add_argument("--table", type=Path, default=TABLE, help="default: the package's own")
    parser.add_argument("--write", action="store_true", help="save the change")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    companions = {
        name: getattr(options, name) for name in ("torchvision", "torchaudio") if getattr(options, name)
    }
    for given, pattern in ((options.python, r"3\.\d+t?"), (companions.values(), r"\d+\.\d+\.\d+")):
        for version in given:
            if not re.fullmatch(pattern, version, re.ASCII):
                parser.error(f"{version!r} is not a version of the form that its option takes")
    try:
        before = options.table.read_text(encoding="utf-8")
        reader = csv.DictReader(io.StringIO(before))
        rows = list(reader)
        if not set(_KEY) <= set(reader.fieldnames or ()):
            raise InputError(f"{options.table} is not a build table")
        for wheel in options.wheels:
            merge(rows, measure(wheel), options.python, companions)
        after = io.StringIO()
        writer = csv.DictWriter(after, reader.fieldnames or (), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        if options.write:
            options.table.write_bytes(after.getvalue().encode())
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    name = options.table.name
    diff = difflib.unified_diff(
        before.splitlines(), after.getvalue().splitlines(), name, name, n=0, lineterm=""
    )
    print("\n".join(diff) or "the table already agrees")
    return 0


if __name__ == "__main__":
    sys.exit(main())
