"""Puts plain PyTorch files where a repository's imports look for its compiled extensions.

The user's files stay as they are, but for a statement that compiles an extension, which becomes an import.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from torchmend.model.edits import Edit, Fix
from torchmend.model.native_modules import MARK, Extensions, LoadedModule, NativeModule
from torchmend.model.text import Text
from torchmend.remedies.runtime_copy import runtime_folder

_POOLS = "portable_corner_pools"
_HEADER = f'"""Stands in for the compiled module of this name. {MARK}."""\n\n'
_HELPER = re.compile(rb"(?m)^from \.(\w+) import")


def _op(name: str) -> bytes:
    return (runtime_folder() / "ops" / f"{name.replace('.', '/')}.py").read_bytes()


def _package(module: NativeModule) -> dict[PurePosixPath, bytes]:
    """A package that holds all it needs, so that it works under whatever name it is imported."""
    folder = PurePosixPath(module.folder, module.name)
    places = {name: path.split(":") for name, path in module.stand_ins.items()}
    # The underscore keeps a file from hiding a function of its name, such as `nms`.
    stems = {op: f"_{op.rpartition('.')[2]}" for op in sorted({op for op, _ in places.values()})}
    lines = [f"from . import {', '.join(stems.values())}"]
    lines += ["from .calling import unavailable as _unavailable", ""] if module.missing else [""]
    lines += [f"{name} = {stems[op]}.{function}" for name, (op, function) in places.items()]
    lines += [f'{name} = _unavailable(__name__, "{name}")' for name in module.missing]
    files = {folder / "__init__.py": (_HEADER + "\n".join(lines) + "\n").encode()}
    files |= {folder / f"{stem}.py": _op(op) for op, stem in stems.items()}
    helpers = {name.decode() for content in files.values() for name in _HELPER.findall(content)}
    return files | {folder / f"{name}.py": _op(f"kernels.{name}") for name in helpers}


def _files(module: NativeModule) -> dict[PurePosixPath, bytes]:
    """Returns the file that answers the import, then any that it needs."""
    folder = PurePosixPath(module.folder)
    # In one folder Python prefers a compiled module to a .py file, and a package to both.
    path = folder / module.name / "__init__.py" if module.built_in_place else folder / f"{module.name}.py"
    ops = {one.partition(":")[0] for one in module.stand_ins.values()}
    if module.missing or ops not in ({"deform3d"}, {"corner_pools"}):
        return _package(module)
    if ops == {"deform3d"}:
        return {path: _op("deform3d")}
    dots = "." * (1 + module.built_in_place) if module.package else ""
    pool = module.stand_ins["forward"].partition(":")[2].partition(".")[0]
    text = (
        f"from {dots}{_POOLS} import {pool} as _pool\n\nforward = _pool.forward\nbackward = _pool.backward\n"
    )
    return {path: (_HEADER + text).encode(), folder / f"{_POOLS}.py": _op("corner_pools")}


def _importing(content: bytes, loaded: LoadedModule, name: str) -> bytes:
    """`content` with an import in place of the statement, at its indentation and with its line ending."""
    lines = content.splitlines(keepends=True)
    first = loaded.first_line - 1
    old = b"".join(lines[first : loaded.last_line])
    indent, ending = old[: len(old) - len(old.lstrip())], old[len(old.rstrip(b"\r\n")) :]
    statement = f"{'from . ' if loaded.module.package else ''}import {name} as {loaded.variable}"
    return b"".join([*lines[:first], indent, statement.encode(), ending, *lines[loaded.last_line :]])


def _notes(module: NativeModule, path: PurePosixPath) -> Iterator[Text]:
    yield Text(
        "`{path}` takes the place of the compiled `{name}`, called at {place}",
        path=path,
        name=module.name,
        place=module.called_at,
    )
    if module.missing:
        yield Text(
            "there is no portable {others}: a call of one raises `NotImplementedError`",
            others=", ".join(f"{module.name}.{name}" for name in module.missing),
        )


def portable_fix(extensions: Extensions) -> Fix:
    """Returns new files for each native module that no Python file answers yet, with a note on each."""
    files: dict[PurePosixPath, bytes] = {}
    notes: list[str] = []
    for module in extensions.modules:
        if module.source:
            notes.append(
                Text("`{name}` needs no build: `{path}` supplies it", name=module.name, path=module.source)
            )
            continue
        new = _files(module)
        files |= new
        notes += _notes(module, next(iter(new)))
    originals = {PurePosixPath(one.module.called_at.path): one.content for one in extensions.loaded}
    for loaded in sorted(
        extensions.loaded, key=lambda one: -one.last_line
    ):  # so that the lines above stay put
        name = f"portable_{loaded.module.name}"  # the file that loads it often has its name
        new, path = _package(replace(loaded.module, name=name)), PurePosixPath(loaded.module.called_at.path)
        files |= new | {path: _importing(files.get(path, loaded.content), loaded, name)}
        notes += _notes(loaded.module, next(iter(new)))
    edits = tuple(Edit(str(path), originals.get(path), content) for path, content in sorted(files.items()))
    return Fix(edits, (*notes, *extensions.notes))
