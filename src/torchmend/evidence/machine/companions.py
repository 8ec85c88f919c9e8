"""Packages released for particular builds of torch, and installed code that needs a removed API."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchmend.evidence.machine.files import names_in, text_of
from torchmend.evidence.machine.packages import Distribution, constants, package_folders
from torchmend.knowledge import libraries
from torchmend.model.machine import Companion, Use


def read_companions(import_path: Sequence[Path], installed: Sequence[Distribution]) -> Iterator[Companion]:
    for name in libraries.paired_in("machine"):
        for folder in package_folders(name, import_path)[:1]:
            beside = [one for one in installed if one.name == name and one.info.parent == folder.parent]
            said = constants(folder / "version.py").get("__version__", "")
            release = said.partition("+")[0]
            own = next((one for one in beside if not said or one.version.partition("+")[0] == release), None)
            if not said and own is None:
                continue
            version = said if "+" in said or own is None else own.version
            variant = re.search(r"\+.*?(cu\d{2,3}|cpu)", version)
            yield Companion(
                name,
                version.partition("+")[0],
                variant[1] if variant else None,
                own.requirement_on("torch") if own else None,
                any(
                    file.endswith((".so", ".pyd")) for file in (*names_in(folder), *names_in(folder / "lib"))
                ),
            )


def read_uses(import_path: Sequence[Path]) -> Iterator[Use]:
    """The source is read, and not inferred from the version, because people mend these lines by hand."""
    for api, user in ((one.api, one.needed_by) for one in libraries.all_changes() if one.needed_by):
        for folder in package_folders(user.package, import_path)[:1]:
            source = text_of(folder / user.file)
            if match := re.search(user.line, source, re.MULTILINE):
                yield Use(
                    api, user.package, str(folder / user.file), source.count("\n", 0, match.start()) + 1
                )
