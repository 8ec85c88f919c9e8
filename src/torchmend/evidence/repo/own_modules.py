"""Finds in a repository the module, class or function that an error names."""

import re
from pathlib import PurePosixPath

from torchmend.evidence.repo.portable_modules import extensions_in
from torchmend.evidence.repo.texts import Texts
from torchmend.model.source import Home


def home_of(texts: Texts, dotted: str) -> Home | None:
    """Of several places, the one nearest the top. A folder counts even without an `__init__.py`."""
    parts, files = tuple(dotted.split(".")), texts.tree.files
    roots = {
        PurePosixPath(*path.parts[:at])
        for path in files
        if path.suffix == ".py" and parts[-1] in str(path)
        for at in range(len(path.parts))
        if path.with_suffix("").parts[at : at + len(parts)] == parts
    }
    if not roots:
        unbuilt = (one for one in extensions_in(texts).modules if one.is_mostly_covered and not one.source)
        is_portable = any(one.name == parts[-1] for one in unbuilt)
        return Home("", is_portable=True) if is_portable else None
    root = min(roots, key=lambda one: (len(one.parts), one))
    project = root.parent if root.name == "src" else root
    is_package = root / parts[0] / "__init__.py" in files
    return Home(str(root), str(project) if is_package and project / "setup.py" in files else "")


def defines(texts: Texts, name: str) -> bool:
    """A class with a base from a library does not count, since the fault may lie in that base."""
    own = re.escape(name)
    pattern = re.compile(rf"(?m)^(?:def {own}\(|class {own}(?:\((?:object|(?:\w+\.)*Module)?\))?:)")
    return any(name in file.text and pattern.search(file.text) for file in texts.of_kind("python").values())


def definers(texts: Texts, name: str) -> list[str]:
    """The files that define a function or a class of this name at their top level."""
    pattern = re.compile(rf"(?m)^(?:def|class) {re.escape(name)}\b")
    return [
        str(path)
        for path, file in texts.of_kind("python").items()
        if name in file.text and pattern.search(file.text)
    ]
