"""The imports that an environment cannot satisfy, gathered by the package that would."""

from collections.abc import Iterator
from typing import NamedTuple

from torchmend.knowledge import import_names
from torchmend.knowledge.import_names import Supplier
from torchmend.model.machine import Modules
from torchmend.model.usage import Usage, Use, When, surest_first

# Every Python has these, though no file stands for them and no list names them.
_BUILT_IN = frozenset({"__main__", "__future__"})


class Lack(NamedTuple):
    module: str
    supplier: Supplier | None
    uses: tuple[Use, ...]  # its imports, the surest first

    @property
    def name(self) -> str:
        return self.supplier.distribution if self.supplier else self.module


class Finder:
    def __init__(self, modules: Modules, python: str | None) -> None:
        self._modules, self._python, self._names = modules, python, set(modules.names)

    def module_of(self, dotted: str) -> tuple[str, Supplier | None]:
        """The top-level name, or the package's own part of a shared namespace."""
        supplier = import_names.supplier_of(dotted)
        listed = (one for one in supplier.imports if f"{dotted}.".startswith(f"{one}.")) if supplier else ()
        return next(iter(listed), dotted.partition(".")[0]), supplier

    def has(self, dotted: str) -> bool | None:
        """A snapshot tells only of the names in the table that it was made with."""
        module, _ = self.module_of(dotted)
        if module in self._names or module in _BUILT_IN or import_names.is_standard(module, self._python):
            return True
        is_told = self._modules.among == import_names.edition() and module in import_names.listed_imports()
        return False if is_told or not self._modules.among else None

    def _as_it_runs(self, use: Use) -> Use:
        """A fallback is needed if what it stands in for is missing."""
        is_needed = any(self.has(name) is False for name in use.fallback_for)
        return use._replace(when=When.ALWAYS) if is_needed else use

    def lacks(self, usage: Usage) -> Iterator[Lack]:
        for uses in usage.imports.values():
            found: dict[tuple[str, Supplier | None], list[Use]] = {}
            for use in uses:
                if self.has(use.name) is False and not (use := self._as_it_runs(use)).is_optional:
                    found.setdefault(self.module_of(use.name), []).append(use)
            yield from (Lack(*key, tuple(sorted(some, key=surest_first))) for key, some in found.items())

    def unknown(self, usage: Usage) -> list[str]:
        needed = (name for name, uses in usage.imports.items() if not uses[0].is_optional)
        return [name for name in needed if self.has(usage.imports[name][0].name) is None]
