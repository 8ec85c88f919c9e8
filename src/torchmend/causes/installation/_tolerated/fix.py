"""Rewrites the statement at which a rehearsal failed."""

import ast
import re
from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.installation import dependency_too_new, project_module_not_found, removed_torch_api
from torchmend.causes.installation._tolerated import of_others, of_torch
from torchmend.causes.installation._tolerated.rewrite import Rewrite
from torchmend.causes.installation._tolerated.statement import Statement
from torchmend.model.edits import Change, Situation
from torchmend.model.findings import Location
from torchmend.model.text import Text

REWRITES = (*of_torch.REWRITES, *of_others.REWRITES)


def _guesses(rewrite: Rewrite, error: re.Match[str], place: Location, text: str) -> Iterator[Change]:
    for splice in rewrite.find(Statement(text, place.line or 0), error):
        yield Change(
            cause=(removed_torch_api if rewrite.package == "torch" else dependency_too_new).CAUSE.id,
            location=Location(place.path, text.count("\n", 0, splice.start) + 1),
            what=rewrite.what,
            splices=(splice,),
            needs=rewrite.needs,
            risk=rewrite.risk,
            is_from_a_run=True,
        )


@rule(turn=5)
def changes(situation: Situation) -> Iterator[Change]:
    failure = situation.failure
    for one in REWRITES:
        if failure and (error := re.search(one.error, failure.error)):
            places = failure.places if one.is_far else failure.places[:1]
            found = (list(_guesses(one, error, place, situation.text(place.path))) for place in places)
            yield from next(filter(None, found), ())


@rule(turn=6)
def forgotten_import(situation: Situation) -> Iterator[Change]:
    """A function that the project defines once, and that an `import *` used to bring along."""
    failure, source = situation.failure, situation.source
    found = re.match(r"NameError: name '(\w+)' is not defined", failure.error) if failure else None
    if not (failure and failure.places and found) or len(homes := source.definers(found[1])) != 1:
        return
    place, parts = failure.places[0], homes[0].removesuffix(".py").removesuffix("/__init__").split("/")
    code = Statement(situation.text(place.path), place.line or 0)
    first = next((at for at, part in enumerate(parts) if part in source.usage().own), None)
    use = next((one for one in code.all(ast.Name) if one.id == found[1]), None)
    if use and first is not None and homes[0] != place.path and all(map(str.isidentifier, parts[first:])):
        line = f"from {'.'.join(parts[first:])} import {found[1]}"
        yield Change(
            cause=project_module_not_found.CAUSE.id,
            location=place,
            what=Text("add `{line}`", line=line),
            splices=(code.replacing(use, use.id),),
            needs=(line,),
            is_from_a_run=True,
        )
