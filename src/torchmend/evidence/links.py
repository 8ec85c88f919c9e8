"""Tells a linked folder from a real one."""

import os
import sys
from pathlib import Path


def is_linked_folder(folder: str) -> bool:
    """Windows' junctions, which need no rights to make, are links to all but `islink`."""
    if sys.platform == "win32":
        parent, name = os.path.split(folder)
        return Path(os.path.realpath(folder)) != Path(os.path.realpath(parent), name)
    return Path(folder).is_symlink()
