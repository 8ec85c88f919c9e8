"""Copies where an overlay cannot rename: a folder that is older than it, or into another overlay."""

import errno
import functools
import os
from typing import Any

from . import blame
from .settings import MOUNTS


def _mount_of(path: str) -> str:
    folder = os.path.join(os.path.realpath(os.path.dirname(os.path.abspath(path))), "")
    return max((one for one in MOUNTS if folder.startswith(os.path.join(one, ""))), key=len, default="")


def _rename(real: Any, src: Any, dst: Any, **folders: Any) -> None:
    try:
        real(src, dst, **folders)
        return
    except OSError as error:
        source, target = os.fsdecode(src), os.fsdecode(dst)
        if error.errno != errno.EXDEV or folders or _mount_of(source) != _mount_of(target):
            raise
    import shutil

    if os.path.isdir(source) and not os.path.islink(source):
        if os.path.lexists(target):
            blame.hand_on(os.rmdir, target)  # which fails where the rename would have
        blame.hand_on(shutil.copytree, source, target, True)  # links stay links
        blame.hand_on(shutil.rmtree, source)
    else:
        draft = f"{target}.{os.getpid()}.moving"
        blame.hand_on(functools.partial(shutil.copy2, follow_symlinks=False), source, draft)
        blame.hand_on(real, draft, target)
        blame.hand_on(os.unlink, source)


def install() -> None:
    # pathlib keeps these in a class before Python 3.11, where a plain function would bind as a method.
    os.rename = functools.update_wrapper(functools.partial(_rename, os.rename), os.rename)
    os.replace = functools.update_wrapper(functools.partial(_rename, os.replace), os.replace)
