"""Writes corrected labels into a new folder, and a preview. No file of the user's is ever replaced."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from torchmend.model.edits import Edit
from torchmend.model.errors import InputError
from torchmend.model.labels import UNFINISHED_REPAIR
from torchmend.model.text import Text
from torchmend.remedies import interrupts, swap
from torchmend.remedies.edits import apply_edits, current_bytes


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(Text("cannot write `{path}`: {reason}", path=path, reason=error.strerror)) from error


def require_new(folder: str) -> None:
    """What a killed repair left in an empty folder does not count."""
    path = Path(folder)
    with _writing(path):
        if not os.path.lexists(path):
            return
        if not path.is_dir() or any(entry.name != UNFINISHED_REPAIR for entry in path.iterdir()):
            raise InputError(Text("`{path}` is in use; --repair needs a new or empty folder", path=folder))


@dataclass(frozen=True)
class Copies:
    """Where the copies wait until they are all there."""

    folder: str  # as the user named it
    stage: Path

    def write(self, name: str, content: bytes) -> None:
        with _writing(Path(self.folder, name)):
            (self.stage / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                with (self.stage / name).open("xb") as file:
                    file.write(content)
            except FileExistsError as error:
                raise InputError(
                    Text("two masks would both become `{name}`; choose between them with --suffix", name=name)
                ) from error


def _move(source: Path, destination: Path) -> None:
    if os.path.lexists(destination):
        raise InputError(Text("`{path}` is in use; --repair needs a new or empty folder", path=destination))
    swap.patiently(lambda: source.rename(destination))


def _move_up(stage: Path) -> None:
    entries = list(stage.iterdir())
    try:
        for entry in entries:
            _move(entry, stage.parent / entry.name)
    except BaseException:
        for entry in entries:
            if not entry.exists():
                (stage.parent / entry.name).rename(entry)
        raise
    stage.rmdir()


def _abandon(stage: Path) -> None:
    """If some copies were moved up and could not be moved back, the hidden folder stays to tell of it."""
    with suppress(OSError):
        if stage.name != UNFINISHED_REPAIR or list(stage.parent.iterdir()) == [stage]:
            shutil.rmtree(stage)


@contextmanager
def new_folder(folder: str) -> Iterator[Copies]:
    """Half a data set would pass for a whole one, so the copies are written to a hidden folder first.

    That is renamed to `folder` in one step. An existing `folder` may be a mount or a shell's working folder,
    so it stays, and the hidden one lies inside it. `labels` refuses to read a folder that still holds that.
    """
    require_new(folder)
    with interrupts.raised(), ExitStack() as stack:
        with _writing(folder):
            place = Path(os.path.realpath(folder))
            existed = place.exists()
            stage = place / UNFINISHED_REPAIR if existed else swap.spare(place)
            if os.path.lexists(stage):  # A killed repair left it, unless it is locked.
                with swap.alone_in(stage):
                    shutil.rmtree(stage)
            stack.callback(swap.remove_if_empty, [*swap.missing_folders([stage]), stage])
            stage.mkdir(parents=True)
            stack.enter_context(swap.alone_in(stage))
            stack.callback(_abandon, stage)
        yield Copies(folder, stage)
        with _writing(folder):
            if existed:
                _move_up(stage)
            else:
                _move(stage, place)


def write_preview(path: str, content: bytes) -> None:
    """The caller has seen that `path` is new or an earlier preview."""
    real = Path(os.path.realpath(path))
    apply_edits(real.parent, [Edit(real.name, current_bytes(real.parent, real.name), content)])
