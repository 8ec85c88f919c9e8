"""Where a name went, and what a parameter is called now."""

from dataclasses import dataclass
from functools import reduce
from operator import or_

from torchmend.knowledge.history.life import Life, Timeline
from torchmend.knowledge.history.signatures import Signature, signatures
from torchmend.knowledge.history.walk import CLASS, FOREIGN, FUNCTION, MODULE, VALUE, Found, Thing, Walker

_MOST_HOMES = 40
_ALIKE, _SAME = 0.5, 0.9


@dataclass(frozen=True)
class Move:
    """`to` is a dotted name, or the new name of a parameter. `life` is None if it lies in another library.

    It is `plain` if nothing but the name changed, so that code can be rewritten. Otherwise it is only a
    likely successor.
    """

    to: str
    life: Life | None
    plain: bool


def moves(walker: Walker, timeline: Timeline, dotted: str) -> list[Move]:
    old = walker.find(dotted)
    if not old.present or old.present.bit_length() == len(timeline.read):
        return []
    last = 1 << (old.present.bit_length() - 1)
    was = _at(old, last)
    if was.kind == FOREIGN:
        return [Move(was.dotted.rstrip("."), None, plain=True)]
    forwards = _forwards_to(walker, was, last)
    ranked = []
    for candidate in _candidates(walker, dotted, was, forwards) - {dotted}:
        new = walker.find(candidate)
        # The name of a function may pass to the module that held it.
        same = [mask for thing, mask in new.things.items() if MODULE not in (was.kind, thing.kind)]
        present = new.present if was.kind == MODULE else reduce(or_, same, 0)
        if not (later := present & -(last << 1)):
            continue
        likeness = _likeness(walker, was, last, new, later & -later)
        if forwards and new.things.get(forwards, 0) & last:
            likeness = max(likeness, _ALIKE)
        if likeness >= _ALIKE:
            life = Life(timeline, present, new.unknown)
            private = any(part[0] == "_" for part in candidate.split("."))
            shared = len(set(candidate.split(".")) & set(dotted.split(".")))
            plain = likeness >= _SAME
            rank = (
                not life.is_current,
                private,
                not plain,
                candidate.count(".") - shared,
                len(candidate),
                candidate,
            )
            ranked.append((rank, Move(candidate, life, plain)))
    return [move for _, move in sorted(ranked, key=lambda pair: pair[0])]


def _at(found: Found, release: int) -> Thing:
    return min(
        (thing for thing, mask in found.things.items() if mask & release), key=lambda t: t.kind == MODULE
    )


def _forwards_to(walker: Walker, thing: Thing, release: int) -> Thing | None:
    reference = thing.detail.rpartition("|")[2]
    if thing.kind != FUNCTION or ":" not in reference:
        return None
    target = walker.referred(reference, release)
    return _at(target, release) if target.present else None


def _candidates(walker: Walker, dotted: str, was: Thing, forwards: Thing | None) -> set[str]:
    owner, _, name = dotted.rpartition(".")
    names = {name, *(thing.dotted.rpartition(".")[2] for thing in (was, forwards) if thing)}
    names |= {name.lstrip("_"), "_" + name.lstrip("_")}
    if was.kind != MODULE and any(thing.kind == CLASS for thing in walker.find(owner).things):
        return {f"{owner}.{other}" for other in names}
    found, tops = set(), {dotted.partition(".")[0], was.dotted.partition(".")[0]}
    for other in names:
        homes = [home for home in walker.store.homes(other) if ":" not in home]
        if len(homes) <= _MOST_HOMES:
            found |= {f"{home}.{other}" for home in homes if home.partition(".")[0] in tops}
    return found


def _likeness(walker: Walker, was: Thing, last: int, new: Found, then: int) -> float:
    """From 0 to 1, between a thing in its last release and a candidate in the next release that has it."""
    now = _at(new, then)
    if new.things.get(was, 0) & last:
        return 1
    if now.kind != was.kind:
        return 0
    if was.kind == VALUE:
        return _ALIKE
    before, after = _parts(walker, was, last), _parts(walker, now, then)
    kept = len(before & after) / len(before) if before else _ALIKE
    # Two things that stood side by side under one name may well differ, as those of two models do.
    rivals = new.present & last and was.kind != MODULE
    old_call, new_call = _call(walker, was, last), _call(walker, now, then)
    alike = (
        new_call.positional[: len(old_call.positional)] == old_call.positional
        and new_call.required <= old_call.required
        and set(new_call.defaults) >= set(old_call.defaults)
    )
    return kept if alike and not rivals else min(kept, _SAME - 0.1)


def _call(walker: Walker, thing: Thing, release: int) -> Signature:
    return next(iter(signatures(walker, Found({thing: release}))), Signature())


def _parts(walker: Walker, thing: Thing, release: int) -> set[str]:
    """The parameters of a function, and the public names that a class or module defines or passes on."""
    parts = {name for one in signatures(walker, Found({thing: release})) for name in one.keywords}
    if thing.kind in (MODULE, CLASS):
        top = thing.dotted.partition(".")[0]
        for name in walker.store.names(thing.place):
            facts = [fact for fact, mask in walker.store.facts(thing.place, name).items() if mask & release]
            if name[0].isalpha() and any(fact[0] != "=" or fact.startswith(f"={top}") for fact in facts):
                parts.add(name)
    return parts


def renamed(known: dict[Signature, int], newest: int, name: str) -> tuple[str, bool] | None:
    """The successor of a parameter that went, and whether that is plain."""
    in_order = [
        next((s for s, mask in known.items() if mask >> n & 1), None) for n in range(newest.bit_length())
    ]
    steps = list(dict.fromkeys(filter(None, reversed(in_order))))[::-1]
    having = [at for at, signature in enumerate(steps) if name in signature.keywords]
    if not having or having[-1] == len(steps) - 1:
        return None
    at = having[-1]
    old, new = steps[at : at + 2]
    if successor := _in_place_of(name, old, new):
        return successor, _resemblance(name, successor) >= _ALIKE and _same_default(name, old, successor, new)
    younger = sorted(new.keywords - steps[having[0]].keywords)
    best = max(younger, key=lambda other: _resemblance(name, other), default="")
    if not best or _resemblance(name, best) < 0.75:
        return None
    # While both names stood, the old one's default only marked that it was not given.
    alone = next((s for s in steps[at::-1] if best not in s.keywords), old)
    return best, _abbreviates(name, best) and _same_default(name, alone, best, new)


def _same_default(name: str, old: Signature, successor: str, new: Signature) -> bool:
    return dict(old.defaults).get(name) == dict(new.defaults).get(successor)


def _in_place_of(name: str, old: Signature, new: Signature) -> str | None:
    """The new parameter that took its position, when its neighbours stayed."""
    if name not in old.positional or (at := old.positional.index(name)) >= len(new.positional):
        return None
    same = all(old.positional[n : n + 1] == new.positional[n : n + 1] for n in (at - 1, at + 1))
    return new.positional[at] if same and new.positional[at] not in old.keywords else None


def _resemblance(one: str, other: str) -> float:
    from difflib import SequenceMatcher

    return SequenceMatcher(None, one, other).ratio()


def _abbreviates(one: str, other: str) -> bool:
    """As `eval_strategy` does `evaluation_strategy`."""
    words, others = one.split("_"), other.split("_")
    pairs = zip(words, others, strict=False)
    return len(words) == len(others) and all(a.startswith(b) or b.startswith(a) for a, b in pairs)
