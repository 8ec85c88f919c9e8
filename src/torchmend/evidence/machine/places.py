"""Where an environment's extensions may lie: its packages, the repository and torch's JIT cache."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from torchmend.evidence.machine.files import is_file, names_in, text_of
from torchmend.evidence.machine.interpreter import Interpreter
from torchmend.evidence.machine.packages import Distribution
from torchmend.evidence.machine.search import search
from torchmend.knowledge.cuda.shared_objects import nvidia_component
from torchmend.model.machine import Place, Repository
from torchmend.model.versions import major_minor

# torch is read apart. NVIDIA's libraries hold code for single generations, and other frameworks' wheels
# do not make a PyTorch run fail.
_NOT_EXTENSIONS = frozenset(
    {"torch", "caffe2", "nvidia", "cusparselt", "triton", "tensorrt_libs"}
    | {"tensorflow", "tensorflow_core", "jaxlib", "jax_plugins", "paddle", "mxnet", "mindspore"}
)
_BUILD_COPY = re.compile(r"(?:^|/)build/(?:lib|temp|bdist)[.-]")


class Candidate(NamedTuple):
    path: Path
    place: Place
    package: str


class Places(NamedTuple):
    candidates: list[Candidate]
    repository: Repository | None
    unsearched: tuple[str, ...]


def find_candidates(
    interpreter: Interpreter,
    installed: Sequence[Distribution],
    repo: Path | None,
    torch: Path | None,
    torch_cuda: str | None,
) -> Places:
    roots: dict[Path, Place] = {repo: "repository"} if repo else {}
    editable = filter(None, (one.editable_source() for one in installed))
    for folder in (*interpreter.import_path, *editable):
        if not is_file(folder / "os.py") and folder.name not in ("lib-dynload", "DLLs"):  # Python's own
            roots.setdefault(folder, "package")
    roots.pop(interpreter.prefix, None)  # on the path on Windows
    if torch:
        roots.setdefault(_jit_cache(torch, interpreter.version, torch_cuda), "jit")
    own = [text_of(one.info / "top_level.txt") for one in installed if one.name == "torch"]
    return search_roots(roots, interpreter.system, torch_cuda, " ".join(own).split())


def search_roots(
    roots: Mapping[Path, Place],
    system: str | None,
    torch_cuda: str | None,
    parts_of_torch: Iterable[str] = (),
) -> Places:
    candidates: dict[Path, Candidate] = {}  # roots may lie inside one another
    repository, unsearched = None, []
    earlier = set(parts_of_torch)  # A package hides any of the same name later on the path.
    for root, place in roots.items():
        leave = _NOT_EXTENSIONS | earlier if place == "package" else _left_in(root, place)
        found = search(root, windows=system == "windows", leave=leave)
        for candidate in _loadable(_for_this_cuda(found.libraries, torch_cuda), root, place):
            candidates.setdefault(candidate.path.parent.resolve() / candidate.path.name, candidate)
        if place == "repository":
            sources = [path.relative_to(root).as_posix() for path in found.cuda_sources]
            repository = Repository(str(root), tuple(sources[:20]))
        elif place == "package":
            earlier |= {name for name in names_in(root) if is_file(f"{root}/{name}/__init__.py")}
        if not found.complete:
            unsearched.append(str(root))
    return Places(list(candidates.values()), repository, tuple(unsearched))


def _left_in(root: Path, place: Place) -> set[str]:
    """Names the parts of the JIT cache that belong to other Pythons and other CUDA versions."""
    return {name for name in names_in(root) if place == "jit" and re.match(r"py\d+t?_(?:cu|cpu|rocm)", name)}


def _for_this_cuda(libraries: list[Path], cuda: str | None) -> list[Path]:
    """Some wheels hold a library for each CUDA version, such as libbitsandbytes_cuda118.so, and load one."""
    wanted = cuda and cuda.replace(".", "")
    tags = [re.search(r"^lib\w+_cuda(\d{2,3})[._]", path.name) for path in libraries]
    if len({tag[1] for tag in tags if tag}) < 2:
        return libraries
    return [path for path, tag in zip(libraries, tags, strict=True) if not tag or tag[1] == wanted]


def _loadable(libraries: list[Path], root: Path, place: Place) -> Iterator[Candidate]:
    """Leaves out NVIDIA's libraries, and what setuptools keeps under build/ of a module built in place."""
    relative = {path: path.relative_to(root).as_posix() for path in libraries}
    in_place = {path.name for path, name in relative.items() if not _BUILD_COPY.search(name)}
    for path, name in relative.items():
        if not nvidia_component(path.name) and not (_BUILD_COPY.search(name) and path.name in in_place):
            yield Candidate(path, place, re.split(r"[/.-]", name)[0])


def _jit_cache(torch: Path, python: str | None, cuda: str | None) -> Path:
    """Mirrors `_get_build_directory`, whose folder has moved twice. The installed source says where."""
    if given := os.environ.get("TORCH_EXTENSIONS_DIR"):
        return Path(given).absolute()
    source = text_of(torch / "utils/cpp_extension.py")
    home = os.path.expanduser("~")  # noqa: PTH111 - never raises
    if "user_cache_dir" not in source:
        temporary = next(filter(None, map(os.environ.get, ("TMPDIR", "TEMP", "TMP"))), "/tmp")
        root = Path(temporary, "torch_extensions")
    elif sys.platform == "win32":
        root = Path(os.environ.get("LOCALAPPDATA", home), "torch_extensions/torch_extensions/Cache")
    else:
        root = Path(os.environ.get("XDG_CACHE_HOME") or f"{home}/.cache", "torch_extensions")
    if "build_folder" in source:
        root /= f"py{major_minor(python or '')}_{f'cu{cuda}' if cuda else 'cpu'}".replace(".", "")
    return root
