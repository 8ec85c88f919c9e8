"""The installed torch, read from its files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torchmend.evidence.machine.binaries import fatbin
from torchmend.evidence.machine.binaries.image import DamagedError, ForeignError
from torchmend.evidence.machine.binaries.opening import open_image, sound_image
from torchmend.evidence.machine.files import is_file, is_folder, names_in, text_of
from torchmend.evidence.machine.interpreter import Interpreter
from torchmend.evidence.machine.loader import Loader
from torchmend.evidence.machine.packages import Distribution, constants, package_folders
from torchmend.evidence.machine.record import compare_record
from torchmend.knowledge.cuda.shared_objects import is_torch_library, nvidia_component
from torchmend.model.machine import Damage, Shadow, Torch, TorchCopy
from torchmend.model.versions import major_minor, numbers

# The library with torch's own kernels has changed its name. Later releases keep the older names, empty.
_MAIN_LIBRARIES = ("torch_cuda_cu", "torch_cuda", "torch", "caffe2_gpu")
_TARGET_LIST = re.compile(rb"sm_\d{2,3}[af]?(?: (?:sm|compute)_\d{2,3}[af]?)+\0")


class Install(NamedTuple):
    torch: Torch
    facts: dict[str, tuple[Any, Path]]  # fields of Facts, each with the file that says so
    loader: Loader | None  # after `import torch`; None where the libraries could not be followed


def read_torch(
    interpreter: Interpreter, installed: Sequence[Distribution], conda: dict[str, str]
) -> Install | None:
    folders = package_folders("torch", interpreter.import_path)
    if not folders:
        return None
    folder = folders[0]
    first, *hidden = {one.resolve(): _copy(one, interpreter.prefix) for one in folders}.values()
    beside = [one for one in installed if one.name == "torch" and one.info.parent == folder.parent]
    release = _release(first.version or (beside[-1].version if beside else ""))
    own = next((one for one in beside if _release(one.version) == release), None)
    by_conda = conda.get("pytorch") if first.in_environment else None
    registered = {_release(version) for version in (*(one.version for one in beside), by_conda) if version}

    facts = _build_facts(folder, release, interpreter)
    if own and text_of(own.info / "INSTALLER").strip() in ("pip", "uv"):
        facts["installer"] = ("wheel", own.info)
    elif by_conda:
        facts["installer"] = ("conda", interpreter.prefix / "conda-meta")

    loader = _import(folder, interpreter)
    damaged = [*loader.damaged] if loader else []
    code = own_targets(folder, damaged)
    if code:
        facts["torch_archs"] = code
    torch = Torch(
        first,
        tuple(hidden),
        tuple(sorted(registered, key=numbers)),
        str(code[1]) if code else None,
        tuple(dict.fromkeys(damaged)),
        record=compare_record(own) if own else None,
    )
    return Install(_with_libraries(torch, loader, folder) if loader else torch, facts, loader)


def _release(version: str) -> str:
    return version.partition("+")[0]


def _copy(folder: Path, prefix: Path) -> TorchCopy:
    version = constants(folder / "version.py").get("__version__")
    inside = folder.is_relative_to(prefix) and ".local" not in folder.relative_to(prefix).parts
    return TorchCopy(str(folder), version, inside)


def _build_facts(folder: Path, release: str, interpreter: Interpreter) -> dict[str, tuple[Any, Path]]:
    source = folder / "version.py"
    said = constants(source)
    values = {"torch": release}
    if "hip" in said or "rocm" in said:
        values["torch_backend"] = "rocm"
    elif "xpu" in said or said.get("__version__", "").endswith("+xpu"):
        values["torch_backend"] = "xpu"
    elif numbers(said.get("cuda", "")):
        values |= {"torch_backend": "cuda", "torch_cuda": major_minor(said["cuda"])}
    elif "__version__" in said:
        has_mps = interpreter.system == "macos" and is_folder(folder / "backends/mps")
        values["torch_backend"] = "mps" if has_mps else "cpu"
    return {name: (value, source) for name, value in values.items() if value}


def _library(folder: Path, stem: str) -> Path | None:
    names = (f"lib{stem}.so", f"{stem}.dll")
    return next((folder / "lib" / name for name in names if is_file(folder / "lib" / name)), None)


def own_targets(folder: Path, damaged: list[Damage]) -> tuple[tuple[str, ...], Path] | None:
    """Returns the targets of torch's own kernels and their library. With None, the tables decide.

    Old wheels link cuDNN and cuBLAS into the same file, and there torch's share of the source files is
    only a little the largest. So the commonest set counts when the first file agrees; otherwise the
    list that `get_arch_list` returns decides, where the release has one.
    """
    for path in filter(None, (_library(folder, stem) for stem in _MAIN_LIBRARIES)):
        try:
            found = [one for one in fatbin.containers(open_image(path)) if one.has_kernels]
        except ForeignError:
            continue
        except DamagedError as error:
            damaged.append(Damage(str(path.resolve()), error.problem))
            return None
        if found:
            commonest = fatbin.own_code(found).targets
            targets = commonest if commonest == fatbin.ordered(found[0].targets) else _listed_targets(folder)
            return (targets, path) if targets else None
    return None


def _listed_targets(folder: Path) -> tuple[str, ...]:
    path = _library(folder, "torch_python")
    image = sound_image(path) if path else None
    match = _TARGET_LIST.search(image.data) if image else None
    return fatbin.ordered(match[0][:-1].decode().split()) if match else ()


def _import(folder: Path, interpreter: Interpreter) -> Loader | None:
    """Loads what `torch/__init__.py` loads, in its order."""
    windows, prefix = interpreter.system == "windows", interpreter.prefix
    wheels = [
        library
        for site in interpreter.import_path
        for library in (
            *(site / "nvidia" / name / "lib" for name in names_in(site / "nvidia")),
            site / "cusparselt/lib",
        )
        if is_folder(library)
    ]
    shared = [prefix / "Library/bin", prefix / "bin", prefix] if windows else [prefix / "lib"]
    loader = Loader([folder / "lib", *wheels, *shared], windows=windows)
    if not windows and (dependencies := _library(folder, "torch_global_deps")):
        loader.load(dependencies)
    source = text_of(folder / "__init__.py")
    if "/proc/self/maps" in source:  # such a release opens NVIDIA's wheels by path, against shadowing
        files = [library / name for library in wheels for name in names_in(library)]
        for stem in re.findall(r'"(lib[\w-]+\.so\.)\*', source):
            for file in [file for file in files if file.name.startswith(stem)][:1]:
                loader.load(file)
    for name in names_in(folder):
        if name.startswith("_C.") and name.endswith((".so", ".pyd")):
            loader.load(folder / name)
    for stem in ("torch_python", *_MAIN_LIBRARIES):
        if library := _library(folder, stem):
            loader.load(library)
    return loader if any(map(is_torch_library, loader.loaded)) else None


def _with_libraries(torch: Torch, loader: Loader, folder: Path) -> Torch:
    own = [one for one in loader.missing if is_torch_library(one.name)]
    driver = loader.driver_library()
    # The toolkit's `stubs` folder has a libcuda for linking, in which every call fails.
    stubs = [Shadow(str(driver), None, "LD_LIBRARY_PATH")] if driver and driver.parent.name == "stubs" else []
    return torch._replace(
        damaged=(*torch.damaged, *(Damage(str(folder / "lib" / one.name), "missing") for one in own)),
        linked=len({one.path for name, one in loader.loaded.items() if nvidia_component(name)}),
        missing_libraries=tuple(one for one in loader.missing if one not in own),
        lacks_mkl_symbol=_lacks_mkl_symbol(loader),
        shadows=(*loader.shadows, *stubs),
        compat_driver=str(driver) if driver and any("compat" in part for part in driver.parts) else None,
    )


def _lacks_mkl_symbol(loader: Loader) -> bool:
    """conda's builds take MKL from the environment, and a function that they need left it in 2024.1."""
    symbol, main = "iJIT_NotifyEvent", loader.loaded.get("libtorch_cpu.so")
    if main is None or not any(name.startswith("libmkl") for name in loader.loaded):
        return False
    try:
        defined = any(one.image.defines(symbol) for one in loader.loaded.values())
        return not defined and (symbol, None) in main.image.imports()
    except DamagedError:
        return False
