"""The questions that one library's history answers.

Every dotted name starts with its import, as in `cv2.imread`.
"""

from collections.abc import Callable, Mapping
from functools import cache

from torchmend.knowledge.history import moves, signatures
from torchmend.knowledge.history.life import Life, Timeline
from torchmend.knowledge.history.moves import Move
from torchmend.knowledge.history.releases import Release
from torchmend.knowledge.history.signatures import Parameter, Signature
from torchmend.knowledge.history.store import MODEL_TYPES, Store
from torchmend.knowledge.history.walk import CLASS, MODULE, Walker

PYTHON = "python"


class History:
    def __init__(
        self,
        name: str,
        packed: bytes,
        never_has: Callable[[str, str], bool],
        forwards: Mapping[str, str] = {},
    ) -> None:
        self.name = name
        self._store = Store(packed)
        self._walker = Walker(self._store, never_has, forwards)
        self._timeline = Timeline(self._store.read, by_series=name == PYTHON)
        self._find = cache(self._walker.find)
        self._signatures = cache(lambda dotted: signatures.signatures(self._walker, self._find(dotted)))

    @property
    def releases(self) -> tuple[Release, ...]:
        """Every final release that is not yanked, lowest version first, even those from before the names
        begin.
        """
        return self._store.releases

    @property
    def read(self) -> tuple[str, ...]:
        """The releases whose names were read, lowest first."""
        return self._store.read

    def covers(self, version: str) -> bool:
        return bool(self._timeline.around(version))

    def life(self, dotted: str) -> Life | None:
        """Of a module, name, method or attribute, or None if no release shows it. Then ask `is_open`."""
        found = self._find(dotted)
        return Life(self._timeline, found.present, found.unknown) if found.present else None

    def presence(self, dotted: str) -> Life:
        """As `life`, but empty if no release shows it."""
        found = self._find(dotted)
        return Life(self._timeline, found.present, found.unknown)

    def module_life(self, dotted: str) -> Life | None:
        """Where it is a file or a folder, as `import a.b` needs, and not just a name in its parent."""
        mask = self._store.exists(dotted)
        found = self._find(dotted)
        return Life(self._timeline, mask, (found.present | found.unknown) & ~mask) if mask else None

    def is_open(self, dotted: str, version: str | None = None) -> bool:
        """Whether a member or keyword that no release shows may still be there, under this module, class or
        function.

        That is so with `__getattr__`, `**kwargs`, compiled code or a foreign base, and outside the tables.
        With no release, it is whether any is open. For a class it is about members; `takes` is about its
        constructor.
        """
        where = self._store.everywhere if version is None else self._timeline.around(version)
        found = self._walker.find(dotted, where)
        if not where or found.unknown:
            return True
        if any(thing.kind in (MODULE, CLASS) for thing in found.things):
            return bool(self._walker.find(f"{dotted}.-", where).unknown)
        return bool(self.takes(dotted, keywords=("-",)).unknown & where)

    def may_have(self, dotted: str, version: str | None = None) -> bool:
        """False only if that release, or with None every release, surely lacks it.

        It serves for a name with no life too.
        """
        found = self._find(dotted)
        where = self._store.everywhere if version is None else self._timeline.around(version)
        return not where or bool((found.present | found.unknown) & where)

    def parameters(self, dotted: str, only: str | None = None) -> dict[str, Parameter]:
        """Every parameter that a function, method or class's constructor has had, without `self`."""
        return signatures.parameters(self._timeline, self._find(dotted), self._signatures(dotted), only)

    def signature(self, dotted: str, version: str) -> Signature | None:
        around = self._timeline.around(version)
        known = signatures.signatures(self._walker, self._walker.find(dotted, around))
        return next((signature for signature, mask in known.items() if mask == around), None)

    def takes(
        self, dotted: str, positional: int = 0, keywords: tuple[str, ...] = (), whole: bool = False
    ) -> Life:
        """Where a call with so many positional arguments, `self` aside, and these keywords is accepted.

        With `whole` the call has no `*` or `**`, so it also fails where it leaves out a required parameter.
        """
        found = self._find(dotted)
        accepted = refused = 0
        for signature, mask in self._signatures(dotted).items():
            too_many = positional > len(signature.positional) and not signature.more_positional
            strange = not signature.keywords.issuperset(keywords)
            lacking = whole and bool(signature.required - {*signature.positional[:positional], *keywords})
            if not (too_many or strange or lacking):
                accepted |= mask
            elif not signature.decorated and (too_many or lacking or not signature.more_keywords):
                refused |= mask
        return Life(self._timeline, accepted, (found.present | found.unknown) & ~accepted & ~refused)

    def moves(self, dotted: str) -> list[Move]:
        """Where the same thing can be had after it went, best first.

        It is empty while the newest release has it.
        """
        return moves.moves(self._walker, self._timeline, dotted)

    def renamed(self, dotted: str, parameter: str) -> Move | None:
        """The successor of a parameter that went, if there is one."""
        found = moves.renamed(self._signatures(dotted), self._store.everywhere, parameter)
        return found and Move(found[0], self.parameters(dotted, found[0])[found[0]].life, found[1])

    def named(self, ending: str) -> list[str]:
        """The dotted names that end in `Class`, `Class.method`, `function` or `method`, public and short ones
        first.

        A bare method is listed only if few classes define it.
        """
        name, dot, rest = ending.partition(".")
        homes = [home for home in self._store.homes(name) if not (dot and ":" in home)]
        found = [f"{home.replace(':', '.')}.{ending}" for home in homes]
        if rest:
            found = [dotted for dotted in found if self._find(dotted).present]
        return sorted(
            found, key=lambda dotted: ("._" in dotted.removesuffix(ending), dotted.count("."), dotted)
        )

    def definitions(self, dotted: str) -> list[str]:
        """Where it is defined, newest first. Two names of one thing share a definition."""
        things = self._find(dotted).things
        return list(dict.fromkeys(t.dotted for t in sorted(things, key=things.__getitem__, reverse=True)))

    def members(self, dotted: str, version: str | None = None) -> list[str]:
        """The names in a module or class, inherited ones included, in one release or in any."""
        where = self._store.everywhere if version is None else self._timeline.around(version)
        scopes = list(self._walker.find(dotted, where).things.items())
        for thing, mask in scopes[:]:
            scopes += self._walker.ancestors(thing.place, mask).items() if thing.kind == CLASS else ()
        return sorted(
            {
                name
                for thing, mask in scopes
                for name in filter(str.isidentifier, self._store.names(thing.place))
                if any(
                    held & mask and fact != "?" for fact, held in self._store.facts(thing.place, name).items()
                )
            }
        )

    def model_type(self, name: str) -> Life | None:
        """Where transformers knows a checkpoint's `model_type`, such as `qwen3`."""
        mask = sum(self._store.facts(MODEL_TYPES, name).values())
        return Life(self._timeline, mask) if mask and name[:1].isalnum() else None
