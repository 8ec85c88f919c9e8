"""The files at which a user starts the project."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from torchmend.evidence.repo.imports import Imports
from torchmend.evidence.repo.mentions.reach import VENDORED
from torchmend.evidence.repo.texts import File, Texts, is_aside, is_test, matches

_IS_SCRIPT = re.compile(r"""__name__ *== *['"]__main__""")
_COMMAND = re.compile(
    r"(?:python|torchrun|deepspeed|accelerate|srun|launch|\b(?:ba)?sh |\./)(?:\\\n|[^\n;&|]){0,500}"
)
_STARTED = re.compile(r"-m +([\w.]+)|([\w./-]+\.(?:py|sh))\b")
_CONSOLE_SCRIPT = re.compile(r"""= *['"]?([\w.]+):\w+""")
_TRAINS = re.compile(r"(?i)train|fine_?tun|^(?:_*main|run)(?:_|$)|_main$")
_DOES_ELSE = re.compile(
    r"(?i)demo|test|eval|export|infer|predict|visual|plot|convert|prepar|process|download|generat|pretrained"
    r"|(?:^|[/_. -])(?:old|bak|backup|copy|unused|archived?)(?:$|[/_. -])"
)
_LEARNS = re.compile(r"\.backward\(|[tT]rainer\.(?:fit|train)\(")
_COMPILES = re.compile(r"Extension\b|cythonize|create_extension")
_PLAIN = ("train", "main")
_USUAL = re.compile(r"(?:pre)?train|main|run|fine_?tun")
_PACKAGING = ("setup.py", "pyproject.toml", "setup.cfg")
_NEVER = ("setup.py", "conftest.py", "__init__.py")


class Entries(NamedTuple):
    main: tuple[PurePosixPath, ...]
    other: tuple[PurePosixPath, ...]


def is_left_out(file: File) -> bool:
    """Tests and docs are, and so is a setup.py that compiles nothing, since pip runs it apart."""
    if file.path.name == "setup.py" and "setup(" in file.text:
        return _COMPILES.search(file.text) is None
    is_named_so = file.path.name.startswith("test_") or file.path.stem.endswith(("_test", "conftest"))
    return is_test(file.path) or (
        is_named_so and re.search(r"pytest|unittest|absltest", file.text) is not None
    )


def _is_apart(path: PurePosixPath) -> bool:
    return is_aside(path) or VENDORED.search(str(path)) is not None


def _documented(texts: Texts) -> set[PurePosixPath]:
    """The scripts that the top pages start, also by way of shell scripts, and the installed commands."""
    python, shell = texts.of_kind("python"), texts.of_kind("script")
    by_name = defaultdict(list)
    for path in (*python, *shell):
        by_name[path.name].append(path)

    def located(written: str) -> list[PurePosixPath]:
        parts = tuple(part for part in PurePosixPath(written).parts if part not in ("..", "/"))
        namesakes = by_name[parts[-1]][:200] if parts else []
        return [path for path in namesakes if path.parts[-len(parts) :] == parts[-len(path.parts) :]][:1]

    def modules(dotted: str) -> list[PurePosixPath]:
        return located(f"{dotted.replace('.', '/')}.py") or located(f"{dotted.replace('.', '/')}/__main__.py")

    found: set[PurePosixPath] = set()
    queue = [file for path, file in texts.of_kind("prose").items() if not path.parent.parts]
    for file in queue:
        for command in matches(_COMMAND, file.text):
            named = (
                modules(module) if module else located(name) for module, name in _STARTED.findall(command[0])
            )
            fresh = set(next(filter(None, named), ())) - found  # The rest are its arguments.
            found |= fresh
            queue += [shell[path] for path in fresh if path in shell]
    for path in set(map(PurePosixPath, _PACKAGING)).intersection(texts.tree.files):
        text = texts.tree.read(path) or ""
        found.update(one for match in matches(_CONSOLE_SCRIPT, text) for one in modules(match[1]))
    return found & python.keys()


def started_by(command: Sequence[str], texts: Texts) -> tuple[PurePosixPath, ...]:
    """The repository's script that a command starts from the current folder, if there is one."""
    for before, word in zip(["", *command], command, strict=False):
        stem = word.replace(".", "/")
        for name in (f"{stem}.py", f"{stem}/__main__.py") if before == "-m" else (word,):
            real = Path(os.path.realpath(name))
            if name.endswith((".py", ".ipynb")) and real.is_relative_to(texts.tree.root):
                path = PurePosixPath(real.relative_to(texts.tree.root).as_posix())
                if path in texts.of_kind("python"):
                    return (path,)
    return ()


def _packages(python: Iterable[PurePosixPath]) -> Iterator[PurePosixPath]:
    for path in python:
        if re.fullmatch(r"(?:src/)?\w+/__init__\.py", path.as_posix()) and not _is_apart(path):
            yield path


def _shallowest(paths: Set[PurePosixPath]) -> set[PurePosixPath]:
    depth = min((len(path.parts) for path in paths), default=0)
    return {path for path in paths if len(path.parts) == depth}


def _preferred(scripts: Set[PurePosixPath], documented: Set[PurePosixPath]) -> set[PurePosixPath]:
    """Variants, such as main_moe.py beside main.py, have needs of their own that most runs lack."""
    named, top = scripts & documented, _shallowest(scripts)
    plain = {path for path in (*named, *top) if path.stem in _PLAIN}
    usual = {path for path in named or top if _USUAL.match(path.stem)}
    return _shallowest(plain & named) or plain or usual or set(named or top)


def find_entries(texts: Texts, imports: Imports) -> Entries:
    """The main ones are those that train. Without such, they are the other scripts and the packages."""
    python = {path: file for path, file in texts.of_kind("python").items() if not is_left_out(file)}
    documented = _documented(texts) & python.keys()

    def is_script(path: PurePosixPath) -> bool:
        """A module that others import has its `__main__` block for a demo, unless its name says more."""
        if path.name in _NEVER or path.suffix != ".py":
            return path.suffix == ".ipynb"
        is_imported, text = bool(imports.naming(path.stem)), python[path].text
        if _IS_SCRIPT.search(text) or path.name == "__main__.py":
            return not is_imported or not path.parent.parts or path.stem in _PLAIN
        is_loose = path.parent / "__init__.py" not in python and path.stem in _PLAIN
        return not is_imported and (not path.parent.parts or is_loose or ".parse_args(" in text)

    scripts = {path for path in python if is_script(path)} | {
        one for one in documented if one.name not in _NEVER
    }
    near = {path for path in scripts if not (_is_apart(path) or texts.tree.is_side_notebook(path))}
    training = {
        path
        for path in near
        if not _DOES_ELSE.search(str(path))
        and (_TRAINS.search(path.stem) or _LEARNS.search(python[path].text))
    }
    packages = set(_packages(python))
    is_packaged = any(PurePosixPath(name) in texts.tree.files for name in _PACKAGING)
    if is_packaged and packages:  # A library's own scripts matter only if they are offered to its users.
        training = {path for path in training if path in documented or len(path.parts) <= 2}
        near = {path for path in near if path in documented and not _DOES_ELSE.search(str(path))}
    folders = {path.parent for path in packages if is_packaged}
    offered = {path for path in python if path.name == "__init__.py" and not folders.isdisjoint(path.parents)}
    offered |= {path for path in python if path.name == "setup.py" and not _is_apart(path)}
    main = _preferred(training, documented)
    main = main or _preferred(near, documented) | (packages if is_packaged or not near else set())
    main = main or {path for path in python if not imports.naming(path.stem) and not _is_apart(path)}
    main = {path for path in main if path.name != "setup.py"}
    return Entries(tuple(sorted(main)), tuple(sorted((scripts | offered) - main)))
