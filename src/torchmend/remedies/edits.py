"""Shows edits as a unified diff, and applies them: all or none."""

import difflib
import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from torchmend.model.edits import Edit
from torchmend.model.errors import InputError, cannot_read
from torchmend.model.text import Text
from torchmend.remedies import interrupts, swap


def _label(side: str, path: str, content: bytes | None) -> bytes:
    if content is None:
        return b"/dev/null"
    name = os.fsencode(f"{side}/{path}")
    if any(byte < 32 or byte in b'"\\' for byte in name):
        return b'"%s"' % b"".join(b"\\%03o" % c if c < 32 or c in b'"\\' else bytes([c]) for c in name)
    return name + b"\t" if b" " in name else name  # without the tab, patch ends the name at the space


def unified_diff(edits: Iterable[Edit]) -> bytes:
    """Returns a patch for `git apply` or `patch -p1 --binary`. Each file's lines keep their own bytes."""
    patch = []
    for edit in edits:
        old, new = (io.BytesIO(content or b"").readlines() for content in (edit.before, edit.after))
        labels = _label("a", edit.path, edit.before), _label("b", edit.path, edit.after)
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, *labels):
            patch.append(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
    return b"".join(patch)


def current_bytes(root: Path, path: str) -> bytes | None:
    """Returns the file at `path`, or None if there is none. Refuses what an edit may not touch."""
    target = root / path
    try:
        folder = Path(os.path.realpath(target.parent))
        if ".." in Path(path).parts or Path(path).anchor or not folder.is_relative_to(os.path.realpath(root)):
            raise InputError(
                Text("`{path}` lies outside `{root}`; nothing was changed", path=path, root=root)
            )
        if target.is_symlink() or (target.exists() and not target.is_file()):
            raise InputError(
                Text("`{path}` is a link or a folder, not a file; nothing was changed", path=target)
            )
        return target.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise cannot_read(target, error) from error


def pending(root: Path, edits: Sequence[Edit]) -> list[Edit]:
    """Returns the edits that are not made yet. A file in neither of its two states is an error."""
    if len({edit.path for edit in edits}) < len(edits):
        raise ValueError("two edits of one file")
    left = []
    for edit in edits:
        current = current_bytes(root, edit.path)
        if current == edit.after:
            continue
        if edit.before is None and current is not None:
            raise InputError(
                Text("`{path}` exists already; move it away and try again", path=root / edit.path)
            )
        if current != edit.before:
            raise InputError(
                Text("`{path}` has changed since it was read; nothing was changed", path=root / edit.path)
            )
        left.append(edit)
    return left


def apply_edits(root: Path, edits: Sequence[Edit]) -> list[Edit]:
    """Makes all of `edits` or none, and keeps no record. Returns those that were not made already."""
    with swap.alone_in(root), interrupts.held():
        left = pending(root, edits)
        swap.swap(root, left)
    return left
