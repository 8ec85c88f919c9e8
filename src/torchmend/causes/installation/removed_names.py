"""The table of removed APIs as signs, shared by the causes for torch and for other packages."""

from __future__ import annotations

from collections.abc import Iterator

from torchmend.causes import install
from torchmend.causes.case import Case
from torchmend.causes.cause import Lead
from torchmend.knowledge.cuda.builds import FAMILY
from torchmend.knowledge.removed_apis import RemovedApi, all_removed
from torchmend.model.facts import Certainty, Trust
from torchmend.model.findings import Help
from torchmend.model.log import Hit
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text
from torchmend.model.versions import numbers

REMOVED: dict[Sign, RemovedApi] = {Sign(Role.FAULT, *row.wordings): row for row in all_removed()}


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if row := REMOVED.get(hit.sign):
        lead.message = Text(
            "the code relies on `{api}`, which {package} {since} removed or changed",
            api=row.api,
            package=row.package,
            since=row.since,
        )
        facts = case.facts
        installed, fact = facts.version_of(row.package)
        if installed and numbers(installed) >= numbers(row.since):
            lead.cite(
                Text("{package} is {version}", package=row.package, version=installed), facts.where(fact)
            )
            if row.certainty > Certainty.RECALLED and facts.firm(fact, Trust.INSTALLED):
                lead.prove()


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    if not (lead.hit and (row := REMOVED.get(lead.hit.sign))):
        return
    if row.instead:
        yield Help(Text("in the code, use `{instead}` in its place", instead=row.instead))
    if "weights_only" in row.api:
        yield Help(
            Text(
                "`weights_only=False` also works, but lets the file run code, so use it only for files that "
                "you trust"
            )
        )
    elif row.package in (*FAMILY, "python"):
        yield Help(
            Text(
                "to leave the code as it is, use {package} before {since}, if your card and other packages "
                "allow it",
                package=row.package,
                since=row.since,
            )
        )
    else:
        name = "mmcv-full" if row.package == "mmcv" else row.package
        yield Help(
            Text("to leave the code as it is, go back to a release that still has it"),
            install.pip(f"{name}<{row.since}"),
        )
