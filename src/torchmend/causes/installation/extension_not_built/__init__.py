"""The compiled module was never built, or the source folder shadows it."""

import re

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.causes.unknown import unexplained
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.remedies import Rebuild
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

_COMPILED = (
    r"_[Cc]\b|_ext\b|_backend\b|\w+_(?:cuda|gpu|ext|cpp|cu|kernels?|C)\b|\w*(?:cuda|cython)\w*|(?:cpu"
    r"|gpu)_nms"
    r"|\w*nms_\w+|_\w*(?:nms|mask|pool|align)\w*"
    r"|\w*(?:Deform|deform_|DCN|dcn|roi_?(?:align|pool)|rasteriz|chamfer|_knn|_pool\b)\w*"
)
MISSING_MODULE = Sign(
    Role.FAULT,
    r"no module named",
    r"cannot import name",
    r"has no attribute _c(?![a-z_]{3})",
    r"name _c is not defined",
    unless=r"torch\._c has no",
)
SAYS_SO = Sign(
    Role.FAULT,
    r"failed to load custom c\+\+ ops",
    r"please compile \w{1,60} (?:cuda )?op",
    r"extensions? (?:is|are|was|were) not (?:built|compiled)",
    r"requires cuda extensions",
    r"you must install apex with --cpp_ext",
    r"loaded the torch/_c folder",
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is not MISSING_MODULE:
        return
    name = hit.quoted(r"(?:no module named|import name|has no attribute|: name)\W+([\w.]+)") or ""
    parts = name.strip(".").split(".")
    owner = hit.quoted(r"\bfrom (?:partially initialized module )?['\"]?([\w.]+)") or parts[0]
    is_compiled = any(re.fullmatch(_COMPILED, part) for part in parts) and name not in (
        "cuda",
        "pycuda",
        "cython",
    )
    # A class that a library has removed is no compiled module, whatever its name.
    if (
        not is_compiled
        or owner.split(".")[0] in ("torch", "numpy", "pycuda")
        or (hit.says("import") and name[0].isupper() and not name.isupper())
    ):
        lead.doubt(Level.NONE)
        return
    lead.message = Text("the compiled module `{name}` has not been built for this Python", name=name)
    lead.details = {"extension": name, **unexplained.details_of(hit.quote)}
    if not re.search(r"\b_C\b|_ext\b|_cuda\b", name):
        lead.doubt(Level.LIKELY)
    if owner.startswith("mmcv"):
        lead.notes.append(
            Text("mmcv's compiled operators come in `mmcv-full` before 2.0, and `mmcv-lite` never has them")
        )


CAUSE = Cause(
    id="extension-not-built",
    title=Text("a compiled module was never built, or the source folder hides it"),
    why=Text(
        "the module is made by the project's build step, not stored in its repository; and when Python "
        "starts in the source folder, it finds that folder before the installed package"
    ),
    seen=(
        "ModuleNotFoundError: No module named 'ops._ext'",
        "ImportError: cannot import name 'iou3d_cuda' from 'lib.ops'",
        "NameError: name '_C' is not defined",
    ),
    fix=(
        Help(
            Text(
                "build it in place, from the folder that holds its `setup.py`, and read the build's output "
                "for errors"
            ),
            Rebuild(in_place=True),
        ),
        Help(Text("if it is already installed, start Python outside its source folder")),
    ),
    wrong_fix=Text("a package of the same name on PyPI is most likely someone else's"),
    check=Check(
        Text("to check, look for a `.so` or `.pyd` file of that name, with your Python's version in it")
    ),
    safety=Safety.SAFE,
    look_alikes=("extension-abi-mismatch", "cpu-only-extension"),
    visible_in="machine",
    sources=("importlib",),
    signs={MISSING_MODULE: Level.TELLING, SAYS_SO: Level.TELLING},
    weigh=weigh,
)
