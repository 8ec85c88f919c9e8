"""Finds an environment's interpreter and its import path, running none of the environment's code."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from torchmend.evidence.machine.child import Child, last_line
from torchmend.evidence.machine.files import has_folder, is_file, is_folder, names_in, text_of, which
from torchmend.model.errors import InputError
from torchmend.model.machine import Environment
from torchmend.model.text import Text

_SECONDS = 20
_INSIDE = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_SYSTEMS = {"linux": "linux", "linux2": "linux", "win32": "windows", "darwin": "macos"}
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}

# Runs under -S, and calls site itself with `exec` and the customisation hooks disarmed: the path comes
# out as usual, while `import` lines in .pth files, which may do anything, do not run.
_SCRIPT = """
import sys
if sys.path and not sys.path[0]:
    del sys.path[0]
import os, site
for name in ("exec", "execsitecustomize", "execusercustomize"):
    setattr(site, name, lambda *arguments: None)
site.main()
machine = os.uname()[4] if hasattr(os, "uname") else "arm64" if "ARM64" in sys.version else "amd64"
words = ["%d.%d.%d" % sys.version_info[:3], sys.platform, machine, sys.prefix, sys.executable] + sys.path
out = getattr(sys.stdout, "buffer", sys.stdout)
out.write(b"\\0torchmend\\0" + b"\\0".join(map(getattr(os, "fsencode", str), words)))
"""


class Interpreter(NamedTuple):
    environment: Environment
    version: str | None
    system: str | None
    machine: str | None
    prefix: Path
    import_path: tuple[Path, ...]


def find_interpreter(given: str | None) -> Interpreter:
    """`given` is an interpreter, its name on PATH, or a venv or conda folder. None means `python`."""
    if given is None:
        program = which("python") or which("python3")
        if program is None:
            raise InputError(Text("there is no `python` on PATH; name an environment with `--python`"))
        return _started(Path(program), None)
    path = Path(os.path.expanduser(given)).absolute()  # noqa: PTH111 - never raises
    if given and is_folder(path):
        inside = next((path / name for name in _INSIDE if is_file(path / name)), None)
        if inside:
            return _started(inside, path)
        if layout := _from_layout(path, path):
            return layout
        if has_folder(given) or not which(given):  # a repository may have a folder called `python`
            raise InputError(Text("`{path}` is a folder, but not a venv or a conda environment", path=given))
    if os.path.lexists(path) and not is_folder(path):
        return _started(path, path.parent.parent if path.parent.name in ("bin", "Scripts") else path.parent)
    if program := which(given):
        return _started(Path(program), None)
    raise InputError(
        Text("there is no interpreter or environment at `{path}`; `--python` takes a path", path=given)
    )


def program_of(given: str | None) -> str:
    """Names the program to start for `given`. A wrong name fails only when it is started."""
    if given is None:
        return which("python") or which("python3") or "python"
    path = Path(os.path.expanduser(given))  # noqa: PTH111 - never raises
    inside = next((path / name for name in _INSIDE if is_file(path / name)), None)
    return str(inside or (path if has_folder(given) else which(given) or given))


def _environment(prefix: Path, python: Path, *, started: bool) -> Environment:
    first = which("python")
    environment = Environment(str(python), "system", started, first is not None and Path(first) == python)
    if is_file(prefix / "pyvenv.cfg"):
        return environment._replace(kind="uv" if "\nuv = " in text_of(prefix / "pyvenv.cfg") else "venv")
    return environment._replace(kind="conda") if is_folder(prefix / "conda-meta") else environment


def _started(program: Path, prefix: Path | None) -> Interpreter:
    """Asks the interpreter. If it cannot start, the folders under `prefix` stand in."""
    answer = Child([str(program), "-S", "-B", "-c", _SCRIPT], _SECONDS).answer(os.fsdecode)
    words = answer.out.partition("\0torchmend\0")[2].split("\0")
    if answer.status == 0 and len(words) > 5:
        version, system, machine, home, executable, *folders = words
        return Interpreter(
            _environment(Path(home), Path(executable or program), started=True),
            version,
            _SYSTEMS.get(system, system),
            _MACHINES.get(machine, machine),
            Path(home),
            tuple(dict.fromkeys(Path(folder) for folder in folders if is_folder(folder))),
        )
    if answer.status is None:
        raise InputError(Text("`{path}` did not answer within {seconds} s", path=program, seconds=_SECONDS))
    if prefix and program.name.lower().startswith("python") and (layout := _from_layout(prefix, program)):
        return layout
    reason = last_line(answer.err) or f"exit status {answer.status}"
    raise InputError(
        Text("`{path}` does not run as a Python interpreter: {reason}", path=program, reason=reason)
    )


def _from_layout(prefix: Path, python: Path) -> Interpreter | None:
    """Reads the folders of a Windows environment seen from Linux, or of a venv whose Python is gone."""
    said = [text_of(prefix / "pyvenv.cfg"), *names_in(prefix / "conda-meta")]
    match = re.search(
        r"^(?:version(?:_info)? *= *|python-)(\d\.\d+(?:\.\d+)?)", "\n".join(said), re.MULTILINE
    )
    version = match[1] if match else None
    unix = [name for name in names_in(prefix / "lib") if is_folder(prefix / "lib" / name / "site-packages")]
    unix = [name for name in unix if name.startswith("python") and not (prefix / "lib" / name).is_symlink()]
    if is_folder(prefix / "Lib/site-packages"):
        system, site = "windows", prefix / "Lib/site-packages"
    elif unix:
        name = next((name for name in unix if version and f"{version}.".startswith(f"{name[6:]}.")), unix[-1])
        system, site, version = None, prefix / "lib" / name / "site-packages", version or name[6:].rstrip("t")
    else:
        return None
    lines = [
        line.strip()
        for name in names_in(site)
        if name.endswith(".pth")
        for line in text_of(site / name).splitlines()
    ]
    more = [Path(os.path.normpath(site / line)) for line in lines if line and is_folder(site / line)]
    folders = tuple(dict.fromkeys([site, *more]))
    return Interpreter(_environment(prefix, python, started=False), version, system, None, prefix, folders)
