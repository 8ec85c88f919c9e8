"""Gathers every package that a repository names, and judges how firmly it asks for each."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from torchmend.evidence.repo import manifests, pins
from torchmend.evidence.repo.requirement_lines import RefusedError, declared_by
from torchmend.evidence.repo.specs import Entry
from torchmend.evidence.repo.walk import Tree
from torchmend.knowledge.import_names import meant_by, normalised, supplier_named
from torchmend.model.findings import Location
from torchmend.model.needs import Declared, Firmness, Needs
from torchmend.model.plan import Standing
from torchmend.model.text import Text, shorten

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_USUAL = re.compile(r"requirements?\.(?:txt|in)|(?:environment|env|conda)\.ya?ml|pipfile", re.IGNORECASE)
_INCLUDE = re.compile(r"(?:-(r|c)\s*|--(requirement|constraint)[\s=]+)(?:file:)?(\S+)")
_INLINE_OPTION = re.compile(r"\s+(?=--?[a-z])(?!--hash|--no-)")
_TORCHS_OWN = re.compile(
    r"(?:-[fi]|--[a-z-]+)[\s=]*https://download\.pytorch\.org/\S*|--(?:pre|prefer-binary)"
)
# Another index than PyPI, one of its public mirrors in China, or PyTorch's.
_OTHER_INDEX = re.compile(
    r"(?:^|\s)(?:-i|--(?:extra-)?index(?:-url)?)[\s=]*(?![\s=-]|https?://(?:[\w-]+\.)*"
    r"(?:pypi\.org|python\.org|pytorch\.org|edu\.cn|aliyun\.com|douban(?:io)?\.com|huaweicloud\.com|tencent\.com)/)"
)
# Nobody asks for these, so a list that has several of them is the output of `pip freeze` or `conda export`.
_COME_ALONG = {"certifi", "idna", "urllib3", "pytz", "python-dateutil", "markupsafe", "kiwisolver", "cycler"}
_COME_ALONG |= {"pyparsing", "zipp", "wcwidth", "pycparser", "mpmath", "openssl", "zlib", "libffi"}
_ORDER: tuple[Firmness, ...] = ("required", "advised", "frozen", "aside")
_MOST_NOTES = 5


class _Reader:
    def __init__(self, tree: Tree) -> None:
        self.tree, self.files = tree, set(tree.files)
        self.found: list[Declared] = []
        self.notes: list[str] = []
        self.has_other_index = False
        self.seen: set[tuple[PurePosixPath, Firmness, tuple[str, ...]]] = set()

    def _refuse(self, path: PurePosixPath, entry: Entry, reason: str) -> None:
        place, line = Location(str(path), entry.line), shorten(entry.text, 100)
        self.notes.append(
            Text("`{line}` ({place}) is left out: {reason}", line=line, place=place, reason=reason)
        )

    def _inside(self, path: PurePosixPath, name: str, within: str = "") -> PurePosixPath | None:
        """A path from the file's folder or from the top. Only what the walk listed can be reached."""
        for start in (path.parent, PurePosixPath()):
            found = PurePosixPath(posixpath.normpath(start / name.replace("\\", "/")))
            if found / within in self.files:
                return found
        return None

    def _own_package(self, path: PurePosixPath, one: Declared, depth: int) -> bool:
        folders = (self._inside(path, one.folder, name) for name in _BUILD_FILES)
        if (folder := next((found for found in folders if found is not None), None)) is None:
            return False
        self.found.append(replace(one, folder=str(folder)))
        for name in _BUILD_FILES:
            if folder / name in self.files:
                firmness: Firmness = "aside" if one.firmness == "aside" else "required"
                self.read(folder / name, firmness, one.extras, depth=depth + 1)
        return True

    def take(
        self, path: PurePosixPath, entry: Entry, firmness: Firmness, depth: int = 0
    ) -> Iterator[Declared]:
        """Only what stands in a file that is followed is worth a note; prose is full of other words."""
        is_loud = firmness == "required" and not entry.is_conda
        self.has_other_index |= firmness != "aside" and _OTHER_INDEX.search(entry.text) is not None
        if included := _INCLUDE.fullmatch(entry.text):
            if (target := self._inside(path, included[3])) is not None:
                is_aside = firmness == "aside" or pins.is_beside_the_point(target)
                within: Firmness = "frozen" if (included[1] or included[2])[0] == "c" else "required"
                self.read(target, "aside" if is_aside else within, is_listing=True, depth=depth + 1)
            elif is_loud:
                self._refuse(path, entry, Text("the repository holds no such file"))
            return
        if not entry.text.startswith("-") and len(parts := _INLINE_OPTION.split(entry.text, 1)) > 1:
            yield from self.take(path, entry._replace(text=parts[1]), firmness, depth)
            entry = entry._replace(text=parts[0])
        try:
            one = replace(declared_by(entry, str(path)), firmness=firmness)
        except RefusedError as error:
            if is_loud and not _TORCHS_OWN.fullmatch(entry.text):  # the plan chooses torch's index itself
                self._refuse(path, entry, error.args[0])
            return
        if not one.folder:
            yield one
        elif not self._own_package(path, one, depth) and is_loud:
            self._refuse(
                path, entry, Text("the repository holds no package there; it may be a Git submodule")
            )

    def read(
        self,
        path: PurePosixPath,
        firmness: Firmness,
        extras: tuple[str, ...] = (),
        is_listing: bool = False,
        depth: int = 0,
    ) -> None:
        if (path, firmness, extras) in self.seen or depth > 20:
            return
        self.seen.add((path, firmness, extras))
        entries: Iterable[Entry] = (
            manifests.requirements(self.tree.read(path) or "")
            if is_listing
            else pins.manifest_entries(self.tree, path)
        )
        found = [
            one
            for entry in entries
            if entry.text and entry.group != manifests.BUILD
            for one in self.take(path, entry, firmness if entry.group in ("", *extras) else "aside", depth)
        ]
        if len(_COME_ALONG & {one.name for one in found}) >= 4:
            found = [replace(one, firmness="frozen") if one.firmness == "required" else one for one in found]
        self.found += found


def _own_names(tree: Tree) -> Iterator[str]:
    for path in tree.files:
        if path.name in _BUILD_FILES and len(path.parts) == 1:
            text = (tree.read(path) or "").rpartition("setup(")[2]
            if name := re.search(r"""(?m)(?:^|(?<=,))[ \t]*name[ \t]*=[ \t]*['"]?([\w.-]+)""", text):
                yield normalised(name[1])


def _configures_uv(tree: Tree) -> bool:
    project = PurePosixPath("pyproject.toml")
    has_table = project in tree.files and re.search(r"tool\W+uv\b|\[tool\]", tree.read(project) or "")
    return bool(has_table) or PurePosixPath("uv.toml") in tree.files


def read_requirements(tree: Tree) -> Needs:
    """The files that count are the usual ones at the top, and those that the README installs from."""
    reader = _Reader(tree)
    lists = [path for path in tree.files if not pins.holds_commands(path)]
    at_top = [path for path in lists if pins.manifest_standing(path) is Standing.DECLARED]
    for path in sorted(at_top, key=lambda path: path.suffix in (".yml", ".yaml")):
        if len(path.parts) == 1 and (path.name in _BUILD_FILES or _USUAL.fullmatch(path.name)):
            reader.read(path, "required")
    commands = [
        (standing, path, entry)
        for path in tree.files
        if pins.holds_commands(path)
        for entry, standing in pins.command_entries(tree, path)
    ]
    for standing, path, entry in sorted(commands, key=lambda one: -one[0]):
        is_recipe = standing is Standing.README or (standing is Standing.GUIDE and pins.is_guide(path))
        if entry.text.startswith("-r") and any(
            one.firmness in ("required", "frozen") and one.name for one in reader.found
        ):
            is_recipe = False  # A second list is for another machine, or for a part of the project.
        reader.found += list(reader.take(path, entry, "advised" if is_recipe else "aside"))
    for path in sorted(lists, key=lambda path: -pins.manifest_standing(path)):
        has_list = (
            any(one.firmness in ("required", "frozen") for one in reader.found) if path in at_top else True
        )
        is_named_so = re.search(r"requ|env|conda|pack|depend", str(path).lower())
        reader.read(path, "required" if not has_list and is_named_so else "aside")
    notes = list(dict.fromkeys(reader.notes))
    if notes[_MOST_NOTES:]:
        notes[_MOST_NOTES:] = [Text("{count} more lines are left out", count=len(notes) - _MOST_NOTES)]
    found = [
        replace(one, may_be_private=True)
        if reader.has_other_index and not (one.address or supplier_named(one.name) or meant_by(one.name))
        else one
        for one in reader.found
    ]
    return Needs(
        declared=tuple(dict.fromkeys(sorted(found, key=lambda one: _ORDER.index(one.firmness)))),
        own_names=frozenset(_own_names(tree)),
        configures_uv=_configures_uv(tree),
        notes=tuple(notes),
    )
