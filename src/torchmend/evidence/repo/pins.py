"""Decides which files can name versions, and how much each one's word counts."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath

from torchmend.evidence.repo import manifests
from torchmend.evidence.repo.dockerfile import script_specs
from torchmend.evidence.repo.prose import document_specs
from torchmend.evidence.repo.specs import Spec
from torchmend.evidence.repo.walk import Tree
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


def _manifest_specs(tree: Tree, path: PurePosixPath, name: str) -> Iterator[tuple[int, Spec, Standing]]:
    in_folder = path.parent.name.lower() == "requirements" and name.endswith((".txt", ".in"))
    reader = next((read for pattern, read in _MANIFESTS if re.fullmatch(pattern, name)), None)
    reader = manifests.requirements if in_folder else reader
    is_yaml = reader is manifests.conda_environment
    if reader is None or (is_yaml and _distance(path) > 1) or (text := tree.read(path)) is None:
        return
    if is_yaml and not re.search(r"(?m)^[ \t]*['\"]?dependencies['\"]?\s*:", text):
        return
    try:
        found = list(reader(text))
    except manifests.MalformedError as error:
        reason = shorten(str(error), 160)
        tree.notes.append(
            Text("`{path}` is malformed, so it was read line by line: {reason}", path=path, reason=reason)
        )
        found = list(manifests.salvaged(text))
    standing = (Standing.DECLARED, Standing.GUIDE, Standing.ASIDE)[min(_distance(path), 2)]
    if _BESIDE_THE_POINT.search(name) or "docs" in path.parts:
        standing = min(standing, Standing.PROSE)
    for number, spec in found:
        yield number, spec, min(standing, Standing.README) if spec.optional else standing


def _document_specs(tree: Tree, path: PurePosixPath, name: str) -> Iterator[tuple[int, Spec, Standing]]:
    if _HISTORY.search(name) or (text := tree.read(path)) is None:
        return
    near = _distance(path) == 0
    # README_OTHER.md is often the README of the project that this one was forked from.
    is_guide = near and _GUIDE.search(name) and not re.search(r"[_-]readme|readme[_-](?!zh|cn|ch|en)", name)
    is_readme = len(path.parts) == 1 and name.partition(".")[0] == "readme"
    elsewhere = Standing.GUIDE if is_guide else Standing.PROSE if near else Standing.ASIDE
    for_commands = Standing.README if is_readme else elsewhere
    for_prose = Standing.PROSE if is_guide else Standing.ASIDE
    for number, spec, in_command in document_specs(text):
        yield number, spec, for_commands if in_command else for_prose


def _specs(tree: Tree, path: PurePosixPath) -> Iterator[tuple[int, Spec, Standing]]:
    name = path.name.lower()
    is_docker = "dockerfile" in name or name == "containerfile"
    if is_docker or name.endswith((".sh", ".bat")):
        standing = Standing.ASIDE if _distance(path) else Standing.CONTAINER if is_docker else Standing.GUIDE
        yield from ((number, spec, standing) for number, spec in script_specs(tree.read(path) or ""))
    elif _DOCUMENT.fullmatch(name) and path.suffix.lower() in ("", ".md", ".rst", ".markdown", ".txt"):
        yield from _document_specs(tree, path, name)
    else:
        yield from _manifest_specs(tree, path, name)


def read_pins(tree: Tree, files: Iterable[PurePosixPath] | None = None) -> tuple[Pin, ...]:
    """Finds every mention of torch, its companions, mmcv, Python or CUDA. A bare name has an open span."""
    pins = []
    for path in tree.files if files is None else files:
        for number, spec, standing in _specs(tree, path):
            end = spec.span.low or spec.span.below
            if not spec.span.empty and (end is None or end[0] in _MAJORS.get(spec.package, range(4))):
                pins.append(Pin(spec.package, spec.span, Location(str(path), number), standing))
    return tuple(dict.fromkeys(pins))
