"""nvcc and the host compiler, found as `torch.utils.cpp_extension` finds them, and the other toolkits."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from torchmend.evidence.machine.child import Child
from torchmend.evidence.machine.files import is_file, names_in, search_path, which
from torchmend.knowledge.cuda.toolkit_wheels import headers
from torchmend.model.machine import Tool, WheelHeaders

_SECONDS = 10
_NVCC = "bin/nvcc.exe" if os.name == "nt" else "bin/nvcc"
SYSTEM_HEADERS = ("/usr/include", "/usr/local/include")
USUAL_TOOLKIT = Path("/usr/local/cuda")
_WINDOWS_TOOLKITS = Path("C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA")


def _nvcc(prefix: Path) -> str | None:
    """CUDA_HOME wins even if it holds no nvcc. The environment's own is next, as if it were activated."""
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return str(Path(home, _NVCC))
    own = None if str(prefix) in ("/usr", "/usr/local") else prefix / _NVCC
    usual = [_WINDOWS_TOOLKITS / name / _NVCC for name in names_in(_WINDOWS_TOOLKITS)]
    paths = (own, which("nvcc"), *usual, USUAL_TOOLKIT / _NVCC)
    return next((str(path) for path in paths if path and is_file(path)), None)


def _compiler() -> str | None:
    """torch hands CC to nvcc as `-ccbin`. Without it nvcc takes gcc, or cl on Windows, from PATH."""
    words = [word for word in os.environ.get("CC", "").split() if not word.endswith("ccache")]
    return which(words[0] if words else "cl" if os.name == "nt" else "gcc")


def _in_wheels(import_path: Sequence[Path], name: str) -> list[Path]:
    vendors = [folder / "nvidia" for folder in import_path]
    return [vendor / part / name for vendor in vendors for part in names_in(vendor)]


def _other_nvccs(prefix: Path, import_path: Sequence[Path], first: str | None) -> list[str]:
    """Each once, whatever links lead to it. The environment's own come first."""
    usual = [
        USUAL_TOOLKIT.with_name(name)
        for name in names_in(USUAL_TOOLKIT.parent)
        if name.startswith(USUAL_TOOLKIT.name)
    ]
    homes = [prefix, *usual, *(_WINDOWS_TOOLKITS / name for name in names_in(_WINDOWS_TOOLKITS))]
    found: dict[str, str] = {}
    for path in (first, *_in_wheels(import_path, _NVCC), which("nvcc"), *(home / _NVCC for home in homes)):
        if path and is_file(path):
            found.setdefault(os.path.realpath(path), str(path))
    return [path for path in found.values() if path != first]


def _lacking(nvcc: str, version: str) -> tuple[str, ...]:
    """The compiler also looks in the system's folders, where Debian puts CUDA's, and in those of CPATH."""
    homes = {Path(nvcc).parent.parent, Path(os.path.realpath(nvcc)).parent.parent}
    folders = [home / "include" for home in homes]
    folders += [home / "targets" / name / "include" for home in homes for name in names_in(home / "targets")]
    folders += map(Path, (*SYSTEM_HEADERS, *search_path("CPATH"), *search_path("CPLUS_INCLUDE_PATH")))
    folders += [folder / "cccl" for folder in folders]
    return tuple(name for name in headers(version) if not any(is_file(one / name) for one in folders))


def wheel_headers(import_path: Sequence[Path]) -> tuple[WheelHeaders, ...]:
    found = (
        WheelHeaders(str(folder), tuple(name for name in headers() if is_file(folder / name)))
        for folder in _in_wheels(import_path, "include")
    )
    return tuple(one for one in found if one.names)


def lacks_python_h(import_path: Sequence[Path]) -> bool:
    """The headers lie beside the standard library, where Linux distributions install them separately."""
    for library in import_path:
        if library.name.startswith("python") and is_file(library / "os.py"):
            include = library.parent.parent / "include"
            own = (name for name in names_in(include) if name.startswith(library.name))
            return not any(is_file(include / name / "Python.h") for name in own)
    return False


class ToolchainQuestion:
    def __init__(self, prefix: Path, import_path: Sequence[Path] = ()) -> None:
        self._nvcc, self._compiler = _nvcc(prefix), _compiler()
        self._others = _other_nvccs(prefix, import_path, self._nvcc)
        paths = filter(None, (self._nvcc, self._compiler, *self._others))
        self._children = {path: Child([path, "--version"], _SECONDS) for path in dict.fromkeys(paths)}

    def _said(self, path: str) -> str:
        return "".join(self._children[path].answer()[1:])

    def _toolkit(self, nvcc: str) -> Tool:
        release = re.search(r"release (\d+\.\d+)", self._said(nvcc))
        return Tool(nvcc, release[1], lacks=_lacking(nvcc, release[1])) if release else Tool(nvcc)

    def answer(self) -> tuple[Tool | None, Tool | None]:
        """The nvcc and the host compiler that torch would take."""
        nvcc = self._toolkit(self._nvcc) if self._nvcc else None
        return nvcc, compiler_of(self._compiler, self._said(self._compiler)) if self._compiler else None

    def others(self) -> tuple[Tool, ...]:
        return tuple(one for one in map(self._toolkit, self._others) if one.version)


def compiler_of(path: str, banner: str) -> Tool:
    """gcc and cl translate their banners, so only the numbers and the makers' names are relied on."""
    for family, maker, pattern in (
        ("clang", "clang", r"clang version (\d+\.\d+(?:\.\d+)?)"),
        ("msvc", "Microsoft", r"\b(19\.\d+)\.\d+"),
        ("gcc", "Free Software Foundation", r"\) (\d+\.\d+\.\d+)"),
    ):
        if maker in banner and (match := re.search(pattern, banner)):
            return Tool(path, match[1], family)
    return Tool(path)
