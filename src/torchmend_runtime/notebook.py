"""Runs the cells of a rehearsed notebook in order, in its folder, with no need for Jupyter or IPython.

torchmend has written the magics as calls of `get_ipython()`. A frame has a line of the script.
"""

import ast
import builtins
import contextlib
import io
import json
import linecache
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import traceback
from typing import Any, Dict, List

from . import events

# A rehearsal is about the environment as it is, and `mend` chooses the releases itself.
_INSTALLS = re.compile(
    r"(?:^|[;&|]\s*)(?:sudo\s+)?(?:\S+\s+-m\s+)?(?:uv\s+)?(?:pip[\d.]*|conda|mamba|micromamba|mim|apt(?:-get)?|uv)\s+"
    r"(?:-\S+\s+)*(?:install|uninstall|update|add|remove)\b"
)
_IN_THE_SHELL = ("pip", "conda", "mamba", "uv", "ls", "mkdir", "cat", "cp", "mv", "rm", "rmdir")
_OF_THE_DISPLAY = (
    "matplotlib",
    "load_ext",
    "reload_ext",
    "autoreload",
    "config",
    "tensorboard",
    "timeit",
    "html",
    "markdown",
    "latex",
    "javascript",
    "js",
)
_VARIABLE = re.compile(r"\{\{|\}\}|\$\$|\{([^{}]+)\}|\$(\w+)")


class _Lines(List[str]):
    """As IPython's list of a command's output."""

    s = property(lambda self: " ".join(self))
    n = property(lambda self: "\n".join(self))


class Shell:
    """The part of IPython's interface that magics and shell escapes come to."""

    def __init__(self, names: Dict[str, Any]) -> None:
        self.user_ns = names

    def _expanded(self, text: str) -> str:
        """As in IPython, a name that Python does not know leaves the whole line to the shell."""
        frames = (
            frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_globals is self.user_ns
        )
        own = getattr(next(frames, None), "f_locals", {})

        def value(match: Any) -> str:
            code = match.group(1) or match.group(2)
            return str(eval(code, self.user_ns, own)) if code else str(match.group(0)[0])

        try:
            return _VARIABLE.sub(value, text)
        except Exception:
            return text

    def _run(self, script: str, **streams: Any) -> Any:
        """A kernel's `python` is usually its own. A command that fails does not stop a notebook."""
        lines = script.replace("\\\n", " ").split("\n")
        for at, line in enumerate(lines):
            parts = [part.strip() for part in line.split("&&")]
            if any(map(_INSTALLS.search, parts)):
                events.emit("cell-skipped", [], what=line.strip()[:100], is_install=True)
                lines[at] = " && ".join("true" if _INSTALLS.search(part) else part for part in parts)
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
        sys.stdout.flush()
        bash = shutil.which("bash") if os.name == "posix" else None
        return subprocess.run(
            "\n".join(lines), shell=True, executable=bash, env={**os.environ, "PATH": path}, **streams
        )

    def system(self, command: str) -> None:
        self._run(self._expanded(command))

    def getoutput(self, command: str) -> List[str]:
        done = self._run(self._expanded(command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return _Lines(done.stdout.decode(errors="replace").splitlines())

    def _run_file(self, words: List[str]) -> None:
        before, words = sys.argv, [word for at, word in enumerate(words) if at or not word.startswith("-")]
        sys.argv = words
        try:
            self.user_ns.update(runpy.run_path(words[0], run_name="__main__"))
        finally:
            sys.argv = before

    def run_line_magic(self, name: str, line: str) -> Any:
        line = self._expanded(line)
        if name in _IN_THE_SHELL:
            self._run(f"{name} {line}")
        elif name == "cd":
            with contextlib.suppress(OSError):  # IPython only prints this
                os.chdir(os.path.expanduser(re.sub(r"^-q\s+", "", line).strip("'\"") or "~"))
        elif name in ("env", "set_env"):
            variable, *value = re.split(r"\s*=\s*|\s+", line, maxsplit=1)
            os.environ.update(zip([variable], value))
            return os.environ.get(variable) if variable else dict(os.environ)
        elif name == "pwd":
            return os.getcwd()
        elif name == "run" and not line.endswith(".ipynb"):
            self._run_file(shlex.split(line))
        elif name not in _OF_THE_DISPLAY:
            events.emit("cell-skipped", [], what="%" + name, is_install=False)
        return None

    def run_cell_magic(self, name: str, line: str, body: str) -> None:
        words = shlex.split(self._expanded(line))
        if name in ("writefile", "file"):
            with open(
                os.path.expanduser(words[-1]),
                "a" if words[0] in ("-a", "--append") else "w",
                encoding="utf-8",
            ) as file:
                file.write(body if body.endswith("\n") else body + "\n")
        elif name in ("bash", "sh", "shell") or (name == "script" and words[:1] in (["bash"], ["sh"])):
            self._run(body).check_returncode()
        elif name not in _OF_THE_DISPLAY:
            events.emit("cell-skipped", [], what="%%" + name, is_install=False)


def _execute(lines: List[str], start: int, path: str, names: Dict[str, Any]) -> None:
    first = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    indent = first[: len(first) - len(first.lstrip())]  # IPython takes it off
    source = "\n" * start + "\n".join(
        line[len(indent) :] if line.startswith(indent) else line for line in lines
    )
    flags = getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0)
    waiting = eval(compile(source, path, "exec", flags, dont_inherit=True), names)
    if waiting is not None:
        import asyncio

        asyncio.new_event_loop().run_until_complete(waiting)


def _show(error: Exception, path: str, cells: List[Dict[str, Any]]) -> None:
    """Python's own printing would quote the notebook's JSON."""

    def in_cell(match: Any) -> str:
        line = int(match.group(1))
        cell = [one for one in cells if one["start"] < line][-1]
        return f'File "{path}", cell {cell["number"]}, line {line - cell["start"]}'

    trace: Any = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename != path:
        trace = trace.tb_next
    text = "".join(traceback.format_exception(type(error), error, trace))
    with contextlib.redirect_stderr(io.StringIO()):
        sys.excepthook(type(error), error, trace)
    sys.stderr.write(re.sub(rf'File "{re.escape(path)}", line (\d+)', in_cell, text))


def main() -> None:
    with open(os.environ["TORCHMEND_REHEARSAL"], encoding="utf-8") as file:
        given = json.load(file)["notebook"]
    path = os.path.abspath(sys.argv[1])
    sys.argv, sys.path[0] = sys.argv[1:], os.path.dirname(path)
    os.chdir(sys.path[0])
    sys.path.insert(1, "")
    os.environ["MPLBACKEND"] = "Agg"
    linecache.cache[path] = 0, None, [line + "\n" for line in given["shown"]], path
    events.emit("loaded", [], files=[path])
    names = vars(sys.modules["__main__"])
    del names["main"]
    shell = Shell(names)
    names["get_ipython"] = lambda: shell
    vars(builtins).setdefault("display", lambda *values, **_: print(*values, sep="\n"))
    for cell in given["cells"]:
        try:
            if cell["magic"]:
                shell.run_cell_magic(*cell["magic"])
            else:
                _execute(given["lines"][cell["start"] : cell["end"]], cell["start"], path, names)
        except Exception as error:
            _show(error, path, given["cells"])
            raise SystemExit(1) from None
