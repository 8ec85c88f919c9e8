"""Turns a change to a file's text into an edit that keeps the file's encoding and line ends."""

import difflib
import io
import re
from collections.abc import Callable
from pathlib import Path

from torchmend.model import notebook
from torchmend.model.charset import encoding_of
from torchmend.model.edits import Edit
from torchmend.model.errors import InputError
from torchmend.model.text import Text
from torchmend.remedies.edits import current_bytes

_MARKED = {b"\xff\xfe": "utf_16_le", b"\xfe\xff": "utf_16_be"}  # `utf_16` would not keep the byte order.


class Layout:
    """How a file stores its text. Raises ValueError for bytes that are no text."""

    def __init__(self, data: bytes) -> None:
        # Every byte comes back from Latin-1 as it was, whatever the file's real code page is.
        self.encoding = _MARKED.get(data[:2]) or encoding_of(data, otherwise="latin_1")
        whole = data.decode(self.encoding)
        if "\0" in whole or whole.encode(self.encoding) != data:
            raise ValueError("not text")
        self._mark = "\ufeff" if whole.startswith("\ufeff") else ""
        self._saved = io.StringIO(whole.removeprefix(self._mark), newline="").readlines()
        self._lines = [re.sub(r"\r\n?", "\n", line) for line in self._saved]
        self.text = "".join(self._lines)  # Its lines end in plain line feeds.

    def stored(self, text: str) -> bytes:
        """Unchanged lines keep their bytes. The others end as the line they replace or follow."""
        new = io.StringIO(text).readlines()
        endings = re.findall(r"\r\n?|\n", "".join(self._saved)) or ["\n"]
        lines = [self._mark]
        matcher = difflib.SequenceMatcher(None, self._lines, new)
        for kind, start, stop, new_start, new_stop in matcher.get_opcodes():
            if kind == "equal":
                lines += self._saved[start:stop]
                continue
            ending = endings[min(max(start - (kind == "insert"), 0), len(endings) - 1)]
            lines += [line.replace("\n", ending) for line in new[new_start:new_stop]]
        return "".join(lines).encode(self.encoding)


class NotebookLayout:
    """Its text is the notebook's script."""

    encoding = "utf_8"

    def __init__(self, data: bytes) -> None:
        self._saved = data.decode()
        self.text = notebook.script_of(self._saved)
        notebook.with_script(self._saved, self.text)

    def stored(self, text: str) -> bytes:
        return notebook.with_script(self._saved, text).encode()


def layout_of(path: str, data: bytes) -> Layout | NotebookLayout:
    return NotebookLayout(data) if path.endswith(notebook.SUFFIX) else Layout(data)


def rewrite(root: Path, path: str, change: Callable[[str], str]) -> Edit:
    """`change` sees text with plain line feeds."""
    before = current_bytes(root, path)
    try:
        layout = layout_of(path, b"\0" if before is None else before)
    except ValueError as error:
        raise InputError(
            Text("`{path}` is missing, or is no text that can be edited", path=root / path)
        ) from error
    text = change(layout.text)
    try:
        return Edit(path, before, layout.stored(text))
    except UnicodeEncodeError as error:
        raise InputError(
            Text(
                "`{path}` is in {encoding}, which cannot hold the new text",
                path=root / path,
                encoding=layout.encoding,
            )
        ) from error
    except ValueError as error:
        raise InputError(
            Text("an edit of `{path}` would reach across its cells; nothing was changed", path=root / path)
        ) from error
