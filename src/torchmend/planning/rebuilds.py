"""How each of a project's extensions is built, so that its imports find it."""

from typing import NamedTuple, get_args

from torchmend.model.remedies import Rebuild
from torchmend.model.source import Compiled, Need, Source

_SUREST_FIRST = get_args(Need)
# By the name that a build script imports. torch compiles in parallel only where ninja is installed.
_TOOLS = {"torch": "ninja", "Cython": "Cython", "numpy": "numpy", "pybind11": "pybind11"}


class Recipe(NamedTuple):
    rebuild: Rebuild
    modules: tuple[str, ...]  # dotted; empty if the script works them out as it runs
    need: Need
    packages: tuple[str, ...]  # what has to be installed first, beside torch
    has_cuda: bool  # It takes a toolkit.


def _recipe(modules: list[Compiled]) -> Recipe:
    first = modules[0]
    absent = dict.fromkeys(one.absent_folder for one in modules if one.absent_folder)
    tools = [package for name, package in _TOOLS.items() if name in first.script_imports]
    return Recipe(
        Rebuild(first.in_repository, first.folder, tuple(absent) if first.in_repository else ()),
        tuple(one.name for one in modules if one.name),
        min((one.need for one in modules), key=_SUREST_FIRST.index),
        ("setuptools", *["wheel"] * (not first.in_repository), *tools),
        first.has_cuda,
    )


def recipes(source: Source) -> tuple[Recipe, ...]:
    """One for each `setup.py` that compiles something, the most needed first.

    A script has two if the program looks for some of its modules in the repository, and some outside.
    """
    ways: dict[str, dict[bool, list[Compiled]]] = {}
    for one in sorted(source.compiled(), key=lambda one: one.need == "unused"):
        of_script = ways.setdefault(one.folder, {})
        way = next(iter(of_script), one.in_repository) if one.need == "unused" else one.in_repository
        of_script.setdefault(way, []).append(one)
    found = (_recipe(modules) for of_script in ways.values() for modules in of_script.values())
    return tuple(sorted(found, key=lambda one: _SUREST_FIRST.index(one.need)))


def recipe_for(source: Source, module: str) -> Recipe | None:
    """The build of a module, by the name that an error gives: whole, its last part, or its package."""
    asked = module.strip(".").split(".")

    def likeness(recipe: Recipe) -> int:
        best, is_in_place = 0, recipe.rebuild.in_place
        for own in (name.split(".") for name in recipe.modules):
            shared = min(len(own), len(asked))
            if own[-shared:] == asked[-shared:]:
                best = max(best, 1 + shared)
            elif asked[-1] in recipe.rebuild.makes or (own[: len(asked)] == asked and not is_in_place):
                best = max(best, 1)
        return best

    return max((one for one in recipes(source) if likeness(one)), key=likeness, default=None)


def recipe_at(source: Source, path: str) -> Recipe | None:
    """The build whose folder is the nearest above a file of the repository."""
    above = (
        one
        for one in recipes(source)
        if one.rebuild.folder == "." or path.startswith(f"{one.rebuild.folder}/")
    )
    return max(above, key=lambda one: len(one.rebuild.folder.strip(".")), default=None)
