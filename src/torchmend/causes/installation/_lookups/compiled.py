"""Tells a compiled module from others by its name, or by the repository's builds."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from torchmend.causes.case import Case

if TYPE_CHECKING:
    from torchmend.planning.rebuilds import Recipe

_COMPILED = (
    r"_[Cc]\b|_ext\b|_backend\b|\w+_(?:cuda|gpu|ext|cpp|cu|kernels?|C)\b|\w*(?:cuda|cython)\w*"
    r"|(?:cpu|gpu)_nms|\w*nms_\w+|_\w*(?:nms|mask|pool|align)\w*"
    r"|\w*(?:Deform|deform_|DCN|dcn|roi_?(?:align|pool)|rasteriz|chamfer|_knn|_pool\b)\w*"
)


def looks_compiled(name: str, owner: str = "") -> bool:
    """`owner` is the module from which `name` is imported, if it is not imported as a module itself."""
    # A class that a library has removed is no compiled module, whatever its name.
    is_class = bool(owner) and name[:1].isupper() and not name.isupper()
    return (
        any(re.fullmatch(_COMPILED, part) for part in name.split("."))
        and name not in ("cuda", "cython")
        and (owner or name).partition(".")[0] not in ("torch", "numpy", "pycuda")
        and not is_class
    )


def own_build(case: Case, dotted: str) -> Recipe | None:
    if not (case.repo and dotted):
        return None
    from torchmend.planning.rebuilds import recipe_for  # A log alone needs no model of source code.

    return recipe_for(case.repo.source, dotted)
