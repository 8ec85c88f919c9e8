"""The GPUs and the versions that `fix` edits the code for."""

import re
from collections.abc import Iterable
from dataclasses import replace

from torchmend.commands.arguments import PathLike, listed
from torchmend.commands.check import observe, require_known_cards
from torchmend.commands.given import given_facts
from torchmend.knowledge.cuda import builds
from torchmend.knowledge.history import spellings
from torchmend.knowledge.import_names import normalised
from torchmend.knowledge.libraries import all_changes, watched_in
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts, Origin, Trust
from torchmend.model.text import Text, shorten
from torchmend.model.versions import numbers

_ASSUMED = Origin(Text("assumed for --torch"), Trust.INFERRED)


def _given_packages(values: Iterable[str]) -> dict[str, str]:
    written = {normalised(use.package): use.package for use in all_changes() if use.is_in_source}
    spelled = {one: watched_in("machine").get(name, name) for one, name in spellings().items()} | written
    known = sorted(set(spelled.values()) - {"torch", "python"})
    found = {}
    for value in values:
        match = re.fullmatch(r"\s*([\w-]+)\s*==?\s*(\d{1,4}(?:\.\d{1,4}){0,3})\s*", value, re.ASCII)
        if not match or spelled.get(normalised(match[1])) not in known:
            raise InputError(
                Text(
                    "--package takes a value such as numpy==2.1, not `{value}`; the packages: {names}",
                    value=shorten(value, 60),
                    names=", ".join(known),
                )
            )
        found[spelled[normalised(match[1])]] = match[2]
    return found


def _with_packages(facts: Facts, versions: dict[str, str], origin: Origin) -> Facts:
    origins = {f"packages.{name}": origin for name in versions}
    return replace(facts, packages={**facts.packages, **versions}, origins={**facts.origins, **origins})


def _pips_choice(torch: str, python: str, system: str | None) -> dict[str, str]:
    """The newest NumPy and Pillow that suit both, as far as their files of changes tell them apart."""
    if numbers(python) < (3, 8):
        return {"numpy": "1.21", "pillow": "9.5"}
    if numbers(python) < (3, 9):
        return {"numpy": "1.24", "pillow": "10.4"}
    return {"numpy": "1.26" if builds.needs_numpy_1(torch, system) else "2.4", "pillow": "11.0"}


def _installed_with(facts: Facts, given: Facts) -> Facts:
    """The environment once the given torch is in it. If its Python cannot have that torch, a new one."""
    torch, python = given.torch or "", facts.python or "3"
    kept = {name: version for name, version in facts.packages.items() if name not in builds.COMPANIONS}
    origins = dict(facts.origins)
    pythons = {one for build in builds.of_release(torch) for one in build.python}
    if not given.python and numbers(python) < numbers(oldest := min(pythons, key=numbers, default="0")):
        python, kept, origins["python"] = oldest, {}, _ASSUMED
    assumed = {
        name: version
        for name, version in _pips_choice(torch, python, facts.system).items()
        if name not in kept
    }
    assumed |= {name: one for name in builds.COMPANIONS if (one := builds.companion(torch, name))}
    facts = replace(
        facts,
        python=python,
        torch_cuda=given.torch_cuda,
        torch_backend=given.torch_backend,
        torch_archs=(),
        packages=kept,
        origins=origins,
    )
    return _with_packages(facts, assumed, _ASSUMED)


def target_facts(
    *,
    python: PathLike | None,
    machine: PathLike | None,
    gpus: str | Iterable[str],
    driver: str | None,
    python_version: str | None,
    torch: str | None,
    packages: str | Iterable[str],
) -> Facts:
    """What is probed or loaded, under what is given. A named torch brings what pip would."""
    given = given_facts(gpus=gpus, driver=driver, python_version=python_version, torch=torch)
    require_known_cards(given)
    versions = _given_packages(listed(packages))
    facts = observe(given, python=python, machine=machine).facts
    facts = _installed_with(facts, given) if given.torch else facts
    return _with_packages(facts, versions, Origin("--package", Trust.GIVEN))
