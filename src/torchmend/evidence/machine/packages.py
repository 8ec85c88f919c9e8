"""The distributions on an import path, read from their metadata folders."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from torchmend.evidence.machine.files import is_file, is_folder, names_in, text_of
from torchmend.knowledge import history, libraries
from torchmend.model.text import printable

_FOLDER = re.compile(r"([A-Za-z0-9][\w.]*?)(?:-(\d[^-]*)(?:-.*)?)?\.(?:dist-info|egg-info|egg)")


class Distribution(NamedTuple):
    name: str  # lower case, with underscores
    version: str
    info: Path  # its .dist-info or .egg-info

    def field(self, name: str) -> list[str]:
        """Returns the values of one field of its metadata."""
        from importlib.metadata import Distribution  # The import takes 12 ms, and most checks need no field.

        folder = self.info / "EGG-INFO" if self.info.suffix == ".egg" else self.info
        try:
            return Distribution.at(folder).metadata.get_all(name) or []
        except (OSError, ValueError, TypeError):  # The metadata is missing, or is not UTF-8.
            return []

    def requirement_on(self, name: str) -> str | None:
        """Returns the versions of `name` that it asks for on every platform, such as `==2.1.0`."""
        # Importing packaging's parser for this one line makes `check` 10% slower.
        pattern = rf"{name} *\(?((?:[<>]|[=!~]=)[^;()]*)\)? *"
        found = (re.fullmatch(pattern, line) for line in self.field("Requires-Dist"))
        return next((match[1].replace(" ", "") for match in found if match), None)

    def editable_source(self) -> Path | None:
        """Returns the source folder of an editable install that is imported through a hook."""
        try:
            said = json.loads(text_of(self.info / "direct_url.json"))
            url = said["url"] if said["dir_info"]["editable"] else ""
            raw = re.sub(r"^file://(?:/(?=[A-Za-z]:))?", "", url).encode()
        except (ValueError, LookupError, TypeError):
            return None
        folder = re.sub(rb"%([0-9A-Fa-f]{2})", lambda m: bytes([int(m[1], 16)]), raw).decode(errors="replace")
        return Path(folder) if is_folder(folder) else None


def distributions(import_path: Iterable[Path]) -> list[Distribution]:
    """Lists them in the order of the path, without pip's `~orch` leftovers, which cannot be imported.

    Folder names give 33 names and versions in 0.3 ms, where importlib.metadata needs 23 ms with its import.
    """
    return [one for folder in import_path for one in _in_folder(folder)]


def _in_folder(folder: Path) -> Iterator[Distribution]:
    for name in names_in(folder):
        if name.endswith(("-info", ".egg")) and (match := _FOLDER.fullmatch(name)):
            one = Distribution(match[1].lower().replace(".", "_"), match[2] or "", folder / name)
            if version := one.version or "".join(one.field("Version")[:1]):
                yield one._replace(version=printable(version))


def conda_packages(prefix: Path) -> dict[str, str]:
    """Reads names and versions from file names such as `pytorch-1.7.0-py3.7_cuda11.0.221_0.json`."""
    parts = [name.rsplit("-", 2) for name in names_in(prefix / "conda-meta") if name.endswith(".json")]
    return {part[0]: printable(part[1]) for part in parts if len(part) == 3}


def notable_versions(installed: Sequence[Distribution], conda: Mapping[str, str]) -> dict[str, str]:
    """Keeps only what some rule judges, so that a report does not list a user's private packages."""
    wanted = libraries.watched_in("machine")
    covered = history.spellings().items()
    wanted = {one.replace("-", "_"): wanted.get(name, name) for one, name in covered} | wanted
    versions: dict[str, str] = {name: conda[name] for name in ("mkl", "cudatoolkit") if name in conda}
    versions |= {wanted[one.name]: one.version for one in reversed(installed) if one.name in wanted}
    return {name: versions[name] for name in sorted(versions) if name != "torch"}


def package_folders(name: str, import_path: Iterable[Path]) -> list[Path]:
    """Returns every copy of a package; `import` takes the first."""
    return [folder / name for folder in import_path if is_file(folder / name / "__init__.py")]


def constants(path: Path) -> dict[str, str]:
    """Returns the names that a generated version.py sets to a string, read without running it."""
    pattern = r"""^(\w+)(?: *:[^=\n]+)? *= *['"]([\w.+!-]+)['"]"""
    return dict(re.findall(pattern, text_of(path), re.MULTILINE | re.ASCII))
