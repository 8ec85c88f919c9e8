"""A tree that stands for the whole file system: links to the real files, replaced by copies where needed."""

import contextlib
import os
import re
import shutil
import stat
from collections import deque
from pathlib import PurePath

from torchmend.launch.sandbox.changes import is_folder, lies_in, names_in, status_of

_MOST_BYTES, _MOST_ENTRIES, _WIDEST = 256 << 20, 20_000, 2000


class Mirror:
    """The twin of a real path is that path after `prefix`. The methods take real paths."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self._fill("/", prefix)

    def link_target(self, path: str) -> str:
        """Returns what the twin of `path` points to at first. A link of the user's stays in the mirror."""
        if not os.path.islink(path):
            return path
        target = os.readlink(path)
        return self.prefix + target if os.path.isabs(target) else target

    def moved(self, text: str, folder: str) -> str:
        """Rewrites each path into `folder` in `text`, so that it leads into its twin."""
        pattern = rf"""(?<![^\s=:"']){re.escape(folder)}(?![^/\s:"'])"""
        return re.sub(pattern, lambda match: self.prefix + match[0], text)

    def is_untouched(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            return os.readlink(self.prefix + path) == self.link_target(path)
        return False

    def _fill(self, folder: str, twin: str) -> None:
        os.mkdir(twin)
        for name in names_in(folder):
            os.symlink(self.link_target(os.path.join(folder, name)), os.path.join(twin, name))

    def own(self, path: str, *, empty: bool = False) -> None:
        """Makes the twins of `path` and of the folders above it our own, so that they can be written."""
        if lies_in(path, os.path.dirname(self.prefix)):
            return
        for step in map(str, (*reversed(PurePath(path).parents), path)):
            if os.path.islink(step) or not self.is_untouched(step):
                continue
            twin = self.prefix + step
            draft = os.path.join(os.path.dirname(twin), ".torchmend-draft")
            if os.path.isdir(step):
                self._fill(step, draft)
                os.unlink(twin)
            elif os.path.isfile(step):
                shutil.copyfile(os.devnull if empty else step, draft)
                shutil.copystat(step, draft)
            else:
                return
            os.rename(draft, twin)

    def copy(self, top: str, *, without: str) -> None:
        """Copies a project ahead of any write, since a script finds its own folder by following links."""
        self.own(top)
        files, pending, entries = [], deque([top]), 0
        while pending and entries < _MOST_ENTRIES:
            names = names_in(folder := pending.popleft())
            is_data = len(names) > _WIDEST or names & {"pyvenv.cfg", "conda-meta"} or folder == without
            if folder != top and (is_data or not os.access(folder, os.R_OK | os.X_OK)):
                continue
            self.own(folder)
            entries += len(names)
            for path in (os.path.join(folder, name) for name in names):
                if is_folder(status := status_of(path)):
                    pending.append(path)
                elif status and stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK):
                    files.append((status.st_size, path))
        room = min(_MOST_BYTES, shutil.disk_usage(self.prefix).free // 2)
        for size, path in sorted(files):
            if (room := room - size) < 0:
                break
            os.unlink(self.prefix + path)
            shutil.copy2(path, self.prefix + path)
