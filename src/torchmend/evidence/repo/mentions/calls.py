"""Rewrites the calls of removed functions whose successors take other arguments.

Each takes the call and `home`, the way this file spells the function's package, such as `np`.
"""

from collections.abc import Callable

from tree_sitter import Node

from torchmend.evidence.repo.mentions import spectra, values
from torchmend.evidence.repo.mentions.python import (
    FLAGS,
    Call,
    Module,
    bindings,
    occurrences,
    primary,
    scope_of,
)
from torchmend.evidence.repo.python_source import text_of
from torchmend.model.source import SIDE_EFFECT, Mend
from torchmend.model.text import Text


def _item(file: Module, call: Call, home: str) -> Mend | None:
    if not call.bound("a") or not call.positional:
        return None
    return file.replacing(call.node, f"{primary(call.positional[0])}.item()")


def _in1d(file: Module, call: Call, home: str) -> Mend | None:
    if call.plain and not {"ar1", "ar2"} & set(call.keywords):
        return file.replacing(call.node, f"{home}.isin{text_of(call.node.children[-1])}.ravel()")
    return None


def _asfarray(file: Module, call: Call, home: str) -> Mend | None:
    given = call.bound("a")
    return file.replacing(call.node, f"{home}.asarray({given['a']}, dtype={home}.float64)") if given else None


def _cholesky(file: Module, call: Call, home: str) -> Mend | None:
    given = call.bound("input", "upper")
    if not given or "input" not in given:
        return None
    upper = f", upper={given['upper']}" if "upper" in given else ""
    risk = "" if next(iter(given)) == "input" or values.is_pure(file, call.items[0]) else SIDE_EFFECT
    return file.replacing(call.node, f"{home}.linalg.cholesky({given['input']}{upper})", risk=risk)


def _qr(file: Module, call: Call, home: str) -> Mend | None:
    given = call.bound("input", "some")
    if not given or "input" not in given or (some := FLAGS.get(given.get("some", "True"))) is None:
        return None
    mode = "" if some else ', mode="complete"'
    return file.replacing(call.node, f"{home}.linalg.qr({given['input']}{mode})")


def _symeig(file: Module, call: Call, home: str) -> Mend | None:
    given = call.bound("input", "eigenvectors", "upper")
    if not given or "input" not in given or (upper := FLAGS.get(given.get("upper", "True"))) is None:
        return None
    new = f'{home}.linalg.eigh({given["input"]}, UPLO="{"U" if upper else "L"}")'
    return file.replacing(call.node, new, risk=Text("the eigenvectors may come out with other signs"))


def _functions_reading(file: Module, name: str) -> set[Node]:
    written = set(bindings(file.source, name))
    return {scope_of(one) for one in occurrences(file.source, name) if one not in written}


def _first_result(file: Module, call: Call) -> tuple[Node, str] | None:
    """What to replace if only the first of two results is used, and what must go before the new call."""
    outer = call.node.parent
    if outer is None:
        return None
    if text_of(outer).removeprefix(text_of(call.node)) in ("[0]", ".solution"):
        return outer, ""
    if outer.type != "assignment" or "pattern" not in outer.children[0].type:
        return None
    targets, is_chained = outer.children[0].named_children, outer.parent and outer.parent.type == "assignment"
    if is_chained or len(targets) != 2 or "splat" in targets[0].type or text_of(targets[1]) != "_":
        return None
    is_read = scope_of(outer) in file.once(_functions_reading, file, "_")
    return None if is_read else (outer, f"{text_of(targets[0])} = ")


def _solve(file: Module, call: Call, home: str) -> Mend | None:
    """`linalg.solve` would take B for a batch of vectors if its shape allowed; `lu_solve` never does.

    The arguments change places, and the LU factors are no longer returned.
    """
    first, b, a = _first_result(file, call), call.argument(0, "input"), call.argument(1, "A")
    if not call.bound("input", "A") or not first or not b or not a:
        return None
    keeps_order = a.start_byte < b.start_byte or "identifier" in (a.type, b.type)
    risk = "" if keeps_order or (values.is_pure(file, a) and values.is_pure(file, b)) else SIDE_EFFECT
    factors = f"*{home}.linalg.lu_factor({text_of(a)})"
    older = file.replacing(first[0], f"{first[1]}{home}.lu_solve({text_of(b)}, {factors})")
    mend = file.replacing(first[0], f"{first[1]}{home}.linalg.lu_solve({factors}, {text_of(b)})", risk=risk)
    return mend._replace(before=("1.13", older.splices))


REWRITES: dict[str, Callable[[Module, Call, str], Mend | None]] = {
    "item": _item,
    "in1d": _in1d,
    "asfarray": _asfarray,
    "cholesky": _cholesky,
    "qr": _qr,
    "symeig": _symeig,
    "solve": _solve,
    "rfft": spectra.rfft,
    "irfft": spectra.irfft,
    "complex_transform": spectra.complex_transform,
}
