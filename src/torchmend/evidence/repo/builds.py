"""A repository's extensions: which files are compiled together, for which GPUs, and who imports them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePosixPath

from tree_sitter import Node

from torchmend.evidence.repo import arch_flags, native_source
from torchmend.evidence.repo.dead_folders import DeadFolders
from torchmend.evidence.repo.fallbacks import falls_back
from torchmend.evidence.repo.functions import NativeFile
from torchmend.evidence.repo.imports import Imports, shared_depth
from torchmend.evidence.repo.kernels import Kernels
from torchmend.evidence.repo.python_source import descendants, enclosing, string_value, text_of
from torchmend.evidence.repo.texts import MOST_PLACES, File, PythonFile, Texts, is_aside, is_test
from torchmend.model.source import ArchFlag, NativeBuild, Targets

_IS_SCRIPT = re.compile(r"Extension\b|cpp_extension|create_extension")
DECLARES = re.compile(r"(?i)ext(?:ension)?(?:_?type|_cls)?$|(?:^|\.)load(?:_inline)?$")
JIT = re.compile(r"(?:^|\.)load(?:_inline)?$")
_PYTHON_GUARD = re.compile(r"torch\.cuda\.device(?:_of)?\(")
_TORCH_HEADER = re.compile(r"(?:torch|ATen|c10|THC?)/")
_PACKAGE = re.compile(r"""\bsetup\(\s*name\s*=\s*['"]([\w.-]+)""")
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu")


@dataclass(eq=False)
class _Draft:
    script: PythonFile | None
    names: list[str]
    sources: list[PurePosixPath]
    span: tuple[int, int] = (0, 0)  # of the call that declares it
    jit: bool = False
    variables: frozenset[str] = frozenset()  # that its arguments are made from
    optional: bool = False
    flags: list[ArchFlag] = field(default_factory=list)


def name_in(script: PythonFile, arguments: Node) -> str | None:
    for at, argument in enumerate(arguments.named_children):
        if text_of(argument.child_by_field_name("name")) == "name":
            argument = argument.child_by_field_name("value") or argument
        elif at:
            continue
        value = string_value(script.source.assignments.get(text_of(argument), argument))
        return value if value and re.fullmatch(r"[\w.]+", value) else None
    return None


def _holders(script: PythonFile, flag: ArchFlag, declared: Sequence[_Draft]) -> set[_Draft]:
    """The calls that the flag stands in, or else those that take the variable that it is put in."""
    if around := {one for one in declared if one.span[0] <= flag.spot.start < one.span[1]}:
        return around
    statement = enclosing(script.node_at(flag.spot.start), "expression_statement")
    variable = re.match(r"\w*", text_of(statement))
    return {one for one in declared if variable and variable[0] in one.variables}


class Builds:
    def __init__(self, texts: Texts, imports: Imports, dead: DeadFolders) -> None:
        self._texts, self._imports, self._dead = texts, imports, dead
        self._native = {path: NativeFile(path, file.text) for path, file in texts.of_kind("native").items()}
        self._by_name: dict[str, list[PurePosixPath]] = defaultdict(list)
        for path in self._native:
            self._by_name[path.name].append(path)

    def _find(self, name: str, near: PurePosixPath, hints: Sequence[str] = ()) -> PurePosixPath | None:
        """The file that a build script or an #include means by `name`."""
        beside = PurePosixPath(posixpath.normpath(near.parent / name))
        if beside in self._native:
            return beside
        parts = tuple(part for part in PurePosixPath(name).parts if part not in ("..", "/"))
        found = [path for path in self._by_name.get(beside.name, ()) if path.parts[-len(parts) :] == parts]
        return max(
            found[:200],
            key=lambda path: (any(hint in f"{path}" for hint in hints), shared_depth(path, near)),
            default=None,
        )

    def _declared(self, script: PythonFile) -> Iterator[_Draft]:
        for call in descendants(script.source.root):
            arguments = call.child_by_field_name("arguments") if call.type == "call" else None
            callee = text_of(call.child_by_field_name("function")) if arguments else ""
            if arguments is None or not DECLARES.search(callee[-80:]):
                continue
            nodes = script.source.expanded(arguments)
            strings = [value for node in nodes if (value := string_value(node))]
            named = [one for one in strings if PurePosixPath(one).suffix in native_source.SUFFIXES]
            jit = JIT.search(callee) is not None
            if jit and "cpp_extension" not in (script.source.resolve(callee) or ""):
                continue
            hints = [one.replace(".", "/") + "/" for one in strings if one not in named]
            sources = [path for one in named if (path := self._find(one, script.path, hints))]
            name = name_in(script, arguments)
            if any("*" in one for one in named):
                sources = []
            if name or sources or jit or callee.endswith("Extension"):
                spot = script.spot_of(call)
                variables = frozenset(text_of(node) for node in nodes if node.type == "identifier")
                optional = jit and falls_back(script, call, self._texts, self._imports)
                names = [name] if name else []
                yield _Draft(script, names, sources, (spot.start, spot.end), jit, variables, optional)

    def _drafts(self) -> list[_Draft]:
        drafts: list[_Draft] = []
        open_ones: dict[PurePosixPath, _Draft] = {}  # by folder: those whose sources are found as they run
        for path, file in self._texts.of_kind("python").items():
            if is_test(path) or not _IS_SCRIPT.search(file.text):
                continue
            script = PythonFile(file)
            declared = list(islice(self._declared(script), MOST_PLACES))
            own = [draft for draft in declared if draft.sources]
            rest = [draft for draft in declared if not draft.sources]
            if rest or (not own and path.name == "setup.py"):
                names = [name for draft in rest for name in draft.names]
                optional = bool(rest) and all(draft.optional for draft in rest)
                own.append(_Draft(script, names, [], jit=any(draft.jit for draft in rest), optional=optional))
                open_ones.setdefault(path.parent, own[-1])
            elif own and "create_extension" in file.text:  # It lists its CUDA sources behind a test.
                open_ones.setdefault(path.parent, own[-1])
            for flag in arch_flags.python_flags(script):
                holders = _holders(script, flag, declared)
                for draft in [
                    one for one in own if (one in holders if one.sources else holders & set(rest))
                ] or own:
                    draft.flags.append(flag)
            drafts += own
        claimed = {path for draft in drafts for path in self._with_headers(draft.sources)}
        loose: dict[PurePosixPath, _Draft] = {}
        for path in self._native:
            if path.suffix in _COMPILED and path not in claimed and not is_test(path):
                owner = next((open_ones[folder] for folder in path.parents if folder in open_ones), None)
                folder = path.parent.parent if path.parent.name in ("cuda", "cpu", "gpu") else path.parent
                (owner or loose.setdefault(folder, _Draft(None, [], []))).sources.append(path)
        return [*drafts, *loose.values()]

    def _with_headers(self, sources: Iterable[PurePosixPath]) -> list[PurePosixPath]:
        found = dict.fromkeys(sources)
        queue = list(found)
        for path in queue:
            for name in self._native[path].includes:
                header = None if _TORCH_HEADER.match(name) else self._find(name, path)
                if header and header not in found:
                    found[header] = None
                    queue.append(header)
        return queue

    def _finish(self, draft: _Draft) -> NativeBuild:
        script, python = draft.script, self._texts.of_kind("python")
        files = [self._native[path] for path in self._with_headers(draft.sources)]
        modules = tuple(dict.fromkeys(name.rpartition(".")[2] for name in draft.names))
        importers = sorted({path for name in modules for path in self._imports.naming(name)})
        if script and draft.jit:
            importers = [script.path]
        home = script.path if script else draft.sources[0]
        needed = any(not is_aside(path) for path in importers) if modules else script is not None
        needed = needed and not is_aside(home) and not self._dead.holding(home)
        package = _PACKAGE.search(script.text) if script else None
        folder = str(home.parent if home.parent.parts else home)
        name = ", ".join(draft.names[:3]) or (package[1] if package else folder)
        by_torch = script is not None and "cpp_extension" in script.text
        targets = []
        if script and draft.flags:
            targets = [Targets(tuple(draft.flags), name, needed, by_torch, arch_flags.computes_more(script))]
        elif script:
            lists, grows = arch_flags.arch_lists(script), arch_flags.extends_list(script)
            targets = [Targets(entries, name, needed, open_ended=grows) for entries in lists]
        is_torch = by_torch or any(_TORCH_HEADER.match(one) for file in files for one in file.includes)
        kernels = Kernels(files if is_torch else [])
        callers = [python[path] for path in importers if not is_aside(path)]
        return NativeBuild(
            name=name,
            modules=modules,
            files=tuple(str(file.path) for file in files),
            script=str(script.path) if script else None,
            by_torch=by_torch,
            importers=tuple(map(str, importers)),
            needed=needed,
            optional=draft.optional,
            targets=tuple(one._replace(optional=draft.optional) for one in targets),
            entries=tuple(kernels.entries()),
            unchecked=tuple(kernels.unchecked()),
            guarded=kernels.guarded or (bool(callers) and all(_PYTHON_GUARD.search(f.text) for f in callers)),
        )

    def all(self) -> tuple[NativeBuild, ...]:
        # A draft with no sources shares those of a script below it, and may still name architectures.
        builds = (self._finish(draft) for draft in self._drafts() if draft.sources or draft.script)
        return tuple(build for build in builds if build.files or build.targets)


def script_targets(file: File, builds: Sequence[NativeBuild]) -> Iterator[Targets]:
    """What a shell script, a makefile or a Dockerfile names. It counts if it lies above a needed source."""
    if not re.search(r"sm_|compute_|TORCH_CUDA_ARCH_LIST", file.text):
        return
    folder = file.path.parent.parent if file.path.parent.name in ("scripts", "tools") else file.path.parent
    below = [
        build
        for build in builds
        if any(path.endswith(".cu") and PurePosixPath(path).is_relative_to(folder) for path in build.files)
    ]
    in_container = "dockerfile" in file.path.name.lower()
    counts = not in_container and not is_aside(file.path)
    name = str(file.path)
    if flags := tuple(arch_flags.script_flags(file)):
        needed = counts and any(build.needed for build in below)
        yield Targets(flags, name, needed, False, arch_flags.computes_more(file), in_container)
    if not below or not all(build.targets for build in below):  # a flag overrides the variable
        needed = counts and any(build.needed and not build.targets for build in below)
        for entries in arch_flags.arch_lists(file):
            yield Targets(entries, name, needed, False, arch_flags.extends_list(file), in_container)
