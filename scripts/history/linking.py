"""Joins the summaries of one release's files into scopes: it lays stubs over code and spells out star
imports.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache

from history.archives import Listing
from history.summary import Bindings, Summary
from torchmend.knowledge.history.store import LOOSE, MODEL_TYPES, OPEN, OPENNESS

Names = dict[str, str]
_RELATIVE = re.compile(r"(?<![\w.])(\.*)([\w.]*):")


@dataclass(frozen=True, eq=False)
class File:
    """A summary with its references made absolute.

    Releases share one for as long as the file stays the same.
    """

    summary: Summary
    run: Bindings
    typed: Bindings
    classes: dict[str, Names]
    exported: list[str] | None
    patches: list[str]


def placed(summary: Summary, module: str, is_package: bool) -> File:
    @cache
    def absolute(text: str) -> str:
        def resolved(match: re.Match[str]) -> str:
            if not match[1]:
                return f"{match[2] or module}:"
            parts = module.split(".")
            return ".".join(filter(None, [*parts[: len(parts) + is_package - len(match[1])], match[2]])) + ":"

        return _RELATIVE.sub(resolved, text)

    def facts(names: Names) -> Names:
        return {name: absolute(fact) if ":" in fact else fact for name, fact in names.items()}

    def bindings(bound: Bindings) -> Bindings:
        names = {name: _short(name, fact) for name, fact in facts(bound.names).items()}
        return Bindings(names, [absolute(f"{star}:")[:-1] for star in bound.stars])

    classes = {f"{module}:{name}": facts(names) for name, names in summary.classes.items()}
    exported = summary.exported and [absolute(name) if ":" in name else name for name in summary.exported]
    return File(
        summary,
        bindings(summary.run),
        bindings(summary.typed),
        classes,
        exported,
        list(map(absolute, summary.patches)),
    )


def _short(name: str, fact: str) -> str:
    """`=a:b` bound as `b` is written `=a:`, so a whole module is written `=a:.`."""
    if fact[0] != "=":
        return fact
    return (
        fact + "." if fact.endswith(":") else fact.removesuffix(name) if fact.endswith(f":{name}") else fact
    )


@dataclass
class _Module:
    code: File | None = None
    stub: File | None = None
    is_unread: bool = False
    children: set[str] = field(default_factory=set)


class Linker:
    """`load` takes a file's key, its module, whether it is a package and whether it is a stub."""

    def __init__(self, listing: Listing, load: Callable[[str, str, bool, bool], File]) -> None:
        self._built = listing.built
        self._modules = defaultdict[str, _Module](_Module)
        self._linked: dict[str, Names] = {}
        for path, key in listing.files.items():
            parts = path.partition(".")[0].split("/")
            is_package = parts[-1] == "__init__"
            name = ".".join(parts[: len(parts) - is_package])
            module = self._modules[name]
            if not key:
                module.is_unread = True
            elif path.endswith(".pyi"):
                module.stub = load(key, name, is_package, True)
            else:
                module.code = load(key, name, is_package, False)
            while "." in name:
                name, _, child = name.rpartition(".")
                self._modules[name].children.add(child)
        self._modules.default_factory = None

    def scopes(self) -> Iterator[tuple[str, Names]]:
        """A scope may come more than once, and a name may have several facts.

        A submodule's name ends in a slash.
        """
        for name, module in self._modules.items():
            yield name, self._names(name)
            if module.children:
                yield name, {f"{child}/": "m" for child in module.children}
            own = module.code.classes if module.code else {}
            yield from own.items()
            if module.stub and self._uses_stub(module):
                for scope, names in module.stub.classes.items():
                    if scope not in own:
                        yield scope, names
            if module.code:
                yield from self._patched(module.code)
                if module.code.summary.model_types and name.startswith("transformers."):
                    yield MODEL_TYPES, dict.fromkeys(module.code.summary.model_types, "v")

    def _uses_stub(self, module: _Module) -> bool:
        code = module.code
        if code is None or module.is_unread or code.summary.is_dynamic or code.summary.is_lazy:
            return True
        return any(OPENNESS in self._names(star) for star in code.run.stars)

    def _names(self, name: str) -> Names:
        if name not in self._modules:
            return {OPENNESS: OPEN}
        if name in self._linked:
            return self._linked[name]
        module = self._modules[name]
        code, stub = module.code, module.stub
        if code and not (stub or module.children or module.is_unread) and _stands_alone(code):
            return code.run.names
        # A circular star import sees what is bound by name.
        self._linked[name] = dict((code or stub).run.names) if code or stub else {}
        names = self._bound(code.run) if code else {}
        dynamic = module.is_unread or (code.summary.is_dynamic if code else bool(stub))
        lazy, listed = bool(code and code.summary.is_lazy), dict[str, str]()
        if code:
            typed = self._bound(code.typed)
            typed.pop(OPENNESS, None)
            # A computed `__all__` often mentions "_", to leave out the names that start with it.
            promised = [n for n in code.exported or () if n.isidentifier() and n.strip("_")]
            if dynamic or lazy:
                listed = dict.fromkeys(promised, "v") | typed
            served = {n: typed.get(n, "v") for n in code.summary.served if n.isidentifier()}
            names = dict.fromkeys([*typed, *promised], "?") | served | names
        if stub and self._uses_stub(module):
            shown = self._bound(stub.run, public_only=not lazy)
            dynamic |= shown.pop(OPENNESS, None) is not None
            mark = "" if lazy else "s"
            listed |= {n: mark + fact.removeprefix("s") for n, fact in shown.items() if fact not in "-?"}
        added = {n: fact for n, fact in listed.items() if names.get(n, "?") in ("?", "v" * lazy)}
        if dynamic or OPENNESS in names:
            is_listed = stub or len(added) > len(module.children & added.keys())
            names[OPENNESS] = LOOSE if is_listed or (names.get(OPENNESS) == LOOSE and not dynamic) else OPEN
        names |= added
        for child in module.children:
            if names.get(child, "").removeprefix("s") in (f"={name}:", f"={name}.{child}:.", "?") or (
                child in added and added[child] == "v"
            ):
                del names[child]
        if code and not self._built:
            names |= dict.fromkeys(self._made_by_the_build(name, code), "?")
        self._linked[name] = names
        return names

    def _made_by_the_build(self, name: str, code: File) -> list[str]:
        """A source archive lacks its compiled modules and its version file."""
        module = self._modules[name]
        missing = ["_ext", "_C", "version"] if "." not in name else []
        return [child for child in missing if child not in module.children and child not in code.run.names]

    def _bound(self, bindings: Bindings, public_only: bool = False) -> Names:
        """With `public_only`, for a stub, what it imports from typing's own modules is left out."""
        names = dict[str, str]()
        for star in bindings.stars:
            offered = self._names(star)
            for name in self._exported(star):
                mark = "s" * offered.get(name, "").startswith("s")
                names[name] = "?" if offered.get(name) == "?" else f"{mark}={star}:"
            if OPENNESS in offered and not self._lists_all(star):
                names[OPENNESS] = OPEN if OPEN in (offered[OPENNESS], names.get(OPENNESS)) else LOOSE
        for name, fact in bindings.names.items():
            if not (fact == "?" and name in names) and not (
                public_only and re.match(r"=_?(typ|collections|builtins)", fact)
            ):
                names[name] = fact
        return names

    def _file(self, name: str) -> File | None:
        module = self._modules.get(name)
        return module and (module.code or module.stub)

    def _lists_all(self, name: str, trail: tuple[str, ...] = ()) -> bool:
        """Whether its `__all__`, with those of other modules that it takes in, is written out in full."""
        file = self._file(name)
        if file is None or file.exported is None or "*" in file.exported:
            return False
        others = {entry.replace(":", ".").rstrip(".") for entry in file.exported if ":" in entry}
        return all(self._lists_all(other, (*trail, name)) for other in others - {*trail, name})

    def _exported(self, name: str, trail: tuple[str, ...] = ()) -> list[str]:
        file, found = self._file(name), []
        for entry in ["*"] if file is None or file.exported is None else file.exported:
            other = entry.replace(":", ".").rstrip(".")
            if ":" in entry and other in self._modules and other not in (*trail, name):
                found += self._exported(other, (*trail, name))
            elif entry.isidentifier():
                found.append(entry)
            else:
                found += [n for n, fact in self._names(name).items() if n[0].isalpha() and fact != "-"]
                found += self._modules[name].children if file else ()
        return found

    def _patched(self, file: File) -> Iterator[tuple[str, Names]]:
        for patch in file.patches:
            reference, _, name = patch.partition(" ")
            if (scope := self._scope_of(reference)) and name.isidentifier() | (name == OPENNESS):
                module = scope.partition(":")[0]
                has = self._file(module).classes[scope] if ":" in scope else self._names(scope)
                if name not in has:
                    yield scope, {name: LOOSE if name == OPENNESS else "v"}

    def _scope_of(self, reference: str) -> str | None:
        for _ in range(8):
            module, _, name = reference.partition(":")
            if (whole := f"{module}.{name}".rstrip(".")) in self._modules:
                return whole
            if (file := self._file(module)) and reference in file.classes:
                return reference
            fact = self._names(module).get(name, "")
            if not fact.startswith("="):
                break
            reference = fact[1:] + name * fact.endswith(":")
        return None


def _stands_alone(code: File) -> bool:
    summary = code.summary
    if (
        code.run.stars
        or code.typed.names
        or code.typed.stars
        or summary.served
        or summary.is_dynamic
        or summary.is_lazy
    ):
        return False
    return all(name in code.run.names for name in code.exported or ())
