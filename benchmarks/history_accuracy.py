"""Compares the shipped histories with libraries that are really imported.

    python benchmarks/history_accuracy.py ENV/bin/python torch numpy --modules 60

For the top module and a seeded sample of public modules, it tries every public name that the module has, and
every one that it has had in any release. It does the same for the members of some classes, and for the
parameters that `inspect.signature` gives.
"""

import argparse
import json
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from torchmend.knowledge.history import History, history, library_of

_PROBE = """
import __future__, importlib, inspect, json, random, sys, warnings
warnings.simplefilter("ignore")
asked, out, sys.stdout = json.load(sys.stdin), sys.stdout, sys.stderr
names, members, calls = {}, [], {}
for path, known in asked.items():
    try:
        module = importlib.import_module(path)
    except BaseException as error:
        lacking = isinstance(error, ModuleNotFoundError) and (path + ".").startswith("%s." % error.name)
        names.update({path: False} if lacking else {})
        continue
    names[path] = True
    public = sorted(n for n in {*known, *dir(module)} - {*__future__.all_feature_names} if n[0] != "_")
    for name in random.Random(0).sample(public, min(len(public), 600)):
        dotted = path + "." + name
        try:
            found = {}
            exec("from %s import %s as value" % (path, name), found)
            value, names[dotted] = found["value"], True
            if callable(value) and value.__module__.split(".")[0] == path.split(".")[0]:
                if inspect.isclass(value) and random.Random(dotted).random() < 0.2:
                    members += [dotted + "." + n for n in dir(value) if n[0] != "_"]
                taken = inspect.signature(value).parameters.values()
                named = [p.name for p in taken if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
                calls[dotted] = [named, any(p.kind == p.VAR_KEYWORD for p in taken)]
        except BaseException as error:
            if "cannot import name %r" % name in str(error):
                names.setdefault(dotted, False)
json.dump({"names": names, "members": members, "calls": calls}, out)
"""
_VERSION = "import {0}, sys; print(getattr({0}, '__version__', '%d.%d' % sys.version_info[:2]))"


def _modules(library: History, top: str) -> Iterator[str]:
    yield top
    for name in library.members(top):
        if name[0] != "_" and "test" not in name and library.module_life(f"{top}.{name}"):
            yield from _modules(library, f"{top}.{name}")


def _cases(
    library: History, version: str, real: dict[str, Any]
) -> Iterator[tuple[str, str, bool, bool | None]]:
    for kind, truths in (("names", real["names"]), ("members", dict.fromkeys(real["members"], True))):
        for dotted, truth in truths.items():
            life = library.life(dotted)
            yield (
                kind,
                dotted,
                truth,
                life.has(version) if life else library.may_have(dotted, version) and None,
            )
    for dotted, (named, takes_any) in real["calls"].items():
        for name in named if takes_any else {*named, *library.parameters(dotted)}:
            yield (
                "parameters",
                f"{dotted}({name})",
                name in named,
                library.takes(dotted, 0, (name,)).has(version),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("imports", nargs="+")
    parser.add_argument("--modules", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for top in options.imports:
        library = history(library_of(top))
        version = subprocess.check_output([options.python, "-c", _VERSION.format(top)], text=True).split()[-1]
        modules = list(_modules(library, top))
        sample = random.Random(options.seed).sample(modules, min(options.modules, len(modules)))
        asked = json.dumps({module: library.members(module) for module in (top, *sample)})
        ran = subprocess.run(
            [options.python, "-c", _PROBE], input=asked, capture_output=True, text=True, check=True
        )
        counts, wrong = Counter[str](), []
        for kind, what, truth, said in _cases(library, version, json.loads(ran.stdout.splitlines()[-1])):
            verdict = (
                "unknown"
                if said is None
                else "right"
                if said == truth
                else f"wrongly {'present' if said else 'absent'}"
            )
            counts[f"{kind} {verdict}"] += 1
            wrong += [f"  {verdict}: {what}"] * verdict.startswith("wrongly")
        print(top, version, json.dumps(dict(sorted(counts.items()))), flush=True)
        print(*sorted(wrong), sep="\n", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
