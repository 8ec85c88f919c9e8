"""Gets the runtime into a Python whose `PYTHONPATH` a launch script has replaced."""

import glob
import os
import shlex
import shutil
from collections.abc import Iterator

from torchmend.launch.interpreter import is_python, python_of_script
from torchmend.launch.sandbox.layer import Order

HOOK = "torchmend-rehearsal.pth"
_LAUNCHERS = ("torchrun", "accelerate", "deepspeed")


def likely_programs(order: Order) -> Iterator[str]:
    for word in (*order.command, "python", "python3"):
        if program := shutil.which(word, path=order.env.get("PATH")):
            yield os.path.abspath(program)


def site_folders(program: str) -> Iterator[str]:
    """Finds where a Python, or the Python of a script, looks for `.pth` files."""
    if not os.path.isfile(program):
        return
    if (
        python := program
        if is_python(program) or is_python(os.path.realpath(program))
        else python_of_script(program)
    ):
        home = os.path.dirname(os.path.dirname(python))
        if not os.path.exists(os.path.join(home, "pyvenv.cfg")):
            home = os.path.dirname(os.path.dirname(os.path.realpath(python)))
        yield from map(os.path.realpath, glob.glob(f"{glob.escape(home)}/lib*/python3*/*-packages"))


def hook(order: Order) -> str:
    """Returns a line for a `.pth` file. It also works after `env -i`, and under `python -I` and `-E`."""
    ours = {name: value for name, value in order.env.items() if name.startswith("TORCHMEND_")}
    variables = f"os.environ.update(dict({ours!a}, **os.environ))"
    return f"import os, sys; {variables}; sys.path.insert(0, {order.site!a})\n"


def plant(folder: str, line: str) -> None:
    with open(os.path.join(folder, HOOK), "w", encoding="ascii") as file:
        file.write(line)
    os.chmod(file.name, 0o644)


def _shim(path: str, program: str, site: str) -> None:
    with open(path, "wb") as file:
        script = (
            f'PYTHONPATH={shlex.quote(site)}${{PYTHONPATH:+:$PYTHONPATH}} exec {shlex.quote(program)} "$@"'
        )
        file.write(os.fsencode(f"#!/bin/sh\n{script}\n"))
    os.chmod(path, 0o700)


def stand_in_front(order: Order) -> None:
    """Without an overlay, no file can be added to an environment. So this changes `order` in two ways.

    The Pythons on the PATH and in the command are started through scripts that mend `PYTHONPATH`. Any
    other that reads the user's site folder, as conda's and the system's do, finds the hook there.
    """
    shims, search = os.path.join(order.scratch, "bin"), order.env.get("PATH", os.defpath)
    os.mkdir(shims)
    for folder in reversed(search.split(os.pathsep)):
        for name in os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else ():
            program = os.path.abspath(os.path.join(folder, name))
            if (is_python(name) or name in _LAUNCHERS) and os.access(program, os.X_OK):
                _shim(os.path.join(shims, name), program, order.site)
    for index, word in enumerate(order.command[1:], 1):
        if os.sep in word and is_python(word) and os.path.isfile(word):
            os.mkdir(own := os.path.join(shims, str(index)))
            order.command[index] = os.path.join(own, os.path.basename(word))
            _shim(order.command[index], os.path.abspath(word), order.site)
    real_base = order.env.get("PYTHONUSERBASE") or os.path.expanduser("~/.local")
    base = os.path.join(order.scratch, "user")
    for minor in range(6, 30):
        inner = f"lib/python3.{minor}/site-packages"
        os.makedirs(os.path.join(base, inner))
        theirs = f"import site; site.addsitedir({os.path.join(real_base, inner)!a})\n"
        plant(os.path.join(base, inner), theirs + hook(order))
    order.env |= {"PATH": os.pathsep.join([shims, search]), "PYTHONUSERBASE": base}
