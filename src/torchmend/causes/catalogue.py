"""Finds the causes and their signs. A module in a family's folder is a cause if it defines `CAUSE`."""

from __future__ import annotations

import pkgutil
from functools import cache
from importlib import import_module
from types import ModuleType

from torchmend.causes import hints, symptoms
from torchmend.causes.cause import Cause
from torchmend.model.signs import Sign
from torchmend.model.text import Text

FAMILIES = {
    "installation": Text("Build and install"),
    "devices": Text("Devices"),
    "data": Text("Data and model"),
    "memory": Text("Memory"),
    "distributed": Text("Distributed"),
    "scheduler": Text("Scheduler"),
    "unknown": Text("No known cause"),
}


@cache
def _modules(family: str) -> list[ModuleType]:
    package = import_module(f"torchmend.causes.{family}")
    return [import_module(f"{package.__name__}.{m.name}") for m in pkgutil.iter_modules(package.__path__)]


def of_family(family: str) -> list[Cause]:
    return [module.CAUSE for module in _modules(family) if hasattr(module, "CAUSE")]


@cache
def all_causes() -> dict[str, Cause]:
    return {cause.id: cause for family in FAMILIES for cause in of_family(family)}


@cache
def all_signs() -> tuple[Sign, ...]:
    modules = [symptoms, hints, *(module for family in FAMILIES for module in _modules(family))]
    named = [value for module in modules for value in vars(module).values() if isinstance(value, Sign)]
    return tuple(dict.fromkeys([*named, *(sign for cause in all_causes().values() for sign in cause.signs)]))
