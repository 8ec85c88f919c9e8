"""What a call accepts in each release.

A function's fact is `PARAMETERS|DECORATORS|NOTE`. The parameters are as in a `def` without `self`, and `=`
starts the digest of a default. `*` alone starts those that are keyword-only, `*a` takes any further
positional arguments, `**` any keyword, and `**^` hands keywords only to the same method of a base. The note
is `+` if, as a decorator, the function leaves the arguments alone, or the reference of the function to which
it forwards with a warning.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from torchmend.knowledge.history.life import Life, Timeline
from torchmend.knowledge.history.store import BASES, DECORATORS, FIELDS, WRAPS
from torchmend.knowledge.history.walk import CLASS, FUNCTION, MODULE, Found, Thing, Walker

_DEEPEST = 12


@dataclass(frozen=True)
class Parameter:
    """Where it can be passed by keyword (`life`), where it must be given, and where it can be passed by
    position.
    """

    life: Life
    required: Life
    positional: Life


@dataclass(frozen=True)
class Signature:
    """`self` is left out.

    With `decorated`, something stands in front that may accept more, or supply what is required.
    """

    positional: tuple[str, ...] = ()
    keywords: frozenset[str] = field(default_factory=frozenset)
    required: frozenset[str] = field(default_factory=frozenset)
    more_positional: bool = False
    more_keywords: bool = False
    decorated: bool = False
    # Each optional parameter with a digest of its default, which is only good for comparing.
    defaults: tuple[tuple[str, str], ...] = ()


@cache
def parsed(listed: str) -> Signature:
    positional, keywords, required, by_position = list[str](), set[str](), set[str](), True
    words, defaults = listed.split(","), list[tuple[str, str]]()
    for word in filter(None, words):
        if word == "/":
            keywords.clear()
        elif word[0] == "*":
            by_position = False
        else:
            name, has_default, default = word.partition("=")
            keywords.add(name)
            defaults += [(name, default)] * bool(has_default)
            positional += [name] * by_position
            required |= {name} if name == word else set()
    more = words[-1].startswith("**")
    return Signature(
        tuple(positional),
        frozenset(keywords),
        frozenset(required),
        "*a" in words,
        more,
        defaults=tuple(defaults),
    )


def signatures(walker: Walker, found: Found) -> dict[Signature, int]:
    """Of a function, or of a class's constructor. A release whose signature is not known is in no mask."""
    merged = defaultdict[Signature, int](int)
    for thing, mask in found.things.items():
        for signature, where in _of(walker, thing, mask, 0):
            if where:
                merged[signature] |= where
    return merged


def _of(walker: Walker, thing: Thing, mask: int, depth: int) -> Iterator[tuple[Signature, int]]:
    if depth > _DEEPEST or thing.kind not in (CLASS, FUNCTION):
        return
    if thing.kind == CLASS:
        plain, decorators = (
            _constructor(walker, thing.place, mask, depth),
            walker.store.facts(thing.place, DECORATORS),
        )
    else:
        plain, decorators = _function(walker, thing, mask, depth), {thing.detail.split("|")[1]: mask}
    meddled = walker.member(thing.place, WRAPS, mask).present if thing.kind == CLASS else 0
    for listed, where in decorators.items():
        for reference in filter(None, listed.split(",")):
            meddled |= where & ~_harmless(walker, reference, where & mask)
    for signature, where in plain:
        yield signature, where & ~meddled
        yield replace(signature, decorated=True), where & meddled


def _harmless(walker: Walker, decorator: str, mask: int) -> int:
    harmless = 0
    for thing, where in walker.referred(decorator, mask).things.items():
        if thing.kind == FUNCTION and thing.detail.endswith("|+"):
            harmless |= where
    return harmless


def _function(walker: Walker, thing: Thing, mask: int, depth: int) -> Iterator[tuple[Signature, int]]:
    listed = thing.detail.partition("|")[0]
    own = parsed(listed)
    if listed.endswith("**^"):
        scope, _, name = thing.place.rpartition(".")
        for above, where in _inherited(walker, scope, name, mask, depth):
            if where := where & mask:
                more = above.more_keywords or above.decorated
                yield replace(own, keywords=own.keywords | above.keywords, more_keywords=more), where
                mask &= ~where
    yield own, mask


def _inherited(
    walker: Walker, scope: str, name: str, mask: int, depth: int
) -> Iterator[tuple[Signature, int]]:
    """With several bases, `super()` may lead to any of them, so only a single base is followed."""
    single = sum(where for listed, where in walker.store.facts(scope, BASES).items() if "," not in listed)
    if name == "__init__":
        for base, where in walker.bases(scope, mask & single):
            yield from _of(walker, base, where, depth + 1)
    else:
        for thing, where in walker.inherited(scope, name, mask & single).things.items():
            yield from _of(walker, thing, where, depth + 1)


def _constructor(walker: Walker, scope: str, mask: int, depth: int) -> Iterator[tuple[Signature, int]]:
    """A `__new__` sees the arguments first, and may hand them to another class."""
    factory = 0
    for thing, where in walker.member(scope, "__new__", mask).things.items():
        if thing.kind == FUNCTION and parsed(thing.detail.partition("|")[0]).keywords:
            yield from _function(walker, thing, where, depth)
            mask &= ~where
        elif thing.kind == FUNCTION and thing.place == f"{scope}.__new__":
            factory |= where
    for signature, where in _initialiser(walker, scope, mask, depth):
        yield signature, where & ~factory
        yield replace(signature, decorated=True), where & factory


def _initialiser(walker: Walker, scope: str, mask: int, depth: int) -> Iterator[tuple[Signature, int]]:
    for thing, where in walker.member(scope, "__init__", mask).things.items():
        if thing.detail == FIELDS:
            for fields, held in _fields(walker, thing.place.rpartition(".")[0], where, depth):
                yield _from_fields(fields), held
        elif thing.kind != MODULE:
            yield from _of(walker, thing, where, depth + 1)


def _fields(walker: Walker, scope: str, mask: int, depth: int) -> list[tuple[tuple[str, ...], int]]:
    """A dataclass's fields, after those of its bases. `**` stands for those of a base that cannot be read."""
    parts: list[tuple[tuple[str, ...], int]] = [((), mask)]
    layers = [
        _fields(walker, base.place, where, depth + 1)
        if base.kind == CLASS and depth < _DEEPEST
        else [(("**",), where)]
        for base, where in reversed(list(walker.bases(scope, mask)))
    ]
    layers.append(
        [(tuple(listed.split(",")), where) for listed, where in walker.store.facts(scope, FIELDS).items()]
    )
    for layer in layers:
        untouched = ~sum(where for _, where in layer)
        joined = [
            (above + more, held & where) for above, held in parts for more, where in [*layer, ((), untouched)]
        ]
        parts = [part for part in joined if part[1]]
    return parts


@cache
def _from_fields(fields: tuple[str, ...]) -> Signature:
    """A field is marked `*` if it is keyword-only, and `-` if the constructor does not take it."""
    latest = {word.lstrip("*-").partition("=")[0]: word for word in fields}
    latest.pop("", None)
    ordinary = [word for word in latest.values() if word[0] not in "*-"]
    named = [word[1:] for word in latest.values() if word[0] == "*"]
    return replace(parsed(",".join([*ordinary, "*", *named])), decorated="**" in fields)


def parameters(
    timeline: Timeline, found: Found, known: dict[Signature, int], only: str | None
) -> dict[str, Parameter]:
    def where(name: str) -> Parameter:
        keyword = required = positional = any_keyword = any_position = decorated = 0
        for signature, mask in known.items():
            keyword |= mask * (name in signature.keywords)
            required |= mask * (name in signature.required)
            positional |= mask * (name in signature.positional)
            any_keyword |= mask * signature.more_keywords
            any_position |= mask * signature.more_positional
            decorated |= mask * signature.decorated
        unread = found.unknown | found.present & ~sum(known.values())
        return Parameter(
            Life(timeline, keyword, (unread | decorated | any_keyword) & ~keyword),
            Life(timeline, required & ~decorated, unread | required & decorated),
            Life(timeline, positional, (unread | decorated | any_position) & ~positional),
        )

    newest_first = sorted(known, key=known.__getitem__, reverse=True)
    names = [name for one in newest_first for name in (*one.positional, *sorted(one.keywords))]
    return {name: where(name) for name in dict.fromkeys(names) if only in (None, name)}
