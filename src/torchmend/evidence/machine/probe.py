"""Gathers a `Machine`. The children are started first, and asked for their answers last."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchmend.evidence.machine import packages
from torchmend.evidence.machine.built_extensions import read_extensions
from torchmend.evidence.machine.child import time_limit
from torchmend.evidence.machine.companions import read_companions, read_uses
from torchmend.evidence.machine.deep import run_trials
from torchmend.evidence.machine.driver import DriverQuestion
from torchmend.evidence.machine.files import is_folder
from torchmend.evidence.machine.host import glibc_version, read_host
from torchmend.evidence.machine.interpreter import find_interpreter
from torchmend.evidence.machine.modules import read_modules
from torchmend.evidence.machine.places import find_candidates, search_roots
from torchmend.evidence.machine.toolchain import ToolchainQuestion, lacks_python_h, wheel_headers
from torchmend.evidence.machine.torch_install import read_torch
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts, Origin, Trust
from torchmend.model.machine import Host, Machine
from torchmend.model.text import Text


def probe(python: str | None = None, repo: str | None = None, *, ask_driver: bool = True) -> Machine:
    """Reads this machine and the environment that `python` names. Raises InputError for a bad name."""
    root = None if repo is None else _repository_root(repo)
    question = DriverQuestion() if ask_driver else None
    try:
        machine = _read_environment(python, root)
        if question is None:
            return machine
        driver, facts = question.answer()
        return machine._replace(driver=driver, facts=machine.facts.overridden_by(facts))
    finally:
        if question:
            question.child.stop()


def _repository_root(repo: str) -> Path:
    if not is_folder(repo):
        raise InputError(Text("the repository `{path}` is not a folder", path=repo))
    return Path(os.path.realpath(repo))


def _read_environment(python: str | None, repo: Path | None) -> Machine:
    interpreter = find_interpreter(python)
    # This system's compilers and mounts say nothing about an environment of another.
    native = (interpreter.system == "windows") == (sys.platform == "win32")
    path = interpreter.import_path
    toolchain = ToolchainQuestion(interpreter.prefix, path) if native else None
    installed = packages.distributions(path)
    conda = packages.conda_packages(interpreter.prefix)
    install = read_torch(interpreter, installed, conda)

    source = interpreter.environment.python
    system = interpreter.system or ("macos" if sys.platform == "darwin" else "linux")
    said: dict[str, tuple[Any, Path | str]] = {
        "python": (interpreter.version, source),
        "system": (system, source),
        "machine": (interpreter.machine, source),
        "glibc": (glibc_version() if interpreter.environment.started else None, source),
        **(install.facts if install else {}),
    }
    torch = Path(install.torch.copy.path) if install else None
    places = find_candidates(interpreter, installed, repo, torch, said.get("torch_cuda", (None, ""))[0])
    extensions = read_extensions(places.candidates, install.loader if install else None)

    nvcc, compiler = toolchain.answer() if toolchain else (None, None)
    if nvcc:
        said["nvcc"] = (nvcc.version, nvcc.path)
    if compiler and compiler.family == "gcc":
        said["gcc"] = (compiler.version, compiler.path)
    said = {name: pair for name, pair in said.items() if pair[0]}
    versions = packages.notable_versions(installed, conda)
    origins = {name: Origin(str(where), Trust.PRINTED) for name, (_, where) in said.items()}
    origins |= {f"packages.{name}": Origin(str(interpreter.prefix), Trust.PRINTED) for name in versions}
    values = {name: value for name, (value, _) in said.items()}
    return Machine(
        facts=Facts(**values, packages=versions, origins=origins),
        environment=interpreter.environment,
        host=read_host() if native else Host(),
        torch=install.torch if install else None,
        companions=tuple(read_companions(path, installed)),
        uses=tuple(read_uses(path)),
        extensions=extensions,
        unsearched=places.unsearched,
        nvcc=nvcc,
        compiler=compiler,
        repository=places.repository,
        modules=read_modules(path, installed),
        other_nvccs=toolchain.others() if toolchain else (),
        wheel_headers=wheel_headers(path),
        lacks_python_h=lacks_python_h(path),
    )


def with_repository(machine: Machine, repo: str) -> Machine:
    """Puts a repository of this machine in place of a snapshot's.

    The snapshot's torch is not here to look symbols up in, so those are known only for the libraries
    that the snapshot saw as they are now.
    """
    root = _repository_root(repo)
    places = search_roots({root: "repository"}, machine.facts.system, machine.facts.torch_cuda)
    before = machine.repository.path if machine.repository else ""
    saved = {
        (one.path.removeprefix(before).replace("\\", "/"), one.code, one.damage): one
        for one in machine.extensions
        if one.place == "repository"
    }
    extensions = [one for one in machine.extensions if one.place != "repository"]
    for one in read_extensions(places.candidates, None):
        key = (f"/{Path(one.path).relative_to(root).as_posix()}", one.code, one.damage)
        extensions.append(saved.get(key, one)._replace(path=one.path))
    unsearched = (*(folder for folder in machine.unsearched if folder != before), *places.unsearched)
    return machine._replace(extensions=tuple(extensions), repository=places.repository, unsearched=unsearched)


def with_trials(machine: Machine, progress: Callable[[str], object] | None = None) -> Machine:
    """Tries each visible GPU, or the CPU when torch can use none. `progress` hears of each device."""
    if machine.torch is None or not machine.environment.started:
        return machine
    cards = len(machine.driver.selection.cards) if machine.driver else 0
    devices = [f"cuda:{index}" for index in range(cards if machine.facts.torch_backend == "cuda" else 0)]
    seconds = time_limit("TORCHMEND_DEEP_TIMEOUT", 120)
    trials = run_trials(machine.environment.python, devices or ["cpu"], seconds, progress)
    return machine._replace(trials=tuple(trials))
