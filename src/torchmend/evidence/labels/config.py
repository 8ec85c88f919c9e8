"""Finds the labels that a training config names."""

import os
from pathlib import Path, PurePosixPath

from torchmend.evidence.labels import mmseg_config, yolo_config
from torchmend.evidence.repo.configs import SUFFIXES, read_config
from torchmend.evidence.repo.walk import Tree
from torchmend.model.errors import InputError
from torchmend.model.labels import Configured
from torchmend.model.text import Text


def configured(repo: str, config: str) -> tuple[Configured, str]:
    """Returns the labels and the config's path from the repository. `config` may also start from here."""
    path = next(filter(os.path.isfile, (os.path.join(repo, config), config)), None)
    if path is None:
        raise InputError(Text("cannot read the config `{path}`", path=config))
    inside = Path(os.path.abspath(path)).is_relative_to(os.path.abspath(repo))
    name = Path(os.path.relpath(path, repo) if inside else os.path.abspath(path)).as_posix()
    tree = Tree(Path(repo))

    def read(file: PurePosixPath) -> str | None:
        return tree.read(file) if os.path.isfile(tree.root / file) else None

    if name.lower().endswith(SUFFIXES):
        values = read_config(PurePosixPath(name), read)
        if mmseg_config.is_mmseg(values):
            return mmseg_config.read(values, repo), name
        if yolo_config.is_yolo(values):
            return yolo_config.read(values, repo, os.path.dirname(path)), name
    raise InputError(
        Text(
            "`{path}` is neither an mmsegmentation config with a `decode_head` nor a YOLO data file; use "
            "`torchmend labels PATH --classes N`",
            path=config,
        )
    )
