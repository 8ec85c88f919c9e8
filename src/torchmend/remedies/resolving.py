"""Asks uv what an install would change in a scratch environment, and fetches that into a folder apart."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from torchmend.knowledge.import_names import normalised
from torchmend.model.mend import RefusedError, Staged
from torchmend.model.remedies import Install, Terminal, Words, option_words
from torchmend.model.text import Text, shorten
from torchmend.model.versions import major_minor
from torchmend.remedies.installer import Runner
from torchmend.remedies.layered import Layered
from torchmend.remedies.site import Package, packages_in

_ADDED = re.compile(r"(?m)^ [+~] ([\w.-]+)(?:==(\S+)(?: \(from (\S+)\))?| @ (\S+))")
_MOST_WIDENINGS = 6


class Resolution(NamedTuple):
    releases: Mapping[str, str]  # by name, the exact requirement of each distribution that comes or changes
    options: Words


def _why(output: str) -> str:
    words = " ".join(re.sub(r"[×╰─▶├│]", " ", output).split())
    return shorten(re.split(r"\berror: ", words.partition(" hint:")[0], maxsplit=1)[-1], 300)


class Resolver:
    def __init__(self, layered: Layered, runner: Runner, store: Path, python: str, source: Words) -> None:
        self._source = source
        self._layered, self._runner, self._store = layered, runner, store
        self._terminal = Terminal(python=str(layered.site.python), installer="uv")
        self._markers = {"python_version": major_minor(python), "python_full_version": python, "extra": ""}

    def _run(self, *arguments: str, runner: Runner | None = None) -> str:
        source = () if "--index-url" in arguments else self._source
        status, output = (runner or self._runner).run(self._terminal.pip("install", *arguments, *source))
        if status:
            raise RefusedError(Text("the installer says: {reason}", reason=_why(output)))
        return output

    def _holds(self, requirement: Requirement) -> bool:
        return requirement.marker is None or requirement.marker.evaluate(self._markers)

    def _refusing(self, installed: Mapping[str, Package], versions: Mapping[str, str]) -> Iterator[str]:
        """The packages that accept what is installed, and would not accept those versions."""
        for package in (one for name, one in installed.items() if name not in versions):
            for one in package.requirements:
                name, accepts = normalised(one.name), one.specifier.contains
                if versions.get(name) and name in installed and self._holds(one):
                    was_content = accepts(installed[name].version, prereleases=True)
                    if was_content and not accepts(versions[name], prereleases=True):
                        yield package.name

    def resolve(self, step: Words, held: Sequence[str]) -> Resolution:
        """`step` holds the arguments of a `pip install`. uv weighs only what it is asked for, so the
        installed packages that would refuse the result are asked for too, and move as far as they must."""
        (self._runner.folder / "held.txt").write_text("\n".join(held), encoding="utf-8")
        installed, more = self._layered.installed(), list[str]()
        for _ in range(_MOST_WIDENINGS):
            added = _ADDED.findall(self._run(*step, *more, "--dry-run", "-c", "held.txt"))
            versions = {normalised(name): version for name, version, *_ in added}
            refusing = set(self._refusing(installed, versions)) - set(more)
            if not refusing or "--no-deps" in step:
                break
            more += sorted(refusing)
        releases = {
            normalised(name): f"{name} @ {at or to}" if at or to else f"{name}=={version}"
            for name, version, at, to in added
        }
        return Resolution(releases, tuple(one for one in option_words(step) if one != "--no-deps"))

    def stage(self, resolution: Resolution, variables: Mapping[str, str]) -> dict[str, Staged]:
        """A source distribution is built with the scratch environment's Python, and with `variables`."""
        self._store.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=self._store))
        runner = replace(self._runner, variables={**self._runner.variables, **variables})
        words = (*resolution.releases.values(), *resolution.options, "--no-deps", "--prefix", str(folder))
        self._run(*words, runner=runner)
        found = packages_in(sorted(folder.glob("lib/*/site-packages")))
        return {name: Staged(one.version, str(one.info)) for name, one in found.items()}

    def stage_own(self, name: str, path: str, content: bytes) -> dict[str, Staged]:
        """One file as a distribution, which an installer can list and remove like any other."""
        self._store.mkdir(parents=True, exist_ok=True)
        site = Path(tempfile.mkdtemp(dir=self._store), "lib/python3/site-packages")
        info = f"{name.replace('-', '_')}-1.dist-info"
        files = {
            path: content,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n".encode(),
        }
        files[f"{info}/RECORD"] = "".join(f"{one},,\n" for one in (*files, f"{info}/RECORD")).encode()
        for one, data in files.items():
            (site / one).parent.mkdir(parents=True, exist_ok=True)
            (site / one).write_bytes(data)
        Package(site / info).credit(site)  # Its name must never be asked of an index.
        return {name: Staged("1", str(site / info))}

    def newest(self, name: str, below: str = "", *options: str) -> str | None:
        """The latest release that the user's index has for this Python."""
        (self._runner.folder / "one.in").write_text(name + (below and f"<{below}"), encoding="utf-8")
        answer = self._runner.ask(
            *self._terminal.pip("compile", "one.in", "--no-deps", *options, *self._source)
        )
        found = re.search(r"(?m)^[\w.-]+==([\w.!+]+)", answer)
        return found[1] if found else None


def names_in(install: Install) -> list[str]:
    """The distributions that an install asks for. An address stands for itself."""
    return [
        normalised(found[0]) if (found := re.match(r"[\w.-]+(?=$|[ <>=!~\[@;])", word)) else word
        for word in install.packages
    ]
