"""Compiles the Chinese catalogue whenever the package is built or installed."""

from __future__ import annotations

from pathlib import Path

from babel.messages import mofile, pofile
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CatalogueHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, object]) -> None:
        source = Path(self.root, "src", "torchmend", "i18n", "zh.po")
        with source.open("rb") as po, source.with_suffix(".mo").open("wb") as mo:
            mofile.write_mo(mo, pofile.read_po(po))
