"""Reads what a repository asks for: its pins, and the bounds that its source sets."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePosixPath

from torchmend.evidence.repo.commits import committed
from torchmend.evidence.repo.dead_folders import DeadFolders
from torchmend.evidence.repo.demands import asserted, listed
from torchmend.evidence.repo.imports import Imports
from torchmend.evidence.repo.mentions import own_packages, read_mentions
from torchmend.evidence.repo.mentions.names import prefixes
from torchmend.evidence.repo.pins import read_pins
from torchmend.evidence.repo.python_source import PythonSource, line_of
from torchmend.evidence.repo.requirements import read_requirements
from torchmend.evidence.repo.texts import Texts, is_test
from torchmend.evidence.repo.usage import read_usage
from torchmend.evidence.repo.usage.entries import started_by
from torchmend.evidence.repo.walk import walk
from torchmend.knowledge.libraries import all_changes
from torchmend.model.findings import Location
from torchmend.model.needs import Needs
from torchmend.model.plan import Bound, Project
from torchmend.model.source import Mention
from torchmend.model.span import Span
from torchmend.model.text import Text, some

# What an import says must be installed. OpenMMLab's toolboxes need mmcv's compiled operators.
_NEEDS = {
    "torchvision": "torchvision",
    "timm": "torchvision",
    "torchaudio": "torchaudio",
    "torch.utils.tensorboard": "tensorboard",
    "mmcv": "mmcv",
    "mmcv.ops": "mmcv.ops",
    "mmdet": "mmcv.ops",
    "mmdet3d": "mmcv.ops",
    "mmseg": "mmcv.ops",
}
_CUDA_EXTENSION = re.compile(rb"CUDAExtension\(")
_USED_BY_ATTRIBUTE = re.compile(rb"\.(?:tensorboard|ops)\b")


class _Scan:
    """Gathers what the Python source needs installed."""

    def __init__(self, own: set[str]) -> None:
        self.uses: set[str] = set()
        self.cuda_source: Location | None = None
        self.own = own

    def python(self, path: PurePosixPath, text: str) -> None:
        source = PythonSource(text)
        reached = (dotted for dotted, _ in source.attributes(_USED_BY_ATTRIBUTE))
        for dotted in (*(dotted for dotted, _, _ in source.imports), *reached):
            names = prefixes(dotted)
            if names[-1] not in self.own:
                self.uses.update(_NEEDS[name] for name in names if name in _NEEDS)
        for node in source.code_matching(_CUDA_EXTENSION):
            self.cuda_source = self.cuda_source or Location(str(path), line_of(node))


def _bounds(mentions: Sequence[Mention]) -> Iterator[Bound]:
    """Yields a bound for each API in use. An API that breaks only for some values sets none."""
    rows: dict[str, dict[Span, list[Mention]]] = defaultdict(lambda: defaultdict(list))
    for mention in mentions:
        rows[mention.api][mention.span].append(mention)
    for use in all_changes():
        for span, found in rows[use.api].items():
            if any(one.sure for one in found):
                yield Bound(
                    package=use.package,
                    span=span,
                    api=use.api,
                    hard=use.hard,
                    instead=use.edit,
                    back_in=use.back_in,
                    locations=tuple(dict.fromkeys(one.spot.location for one in found)),
                    by_hand=tuple(dict.fromkeys(one.spot.location for one in found if not one.mend)),
                    unsafe=any(one.mend and one.mend.risk for one in found),
                )


def _needs(texts: Texts, root: str) -> Needs:
    usage, date = read_usage(texts, main=texts.tree.started), committed(texts.tree.root)
    return read_requirements(texts.tree)._replace(usage=usage, committed=date, root=root)


def read_project(
    root: str | os.PathLike[str],
    ignore: Sequence[str] = (),
    *,
    whole: bool = False,
    command: Sequence[str] = (),
) -> Project:
    """Nothing in the repository is imported or run. `ignore` names files and folders to leave out.

    With `whole`, what it needs beside torch is read too. `command` tells which script is the main one.
    """
    tree = walk(root, ignore)
    texts = Texts(tree)
    tree.started = started_by(command, texts)
    pins = read_pins(tree)
    python = texts.of_kind("python")
    scan = _Scan(own_packages(texts))
    for path in tree.files:
        if path.suffix == ".cu" and not is_test(path):
            scan.cuda_source = scan.cuda_source or Location(str(path))
        elif path in python and not (is_test(path) or tree.is_side_notebook(path)):
            scan.python(path, python[path].text)
    checks = (
        Bound(
            package=one.package,
            span=one.span,
            api="assert",
            hard=True,
            asserted=True,
            locations=(one.location,),
        )
        for one in asserted(texts)
    )
    imports = Imports(python)
    dead = DeadFolders(texts, imports)
    mentions = [
        (one, dead.holding(PurePosixPath(one.spot.location.path)))
        for one in read_mentions(texts, imports, ())
        if not tree.is_side_notebook(PurePosixPath(one.spot.location.path))
    ]
    bounds = (*checks, *_bounds([one for one, folder in mentions if not folder]))
    needs = _needs(texts, os.fspath(root)) if whole else None
    notes = [*tree.left_out(), *(needs.notes if needs else ())]
    notes += [
        Text(
            "{place} supports only `{wanted}`; any other release takes a fallback, which may fail",
            place=one.location,
            wanted=f"{one.package}{one.span}",
        )
        for one in islice(listed(texts), 1)
    ]
    if unused := sorted({str(folder) for one, folder in mentions if folder and not one.mend}):
        notes.append(Text("nothing imports `{folders}`, so that code sets no bound", folders=some(unused)))
    if not pins and not any(path.suffix in (".py", ".ipynb") for path in tree.files):
        notes.append(Text("`{path}` holds no Python source and names no versions", path=root))
    return Project(
        pins=tuple(pin for pin in pins if pin.package.removesuffix("-full") not in scan.own & {"mmcv"}),
        bounds=bounds,
        uses=frozenset(scan.uses),
        cuda_source=scan.cuda_source,
        notes=tuple(notes),
        needs=needs,
    )
