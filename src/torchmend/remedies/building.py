"""Carries out a `Rebuild`, for GPUs that need not be there. Nothing is written into the environment."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from torchmend.model.remedies import Rebuild
from torchmend.model.text import Text
from torchmend.remedies import cuda_home, interrupts
from torchmend.remedies.installer import answer_of

_BINARIES = (".so", ".pyd")
_GRACE = 2  # seconds for ninja to end its compilers, which have process groups of their own


class Built(NamedTuple):
    ok: bool
    log: str
    wheel: Path | None = None  # of a build for the environment
    files: tuple[str, ...] = ()  # the modules of a build in place, relative to the repository


def _variables(python: Path, toolkit: Path | None, arch_list: str, work: Path) -> dict[str, str]:
    found = {name: value for name, value in os.environ.items() if name != "PYTHONHOME"}
    found |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1", "PIP_NO_INDEX": "1"}
    # The C that an old Cython left in the repository does not compile for a later Python.
    found |= {"CYTHON_FORCE_REGEN": "1", "TORCH_EXTENSIONS_DIR": str(work / "jit")}
    found |= {"TMPDIR": str(work), "CCACHE_DISABLE": "1"}  # It may be unable to write anywhere else.
    programs = [python.parent]
    if toolkit:
        home = toolkit
        if sys.platform != "win32":
            home = work / "cuda"
            asked = answer_of([str(python), "-B", "-I", "-c", "import sys; print('\\n'.join(sys.path))"])
            cuda_home.assemble(toolkit, [Path(one) for one in asked.splitlines()], home)
            found["TORCHMEND_LINKS"] = str(home)
        found |= dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAHOME"), str(home)) | {"FORCE_CUDA": "1"}
        if arch_list:
            found |= dict.fromkeys(("TORCH_CUDA_ARCH_LIST", "TORCHMEND_GPUS"), arch_list)
        programs = programs if cuda_home.is_system(toolkit) else [home / "bin", *programs]
    return found | {"PATH": os.pathsep.join([*map(str, programs), found.get("PATH", os.defpath)])}


def _arguments(rebuild: Rebuild, work: Path) -> list[str]:
    """Everything is compiled afresh under `work`, so no `build` folder of the repository has a say."""
    if rebuild.in_place:
        folders = ("--build-lib", str(work / "build" / "lib"), "--build-temp", str(work / "build" / "temp"))
        return ["build_ext", "--inplace", "--force", *folders]
    # `build` is named only for its option. Before `bdist_wheel`, it would compile everything a second time.
    wheel = ["bdist_wheel", "--dist-dir", str(work / "dist"), "build", "--build-base", str(work / "build")]
    return ["egg_info", "--egg-base", str(work), *wheel]


def _end(child: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        answer_of(["taskkill", "/F", "/T", "/PID", str(child.pid)])
        return
    deadline = time.monotonic() + _GRACE
    with contextlib.suppress(OSError):
        os.killpg(child.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            child.poll()
            os.killpg(child.pid, 0)
            time.sleep(0.02)
        os.killpg(child.pid, signal.SIGKILL)


def _run(
    words: list[str],
    folder: Path,
    variables: dict[str, str],
    log: Path,
    seconds: float,
    confine: Callable[[], None] | None,
) -> int | None:
    """The status, or None if the time ran out."""
    with (
        interrupts.raised(),
        log.open("wb") as output,
        subprocess.Popen(
            words,
            cwd=folder,
            env=variables,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            preexec_fn=confine,
        ) as child,
    ):
        try:
            return child.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if child.returncode is None:
                _end(child)


def _binaries(repo: Path) -> set[tuple[str, int, int]]:
    """Each with what tells a new file from the one that lay there before."""
    found = set()
    for folder, below, names in os.walk(repo):
        below[:] = [name for name in below if not name.startswith(".")]
        for path in (Path(folder, name) for name in names if name.endswith(_BINARIES)):
            status = path.lstat()
            found.add((path.relative_to(repo).as_posix(), status.st_ino, status.st_mtime_ns))
    return found


def _compiled_wheel(folder: Path) -> Path | None:
    for wheel in folder.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            if any(name.endswith(_BINARIES) for name in archive.namelist()):
                return wheel
    return None


def build(
    rebuild: Rebuild,
    *,
    repo: Path,
    python: Path,
    toolkit: Path | None,
    arch_list: str,
    out: Path,
    seconds: float,
    confine: Callable[[], None] | None = None,
) -> Built:
    """Runs the user's `setup.py`, which may write to `repo`. Each call has a new folder of its own in `out`.

    `toolkit` holds `bin/nvcc`. With it, torch tells the script of the GPUs in `arch_list`.
    `confine` is called in the new process, before the script starts.
    """
    folder, python = repo / rebuild.folder, python.absolute()
    try:
        out.mkdir(parents=True, exist_ok=True)
        work = Path(tempfile.mkdtemp(prefix="build-", dir=out)).absolute()
        variables = _variables(python, toolkit and toolkit.absolute(), arch_list, work)
        for name in rebuild.makes:
            (folder / name).mkdir(parents=True, exist_ok=True)
        before = _binaries(repo) if rebuild.in_place else set()
        words = [str(python), str(Path(__file__).with_name("build_child.py")), *_arguments(rebuild, work)]
        status = _run(words, folder, variables, work / "log", seconds, confine)
    except OSError as error:
        return Built(False, Text("the build could not start: {reason}", reason=str(error)))
    log = (work / "log").read_text(encoding="utf-8", errors="replace")
    if status is None:
        stopped = Text("the build was stopped after {seconds} seconds", seconds=f"{seconds:g}")
        return Built(False, f"{log}\n{stopped}\n")
    if status:
        return Built(False, log)
    files = tuple(sorted(one[0] for one in _binaries(repo) - before)) if rebuild.in_place else ()
    wheel = _compiled_wheel(work / "dist")
    if not files and not wheel:
        return Built(False, f"{log}\n{Text('the build ended well, but compiled no module')}\n")
    return Built(True, log, wheel, files)
