"""Rewrites one use in its file, and leaves the text around it as it is."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import PurePosixPath

from torchmend.evidence.repo.mentions.names import is_imported_later, moved
from torchmend.evidence.repo.mentions.python import Call, Module
from torchmend.evidence.repo.python_source import ancestors, text_of
from torchmend.evidence.repo.texts import Texts
from torchmend.model.source import Mend, Splice
from torchmend.model.text import Text
from torchmend.model.usage import Edit, Keywords, Moved, Renamed, Use


def _statement(name: str, local: str) -> str:
    module, _, last = name.rpartition(".")
    statement = f"from {module} import {last}" if module else f"import {last}"
    return statement if local == last else f"{statement} as {local}"


def _in_import(file: Module, use: Use, edit: Moved) -> Mend | None:
    start = file.node_at(use.spot.start)
    statement = next((one for one in ancestors(start, 4) if one.type.endswith("_statement")), None)
    if statement is None or not statement.type.startswith("import"):
        return None  # It is imported by a string.
    module, new = statement.child_by_field_name("module_name"), edit.new + use.name[len(edit.old) :]
    items = statement.children_by_field_name("name")
    if module and not items:
        risk = Text("`import *` may bring other names from the new module")
        return file.replacing(module, new, risk=risk)
    item = next(one for one in items if one.start_byte <= start.start_byte < one.end_byte)
    written, alias = item.child_by_field_name("name") or item, text_of(item.child_by_field_name("alias"))
    if not module:  # Without an alias, the import also binds its first word, which must stay.
        is_kept = bool(alias) or new.partition(".")[0] == use.package
        return file.replacing(written, new) if is_kept and (edit.is_module or new != edit.new) else None
    home, _, last = new.rpartition(".")
    renamed = [file.splice(written, last if alias else f"{last} as {text_of(written)}")] * (
        last != text_of(written)
    )
    if home == use.module:
        return Mend(tuple(renamed))
    if home and (len(items) == 1 or len(edit.old) <= len(use.module)):
        return Mend((file.splice(module, home), *renamed))
    return Mend(moved(file, statement, [item], [_statement(new, alias or text_of(written))]))


def _in_chain(file: Module, use: Use, edit: Moved) -> Mend | None:
    """The new name is reached through the chain's first word if it lies under that."""
    rest = re.escape(edit.old[len(use.head) :])
    written = re.compile(rf"(\w+){rest}\b").match(file.text, use.spot.start)
    if not written:
        return None  # The chain is spread over several lines.
    node = file.node_at(use.spot.start)
    module = edit.new if edit.is_module else edit.new.rpartition(".")[0]
    top = module.partition(".")[0]
    if edit.new.startswith(f"{use.head}.") and use.head.startswith(module):
        return Mend((Splice(written.start(), written.end(), written[1] + edit.new[len(use.head) :]),))
    if not file.is_free(top) or is_imported_later(file, top, node):
        return None
    return Mend((Splice(written.start(), written.end(), edit.new),), (f"import {module}",))


def _call_at(file: Module, use: Use) -> Call | None:
    calls = (one for one in ancestors(file.node_at(use.spot.start), 16) if one.type == "call")
    return next(map(Call, calls), None)


def _in_call(file: Module, call: Call, edit: Renamed | Keywords) -> Mend | None:
    if isinstance(edit, Renamed):
        keyword = call.keywords.get(edit.old)
        return file.replacing(keyword.children[0], edit.new) if keyword else None
    arguments = call.positional[edit.first :]
    if not call.plain or any(one.type == "named_expression" for one in arguments):
        return None
    starts = (file.offset(one.start_byte) for one in arguments)
    return Mend(tuple(Splice(at, at, f"{name}=") for at, name in zip(starts, edit.names, strict=True)))


def editor(texts: Texts) -> Callable[[Use, Edit], Mend | None]:
    """The function gives None where the source has a form that it cannot rewrite."""

    @lru_cache(maxsize=4)
    def parsed(path: str) -> Module:
        return Module(texts.of_kind("python")[PurePosixPath(path)])

    def edited(use: Use, edit: Edit) -> Mend | None:
        file = parsed(use.spot.location.path)
        if isinstance(edit, Moved):
            return _in_import(file, use, edit) if use.module else _in_chain(file, use, edit)
        call = _call_at(file, use)
        return _in_call(file, call, edit) if call else None

    return edited
