"""Prints the scopes of this interpreter's own library as JSON. It runs on Python 3.6 and later.

Much of that library is compiled, so it is imported rather than read. Standard input gives the names that each
module has had in other releases, to try on a `__getattr__`.
"""

import contextlib
import importlib
import inspect
import json
import pkgutil
import re
import sys
import warnings
import zlib

# These are tests or programs, and some act when they are imported.
SKIPPED = re.compile(
    r"(.*\.)?(tests?|__main__|idlelib|turtledemo|antigravity|this|_?_(test|xx|p?hello|sysconfigdata).*|xx.*)$"
)
# A build or a platform may lack these, or give them other names.
VARYING = (
    "_bz2 _ctypes _curses _dbm _gdbm _hashlib _lzma _overlapped _socket _sqlite3 _ssl _tkinter _uuid _winapi "
    "errno fcntl mmap msvcrt nt os posix readline resource select signal socket termios winreg winsound"
)
# Another platform may add names to these.
GROWING = "asyncio builtins codecs ctypes curses hashlib locale multiprocessing ssl stat subprocess sys time"


def modules(path, prefix):
    for _, name, is_package in pkgutil.iter_modules(path, prefix):
        if not SKIPPED.match(name) and name.replace(".", "").isidentifier():
            module = imported(name)
            yield name, module
            if is_package and module:
                yield from modules(module.__path__, name + ".")


def imported(name):
    try:
        return importlib.import_module(name)
    except Exception:
        return None


def home(value):
    """`module:Name`, if that leads back to the value."""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    is_there = isinstance(name, str) and getattr(sys.modules.get(module), name, None) is value
    return f"{module}:{name}" if is_there else None


def function(value, bound):
    if not inspect.isfunction(value) or hasattr(value, "__wrapped__"):
        return "v"
    words = []
    try:
        parameters = inspect.signature(value).parameters
    except NameError:  # From 3.14 on, this evaluates annotations that are only meant for type checkers.
        return "v"
    for one in parameters.values():
        if one.kind == one.KEYWORD_ONLY and not {"*", "*a"} & set(words):
            words.append("*")
        if one.kind == one.POSITIONAL_ONLY and "/" in words:
            words.remove("/")
        plain = isinstance(one.default, (str, int, float))
        default = (
            ""
            if one.default is one.empty
            else f"={zlib.crc32(repr(one.default).encode()) % 4096:x}"
            if plain
            else "="
        )
        words.append({one.VAR_POSITIONAL: "*a", one.VAR_KEYWORD: "**"}.get(one.kind, one.name + default))
        if one.kind == one.POSITIONAL_ONLY:
            words.append("/")
    return "f" + ",".join(words[bound and words[:1] != ["*a"] :]) + "||"


def class_scope(value):
    names = {
        name: function(getattr(member, "__func__", member), not isinstance(member, staticmethod))
        if isinstance(member, (classmethod, staticmethod))
        else function(member, True)
        for name, member in vars(value).items()
        if name.isidentifier() and (not name.startswith("__") or name in ("__init__", "__new__"))
    }
    bases = [home(base) or "builtins:unknown" for base in value.__bases__ if base is not object]
    about = {
        "^": ",".join(bases),
        "?": "loose" * bool(value.__dictoffset__),
        "&": "v" * (type(value) is not type),
    }
    return {**names, **{name: fact for name, fact in about.items() if fact}}


def main():
    known, scopes = json.load(sys.stdin), {}
    found = dict(modules(None, ""))
    others = [
        *sys.builtin_module_names,
        *getattr(sys, "stdlib_module_names", ()),
        *VARYING.split(),
        "collections.abc",
    ]
    found.update({name: imported(name) for name in others if not SKIPPED.match(name)})
    for name, module in found.items():
        level = "open" if not module or name in VARYING.split() else "loose" * (name in GROWING.split())
        names = scopes.setdefault(name, {})
        names.update({"?": level} if level else {})
        if "." in name:
            scopes.setdefault(name.rpartition(".")[0], {})[name.rpartition(".")[2] + "/"] = "m"
        for member in {*dir(module), *known.get(name, ())} if module else ():
            if member.startswith("__") or f"{name}.{member}" in found or not hasattr(module, member):
                continue
            value = getattr(module, member)
            if inspect.ismodule(value):
                names[member] = f"={value.__name__}:."
            elif not (inspect.isclass(value) or inspect.isroutine(value)):
                names[member] = "v"
            elif home(value) not in (None, f"{name}:{member}"):
                names[member] = "=" + re.sub(f":{member}$", ":", home(value))
            elif isinstance(value, type):
                names[member], scopes[f"{name}:{member}"] = "c", class_scope(value)
            else:
                names[member] = function(getattr(value, "__func__", value), inspect.ismethod(value))
    return {"series": "{}.{}".format(*sys.version_info), "scopes": scopes}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(sys.stderr):
        result = main()
    json.dump(result, sys.stdout)
