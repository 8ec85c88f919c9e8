"""Finds the causes, their signs and their rules.

A cause is a module or a folder in a family, which defines `CAUSE`. A name that starts with an underscore
holds what several causes share. A folder of either kind may have the parts named in `Part`, which are
imported only when there is something for them to judge.
"""

import pkgutil
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Literal

from torchmend.causes import hints, symptoms
from torchmend.causes.cause import Cause, Rule
from torchmend.model.signs import Sign
from torchmend.model.text import Text

FAMILIES = {
    "installation": Text("Build and install"),
    "system": Text("System and platform"),
    "kernels": Text("Kernels from other packages"),
    "models": Text("Models and downloads"),
    "devices": Text("Devices"),
    "data": Text("Data and model"),
    "training": Text("Training code"),
    "learning": Text("Training that learns wrongly"),
    "program": Text("The program and its options"),
    "memory": Text("Memory"),
    "distributed": Text("Distributed"),
    "scheduler": Text("Scheduler"),
    "unknown": Text("No known cause"),
}


Part = Literal["machine", "source", "environment", "job", "labels", "cluster", "fix"]


@cache
def _members(family: str) -> dict[str, str]:
    """The family's modules by their full names, each with its folder if it is one."""
    package = import_module(f"torchmend.causes.{family}")
    found = pkgutil.iter_modules(package.__path__)
    return {
        f"{package.__name__}.{one.name}": f"{package.__path__[0]}/{one.name}" * one.ispkg for one in found
    }


@cache
def _parts_in(folder: str) -> list[str]:
    return [one.name for one in pkgutil.iter_modules([folder])] if folder else []


def _modules(family: str) -> list[ModuleType]:
    return [import_module(name) for name in _members(family) if "._" not in name]


def of_family(family: str) -> list[Cause]:
    return [module.CAUSE for module in _modules(family)]


def is_of_the_installation(cause_id: str) -> bool:
    return any(one.id == cause_id for one in of_family("installation"))


@cache
def _homes() -> dict[str, str]:
    return {name: folder for family in FAMILIES for name, folder in _members(family).items()}


def parts(part: Part) -> list[ModuleType]:
    return [import_module(f"{name}.{part}") for name, folder in _homes().items() if part in _parts_in(folder)]


@cache
def rules(part: Part) -> list[Rule]:
    found = (value for module in parts(part) for value in vars(module).values() if isinstance(value, Rule))
    return sorted(dict.fromkeys(found), key=lambda one: one.turn)


@cache
def _home_of() -> dict[str, str]:
    return {name.rpartition(".")[2].replace("_", "-"): name for name in _homes() if "._" not in name}


def cause(id: str) -> Cause:
    """Imports that cause alone."""
    found: Cause = import_module(_home_of()[id]).CAUSE
    return found


def part_of(id: str, part: Part) -> ModuleType | None:
    """None if there is no such cause, or it has no such part."""
    home = _home_of().get(id)
    return import_module(f"{home}.{part}") if home and part in _parts_in(_homes()[home]) else None


@cache
def all_causes() -> dict[str, Cause]:
    return {cause.id: cause for family in FAMILIES for cause in of_family(family)}


@cache
def all_signs() -> tuple[Sign, ...]:
    modules = [symptoms, hints, *(module for family in FAMILIES for module in _modules(family))]
    named = [value for module in modules for value in vars(module).values() if isinstance(value, Sign)]
    return tuple(dict.fromkeys([*named, *(sign for cause in all_causes().values() for sign in cause.signs)]))
