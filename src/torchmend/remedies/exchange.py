"""Exchanges the files of an environment's packages, so that each old one can be put back without an index.

The new files and the list of all moves are first put in a folder inside the environment. After that files
are only renamed, and where each one lies tells how far the work has come. So `take_back` recovers from a
kill at any point of either direction.
"""

import errno
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from torchmend.model.errors import InputError
from torchmend.model.text import Text, some
from torchmend.remedies import swap
from torchmend.remedies.site import Site, for_interpreter

_PREFIX = ".torchmend-undo-"
_LIST = "moves.json"
_OF_TOOLS = (".git", "git~1", ".hg", ".svn", ".torchmend")


class Exchange(NamedTuple):
    site: Site
    files: Mapping[Path, Path | None]  # for each path, the file that comes there, or None if it goes
    names: Sequence[str]  # of the packages
    folder: Path


class _Moves(msgspec.Struct):
    moves: Literal[1]  # the version of the format
    names: tuple[str, ...]
    old: list[str]  # The file numbered N here waits as `old/N`, and likewise below.
    new: list[str]
    folders: list[str]  # those that were made


def _lie_in(prefix: Path, paths: Iterable[Path]) -> bool:
    """Whether they are among an environment's packages, scripts and data, also once links are followed."""
    top = Path(os.path.realpath(prefix))
    real = (Path(os.path.realpath(one)) for one in {path.parent for path in paths})
    return all(
        one.is_relative_to(top)
        and not any(part.lower() in _OF_TOOLS for part in one.relative_to(top).parts[:1])
        for one in real
    )


def exchange_in(site: Site, files: Mapping[Path, Path | None], names: Sequence[str]) -> Exchange:
    if site.is_managed or not os.access(site.data, os.W_OK) or not _lie_in(site.data, files):
        raise InputError(
            Text(
                "the packages of `{python}` are not yours to change, so nothing was changed; "
                "`--create` makes an environment that is",
                python=site.python,
            )
        )
    return Exchange(site, files, names, site.data / f"{_PREFIX}{secrets.token_hex(6)}")


def _bring(source: Path, target: Path, python: Path | None) -> None:
    if python and (script := for_interpreter(source, python)):
        swap.write_new(target, script, mode=0o777)
        return
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)


def make(exchange: Exchange) -> None:
    site, files, names, folder = exchange
    old = sorted(path for path in files if os.path.lexists(path))
    new = sorted((path, source) for path, source in files.items() if source)
    for one in (folder, folder / "old", folder / "new"):
        swap.make_folder(one)
    for number, (path, source) in enumerate(new):
        _bring(source, folder / f"new/{number}", site.python if path.parent == site.scripts else None)
    made = swap.missing_folders(path for path, _ in new)
    lists = ([str(one) for one in paths] for paths in (old, [path for path, _ in new], made))
    moves = _Moves(1, tuple(names), *lists)
    swap.write_new(draft := folder / "draft", json.dumps(msgspec.to_builtins(moves)).encode())
    draft.replace(folder / _LIST)
    for one in made:
        swap.make_folder(one)
    for number, path in enumerate(old):
        path.replace(folder / f"old/{number}")
    for number, (path, _) in enumerate(new):
        (folder / f"new/{number}").replace(path)
    for top in site.folders:
        swap.remove_emptied({path.parent for path in old}, top)


def make_for_good(exchange: Exchange) -> None:
    make(exchange)
    shutil.rmtree(exchange.folder)


def _read(folder: Path) -> _Moves | None:
    """Both the record and this folder may have come with a cloned repository, so it reaches no further
    than the folder that holds it."""
    with suppress(OSError, ValueError, msgspec.ValidationError):
        moves = msgspec.convert(json.loads((folder / _LIST).read_bytes()), _Moves)
        paths = [Path(one) for one in (*moves.old, *moves.new, *moves.folders)]
        if folder.name.startswith(_PREFIX) and _lie_in(
            folder.parent, [*paths, folder / "old/0", folder / "new/0"]
        ):
            return moves
    return None


def require_untouched(folder: Path, record: Path) -> None:
    moves = _read(folder)
    infos = (Path(one).parent for one in moves.new if one.endswith(".dist-info/METADATA")) if moves else ()
    if moves is None and (folder / _LIST).exists():
        raise InputError(
            Text("`{path}` is not a record that this torchmend can read; nothing was changed", path=folder)
        )
    if gone := [one.stem for one in infos if not one.exists() and one.parent.name.endswith("-packages")]:
        raise InputError(
            Text(
                "nothing was undone, since you have replaced or removed {packages} since then. Install that "
                "again and undo again, or delete `{record}` and `{folder}` to keep all as it is",
                packages=some(gone, 10),
                record=record,
                folder=folder,
            )
        )


def take_back(folder: Path) -> tuple[str, ...]:
    """Returns the names of the packages. There are none if the environment has gone."""
    if not (moves := _read(folder)):
        if folder.name.startswith(_PREFIX) and not (folder / _LIST).exists():
            _remove_unlisted(folder)
        return ()
    for number, path in enumerate(map(Path, moves.new)):
        if not os.path.lexists(waiting := folder / f"new/{number}"):
            for cached in path.parent.glob(f"__pycache__/{path.stem}.*.pyc") if path.suffix == ".py" else ():
                cached.unlink()
            try:
                path.replace(waiting)
            except FileNotFoundError:
                waiting.touch()
    made = [Path(one) for one in moves.folders]
    swap.remove_if_empty(
        [*made, *(Path(one).parent / "__pycache__" for one in moves.new if one.endswith(".py"))]
    )
    for number, path in enumerate(map(Path, moves.old)):
        if os.path.lexists(waiting := folder / f"old/{number}"):
            for one in swap.missing_folders([path]):
                swap.make_folder(one)
            waiting.replace(path)
    (folder / _LIST).unlink()
    _remove_unlisted(folder)
    return moves.names


def _remove_unlisted(folder: Path) -> None:
    """Without the list, no file has moved yet or all are back. So `old` is empty, if this folder is ours."""
    try:
        (folder / "old").rmdir()
    except OSError as error:
        if error.errno != errno.ENOENT:
            return
    shutil.rmtree(folder, ignore_errors=True)
