"""Brings the generated files up to date: the Chinese catalogue and docs/causes.md.

Run it after changing any `Text`. New sentences appear in zh.po with an empty translation; fill those in,
and run it again.
"""

from __future__ import annotations

import ast
import io
import sys
from datetime import datetime, timezone
from pathlib import Path

from babel.messages import Catalog, mofile, pofile

from torchmend.commands import causes
from torchmend.i18n.language import speaker
from torchmend.report import pages

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src" / "torchmend"
PO = SOURCE / "i18n" / "zh.po"
_EPOCH = datetime.fromtimestamp(0, timezone.utc)  # so that the same text gives the same bytes
_HEADER = """msgid ""
msgstr ""
"Language: zh_Hans\\n"
"Content-Type: text/plain; charset=utf-8\\n"

"""


def templates() -> dict[str, str]:
    """Every literal template in the source, with the first file that holds it."""
    found: dict[str, str] = {}
    for path in sorted(SOURCE.rglob("*.py")):
        nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call)]
        for call in sorted(nodes, key=lambda call: (call.lineno, call.col_offset)):
            if getattr(call.func, "id", None) == "Text" and isinstance(call.args[0], ast.Constant):
                found.setdefault(call.args[0].value, path.relative_to(SOURCE).as_posix())
    return found


def translations() -> dict[str, str]:
    with PO.open("rb") as file:
        return {message.id: message.string for message in pofile.read_po(file) if message.id}


def generated() -> dict[Path, bytes]:
    known = translations()
    # Sorted and without locations, the catalogue does not change when code moves.
    catalog = Catalog(locale="zh_Hans", fuzzy=False, creation_date=_EPOCH, revision_date=_EPOCH)
    for template in templates():
        catalog.add(template, known.get(template, "")).flags.clear()
    po, mo = io.BytesIO(), io.BytesIO()
    pofile.write_po(po, catalog, width=None, omit_header=True, sort_output=True)
    mofile.write_mo(mo, catalog)
    title, *body = pages.list_markdown(causes.pages(), speaker("en"))
    note = "`torchmend causes ID` shows one of these pages. They are generated from `src/torchmend/causes/`."
    return {
        PO: _HEADER.encode() + po.getvalue().rstrip() + b"\n",
        PO.with_suffix(".mo"): mo.getvalue(),
        ROOT / "docs" / "causes.md": "\n".join([title, "", note, *body, ""]).encode(),
    }


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_bytes(content)
    if missing := [template for template, text in translations().items() if not text]:
        sys.exit(f"{len(missing)} sentences in {PO.relative_to(ROOT)} have no translation")
