"""Which findings of `check` belong in a rehearsal's report, and how much they weigh beside what ran."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torchmend.causes.live.rehearsal import Verdict
from torchmend.model.findings import Finding, Location, Report
from torchmend.model.machine import Machine
from torchmend.model.source import Source
from torchmend.model.text import Text

# Faults of this machine, which is not the one that will run the job.
_OF_THE_HOST = {
    "cpu-only-torch",
    "driver-unavailable",
    "shared-memory-too-small",
    "gpu-busy",
    "hardware-fault",
}
# And those that follow from rehearsing with a CPU build.
_OF_A_CPU_BUILD = {
    "cpu-only-extension",
    "cuda-library-missing",
    "toolkit-missing",
    "toolkit-torch-mismatch",
    "extension-abi-mismatch",
}
_ON_IMPORT = {
    "dependency-too-new",
    "companion-version-mismatch",
    "removed-torch-api",
    "extension-abi-mismatch",
}


class _Used:
    """The files that the job loaded, and the sources of each extension that it imported."""

    def __init__(self, verdict: Verdict, root: Path, source: Source) -> None:
        self._root = root
        listed = {path for event in verdict.of["loaded"] for path in event.values["files"]}
        self._files = set(map(os.path.realpath, listed))
        self._absent = {event.values["module"].rpartition(".")[2] for event in verdict.of["extension-absent"]}
        modules = self._absent | {_module(path) for path in self._files if path.endswith((".so", ".pyd"))}
        self.builds = [
            build
            for build in source.builds
            if any(map(self._is_loaded, build.importers))
            or (not build.importers and modules & set(build.modules))
            or (build.script and self._is_loaded(build.script))
        ]
        for build in self.builds:
            self._files |= {self._real(path) for path in (*build.files, build.script) if path}

    def _real(self, path: str) -> str:
        return os.path.realpath(self._root / path)

    def _is_loaded(self, path: str) -> bool:
        return self._real(path) in self._files

    def holds(self, place: Location) -> bool:
        is_binary = place.path.endswith((".so", ".pyd"))
        return self._is_loaded(place.path) or (is_binary and _module(place.path) in self._absent)


def _module(path: str) -> str:
    return Path(path).name.partition(".")[0]


def _weighed(finding: Finding, used: _Used) -> Finding:
    """The command has not failed, so only what it loaded can stop it on a GPU."""
    places = [place for place in (finding.location, *finding.related) if place]
    is_installed = not places or Path(places[0].path).is_absolute()
    if finding.cause in _ON_IMPORT and is_installed:
        return replace(finding, severity="warning")
    if finding.severity != "error" or not places or any(map(used.holds, places)):
        return finding
    note = Text("the rehearsed command did not import this; it matters only if another part of the run does")
    return replace(finding, severity="warning", notes=(note, *finding.notes))


def static_findings(
    static: Report,
    observed: Machine,
    verdict: Verdict,
    root: Path,
    source: Source,
    *,
    has_repo: bool,
    is_their_machine: bool,
) -> Iterator[Finding]:
    """Those of `check` that are about the GPUs. Without `--repo`, the working folder is not judged."""
    dropped = _OF_THE_HOST | (_OF_A_CPU_BUILD if observed.facts.torch_backend == "cpu" else set())
    places = {(one.cause, one.location) for one in verdict.findings}
    has_run = verdict.went_well or (verdict.unfinished and verdict.of["loaded"])
    used = _Used(verdict, root, source) if has_run and static.findings else None
    for finding in static.findings:
        is_for_builds = finding.cause.startswith(("toolkit-", "nvcc-", "host-compiler"))
        if (
            finding.cause in dropped
            or (finding.cause, finding.location) in places
            or (is_for_builds and not has_repo)
        ):
            continue
        if is_for_builds and not is_their_machine:
            note = Text("this matters only if the real run is built with this machine's compilers")
            yield replace(finding, severity="warning", notes=(*finding.notes, note))
        elif is_for_builds and used and not used.builds:
            yield replace(finding, severity="warning")
        else:
            yield _weighed(finding, used) if used else finding
