"""Adds to tables/tied_pypi.csv the new releases of the packages that are tied to a torch or a GPU.

    python scripts/refresh_tied.py [PACKAGE ...]

It reads the metadata and the list of files of one wheel for each release and platform. Nothing is run.
"""

import argparse
import csv
import json
import re
import sys
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import remote_wheels
from history.index import PYPI
from packaging.requirements import Requirement
from packaging.version import Version
from remote_wheels import File

from torchmend.knowledge import table
from torchmend.knowledge.cuda import builds
from torchmend.model.versions import cuda_of_tag, numbers

TABLE = Path(table.__file__).with_name("tables") / "tied_pypi.csv"
COLUMNS = [
    "package",
    "distribution",
    "version",
    "platform",
    "python",
    "torch",
    "cuda",
    "archs",
    "install_by",
    "certainty",
    "source",
]
_SPCONV = "102 111 113 114 116 117 118 120 121 124 126"
# Each package's distributions. triton's releases are found through the torch that pins them.
WHEELS = {
    "bitsandbytes": ["bitsandbytes"],
    "cupy": ["cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x"],
    "spconv": [f"spconv-cu{digits}" for digits in _SPCONV.split()],
    "triton": ["torch", "triton-windows"],
    "vllm": ["vllm"],
    "xformers": ["xformers"],
}
SDISTS = [
    "causal-conv1d",
    "deepspeed",
    "flash-attn",
    "mamba-ssm",
    "torch-cluster",
    "torch-scatter",
    "torch-sparse",
    "torch-spline-conv",
]
_PLATFORMS = {
    "linux-x86_64": r"(many)?linux.*_x86_64",
    "linux-aarch64": r"(many)?linux.*_aarch64",
    "windows-x86_64": "win_amd64",
    "": "any",
}
_NO_CUDA = "0"  # An empty cell would mean any.

Row = dict[str, str]


def _pythons(files: Sequence[File]) -> str:
    """The Pythons for which there are wheels, or a range if one wheel serves many."""
    tags = {tag for file in files for tag in file.tags}
    floors = [f">=3.{tag.interpreter[3:]}" for tag in tags if tag.abi == "abi3"]
    if floors or any(tag.abi == "none" for tag in tags):
        return ",".join(sorted({*floors, *files[0].requires_python.split(",")} - {""}))
    named = {f"3.{tag.interpreter[3:]}" + "t" * tag.abi.endswith("t") for tag in tags if tag.abi[:3] == "cp3"}
    return " ".join(sorted(named, key=lambda one: (numbers(one), one)))


def _required(wheel: zipfile.ZipFile, name: str, platform: str) -> str | None:
    """The range in which a wheel requires a package, or None if it does not."""
    system, _, machine = (platform or "linux-x86_64").partition("-")
    where = {
        "platform_system": system.title(),
        "sys_platform": {"windows": "win32"}.get(system, system),
        "platform_machine": machine,
        "python_version": "3.11",
        "extra": "",
    }
    for line in remote_wheels.metadata(wheel).get_all("Requires-Dist", []):
        if re.match(rf"{name}(?![\w.-])", line):
            one = Requirement(line)
            if not one.marker or one.marker.evaluate(where):
                return re.sub(r"\+\w+", "", str(one.specifier))
    return None


def _xformers(wheel: zipfile.ZipFile, row: Row) -> Row:
    """A wheel with compiled code records how it was built."""
    if "xformers/cpp_lib.json" not in wheel.namelist():
        return {}
    built = json.loads(wheel.read("xformers/cpp_lib.json"))
    if not any(name.startswith("xformers/_C.") for name in wheel.namelist()):
        return {"cuda": _NO_CUDA}  # The library is misnamed, and never loads.
    archs = (built["env"]["TORCH_CUDA_ARCH_LIST"] or "").replace(";", " ")
    return {"archs": archs, "cuda": str(built["version"]["cuda"] // 100)}


def _vllm(wheel: zipfile.ZipFile, row: Row) -> Row:
    """Until a wheel named its CUDA, it had that of the torch on PyPI."""
    settings = wheel.read("vllm/envs.py").decode() if "vllm/envs.py" in wheel.namelist() else ""
    if found := re.search(r'VLLM_MAIN_CUDA_VERSION: str = "(\d+)', settings):
        return {"cuda": found[1]}
    oldest = re.search(r"[>=]=([\d.]+)", row["torch"])
    default = [one for one in builds.of_release(oldest[1]) if one.pypi_default] if oldest else []
    cuda = next((one.cuda for one in default if one.platform == "linux-x86_64"), "11")
    return {"cuda": cuda.partition(".")[0], "certainty": "read"}


def _bitsandbytes(wheel: zipfile.ZipFile, row: Row) -> Row:
    """A wheel holds one library for each CUDA. An early one was tagged for any platform."""
    found = re.findall(r"libbitsandbytes_cuda(\d+)\.(?:so|dll)", " ".join(wheel.namelist()))
    cudas = sorted({cuda_of_tag(digits) for digits in found}, key=numbers)
    if any(b"No cross-major" in wheel.read(n) for n in wheel.namelist() if n.endswith("/cextension.py")):
        cudas = sorted({cuda.partition(".")[0] for cuda in cudas})  # It falls back on another minor.
    return {"cuda": " ".join(cudas) or _NO_CUDA, "platform": row["platform"] or "linux-x86_64"}


_INSIDE = {"xformers": _xformers, "vllm": _vllm, "bitsandbytes": _bitsandbytes}


def _measured(row: Row, file: File) -> Row | None:
    name = row["distribution"]
    if name.startswith("spconv-cu"):  # It does not link against torch, and its name gives its CUDA.
        cuda = cuda_of_tag(name.removeprefix("spconv-cu"))
        return row | {
            "cuda": cuda if numbers(cuda) < (11,) else cuda.partition(".")[0],
            "source": "pypi-metadata",
        }
    if package_cuda := re.fullmatch(r"cupy-cuda(\d+)x", name):
        return row | {"cuda": package_cuda[1], "source": "pypi-metadata"}
    if name == "triton-windows":
        return row | {"source": "pypi-metadata"}
    with remote_wheels.opened(file) as wheel:
        if name == "torch":
            pin = _required(wheel, "triton", row["platform"])
            pinned = {"distribution": "triton", "version": (pin or "").lstrip("=~"), "torch": row["version"]}
            return row | pinned if pin else None
        row = row | {"torch": _required(wheel, "torch", row["platform"]) or ""}
        return row | _INSIDE[name](wheel, row)


def _wheels(package: str, distribution: str, index: str) -> Iterator[tuple[Row, File]]:
    groups = defaultdict(list)
    for file in remote_wheels.files_of(distribution, index):
        for platform, pattern in _PLATFORMS.items():
            if any(re.fullmatch(pattern, tag.platform) for tag in file.tags):
                groups[file.version, platform].append(file)
    for (version, platform), files in groups.items():
        if distribution != "torch" or (version.major >= 2 and platform.startswith("linux")):
            cells = (package, distribution, str(version), platform, _pythons(files), "", "", "", "pypi")
            yield dict(zip(COLUMNS, (*cells, "measured", "wheel-record"), strict=True)), files[0]


def _sdists(package: str, index: str) -> Iterator[Row]:
    files = {file.version: file for file in remote_wheels.files_of(package, index) if not file.tags}
    for version, file in files.items():
        cells = (package, package, str(version), "", file.requires_python, "", "", "", "source")
        yield dict(zip(COLUMNS, (*cells, "measured", "pypi-metadata"), strict=True))


def _key(row: Row) -> tuple[str, str, str]:
    """What a row was read from. One of triton's comes from a wheel of torch."""
    if row["distribution"] == "triton":
        return "torch", row["torch"], row["platform"]
    return row["distribution"], row["version"], row["platform"] or "linux-x86_64"


def refreshed(rows: list[Row], package: str, index: str) -> list[Row]:
    """The package's rows. A release that has been yanked or deleted since loses its row."""
    if package in SDISTS:
        return list(_sdists(package, index))
    known = {_key(row): row for row in rows if row["package"] == package}
    listed = [pair for name in WHEELS[package] for pair in _wheels(package, name, index)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda pair: known.get(_key(pair[0])) or _measured(*pair), listed)
        return [row for row in found if row]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help="default: all")
    parser.add_argument("--index", default=PYPI, help="the root of an index's JSON pages")
    parser.add_argument("--table", type=Path, default=TABLE, help="default: the package's own")
    options = parser.parse_args(argv)
    everyone = sorted([*WHEELS, *SDISTS])
    if unknown := set(options.packages) - set(everyone):
        parser.error(f"{min(unknown)} is not one of {', '.join(everyone)}")
    try:
        rows = list(csv.DictReader(options.table.read_text("utf-8").splitlines()))
        for package in options.packages or everyone:
            new = refreshed(rows, package, options.index)
            print(f"{package}: {sum(row not in rows for row in new)} new rows")
            rows = [row for row in rows if row["package"] != package] + new
            rows.sort(key=lambda row: (row["package"], Version(row["version"]), *_key(row)))
            with options.table.open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
                writer.writeheader()
                writer.writerows(rows)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
