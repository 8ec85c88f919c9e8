"""Runs a `setup.py` in the user's interpreter, so it keeps to Python 3.6 and imports nothing of ours.

The arguments are the script's. It ends, with its compilers, when its standard input is closed.
"""

import importlib
import importlib.util
import os
import re
import runpy
import signal
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from typing import Any


def end_with_parent() -> None:
    line = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait() -> None:
        os.read(line, 1)
        if sys.platform != "win32":
            os.killpg(0, signal.SIGTERM)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def show_gpus(arch_list: str) -> None:
    """Scripts ask torch for a GPU before they list their CUDA sources, and then for its architecture."""
    gpus = [(int(major), int(minor)) for major, minor in re.findall(r"(\d+)\.(\d)", arch_list)]
    if not gpus or importlib.util.find_spec("torch") is None:
        return

    def capability(device: object = None) -> "tuple[int, int]":
        index = device if isinstance(device, int) else getattr(device, "index", None)
        return gpus[index if isinstance(index, int) else 0]

    def properties(device: object = None) -> SimpleNamespace:
        major, minor = capability(device)
        return SimpleNamespace(name=f"sm_{major}{minor}", major=major, minor=minor)

    vars(importlib.import_module("torch.cuda")).update(
        is_available=lambda: True,
        device_count=lambda: len(gpus),
        current_device=lambda: 0,
        get_device_capability=capability,
        get_device_properties=properties,
        get_device_name=lambda device=None: properties(device).name,
    )


def outlive(links: Path, distribution: Any) -> None:  # noqa: ANN401 - its class, from the user's distutils
    """A module that is told where to find CUDA's libraries gets their real folder, as the links will go."""
    real = str((links / "lib64" / "libcudart.so").resolve().parent)
    pattern = re.compile(r"(?<!-L)" + re.escape(str(links)) + r"/lib(?:64)?\b")
    run_commands = distribution.run_commands

    def run(self: SimpleNamespace) -> None:
        for module in self.ext_modules or ():
            for name in ("runtime_library_dirs", "extra_link_args"):
                words = getattr(module, name, None)
                if isinstance(words, list):
                    words[:] = [pattern.sub(lambda _: real, str(word)) for word in words]
        run_commands(self)

    distribution.run_commands = run


def main() -> None:
    end_with_parent()
    sys.path[0] = str(Path.cwd())
    # Importing setuptools first gives a distutils script `bdist_wheel`, and distutils itself from 3.12 on.
    setuptools = importlib.import_module("setuptools")
    vars(setuptools)["_install_setup_requires"] = lambda _: None  # It would download them.
    links, arch_list = os.environ.pop("TORCHMEND_LINKS", ""), os.environ.pop("TORCHMEND_GPUS", "")
    if links:
        outlive(Path(links), importlib.import_module("distutils.dist").Distribution)
    show_gpus(arch_list)
    sys.argv[0] = str(Path("setup.py").absolute())
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
