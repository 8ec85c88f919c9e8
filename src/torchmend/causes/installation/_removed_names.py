"""The messages in the libraries' files as signs, shared by the causes for torch and for other packages."""

from collections.abc import Iterator

from torchmend.causes.case import Case
from torchmend.causes.cause import Lead
from torchmend.knowledge import libraries
from torchmend.knowledge.libraries.schema import Change
from torchmend.model.facts import Certainty, Trust
from torchmend.model.findings import Help
from torchmend.model.log import Hit
from torchmend.model.remedies import pip_install
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

REMOVED: dict[Sign, Change] = {
    Sign(Role.FAULT, *row.messages): row for row in libraries.all_changes() if row.messages
}


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if row := REMOVED.get(hit.sign):
        lead.message = Text(
            "the code relies on `{api}`, which {package} {since} removed or changed",
            api=row.api,
            package=row.package,
            since=row.removed,
        )
        facts = case.facts
        installed, fact = facts.version_of(row.package)
        lead.details = {"package": row.package, "name": row.api, "requirement": row.requirement}
        if installed and row.is_missing_from(installed):
            lead.details["version"] = installed
            lead.cite(
                Text("{package} is {version}", package=row.package, version=installed), facts.where(fact)
            )
            if row.certainty > Certainty.RECALLED and facts.firm(fact, Trust.INSTALLED):
                lead.prove()


def advise(case: Case, lead: Lead) -> Iterator[Help]:
    if not (lead.hit and (row := REMOVED.get(lead.hit.sign))):
        return
    if instead := row.by_hand or row.instead:
        yield Help(Text("in the code, use `{instead}` in its place", instead=instead))
    if "weights_only" in row.instead:
        yield Help(
            Text(
                "`weights_only=False` also works, but lets the file run code, so use it only for files that "
                "you trust"
            )
        )
    elif not libraries.all_libraries()[row.package].can_be_pinned:
        yield Help(
            Text(
                "to leave the code as it is, use {package} before {since}, if your GPU and other packages "
                "allow it",
                package=row.package,
                since=row.removed,
            )
        )
    else:
        yield Help(
            Text("to leave the code as it is, go back to a release that still has it"),
            pip_install(row.requirement),
        )
