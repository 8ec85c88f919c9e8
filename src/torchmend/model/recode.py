"""A stated change of label values: a mapping, or a threshold."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from torchmend.model.errors import InputError
from torchmend.model.text import Text

_LONGEST_RANGE = 65_536
_NUMBERS = r"(-?\d{1,10})(?:-(\d{1,10}))?"
_RULE = re.compile(rf"(?:{_NUMBERS}|#([0-9a-f]{{6}})|(other))\s*(?:=|:|->)\s*{_NUMBERS}", re.IGNORECASE)


@dataclass(frozen=True)
class Recode:
    values: Mapping[int, int] = field(default_factory=dict)
    colours: Mapping[int, int] = field(default_factory=dict)  # from 0xRRGGBB
    other: int | None = None  # for what is unmapped and would be out of range
    threshold: int | None = None  # values from here up become 1, and the rest 0
    invert: bool = False

    def __bool__(self) -> bool:
        return bool(self.values or self.colours) or self.other is not None or self.threshold is not None

    def rules(self) -> str:
        """Returns the mapping as `--map` takes it."""
        runs: list[list[int]] = []
        for old, new in sorted(self.values.items()):
            if runs and runs[-1][1] == old - 1 >= 0 and runs[-1][3] == new - 1 >= 0:
                runs[-1][1], runs[-1][3] = old, new
            else:
                runs.append([old, old, new, new])
        words = [f"{a}={c}" if a == b else f"{a}-{b}={c}-{d}" for a, b, c, d in runs]
        words += [f"#{colour:06x}={new}" for colour, new in sorted(self.colours.items())]
        return ",".join(words + ([] if self.other is None else [f"other={self.other}"]))

    def options(self) -> list[str]:
        if self.threshold is not None:
            return ["--threshold", str(self.threshold), *(["--invert"] if self.invert else [])]
        return ["--map", self.rules()] if self else []

    def described(self) -> Text:
        if self.threshold is None:
            return Text("the mapping `{rules}`", rules=self.rules()) if self else Text("values unchanged")
        return Text(
            "values from {threshold} up become {high}, and the rest {low}",
            threshold=self.threshold,
            high=int(not self.invert),
            low=int(self.invert),
        )


def _span(low: str, high: str | None) -> range:
    return range(int(low), int(high or low) + 1)


def parse(rules: str | Iterable[str] | Mapping[int, int], threshold: int | None, invert: bool) -> Recode:
    """Reads the options `--map`, `--threshold` and `--invert`."""
    if isinstance(rules, Mapping):
        rules = [f"{old}={new}" for old, new in rules.items()]
    joined = rules if isinstance(rules, str) else ",".join(rules)
    values: dict[int, int] = {}
    colours: dict[int, int] = {}
    others: dict[int, int] = {}
    for rule in filter(None, map(str.strip, re.split("[,，]", joined))):
        match = _RULE.fullmatch(rule)
        if not match:
            raise InputError(
                Text(
                    "`{rule}` is not a mapping; write `255=1`, `1-20=0-19`, `#ff0000=1` or `other=255`",
                    rule=rule,
                )
            )
        low, high, colour, other, *target = match.groups()
        table = colours if colour else others if other else values
        olds, news = [int(colour or "0", 16)] if low is None else _span(low, high), _span(*target)
        if not 0 < len(olds) <= _LONGEST_RANGE or len(news) not in (1, len(olds)):
            raise InputError(
                Text("in `{rule}`, the ranges must rise, be equally long, and stay under 65,536", rule=rule)
            )
        for index, old in enumerate(olds):
            if table.setdefault(old, news[index % len(news)]) != news[index % len(news)]:
                raise InputError(Text("`{rule}` contradicts an earlier mapping", rule=rule))
    if threshold is not None and (values or colours or others):
        raise InputError(Text("give --map or --threshold, not both"))
    if invert and threshold is None:
        raise InputError(Text("--invert needs --threshold"))
    return Recode(values, colours, others.get(0), threshold, invert)
