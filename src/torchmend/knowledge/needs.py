"""What a repository's uses ask of each library, and which of its releases give that."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

from torchmend.knowledge.history import History, Life, history_of, library_of
from torchmend.model.usage import Passed, Use, surest_first

# keyword: the call passes it. required: the call leaves it out. positional: the call passes so many.
Kind = Literal["name", "keyword", "required", "positional"]


class Need(NamedTuple):
    """One thing without which a use fails."""

    kind: Kind
    name: str  # the module or name, or what is called
    parameter: str
    life: Life  # It is empty for what no release in the tables shows.

    @property
    def is_known(self) -> bool:
        return bool(self.life.present)

    def __str__(self) -> str:
        if self.kind == "name":
            return self.name
        return f"{self.name}({self.parameter}=...)" if self.kind == "keyword" else f"{self.name}(...)"


class Needed(NamedTuple):
    """The releases of one library in which the uses work."""

    life: Life
    bounds: tuple[tuple[Need, Use], ...]  # Each of these rules out some release.
    unmet: tuple[tuple[Need, Use], ...]  # No release has one of these together with the bounds.


def is_method(known: History, name: str) -> bool:
    owner = name.rpartition(".")[0]
    return owner.rpartition(".")[2][:1].isupper() and known.module_life(owner) is None


@cache
def _name_need(known: History, name: str, is_module: bool) -> Need:
    return Need("name", name, "", (is_module and known.module_life(name)) or known.presence(name))


@cache
def _call_needs(known: History, name: str, passed: Passed) -> tuple[Need, ...]:
    """Takes a call apart only if some release refuses it."""
    exists = known.presence(name)
    if is_method(known, name):  # Its first argument may be the instance, as in `Module.train(self, mode)`.
        passed = Passed(max(passed.positional - 1, 0), passed.keywords, is_whole=False)
    whole = known.takes(name, passed.positional, passed.keywords, passed.is_whole)
    if not exists.present & ~(whole.present | whole.unknown):
        return ()
    found = [Need("keyword", name, one, known.takes(name, keywords=(one,))) for one in passed.keywords]
    found.append(Need("positional", name, "", known.takes(name, passed.positional)))
    given = known.takes(name, passed.positional, passed.keywords)
    for parameter, lives in known.parameters(name).items() if passed.is_whole else ():
        lacks = lives.required.present & given.present & ~(whole.present | whole.unknown)
        if (
            lacks
            and parameter not in passed.keywords
            and not _is_passed(known, name, parameter, passed, lacks)
        ):
            doubtful = (lives.required.present | lives.required.unknown) & ~whole.present & ~lacks
            life = Life(exists.timeline, exists.present & ~lacks & ~doubtful, exists.unknown | doubtful)
            found.append(Need("required", name, parameter, life))
    return tuple(found)


def _is_passed(known: History, name: str, parameter: str, passed: Passed, releases: int) -> bool:
    signature = known.signature(name, known.read[releases.bit_length() - 1])
    return signature is not None and parameter in signature.positional[: passed.positional]


def needs_of(known: History, use: Use) -> Iterator[Need]:
    """The outermost comes first. What a chain's first word stands for is a need of its import alone."""
    parts = use.name.split(".")
    first = use.head.count(".") + 2 if use.head else 1
    for count in range(first, len(parts) + 1):
        name = ".".join(parts[:count])
        if library_of(name) == known.name:
            yield (need := _name_need(known, name, len(name) <= len(use.module)))
            if not need.is_known:
                return
    if use.passed:
        yield from _call_needs(known, use.name, use.passed)


def _suited(need: Need) -> int:
    """Where it is not known to fail. Of what has gone since, only the releases that surely had it."""
    life = need.life
    possible = life.present | life.unknown
    return possible if possible.bit_length() == len(life.timeline.read) else life.present


def needed(known: History, uses: Iterable[Use]) -> Needed:
    """The surest uses are met first. What no release has sets no bound."""
    everywhere = left = (1 << len(known.read)) - 1
    bounds, unmet, seen = [], [], set()
    for use in sorted(uses, key=surest_first):
        for need in needs_of(known, use):
            if need[:3] not in seen and need.is_known and (suited := _suited(need)) != everywhere:
                seen.add(need[:3])
                if left & suited:
                    left &= suited
                    bounds.append((need, use))
                else:
                    unmet.append((need, use))
    return Needed(Life(known.presence("").timeline, left), tuple(bounds), tuple(unmet))


def by_library(uses: Iterable[Use]) -> dict[History, Sequence[Use]]:
    found = defaultdict(list)
    for use in uses:
        if known := history_of(use.name):
            found[known].append(use)
    return dict(found)
