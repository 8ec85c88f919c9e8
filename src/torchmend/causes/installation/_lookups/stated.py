"""A library says in its own words which package, or which releases of one, it needs."""

import re
from collections.abc import Iterator, Sequence

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torchmend.causes.case import Case
from torchmend.causes.cause import Level
from torchmend.causes.installation._lookups import cures, pins
from torchmend.causes.installation._lookups.pins import Skew
from torchmend.causes.installation._lookups.reading import package_of
from torchmend.causes.installation._lookups.verdict import Fault, Verdict, fault_of
from torchmend.knowledge.import_names import Supplier, supplier_named, supplier_of
from torchmend.model.findings import Details, Help
from torchmend.model.log import Hit
from torchmend.model.text import Text
from torchmend.model.versions import numbers

_RANGE = r"(?P<range>(?:[<>=!]=?[\d.]*\d,?)+)"
_FORMS = (
    rf"(?P<names>[\w.-]+?){_RANGE} is required for a normal functioning of this module, "
    r"but found [\w.-]+==(?P<found>[\d.]*\d)",
    r"Numba needs (?P<names>NumPy) (?P<limit>\d+\.\d+) or (?P<side>less|greater)"
    r"(?:\. Got NumPy (?P<found>\d+\.\d+))?",
    rf"ImportError: Using .*? requires [`']?(?P<names>[\w-]+?){_RANGE}",
    r"ImportError: Using .*? requires (?:the latest version of )?(?P<names>Accelerate|bitsandbytes)\b",
    r"requires the (?P<names>[\w-]+) library but it was not found",
    r"not found in your environment: (?P<names>[\w, ]+)\.",
    r"Missing optional dependency .(?P<names>[\w.-]+)",
    r"No package metadata was found for (?P<names>[\w-]+)\s*$",
)


def _supplier(name: str) -> Supplier | None:
    """Libraries name a package by its distribution, its import or its product."""
    name = {"pytorch": "torch"}.get(name.lower(), name)
    return supplier_of(name) or supplier_named(name) or supplier_of(name.lower())


def _clauses(parts: dict[str, str | None]) -> str:
    if not (limit := parts.get("limit")):
        return (parts.get("range") or "").rstrip(",")
    major, minor = numbers(limit)
    return f"<{major}.{minor + 1}" if parts["side"] == "less" else f">={limit}"


def _out_of_range(case: Case, hit: Hit, package: str, clauses: str, found: str) -> Sequence[Verdict]:
    try:
        bounds = sorted(SpecifierSet(clauses), key=str)
    except InvalidSpecifier:
        return []
    lower = ",".join(str(one) for one in bounds if one.operator[0] == ">")
    upper = ",".join(str(one) for one in bounds if one.operator[0] != ">")
    is_too_new = bool(upper) and (not found or SpecifierSet(lower).contains(found))
    turn = next((one.version for one in bounds if one.operator[0] == "><"[is_too_new]), bounds[0].version)
    user = next((one for one in map(package_of, reversed(hit.frames)) if one), "")
    skew = Skew(package, lower, upper, is_too_new, turn, user=user)
    details: Details = {"package": package, "requirement": pins.requirement(skew, case.facts)}
    if found:
        details["version"] = found
    message = Text("an installed library needs `{requirement}`", requirement=package + clauses)
    return [
        Verdict(
            fault_of(package, is_too_new), Level.TELLING, message, details, lambda: cures.steps(case, skew)
        )
    ]


def judge(case: Case, hit: Hit) -> Sequence[Verdict]:
    """Only a name in the reviewed table is ever installed, whatever a log asks for."""
    found = next(
        filter(None, (re.search(form, text) for form in _FORMS for text in (hit.quote, hit.words))), None
    )
    if not found:
        return []
    parts = found.groupdict()
    suppliers = list(filter(None, (_supplier(name.strip(" .")) for name in found["names"].split(","))))
    if not suppliers:
        return []
    package = suppliers[0].distribution
    if clauses := _clauses(parts):
        return _out_of_range(case, hit, package, clauses, parts.get("found") or "")

    def steps() -> Iterator[Help]:
        for supplier in suppliers:
            yield from cures.supply(case, supplier, hit.frames)

    names = ", ".join(one.distribution for one in suppliers)
    message = Text("an installed library needs {package}, which it did not find", package=names)
    return [Verdict(Fault.MISSING, Level.TELLING, message, {"package": package}, steps)]
