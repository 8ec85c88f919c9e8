"""Which imports an environment can satisfy, read from its folders. None of its code is run."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchmend.evidence.machine.files import is_file, is_folder, names_in, text_of
from torchmend.evidence.machine.packages import Distribution
from torchmend.knowledge import import_names
from torchmend.model.machine import Modules

_MODULE = re.compile(r"(\w+)(?:\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))")
_MOST_LOOKED_AT = 300
_STRING = re.compile(r"""['"]([^'"\n]{1,500})['"]""")
# The finders of editable installs keep their modules in a table, or register them one by one.
_MAPPED = re.compile(r"""(?:[{,]|map_module\()\s*['"](\w+)[\w.]*['"]\s*[:,}]""")
_ADDS_NOTHING = re.compile(r"_virtualenv|-nspkg|coverage|pytest-cov|coloredlogs|easy-install")


def _holds_code(folder: str) -> bool:
    """An uninstall may leave an empty folder, and a folder on PYTHONPATH may hold only data or logs."""
    if is_file(f"{folder}/__init__.py"):
        return True
    names = names_in(folder)[:_MOST_LOOKED_AT]
    return any(_MODULE.fullmatch(name) or is_file(f"{folder}/{name}/__init__.py") for name in names)


def _inside(folder: str, prefix: str = "") -> Iterator[str]:
    """Goes on into the namespaces that several packages share, such as `google`."""
    for name in names_in(folder):
        if module := _MODULE.fullmatch(name):
            yield prefix + module[1]
        elif name.isidentifier() and name != "__pycache__":
            is_shared = prefix + name in import_names.namespaces()
            held = list(_inside(f"{folder}/{name}", f"{prefix}{name}.")) if is_shared else []
            if held or _holds_code(f"{folder}/{name}"):
                yield from (prefix + name, *held)


def _in_archive(path: Path) -> Iterator[str]:
    import zipfile  # Few environments have a zipped egg.

    try:
        with zipfile.ZipFile(path) as archive:
            yield from (re.split(r"[/.]", name)[0] for name in archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return


def _by_hook(site: Path, line: str) -> Iterator[str]:
    """What a line of code in a `.pth` file is seen to add: a folder, or a finder's table."""
    if "_distutils_hack" in line:
        yield "distutils"
    for folder in _STRING.findall(line):
        yield from _inside(folder) if Path(folder).is_absolute() and is_folder(folder) else ()
    for module in re.findall(r"import (\w*editable\w*)", line):
        yield from _MAPPED.findall(text_of(site / f"{module}.py").partition("\nclass _EditableFinder")[0])


def read_modules(import_path: Sequence[Path], installed: Sequence[Distribution]) -> Modules:
    names: set[str] = set()
    has_hooks = False
    for folder in import_path:
        if is_file(folder / "os.py"):  # Python's own, whose folders of tests hold nothing of use
            names.update(name.partition(".")[0] for name in names_in(folder))
            continue
        names.update(_inside(str(folder)))
        for name in (one for one in names_in(folder) if one.endswith(".pth")):
            for line in text_of(folder / name).splitlines()[:_MOST_LOOKED_AT]:
                if line.startswith(("import ", "import\t")):
                    names.update(added := set(_by_hook(folder, line)))
                    has_hooks |= not added and not _ADDS_NOTHING.search(name)
                elif line.strip().endswith((".egg", ".zip")) and is_file(folder / line.strip()):
                    names.update(_in_archive(folder / line.strip()))
    for one in installed:
        if one.editable_source():
            names.update(text_of(one.info / "top_level.txt").split(), import_names.imports_of(one.name))
    return Modules(tuple(sorted(filter(None, names))), has_hooks)


def public_part(modules: Modules) -> Modules:
    """Keeps only the names in the tables, so that a snapshot does not list a user's private packages."""
    if modules.among:
        return modules
    listed = import_names.listed_imports()
    return modules._replace(
        names=tuple(sorted(listed.intersection(modules.names))), among=import_names.edition()
    )
