"""Which releases of the packages around torch come prebuilt, and for what."""

from functools import cache

from torchmend.knowledge import libraries, table
from torchmend.knowledge.cuda.builds import Build
from torchmend.model.span import Span, release
from torchmend.model.versions import major_minor, numbers


@cache
def first_wheel(package: str, python: str) -> str:
    """The oldest release of `package` that installs on `python` without compiling. "0" if none is too old."""
    library = libraries.all_libraries().get(package)
    firsts = library.first_wheels.pythons if library and library.first_wheels else {}
    known = (first for one, first in firsts.items() if numbers(one) <= numbers(major_minor(python)))
    return max(known, key=numbers, default="0")


@cache
def _gaps() -> list[dict[str, str]]:
    return table.rows("gaps")


@cache
def installs_on(package: str, build: Build, python: str) -> bool:
    """Whether `build` has a wheel of `package` for `python`. Only X.Y.Z meets the refusal of one patch."""
    version = getattr(build, package)
    if numbers(version) < numbers(first_wheel(package, python)):
        return False
    return not any(
        row["package"] == package
        and row["platform"] in ("", build.platform)
        and (build.pypi_default or row["only_on_pypi"] == "no")
        and version in Span(release(row["first"]), release(row["below"]) if row["below"] else None)
        and (not row["python"] or {python, major_minor(python)} & set(row["python"].split()))
        for row in _gaps()
    )


def is_shunned(python: str) -> bool:
    """Whether some wheels refuse this very patch release of Python, and accept others of its series."""
    return len(numbers(python)) > 2 and any(python in row["python"].split() for row in _gaps())


@cache
def _mmcv() -> dict[tuple[str, str, str], list[str]]:
    index: dict[tuple[str, str, str], list[str]] = {}
    for row in table.rows("mmcv"):
        index.setdefault((row["torch"], row["variant"], row["platform"]), []).extend(row["versions"].split())
    return index


def prebuilt_mmcv(build: Build) -> list[str]:
    """The mmcv releases that OpenMMLab compiled against `build`, oldest first."""
    return _mmcv().get((major_minor(build.torch), build.variant, build.platform), [])


@cache
def mmcv_releases() -> list[str]:
    return sorted({version for versions in _mmcv().values() for version in versions}, key=numbers)


def mmcv_page(build: Build) -> str:
    folder = f"{build.variant}/torch{major_minor(build.torch)}"
    return f"https://download.openmmlab.com/mmcv/dist/{folder}/index.html"
