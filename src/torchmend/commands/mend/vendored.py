"""A project's copy of a library often lacks the compiled part, and hides the installed one that has it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from torchmend.commands.mend.attempt import Attempt
from torchmend.commands.mend.bench import Bench
from torchmend.commands.mend.installs import Installs
from torchmend.knowledge.import_names import supplier_of
from torchmend.model.findings import Finding
from torchmend.model.mend import State
from torchmend.model.remedies import EditSource, pip_install
from torchmend.model.text import Text
from torchmend.remedies.rewrite import rewrite

_EXTENDED = '__path__ = __import__("pkgutil").extend_path(__path__, __name__)'


def _extended(text: str) -> str:
    """The line must come before the first import of the package's own."""
    first = min(
        (at for word in ("\nfrom .", "\nimport ") if (at := f"\n{text}".find(word)) >= 0), default=None
    )
    if first is None:
        return f"{text.rstrip()}\n{_EXTENDED}\n".lstrip("\n")
    return f"{text[:first]}{_EXTENDED}\n{text[first:]}"


def completions(bench: Bench, installs: Installs, finding: Finding) -> Iterator[Attempt]:
    """Lets the copy take from the installed library the modules that it does not have itself."""
    place, module = finding.location, finding.details.get("extension", "")
    for folder in PurePosixPath(place.path).parents[:-1] if place and module else ():
        is_its_own = "." not in module or module.startswith(f"{folder.name}.")
        supplier, path = supplier_of(folder.name) if is_its_own else None, str(folder / "__init__.py")
        if (
            not supplier
            or supplier.origin
            or supplier.needs_torch
            or not (bench.scratch.root / path).is_file()
        ):
            continue

        def carry_out(name: str = supplier.distribution, path: str = path) -> State:
            if name not in bench.layered.installed():
                bench.hold(installs.carry_out(pip_install(name)))
            content = rewrite(bench.scratch.root, path, _extended).after or b""
            return replace(bench.state, files={**bench.state.files, path: content})

        text = Text(
            "let the copy in `{folder}` take its compiled part from the installed {package}",
            folder=folder,
            package=supplier.distribution,
        )
        yield Attempt(finding.cause, EditSource(), text, path, carry_out, is_a_guess=True)
