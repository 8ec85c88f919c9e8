"""Carries out an `Install` in the scratch environment."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from torchmend.commands.mend.attempt import Attempt
from torchmend.commands.mend.bench import Bench
from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.knowledge.import_names import all_suppliers, normalised, supplier_named
from torchmend.knowledge.libraries import all_changes
from torchmend.model.mend import RefusedError, State
from torchmend.model.plan import PlanOptions
from torchmend.model.remedies import Install, Words, option_words
from torchmend.model.text import Text, some
from torchmend.planning.commands import from_mirror
from torchmend.remedies import installer
from torchmend.remedies.resolving import Resolution, Resolver, names_in

_MOST_NAMED = 12


def requirements_of(install: Install) -> Iterator[Requirement]:
    for word in install.packages:
        with suppress(InvalidRequirement):
            yield Requirement(word)


class Installs:
    def __init__(self, bench: Bench, store: Path, options: PlanOptions) -> None:
        self._bench, self._store, self._options = bench, store, options

    @cached_property
    def runner(self) -> installer.Runner:
        bench = self._bench
        (empty := bench.folder / "installer").mkdir()
        variables = installer.variables([str(bench.layered.base.python)])
        return installer.Runner(empty, variables, show=lambda _: None, deadline=bench.request.deadline)

    @cached_property
    def resolver(self) -> Resolver:
        python = self._bench.machine.facts.python or "3"
        return Resolver(self._bench.layered, self.runner, self._store, python, from_mirror(self._options))

    def replaces(self, install: Install, *names: str) -> bool:
        """Whether it rules out the installed release of one of those packages."""
        installed = self._bench.layered.installed()
        return any(
            (name := normalised(one.name)) in names
            and name in installed
            and not one.specifier.contains(installed[name].version, prereleases=True)
            for one in requirements_of(install)
        )

    def is_in_place(self, install: Install) -> bool:
        """Whether uv can do it in this environment, and without running the project's own build script."""
        return bool(install.steps) and not (install.conda or install.name or "-e" in install.steps[0])

    def is_light(self, install: Install, *kept: str) -> bool:
        """Whether it is done in place, and leaves torch and the `kept` packages as they are."""
        return self.is_in_place(install) and not self.replaces(install, *FAMILY, *kept)

    def _held(self, install: Install, state: State) -> list[str]:
        """torch stays, and so does each earlier pin, unless this install is about that very package."""
        installed, named = self._bench.layered.installed(), names_in(install)
        stays = [] if self.replaces(install, *FAMILY) else [one for one in FAMILY if one in installed]
        pins = (one for one in state.pins if normalised(Requirement(one).name) not in named)
        return [*(f"{name}=={installed[name].version}" for name in stays), *pins]

    def _strangers(self, install: Install) -> list[str]:
        """A job's own output can name a package, so no name is taken on trust."""
        declared = [
            one for one in self._bench.stage.source.declared() if not (one.is_conda or one.may_be_private)
        ]
        installed = (name for name, one in self._bench.layered.installed().items() if one.is_from_an_index)
        known = {*installed, *(one.origin for one in all_suppliers())}
        known |= {normalised(name) for one in all_changes() for name in (one.supplied_by, one.pin_as)}
        known |= {word for one in declared for word in (one.name, one.address)}
        return [
            name
            for name in names_in(install)
            if name not in known and not ((found := supplier_named(name)) and not found.origin)
        ]

    def moves_others(self, install: Install) -> bool:
        """Whether it would also change installed packages that it does not name."""
        try:
            resolution = self.resolver.resolve(install.steps[0], self._held(install, self._bench.state))
        except RefusedError:
            return False
        return bool(
            (resolution.releases.keys() & self._bench.layered.installed().keys()) - {*names_in(install)[:1]}
        )

    def fetch(self, resolution: Resolution, arch_list: str | None = None) -> State:
        bench = self._bench
        with bench.waiting():
            staged = self.resolver.stage(resolution, {"TORCH_CUDA_ARCH_LIST": arch_list} if arch_list else {})
        bench.hold(replace(bench.state, packages={**bench.state.packages, **staged}))
        return bench.state

    def _step(self, step: Words, held: list[str], arch_list: str | None) -> None:
        with self._bench.waiting():
            resolution = self.resolver.resolve(step, held)
        if resolution.releases:
            releases = some(list(resolution.releases.values()), _MOST_NAMED)
            self._bench.request.announce(Text("  downloading {releases}", releases=releases))
            self.fetch(resolution, arch_list)

    def carry_out(self, install: Install, *, is_vouched: bool = False) -> State:
        """With `is_vouched`, the names come from one of torchmend's own tables."""
        bench, before = self._bench, self._bench.state
        if not is_vouched and (strangers := self._strangers(install)):
            raise RefusedError(
                Text("neither the project nor the table of packages names `{names}`", names=some(strangers))
            )
        held = self._held(install, before)
        for step in install.steps:
            self._step(step, held, install.arch_list)
        if bench.state.packages == before.packages:
            raise RefusedError(Text("the environment has that already"))
        ranges = [
            one for one in requirements_of(install) if one.specifier and normalised(one.name) not in FAMILY
        ]
        names = {normalised(one.name) for one in ranges}
        earlier = (one for one in before.pins if normalised(Requirement(one).name) not in names)
        return replace(bench.state, pins=(*earlier, *(f"{one.name}{one.specifier}" for one in ranges)))

    def attempt(self, cause: str, install: Install, *, is_vouched: bool = False) -> Attempt:
        installed = self._bench.layered.installed()
        is_held = {
            f"{name}=={installed[name].version.partition('+')[0]}" for name in FAMILY if name in installed
        }
        words = [word for word in install.packages if word not in is_held] or install.packages
        text = Text("install `{packages}`", packages=" ".join(words))
        return Attempt(
            cause,
            install,
            text,
            (*words, *option_words(install.steps[0])),
            lambda: self.carry_out(install, is_vouched=is_vouched),
        )
