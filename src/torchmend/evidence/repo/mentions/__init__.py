"""Finds the uses of whatever only some releases of a package have, each with its rewrite if there is one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set

from tree_sitter import Node

from torchmend.evidence.repo.imports import Imports
from torchmend.evidence.repo.mentions import guards, names
from torchmend.evidence.repo.mentions.idioms import IDIOMS
from torchmend.evidence.repo.mentions.mention import mention_of
from torchmend.evidence.repo.mentions.native import native_mentions, own_names
from torchmend.evidence.repo.mentions.options import option_for
from torchmend.evidence.repo.mentions.python import Module
from torchmend.evidence.repo.mentions.reach import Surroundings
from torchmend.evidence.repo.texts import File, Texts, is_test
from torchmend.knowledge.libraries import all_changes
from torchmend.model.source import Mention, NativeBuild

_DEFINED_BY_FLAG = re.compile(r"""(?:[-/]D|\(['"])((?:AT_|TH)\w+)['"=]""")


def own_packages(texts: Texts) -> set[str]:
    """The top-level names that the repository's own files answer."""
    return {
        path.parts[path.parts[0] == "src"].removesuffix(".py")
        for path in texts.of_kind("python")
        if path.suffix == ".py"
    }


def _candidates(file: Module, supplied: Set[str], around: Surroundings) -> Iterator[tuple[Mention, Node]]:
    if names.may_name(file.text):
        yield from names.named(file, supplied)
    for use in all_changes():
        if use.idiom and use.package not in supplied:
            idiom = IDIOMS[use.idiom]
            for found in idiom.find(file, around) if re.search(idiom.hint, file.text) else ():
                yield (
                    mention_of(use, file.spot_of(found.node), found.mend)._replace(sure=found.sure),
                    found.node,
                )


def _in_python(file: Module, supplied: Set[str], around: Surroundings) -> Iterator[Mention]:
    """A `try` protects nothing once the name in its handler is gone too."""
    attempts: dict[Node, list[tuple[Mention, Node, bool]]] = defaultdict(list)
    for mention, node in _candidates(file, supplied, around):
        if mention.api.startswith(".cuda(async"):  # a syntax error, wherever it is
            yield mention._replace(live=around.runs(file, file.source.root))
        elif "__version__" in mention.api or not guards.never_fails(file, node):  # One test excuses no other.
            if not mention.sure or guards.attempt_of(node):
                yield mention._replace(sure=False)
            elif mention.span.below:
                yield mention._replace(live=around.runs(file, node), option=option_for(file, node, around))
            else:
                yield mention
        elif (attempt := guards.attempt_of(node)) and not guards.never_fails(file, attempt[0]):
            attempts[attempt[0]].append((mention, node, attempt[1]))
    for tried in attempts.values():
        ends = [
            [one.span for one, _, handles in tried if handles == side and one.span.below] for side in (0, 1)
        ]
        if all(ends) and len({one.package for one, _, _ in tried}) == 1:
            span = max(
                (min(side, key=lambda span: span.below or ()) for side in ends),
                key=lambda span: span.below or (),
            )
            for mention, node, _ in tried:
                if mention.span.below:
                    latest = max(span, mention.span, key=lambda span: span.below or ())
                    yield mention._replace(span=latest, live=around.runs(file, node))


def _in_native(
    files: Sequence[File], python: Sequence[File], builds: Sequence[NativeBuild], around: Surroundings
) -> Iterator[Mention]:
    """A name is supplied to a file by the others of its extension, or by a flag in a build script."""
    own = {str(file.path): own_names(file.text) for file in files}
    scripts = (file.text for file in python if "Extension" in file.text or "cpp_extension" in file.text)
    by_flag = {name for text in scripts for name in _DEFINED_BY_FLAG.findall(text)}
    everywhere = by_flag.union(*own.values())
    within: dict[str, set[str]] = {}
    for build in builds:
        shared = by_flag.union(*(own.get(path, ()) for path in build.files))
        within |= {path: shared | within[path] if path in within else shared for path in build.files}
    spare = {path for build in builds if build.optional for path in build.files}
    spare -= {path for build in builds if build.needed and not build.optional for path in build.files}
    for file in files:
        for mention in native_mentions(file, within.get(str(file.path), everywhere)):
            yield mention._replace(live=around.is_compiled(file), is_spare=str(file.path) in spare)


def read_mentions(texts: Texts, imports: Imports, builds: Sequence[NativeBuild]) -> tuple[Mention, ...]:
    """Tests and docs are left out, and so is code that allows for the difference itself."""
    around = Surroundings(texts, imports, builds)
    python, native = (
        [file for path, file in texts.of_kind(kind).items() if not is_test(path)]
        for kind in ("python", "native")
    )
    found = list(_in_native(native, python, builds, around))
    supplied = own_packages(texts) | {name for file in python for name in names.restored(Module(file))}
    neighbours = defaultdict(set)
    for file in python:
        if file.path.parent / "__init__.py" not in texts.of_kind("python"):
            neighbours[file.path.parent].add(file.path.stem)
    for file in python:
        found += _in_python(Module(file), supplied | (neighbours[file.path.parent] & {"imp"}), around)
    return tuple(sorted(found, key=lambda one: (one.spot.location.path, one.spot.start)))
