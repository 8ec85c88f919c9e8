"""The catalogue and a cause's page, in the three formats."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from torchmend.i18n.language import Say
from torchmend.model.findings import Help
from torchmend.model.page import CausePage
from torchmend.model.text import Text
from torchmend.report import markup
from torchmend.report.as_json import help_data
from torchmend.report.terminal import Terminal

_SEEN = Text("What you see")
_NO_MESSAGE = Text("no message of its own")


def _sections(page: CausePage) -> dict[str, list[Help]]:
    return {
        Text("Why it happens"): [Help(page.why)],
        Text("How to confirm it"): [page.check],
        Text("How to fix it"): [*page.fix, *([Help(page.wrong_fix)] if page.wrong_fix else [])],
        Text("Fix safety"): [Help(page.safety)],
        Text("Look-alikes"): [Help(", ".join(f"`{name}`" for name in page.look_alikes) or Text("none"))],
        Text("Sources"): [Help(", ".join(f"`{name}`" for name in page.sources))],
    }


def _examples(page: CausePage) -> list[str]:
    return "\n\n".join(page.seen).expandtabs(4).split("\n")


def list_text(pages: Sequence[CausePage], say: Say, terminal: Terminal) -> Iterator[str]:
    width = max(len(page.id) for page in pages)
    for family, members in groupby(pages, lambda page: page.family):
        yield terminal.paint(say(family), "bold")
        for page in members:
            yield from terminal.labelled(f"  {page.id:{width}}  ", say(page.title), "blue")
        yield ""
    yield say(Text("for one cause's page, run `torchmend causes ID`"))


def page_text(page: CausePage, say: Say, terminal: Terminal) -> Iterator[str]:
    yield from terminal.labelled(f"{page.id}: ", say(page.title), hang=2)
    yield from ("", terminal.paint(say(_SEEN), "bold"))
    yield from (f"  {line}".rstrip() for line in (_examples(page) if page.seen else [say(_NO_MESSAGE)]))
    for heading, steps in _sections(page).items():
        yield from terminal.section(heading, steps, say, "  - " if len(steps) > 1 else "  ")


def page_markdown(page: CausePage, say: Say) -> Iterator[str]:
    yield from (f"### {page.id}", "", markup.prose(say(page.title)), "", f"**{say(_SEEN)}**", "")
    yield from markup.block(_examples(page)) if page.seen else [f"- {say(_NO_MESSAGE)}"]
    for heading, steps in _sections(page).items():
        yield from ("", f"**{say(heading)}**", "", *markup.steps(steps, say))


def list_markdown(pages: Sequence[CausePage], say: Say) -> Iterator[str]:
    yield f"# {say(Text('Causes'))}"
    for family, members in groupby(pages, lambda page: page.family):
        yield from ("", f"## {say(family)}")
        for page in members:
            yield from ("", *page_markdown(page, say))


def page_data(page: CausePage, say: Say) -> dict[str, Any]:
    return {
        "id": page.id,
        "family": say(page.family),
        "title": say(page.title),
        "seen": list(page.seen),
        "why": say(page.why),
        "check": help_data([page.check], say)[0],
        "fix": help_data(page.fix, say),
        "wrong_fix": say(page.wrong_fix) if page.wrong_fix else None,
        "safety": say(page.safety),
        "look_alikes": list(page.look_alikes),
        "sources": list(page.sources),
    }
