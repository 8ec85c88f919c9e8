"""nvcc and the host compiler, found as `torch.utils.cpp_extension` finds them."""

import os
import re
from pathlib import Path

from torchmend.evidence.machine.child import Child
from torchmend.evidence.machine.files import is_file, names_in, which
from torchmend.model.machine import Tool

_SECONDS = 10
USUAL_TOOLKIT = Path("/usr/local/cuda")
_WINDOWS_TOOLKITS = Path("C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA")


def _nvcc(prefix: Path) -> str | None:
    """CUDA_HOME wins even if it holds no nvcc. The environment's own is next, as if it were activated."""
    inside = "bin/nvcc.exe" if os.name == "nt" else "bin/nvcc"
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return str(Path(home, inside))
    own = None if str(prefix) in ("/usr", "/usr/local") else prefix / inside
    usual = [_WINDOWS_TOOLKITS / name / inside for name in names_in(_WINDOWS_TOOLKITS)]
    paths = (own, which("nvcc"), *usual, USUAL_TOOLKIT / inside)
    return next((str(path) for path in paths if path and is_file(path)), None)


def _compiler() -> str | None:
    """torch hands CC to nvcc as `-ccbin`. Without it nvcc takes gcc, or cl on Windows, from PATH."""
    words = [word for word in os.environ.get("CC", "").split() if not word.endswith("ccache")]
    return which(words[0] if words else "cl" if os.name == "nt" else "gcc")


class ToolchainQuestion:
    def __init__(self, prefix: Path) -> None:
        self._nvcc, self._compiler = _nvcc(prefix), _compiler()
        self._children = {
            path: Child([path, "--version"], _SECONDS) for path in (self._nvcc, self._compiler) if path
        }

    def answer(self) -> tuple[Tool | None, Tool | None]:
        said = {path: "".join(child.answer()[1:]) for path, child in self._children.items()}
        nvcc = compiler = None
        if self._nvcc:
            release = re.search(r"release (\d+\.\d+)", said[self._nvcc])
            nvcc = Tool(self._nvcc, release[1] if release else None)
        if self._compiler:
            compiler = compiler_of(self._compiler, said[self._compiler])
        return nvcc, compiler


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
