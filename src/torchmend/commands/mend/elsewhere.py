"""Starts the command in another folder of the project, where its relative paths lead to files."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from torchmend.causes.program import file_not_found
from torchmend.commands.mend.attempt import Attempt
from torchmend.commands.mend.bench import Bench
from torchmend.launch import notebooks
from torchmend.model.mend import Lacking
from torchmend.model.remedies import Manual
from torchmend.model.text import Text


def attempts(bench: Bench, lacking: Lacking) -> Iterator[Attempt]:
    """The script's own folder, and those above it up to the project's top."""
    request, state = bench.request, bench.state
    scripts = [word for word in request.command if word.endswith((".py", ".sh"))]
    if not (lacking.paths and scripts) or notebooks.named_in(request.command) is not None:
        return
    script = bench.inside(scripts[0]) or bench.inside(bench.scratch.moved(scripts[0]))
    for folder in PurePosixPath(script).parents if script else ():
        if all(os.path.exists(request.root / folder / path) for path in lacking.paths):  # noqa: PTH110
            yield Attempt(
                file_not_found.CAUSE.id,
                Manual(),
                Text(
                    "start the command in `{folder}`, which has `{path}`",
                    folder=request.root / folder,
                    path=lacking.paths[0],
                ),
                folder,
                partial(replace, state, start=str(folder)),
            )
