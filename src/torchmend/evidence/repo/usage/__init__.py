"""Finds what a repository takes from other packages, and how surely its entry points come to each use."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import PurePosixPath

from torchmend.evidence.repo.imports import Imports
from torchmend.evidence.repo.mentions.names import prefixes
from torchmend.evidence.repo.texts import File, Texts, matches
from torchmend.evidence.repo.usage.definitions import led_to
from torchmend.evidence.repo.usage.entries import Entries, find_entries, is_left_out
from torchmend.evidence.repo.usage.own import Own
from torchmend.evidence.repo.usage.reading import Place, Reading, read_file
from torchmend.model.usage import Reach, Usage, Use, When, surest_first

_NAMED_IN_CONFIG = re.compile(r"""target_?['"]?: *['"]?(\w+(?:\.\w+)+)""")
_ENDING = re.compile(r"""endswith\(\s*['"](\w*\.py)['"]""")
_LEADS_TO = {When.ALWAYS: Reach.MAIN, When.GUARDED: Reach.OPTIONAL}


class _Program:
    def __init__(self, texts: Texts, entries: Entries) -> None:
        self._texts, self._python, self._entries = texts, texts.of_kind("python"), entries
        self._main = set(entries.main)
        self.own = Own(texts, entries.main, entries.other)
        self.readings: dict[PurePosixPath, Reading] = {}
        self._reach: dict[PurePosixPath, Reach] = {}
        self._follow()
        for path, file in self._python.items():
            if not is_left_out(file):
                self._reading(path)

    def _reading(self, path: PurePosixPath) -> Reading:
        if path not in self.readings:
            self.readings[path] = read_file(self._python[path], partial(self._own_files, path))
        return self.readings[path]

    def _own_files(self, path: PurePosixPath, name: str) -> list[File] | None:
        paths = self.own.files_of(path, name)
        return None if paths is None else [self._python[one] for one in paths if one in self._python]

    def is_foreign(self, path: PurePosixPath, name: str) -> bool:
        return self.own.files_of(path, name) is None

    def _when(self, path: PurePosixPath, place: Place) -> When:
        """A function counts here only if it is surely called. A `__main__` block counts in a main script."""
        called = self.readings[path].called
        if place.function is not None and place.function not in called:
            return max(place.when, When.PERHAPS)
        in_main = place.in_main or (place.function is not None and called[place.function])
        return max(place.when, When.PERHAPS) if in_main and path not in self._main else place.when

    def _imported_by(self, path: PurePosixPath) -> Iterator[tuple[PurePosixPath, Reach]]:
        reading = self._reading(path)
        for place in reading.imports:
            for file in self.own.files_of(path, place.name) or ():
                yield file, _LEADS_TO.get(self._when(path, place), Reach.SIDE)
        for place, in_loop in reading.patterns:
            # A package that imports each of its files with a certain ending does so to register them.
            endings = tuple(_ENDING.findall(self._python[path].text)) if in_loop else ()
            reach = _LEADS_TO.get(self._when(path, place), Reach.SIDE)
            for file in self.own.starting_with(path, place.name.removesuffix("*")):
                is_sure = file.name.endswith(endings) and file.stem != "__init__"
                yield file, reach if is_sure else max(reach, Reach.SIDE)

    def _configured(self) -> Iterator[PurePosixPath]:
        for path, file in self._texts.of_kind("config").items():
            for name in matches(_NAMED_IN_CONFIG, file.text) if "target" in file.text else ():
                yield from self.own.files_of(path, name[1]) or ()

    def _follow(self) -> None:
        waiting = {
            Reach.MAIN: list(self._entries.main),
            Reach.SIDE: [*self._entries.other, *self._configured()],
            Reach.OPTIONAL: [],
        }
        for reach, queue in waiting.items():
            for path in queue:
                if path in self._python and path not in self._reach:
                    self._reach[path] = reach
                    for file, way in self._imported_by(path):
                        waiting[max(reach, way)].append(file)

    @cached_property
    def _live(self) -> set[tuple[File, int]]:
        reached = (path for path, reach in self._reach.items() if reach is Reach.MAIN)
        files = {self._python[path]: self.readings[path].definitions for path in reached}
        return led_to(files, {self._python[path] for path in self._main if path.stem != "__init__"})

    def use(self, path: PurePosixPath, place: Place) -> Use:
        reach, when = self._reach.get(path, Reach.NONE), self._when(path, place)
        if reach is Reach.MAIN and place.function is not None and place.when <= When.CALLED < when:
            when = When.CALLED if (self._python[path], place.function) in self._live else when
        is_sure = self._when(path, place._replace(when=When.ALWAYS)) is When.ALWAYS
        fallback_for = place.fallback_for if is_sure else ()
        return Use(place.name, place.spot, reach, when, place.module, place.head, place.passed, fallback_for)

    def imports_naming(self, word: str) -> tuple[Use, ...]:
        return tuple(
            self.use(path, place)
            for path, reading in sorted(self.readings.items())
            for place in reading.imports
            if word in place.name.split(".")
        )


def read_usage(texts: Texts, imports: Imports | None = None, main: Sequence[PurePosixPath] = ()) -> Usage:
    """`main` names the scripts that will be started, if the caller knows them. Nothing is run."""
    entries = find_entries(texts, imports or Imports(texts.of_kind("python")))
    if main:
        entries = Entries(
            tuple(main), tuple(one for one in (*entries.main, *entries.other) if one not in main)
        )
    program = _Program(texts, entries)
    supplied = {name for reading in program.readings.values() for name in reading.put_in_place}
    own, uses = set(), []
    for path, reading in sorted(program.readings.items()):
        for place in (*reading.imports, *reading.chains):
            if place.module and not program.is_foreign(path, place.name):
                own.add(place.name.partition(".")[0])
            elif supplied.isdisjoint(prefixes(place.name)):
                uses.append(program.use(path, place))
    by_package = defaultdict(list)
    for use in sorted((one for one in uses if one.module), key=surest_first):
        by_package[use.package].append(use)
    folders = (
        {folder for path in texts.tree.files for folder in path.parents} if program.own.submodules else set()
    )
    return Usage(
        imports={name: tuple(by_package[name]) for name in sorted(by_package)},
        uses=tuple(uses),
        own=frozenset(own - {""}),
        imports_naming=program.imports_naming,
        main=tuple(map(str, entries.main)),
        empty_submodules=tuple(
            str(one) for one in program.own.submodules if one not in folders and one not in texts.tree.ignored
        ),
    )
