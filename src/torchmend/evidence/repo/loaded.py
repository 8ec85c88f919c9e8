"""Which files of a repository a rehearsed job loaded."""

import os
from pathlib import Path

from torchmend.model.findings import Location
from torchmend.model.rehearsal import Rehearsal
from torchmend.model.source import Source


class Loaded:
    """The files that the job loaded, and the sources of each extension that it imported."""

    def __init__(self, job: Rehearsal, root: Path, source: Source) -> None:
        self._root = root
        listed = {path for event in job.of["loaded"] for path in event.values["files"]}
        self._files = set(map(os.path.realpath, listed))
        self._absent = {event.values["module"].rpartition(".")[2] for event in job.of["extension-absent"]}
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
