"""The real releases between which an edit is compared: an install, with some packages laid over it."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from real_installs import install

RELEASES = {
    "torch 1.1": ("t14", ["torch==1.1.0"]),
    "torch 1.4": ("t14", []),  # with NumPy 1.21 and Pillow 9.5
    "torch 1.7": ("t17", []),  # with NumPy 1.19, on Python 3.6
    "torch 1.8": ("t14", ["torch==1.8.1", "torchvision==0.9.1", "matplotlib==3.5.3", "cython==0.29.37"]),
    "torch 1.12": ("t14", ["torch==1.12.1"]),
    "torch 2.14": ("t214", []),
    "newest": ("t216", ["matplotlib", "cython"]),
}


class Release(NamedTuple):
    python: Path
    environ: dict
    packages: Path  # the folder that holds torch


def release(name: str) -> Release:
    root = os.environ.get("TORCHMEND_INSTALLS") or pytest.skip("set TORCHMEND_INSTALLS")
    base, more = RELEASES[name]
    folder = install(root, base, os.environ) or pytest.skip(f"the Python of {base} is not here")
    python, packages = folder / "bin" / "python", next(folder.glob("lib/*/site-packages"))
    layer = Path(root, re.sub(r"\W+", "-", "-".join([base, *more])))
    if more and not layer.exists():
        partial = layer.with_name(f"{layer.name}-partial")
        subprocess.run([python, "-m", "pip", "install", "-qU", "--target", partial, *more], check=True)
        partial.rename(layer)
    environ = {**os.environ, "PYTHONPATH": str(layer) if more else ""}
    return Release(python, environ, layer if more and (layer / "torch").exists() else packages)
