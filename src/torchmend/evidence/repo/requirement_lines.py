"""Turns one entry into a requirement that is safe on a command line, or says why it cannot be one."""

import re
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement

from torchmend.evidence.repo.specs import Entry
from torchmend.knowledge.import_names import normalised
from torchmend.model.findings import Location
from torchmend.model.needs import Declared
from torchmend.model.text import Text

_LONGEST = 1000
# No login, no variable for an installer to fill in, and no space after which an option could follow.
_ADDRESS = re.compile(r"(?:git\+)?https://[\w.-]+(?::\d+)?/[\w./@+%~=-]+", re.ASCII)
_GITHUB = re.compile(r"^git(?:\+git|\+http|\+ssh)?://(?:git@)?github\.com[/:]|^git\+git@github\.com:")
_ARCHIVE = re.compile(r"\.(?:whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma|zst)$", re.IGNORECASE)
_FOLDER = re.compile(r"(\.\.?|[\w.-]*[/\\][\w./\\-]*)(?:\[([\w, .-]*)\])?")
_CONDA = re.compile(
    r"(?:[\w./-]+::)?([a-z0-9][\w.-]*?)\s*(?:(?:\s|(?=[=<>!~]))\s*([=<>!~]*\s*\d[^\s]*).*)?", re.I
)
_TABLE_ROW = re.compile(r"([\w.-]+)\s+(\d[\w.+!]*)")  # of `pip list`
_HARMLESS = re.compile(r"\s+--(?:hash[= ]\S+|no-[\w-]+|upgrade|user)")


class RefusedError(ValueError):
    """The entry is not followed. Its one argument says why."""


def _parsed(text: str, location: Location) -> Declared:
    try:
        found = Requirement(text)
    except (InvalidRequirement, RecursionError) as error:
        raise RefusedError(Text("it is not a requirement")) from error
    if _ARCHIVE.search(found.name):
        raise RefusedError(Text("it names a file on the author's machine"))
    # A local version, such as +cu118, belongs to another index. `===` would take any text.
    clauses = sorted((one for one in found.specifier), key=lambda one: (one.operator[0] != ">", str(one)))
    specifier = ",".join(one.operator[:2] + one.version.partition("+")[0] for one in clauses)
    if not re.fullmatch(
        r"(?:[=<>!~]=?v?\d+(?:\.\d+)*(?:\.\*|[._-]?[a-z]+\d*(?:\.[a-z]+\d*)*)?,?)*", specifier
    ):
        raise RefusedError(Text("it is not a requirement"))
    return Declared(
        name=normalised(found.name),
        specifier=specifier,
        extras=tuple(sorted(found.extras)),
        marker=str(found.marker or ""),
        address=found.url or "",
        location=location,
    )


def _at_address(found: Declared, address: str) -> Declared:
    address, _, fragment = _GITHUB.sub("git+https://github.com/", address).partition("#")
    parts = dict(part.partition("=")[::2] for part in fragment.split("&"))
    if not address.startswith("git+") and not _ARCHIVE.search(address):
        raise RefusedError(Text("the address is neither a Git repository nor an archive"))
    if not _ADDRESS.fullmatch(address) or not re.fullmatch(r"[\w./-]*", parts.get("subdirectory", "")):
        raise RefusedError(Text("only plain `https` addresses without a login are followed"))
    kept = [
        f"{key}={parts[key]}"
        for key in ("subdirectory", "sha256")
        if re.fullmatch(r"[\w./-]+", parts.get(key, ""))
    ]
    wheel = re.search(r"/(\w+)-(\d[\w.]*)[^/]*\.whl$", address)
    name = found.name or (wheel[1] if wheel else re.split(r"[^\w.-]", parts.get("egg", ""))[0])
    name = normalised(name) if re.fullmatch(r"[a-z0-9](?:[\w.-]*[a-z0-9])?", name, re.I | re.A) else ""
    return replace(found, name=name, address=address + "#" * bool(kept) + "&".join(kept))


def _from_conda(text: str, location: Location) -> Declared:
    if package := re.search(r"/([\w.-]+)-(\d[\w.]*)-[^-/]+\.(?:tar\.bz2|conda)\b", text):
        text = f"{package[1]}={package[2]}"
    if not (match := _CONDA.fullmatch(re.sub(r"\s*,\s*", ",", text))):
        raise RefusedError(Text("it is not a requirement"))
    clauses = re.sub(r"(?<=[\w*])=.*|\|.*", "", match[2] or "")
    if prefix := re.fullmatch(r"=?(\d[\w.]*?)\.?\*?", clauses):  # `numpy=1.19` is any 1.19
        clauses = f"=={prefix[1]}" + ".*" * (
            prefix[1].count(".") < 2 and prefix[1].replace(".", "").isdigit()
        )
    # conda's rows for what pip installed do name packages on PyPI.
    return replace(_parsed(match[1] + clauses, location), is_conda="pypi" not in text)


def declared_by(entry: Entry, path: str) -> Declared:
    """Raises RefusedError. A folder is given as it was written, and may lie anywhere."""
    location = Location(path, entry.line)
    text = re.sub(r"^(?:-e|--editable)[\s=]+", "", _HARMLESS.sub("", entry.text[:_LONGEST]).strip())
    if not text.isprintable() and not text.replace("\t", " ").isprintable():
        raise RefusedError(Text("it is not a requirement"))
    if text.startswith("-") or re.search(r"\s--?[a-z]", text):
        raise RefusedError(Text("a repository's options and indexes are not passed to the installer"))
    if entry.is_conda or re.fullmatch(r"[\w.-]+=\d[^\s;]*", text):
        return _from_conda(text, location)
    if folder := _FOLDER.fullmatch(text.removeprefix("file:")):
        extras = tuple(re.findall(r"[\w.-]+", folder[2] or ""))
        return Declared(name="", folder=folder[1].replace("\\", "/"), extras=extras, location=location)
    if re.match(r"[a-z+]+://|git\+", text):
        address, _, marker = text.partition("; ")
        found = _parsed(f"unnamed; {marker}" if marker else "unnamed", location)
        return _at_address(replace(found, name=""), address.strip())
    row = _TABLE_ROW.fullmatch(text)
    found = _parsed(f"{row[1]}=={row[2]}" if row else text.rstrip(","), location)
    if found.address.startswith("file:"):  # `pip freeze` writes this for what conda installed
        return replace(found, address="", is_conda=True)
    return _at_address(found, found.address) if found.address else found
