"""Puts plain PyTorch files where a repository's imports look for its compiled extensions.

Files are only added. The user's Python, and the extensions' sources, stay as they are.
"""

from pathlib import PurePosixPath

from torchmend.model.edits import Edit, Fix
from torchmend.model.native_modules import Extensions, NativeModule
from torchmend.model.text import Text
from torchmend.remedies.runtime_copy import runtime_folder

_POOLS = "portable_corner_pools"
_POOL_MODULE = '''\
"""Stands in for the compiled module of this name. Written by `torchmend fix --portable`."""

from {package}{module} import {interface} as _pool

forward = _pool.forward
backward = _pool.backward
'''


def _op(name: str) -> bytes:
    return (runtime_folder() / "ops" / f"{name}.py").read_bytes()


def _files(module: NativeModule) -> dict[PurePosixPath, bytes]:
    """Returns the file that answers the import, then any that it needs."""
    folder = PurePosixPath(module.folder)
    # In one folder Python prefers a compiled module to a .py file, and a package to both.
    path = folder / module.name / "__init__.py" if module.built_in_place else folder / f"{module.name}.py"
    if module.interface == "deform_conv3d":
        return {path: _op("deform3d")}
    package = "." * (1 + module.built_in_place) if module.in_package else ""
    text = _POOL_MODULE.format(package=package, module=_POOLS, interface=module.interface)
    return {path: text.encode(), folder / f"{_POOLS}.py": _op("corner_pools")}


def portable_fix(extensions: Extensions) -> Fix:
    """Returns new files for each native module that no Python file answers yet, with a note on each."""
    files: dict[PurePosixPath, bytes] = {}
    notes: list[str] = []
    for module in extensions.modules:
        if module.source:
            notes.append(
                Text("`{name}` needs no build: `{path}` supplies it", name=module.name, path=module.source)
            )
            continue
        new = _files(module)
        files |= new
        notes.append(
            Text(
                "`{path}` takes the place of the compiled `{name}`, called at {place}",
                path=next(iter(new)),
                name=module.name,
                place=module.called_at,
            )
        )
    edits = tuple(Edit(str(path), None, content) for path, content in sorted(files.items()))
    return Fix(edits, (*notes, *extensions.notes))
