"""Applies edits so that they can be taken back, and takes them back, the latest apply first.

`apply_with_undo` stores a record before it changes a file. So `undo_latest` also recovers from a kill
at any point of either.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from torchmend.model import shell
from torchmend.model.edits import Edit
from torchmend.model.errors import InputError
from torchmend.model.text import Text, some
from torchmend.model.undo import Undone
from torchmend.remedies import exchange, interrupts, journal, swap
from torchmend.remedies.edits import current_bytes, pending, unified_diff

# A file in one of these can make another tool run code, or forge a record. `git~1` is Windows' short name.
_NEVER_EDITED = {".git", "git~1", ".hg", ".svn", journal.FOLDER}


def undo_command(root: Path) -> str:
    return shell.local_command("torchmend", "fix", shell.operand(str(root)), "--undo")


@contextmanager
def _writing(root: Path) -> Iterator[None]:
    try:
        with swap.alone_in(root), interrupts.held():
            yield
    except swap.HalfDoneError as error:
        raise InputError(
            Text("{fault}; to recover, run `{command}`", fault=error.message, command=undo_command(root))
        ) from error
    except OSError as error:
        raise InputError(
            Text("cannot use `{path}`: {reason}", path=error.filename or root, reason=error.strerror)
        ) from error


def _editable(root: Path, path: str) -> bytes | None:
    content = current_bytes(root, path)
    parts = Path(os.path.realpath(root / path)).relative_to(root).parts
    if any(part.lower().partition(":")[0].rstrip(". ") in _NEVER_EDITED for part in parts):
        raise InputError(Text("`{path}` is not part of the source; nothing was changed", path=root / path))
    return content


def _record(root: Path, edits: Sequence[Edit], packages: exchange.Exchange | None) -> journal.Record:
    made = swap.missing_folders(root / edit.path for edit in edits)
    return journal.Record(
        tuple(edits),
        tuple(
            None if _editable(root, edit.path) is None else swap.access_of(root / edit.path) for edit in edits
        ),
        tuple(folder.relative_to(root).as_posix() for folder in made),
        str(packages.folder) if packages else "",
    )


def apply_with_undo(
    root: Path, edits: Sequence[Edit], packages: exchange.Exchange | None = None
) -> str | None:
    """Makes all of the changes or none. Returns the path of a reverse patch, or None if they were made."""
    root = Path(os.path.realpath(root))
    with _writing(root):
        if not ((left := pending(root, edits)) or packages):
            return None
        try:
            entry = journal.begin(root, _record(root, left, packages))
        except OSError as error:
            raise swap.unchanged(error, root) from error
        patch = Edit(entry.patch.name, None, unified_diff(edit.reversed() for edit in left))
        try:
            if packages:
                exchange.make(packages)
            swap.swap(root, [*left, patch], {patch.path: swap.access_of(entry.path)})
        except swap.HalfDoneError:
            raise
        except BaseException:
            with suppress(OSError):
                if packages:
                    exchange.take_back(packages.folder)
                entry.discard()
            raise
        try:
            entry.moved("json")
        except BaseException:
            _take_back(entry)
            raise
    return patch.path


def _is_torn(content: bytes, edit: Edit) -> bool:
    """Another user's file is rewritten in place, where a kill can leave a mixture of its two states."""
    if edit.before is None or edit.after is None or len(content) < min(len(edit.before), len(edit.after)):
        return False
    return all(byte in edit.before[at : at + 1] + edit.after[at : at + 1] for at, byte in enumerate(content))


def _reversal(entry: journal.Entry, record: journal.Record) -> list[Edit]:
    """Returns the edits that lead from what is on the disk to what was there before the apply."""
    back, changed = [], []
    for edit in record.edits:
        content = _editable(entry.root, edit.path)
        if content == edit.before:
            continue
        back.append(Edit(edit.path, content, edit.before))
        if not (
            content is None or content == edit.after or (entry.ending != "json" and _is_torn(content, edit))
        ):
            changed.append(edit.path)
    if changed:
        raise InputError(
            Text(
                "nothing was undone, since your later changes to these files would be lost: {files}. Move "
                "them away and undo again to get their originals back, or delete `{record}` to keep all as "
                "it is",
                files=some(changed, 10),
                record=entry.path,
            )
        )
    return back


def _take_back(entry: journal.Entry, earlier: int = 0) -> Undone:
    root, record = entry.root, entry.read()
    back = _reversal(entry, record)
    if record.packages and entry.ending == "json":
        exchange.require_untouched(Path(record.packages), entry.path)
    access = {edit.path: one for edit, one in zip(record.edits, record.access, strict=True) if one}
    begun = entry.moved("unfinished") if entry.ending == "json" else entry
    swap.remove_spares(root / edit.path for edit in record.edits)
    try:
        swap.swap(root, back, access)
    except swap.HalfDoneError:
        raise
    except BaseException:
        with suppress(OSError):
            begun.moved(entry.ending)
        raise
    made = (root / folder for folder in record.folders)
    swap.remove_if_empty(folder for folder in made if Path(os.path.realpath(folder)) == folder)
    packages = exchange.take_back(Path(record.packages)) if record.packages else ()
    begun.discard()
    return Undone(tuple(edit.path for edit in back), entry.ending != "json", earlier, packages)


def undo_latest(root: Path) -> Undone | None:
    """Takes back the latest apply, finished or not. None if there is none. Loses no later change."""
    root = Path(os.path.realpath(root))
    with _writing(root):
        if records := journal.records(root):
            latest = records.pop()
            return _take_back(latest, len(records))
        if patches := journal.entries(root):
            words = ("git", "-c", "core.autocrlf=false", "-C", str(root), "apply", patches[-1].name)
            raise InputError(
                Text(
                    "`{path}` has no record beside it; if it is not undone yet, run `{command}`",
                    path=patches[-1].path,
                    command=shell.local_command(*words),
                )
            )
        journal.tidy(root)
    return None


def was_interrupted(root: Path) -> bool:
    """Tells whether the latest apply or undo was killed before its end, or is still at work."""
    try:
        return any(entry.ending != "json" for entry in journal.records(Path(os.path.realpath(root)))[-1:])
    except OSError:
        return False
