"""Puts their successors in the place of the APIs that the target's packages have removed."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.installation._removed_uses.source import cause_for
from torchmend.knowledge.libraries import missing
from torchmend.model.edits import Change, Situation
from torchmend.model.source import Mend, Mention
from torchmend.model.text import Text
from torchmend.model.versions import numbers


def _what(mention: Mention) -> Text:
    values = {"api": mention.name, "package": mention.package, "since": str(mention.span).removeprefix("<")}
    if mention.mend and not (mention.instead and any(splice.text for splice in mention.mend.splices)):
        return Text("take out `{api}`, for {package} {since} and later", **values)
    if mention.instead:
        return Text(
            "replace `{api}` with `{instead}`, for {package} {since} and later",
            **values,
            instead=mention.instead,
        )
    return Text("port the code that uses `{api}`, for {package} {since} and later", **values)


@rule(turn=3)
def changes(situation: Situation) -> Iterator[Change]:
    for mention in missing(situation.source.mentions, situation.facts):
        if mention.span.below:
            mend = mention.mend or Mend(())
            version, _ = situation.facts.version_of(mention.package)
            is_early = mend.before and version and numbers(version) < numbers(mend.before[0])
            yield Change(
                cause=cause_for(mention).id,
                location=mention.spot.location,
                what=_what(mention),
                splices=mend.before[1] if mend.before and is_early else mend.splices,
                needs=mend.needs,
                risk=mend.risk,
            )
