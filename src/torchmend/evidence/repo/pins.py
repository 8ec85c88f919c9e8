"""Decides which files can name versions, and how much each one's word counts."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath

from torchmend.evidence.repo import manifests
from torchmend.evidence.repo.commands import entries_in_commands
from torchmend.evidence.repo.dockerfile import script_lines, script_specs
from torchmend.evidence.repo.prose import document_lines, document_specs
from torchmend.evidence.repo.specs import Entry, Spec
from torchmend.evidence.repo.walk import Tree
from torchmend.model import notebook
from torchmend.model.findings import Location
from torchmend.model.plan import Pin, Standing
from torchmend.model.text import Text, shorten

_MANIFESTS: tuple[tuple[str, Callable[[str], manifests.Found]], ...] = (
    (r"pyproject\.toml|pipfile", manifests.toml),
    (r"setup\.cfg", manifests.setup_cfg),
    (r"setup\.py", manifests.setup_py),
    (r"\.python-version", manifests.python_version),
    (r".*\.ya?ml", manifests.conda_environment),
    (
        r".*(?:requ?i?r?e?ment|require|reqs?\b|constraint|conda|packages?|env|spec|depend|pip"
        r"|freeze).*\.(?:txt|in|list)",
        manifests.requirements,
    ),
)
_DOCUMENT = re.compile(r".*\.(?:md|rst|markdown)|(?:readme|install).*?(?:\.txt)?")
_GUIDE = re.compile(r"readme|install|start|setup|environment|requirement|prerequisite|usage|安装|环境")
_HISTORY = re.compile(r"change|history|release|news|faq|troubleshoot|compatib|migrat|contribut")
_SETUP_FOLDERS = frozenset(
    {"doc", "docs", "readme", "en", "zh_cn", "source", "requirements", "env", "envs", "environments", "conda"}
    | {"docker", "dockerfiles", "scripts", "install", "setup", "get_started"}
)
_OTHERS_CODE = frozenset(
    {"third_party", "thirdparty", "3rdparty", "third-party", "external", "submodules", "vendor"}
)
_BESIDE_THE_POINT = re.compile(
    r"(?:^|[-_.])(?:docs?|readthedocs|dev|tests?|lint|optional|demo|cpu|mac(?:os)?)[-_.]"
)
# The major versions that each package has had. Others are section numbers or sizes.
_MAJORS = {"torch": range(4), "python": range(2, 4), "cuda": range(7, 20)}


def _distance(path: PurePosixPath) -> int:
    """How many folders away from the top the file is, not counting those that hold set-up files."""
    folders = [part.lower() for part in path.parts[:-1]]
    return 2 if _OTHERS_CODE & set(folders) else sum(folder not in _SETUP_FOLDERS for folder in folders)


def is_beside_the_point(path: PurePosixPath) -> bool:
    return bool(_BESIDE_THE_POINT.search(path.name.lower())) or "docs" in path.parts


def manifest_entries(tree: Tree, path: PurePosixPath) -> list[Entry]:
    """Nothing, if an installer would not read this file."""
    name = path.name.lower()
    in_folder = path.parent.name.lower() == "requirements" and name.endswith((".txt", ".in"))
    reader = next((read for pattern, read in _MANIFESTS if re.fullmatch(pattern, name)), None)
    reader = manifests.requirements if in_folder else reader
    is_yaml = reader is manifests.conda_environment
    if reader is None or (is_yaml and _distance(path) > 1) or (text := tree.read(path)) is None:
        return []
    if is_yaml and not re.search(r"(?m)^[ \t]*['\"]?dependencies['\"]?\s*:", text):
        return []
    try:
        return list(reader(text))
    except manifests.MalformedError as error:
        reason = shorten(str(error), 160)
        tree.notes.append(
            Text("`{path}` is malformed, so it was read line by line: {reason}", path=path, reason=reason)
        )
        return list(manifests.salvaged(text))


def manifest_standing(path: PurePosixPath) -> Standing:
    standing = (Standing.DECLARED, Standing.GUIDE, Standing.ASIDE)[min(_distance(path), 2)]
    return min(standing, Standing.PROSE) if is_beside_the_point(path) else standing


def _document_standings(path: PurePosixPath) -> tuple[Standing, Standing] | None:
    """Those of its commands and of its sentences. None for a file that is no guide to the present."""
    name = path.name.lower()
    if _HISTORY.search(name):
        return None
    near = _distance(path) == 0
    # README_OTHER.md is often the README of the project that this one was forked from.
    is_guide = near and _GUIDE.search(name) and not re.search(r"[_-]readme|readme[_-](?!zh|cn|ch|en)", name)
    is_readme = len(path.parts) == 1 and name.partition(".")[0] == "readme"
    elsewhere = Standing.GUIDE if is_guide else Standing.PROSE if near else Standing.ASIDE
    return Standing.README if is_readme else elsewhere, Standing.PROSE if is_guide else Standing.ASIDE


def _script_standing(path: PurePosixPath) -> Standing | None:
    name = path.name.lower()
    is_docker = "dockerfile" in name or name == "containerfile"
    if not is_docker and not name.endswith((".sh", ".bat")):
        return None
    return Standing.ASIDE if _distance(path) else Standing.CONTAINER if is_docker else Standing.GUIDE


def _script(tree: Tree, path: PurePosixPath) -> tuple[Standing, str] | None:
    """A file's shell commands, if it is made of those or is a notebook. That one's are its whole recipe."""
    if path.suffix == notebook.SUFFIX:
        is_aside = tree.is_side_notebook(path) or (_distance(path) > 1 and path not in tree.started)
        return Standing.ASIDE if is_aside else Standing.README, notebook.shell_script(tree.read(path) or "")
    standing = _script_standing(path)
    return None if standing is None else (standing, tree.read(path) or "")


def _is_document(path: PurePosixPath) -> bool:
    is_text = path.suffix.lower() in ("", ".md", ".rst", ".markdown", ".txt")
    return is_text and _DOCUMENT.fullmatch(path.name.lower()) is not None


def is_guide(path: PurePosixPath) -> bool:
    """Whether the name says that the file is about setting the project up."""
    return re.search(r"install|setup|environment|requirement|安装|环境", path.name.lower()) is not None


def holds_commands(path: PurePosixPath) -> bool:
    return _script_standing(path) is not None or _is_document(path) or path.suffix == notebook.SUFFIX


def command_entries(tree: Tree, path: PurePosixPath) -> Iterator[tuple[Entry, Standing]]:
    """What the install commands of a script or a document name."""
    if script := _script(tree, path):
        standing, lines = script[0], script_lines(script[1])
    elif standings := _document_standings(path):
        standing, lines = standings[0], document_lines(tree.read(path) or "")
    else:
        return
    for number, line in lines:
        if not line.lstrip().startswith("#"):
            yield from ((entry, standing) for entry in entries_in_commands(number, line))


def _specs(tree: Tree, path: PurePosixPath) -> Iterator[tuple[int, Spec, Standing]]:
    if script := _script(tree, path):
        yield from ((number, spec, script[0]) for number, spec in script_specs(script[1]))
    elif not _is_document(path):
        for entry in manifest_entries(tree, path):
            for spec in entry.specs:
                most = Standing.README if spec.optional else Standing.DECLARED
                yield entry.line, spec, min(manifest_standing(path), most)
    elif standings := _document_standings(path):
        for number, spec, in_command in document_specs(tree.read(path) or ""):
            yield number, spec, standings[not in_command]


def read_pins(tree: Tree, files: Iterable[PurePosixPath] | None = None) -> tuple[Pin, ...]:
    """Finds every mention of torch, its companions, mmcv, Python or CUDA. A bare name has an open span."""
    pins = []
    for path in tree.files if files is None else files:
        for number, spec, standing in _specs(tree, path):
            end = spec.span.low or spec.span.below
            if not spec.span.empty and (end is None or end[0] in _MAJORS.get(spec.package, range(4))):
                pins.append(Pin(spec.package, spec.span, Location(str(path), number), standing))
    return tuple(dict.fromkeys(pins))
