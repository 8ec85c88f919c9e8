"""Gets past a compiled module that is missing or stale: it is built, or plain PyTorch takes its place."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from torchmend.causes import catalogue
from torchmend.commands.mend import vendored
from torchmend.commands.mend.attempt import Attempt
from torchmend.commands.mend.bench import Bench
from torchmend.commands.mend.editing import Editing, portable
from torchmend.commands.mend.installs import Installs
from torchmend.commands.mend.trial import Trial
from torchmend.evidence.machine.files import which
from torchmend.knowledge.import_names import normalised
from torchmend.model.edits import Change
from torchmend.model.findings import Finding
from torchmend.model.mend import RefusedError, State
from torchmend.model.remedies import Install, Rebuild, pip_install
from torchmend.model.text import Text, shorten, some
from torchmend.planning.rebuilds import Recipe, recipe_at, recipe_for
from torchmend.planning.toolkit import Usable, host_obstacle, toolkit_for
from torchmend.remedies.building import Built, build
from torchmend.remedies.resolving import Resolution
from torchmend.remedies.site import Package

_UNBUILT = "extension-not-built"
_MOST_BUILDS = 4
_OTHER_CYTHONS = ("Cython>=0.29.37,<3", "Cython>=3")
_ERROR = re.compile(r"(?im)^.*(?:\berror\b ?[:#]|Error: |nvcc fatal).*")
_ON_THE_WAY_OUT = re.compile(r"CalledProcessError|Error compiling objects|failed with exit")


class Extensions:
    def __init__(self, bench: Bench, installs: Installs) -> None:
        self._bench, self._installs = bench, installs

    def unbuilt(self, trial: Trial) -> list[str]:
        """The modules that only the rehearsal has served, and that the real run could not have."""
        events = trial.job.of["extension-absent"]
        if not (self._has_ninja() and self._has_a_whole_toolkit()):
            events = [*events, *trial.job.of["build-skipped"]]
        return list(dict.fromkeys([*(event.values["module"] for event in events), *self._stale(trial)]))

    def _stale(self, trial: Trial) -> Iterator[str]:
        """The modules that the job loaded, and whose sources have been edited since they were built."""
        state = self._bench.state
        files = (Path(path) for event in trial.job.of["loaded"] for path in event.values["files"])
        loaded = {one.name.partition(".")[0] for one in files if one.suffix == ".so"}
        fresh = {one.rpartition(".")[2] for one in state.built}
        for one in self._bench.stage.source.builds:
            if not state.files.keys().isdisjoint((*one.files, one.script)):
                yield from (name for name in one.modules if name in loaded - fresh)

    def _has_ninja(self) -> bool:
        return "ninja" in self._bench.layered.installed() or which("ninja") is not None

    def _has_a_whole_toolkit(self) -> bool:
        """`cpp_extension.load` takes the toolkit that it finds by itself, as it is."""
        found, nvcc = toolkit_for(self._bench.machine), self._bench.machine.nvcc
        return (
            isinstance(found, Usable)
            and nvcc is not None
            and nvcc.path.startswith(found.home)
            and not nvcc.lacks
        )

    def _recipe(self, finding: Finding) -> Recipe | None:
        source, details = self._bench.stage.source, finding.details
        if name := details.get("extension") or details.get("missing_module"):
            return recipe_for(source, name)
        if finding.location and any(isinstance(step.remedy, Rebuild) for step in finding.help):
            path = self._bench.inside(finding.location.path)
            module = PurePosixPath(finding.location.path).name.partition(".")[0]
            return recipe_for(source, module) or (recipe_at(source, path) if path else None)
        return None

    def for_findings(self, findings: Sequence[Finding]) -> Iterator[Attempt]:
        for finding in findings:
            if recipe := self._recipe(finding):
                yield from self._attempts(finding.cause, recipe, recipe.modules)
            yield from vendored.completions(self._bench, self._installs, finding)

    def for_module(self, module: str) -> Iterator[Attempt]:
        recipe = recipe_for(self._bench.stage.source, module)
        if not recipe and not self._has_ninja() and self._has_a_whole_toolkit():
            yield self._installs.attempt(_UNBUILT, pip_install("ninja"), is_vouched=True)
        yield from self._attempts(_UNBUILT, recipe, (module, *(recipe.modules if recipe else ())))

    def _attempts(self, cause: str, recipe: Recipe | None, modules: Sequence[str]) -> Iterator[Attempt]:
        if recipe:
            text = Text(
                "build `{names}` in `{folder}`",
                names=some(modules[-3:] if not recipe.modules else recipe.modules),
                folder=recipe.rebuild.folder,
            )
            key = recipe.rebuild, *(self._bench.state.files.get(one) for one in self._sources(recipe))
            yield Attempt(cause, recipe.rebuild, text, key, lambda: self._build(recipe))
        if modules:
            yield from portable(self._bench, cause, [one.rpartition(".")[2] for one in modules])

    def _install(self, install: Install) -> None:
        self._bench.hold(self._installs.carry_out(install, is_vouched=True))

    def _toolkit(self, recipe: Recipe) -> Usable | None:
        if not recipe.has_cuda:
            if obstacle := host_obstacle(self._bench.machine):
                raise RefusedError(obstacle)
            return None
        if isinstance(found := toolkit_for(self._bench.machine), Install):
            self._install(found)
            found = toolkit_for(self._bench.machine)
        if not isinstance(found, Usable):
            raise RefusedError(
                found if isinstance(found, str) else Text("NVIDIA's wheels gave no working nvcc")
            )
        return found

    def _sources(self, recipe: Recipe) -> list[str]:
        script = str(PurePosixPath(recipe.rebuild.folder, "setup.py"))
        builds = (one for one in self._bench.stage.source.builds if one.script == script)
        return [script, *(path for one in builds for path in one.files)]

    def _port(self, recipe: Recipe) -> None:
        """Makes the safe edits without which the sources do not compile, or not for these GPUs."""
        folder, own = PurePosixPath(recipe.rebuild.folder), set(self._sources(recipe))

        def is_wanted(change: Change) -> bool:
            path = PurePosixPath(change.location.path)
            is_cython = path.suffix == ".pyx" and path.is_relative_to(folder)
            is_needed = catalogue.is_of_the_installation(change.cause) and not change.risk
            return is_needed and (change.location.path in own or is_cython)

        editing = Editing(self._bench)
        if changes := list(filter(is_wanted, editing.changes)):
            self._bench.hold(editing.made(is_wanted, changes))

    def _compile(self, recipe: Recipe, toolkit: Usable | None) -> Built:
        bench = self._bench
        bench.scratch.clear_for_a_build(recipe.rebuild.folder)
        (out := bench.folder / "builds").mkdir(exist_ok=True)
        with bench.entered(), bench.waiting(), bench.scratch.confinement(out) as confine:
            return build(
                recipe.rebuild,
                repo=bench.scratch.root,
                python=bench.layered.site.python,
                toolkit=toolkit and Path(toolkit.home),
                arch_list=toolkit.arch_list if toolkit else "",
                out=out,
                confine=confine,
                seconds=max(bench.request.deadline - time.monotonic(), 1),
            )

    def _other_tools(self, recipe: Recipe, log: str) -> Iterator[Install]:
        """Cython's own C suits only the Pythons of its time, and its third series refuses some older code."""
        for step in (step for one in self._bench.explained(log) for step in one.help):
            if isinstance(step.remedy, Install) and self._installs.is_light(step.remedy):
                yield step.remedy
        if "Cython" in recipe.packages:
            yield from (
                pip_install(one)
                for one in _OTHER_CYTHONS
                if self._installs.replaces(pip_install(one), "cython")
            )

    def _cure(self, recipe: Recipe, log: str, tried: set[Install]) -> bool:
        """A build often fails over its own tools."""
        for install in (one for one in self._other_tools(recipe, log) if one not in tried):
            tried.add(install)
            with suppress(RefusedError):
                self._bench.hold(self._installs.carry_out(install))
                return True
        return False

    def _build(self, recipe: Recipe) -> State:
        bench, tried = self._bench, set[Install]()
        toolkit = self._toolkit(recipe)
        if tools := [one for one in recipe.packages if normalised(one) not in bench.layered.installed()]:
            self._install(pip_install(*tools))
        for _ in range(_MOST_BUILDS):
            self._port(recipe)
            bench.request.announce(Text("  compiling, which can take minutes"))
            if (built := self._compile(recipe, toolkit)).ok or not self._cure(recipe, built.log, tried):
                break
        if not built.ok:
            (log := bench.log.with_name("build.log")).write_text(built.log, encoding="utf-8")
            errors = [one for one in _ERROR.findall(built.log) if not _ON_THE_WAY_OUT.search(one)]
            error = bench.at_home(errors[0] if errors else built.log.strip().rpartition("\n")[2])
            raise RefusedError(
                Text(
                    "the build failed with `{error}`; see `{log}`", error=shorten(error.strip(), 240), log=log
                )
            )
        if built.wheel:
            before = bench.state.packages
            for name, one in self._installs.fetch(Resolution({"": str(built.wheel)}, ())).packages.items():
                if one != before.get(name):
                    Package(Path(one.info)).credit(bench.request.root / recipe.rebuild.folder)
        files = {path: (bench.scratch.root / path).read_bytes() for path in built.files}
        made = tuple(dict.fromkeys((*bench.state.built, *recipe.modules)))
        return replace(bench.state, files={**bench.state.files, **files}, built=made)
