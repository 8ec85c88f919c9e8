"""Reads one run's logs into a `Log`."""

import re
from collections.abc import Callable, Iterator, Sequence

from torchmend.evidence.logs import hardware, lines, software, trouble
from torchmend.evidence.logs.claims import Claim, find, settle
from torchmend.evidence.logs.excerpt import Keys, excerpt
from torchmend.evidence.logs.matching import matcher_for
from torchmend.evidence.logs.mentions import Mentions
from torchmend.evidence.logs.page import Page
from torchmend.evidence.logs.sources import EmptyInputError, Source
from torchmend.evidence.logs.terminal import shell_of, terminal_of
from torchmend.evidence.logs.tracebacks import Tracebacks
from torchmend.model.charset import decode
from torchmend.model.errors import InputError
from torchmend.model.facts import Facts, Trust
from torchmend.model.log import Hit, Log, Traceback, Trouble
from torchmend.model.shell import Shell
from torchmend.model.signs import Role, Sign, digitless_keys_of
from torchmend.model.text import Text

_TRACEBACK_KEYS = ("traceback(mostrecent", "error:", "exception:", "rootcause(first")
_HITS_PER_HINT = 50  # over all the logs of a run

_FIRST_FAILED = (
    r"first observed failure\):[\s\S]{0,300}?\brank\s*:\s*(\d{1,6})|-- process (\d{1,6}) terminated with"
)
_PRIVATE = (
    (
        "host|master",
        r"\b(?:host(?:name)?|master_addr|master-addr|rdzv[-_]endpoint)\s*(?:[:=]"
        r"|(?<=addr) )\s*['\"]?([\w.-]{2,80})",
    ),
    ("@", r"\b([\w.-]{1,40})@([\w.-]{2,80})(?::[~/]| [~\w/.-]+\]| ?[$#%])"),
    ("srun|slurm", r"srun: error: ([\w.-]{2,80}): task|\*\*\* (?:job|step) [\d.]+ on ([\w.-]{2,80})"),
    (
        "addresses of|connect to|listen on|node '",
        r"(?:addresses of \(|connect to [\[(]?|listen on \[?|the node ')([a-z][\w.-]{1,80})(?=[\]:,']|_\d)",
    ),
    ("from peer", r"from peer ([a-z][\w.-]{1,80})<\d"),
    ("/home/|users", r"(?:/home|[/\\]users)[/\\]+([\w.-]{1,40})"),
)


def _keys(signs: Sequence[Sign]) -> dict[str, bool]:
    """Maps each word that keeps a line of a long log to whether it marks a failure."""
    keys = dict.fromkeys((*software.KEYS, *hardware.KEYS, *trouble.KEYS), False)
    for sign in signs:
        for wording in sign.wordings if sign.role is not Role.COMPLAINT else ():
            for key in digitless_keys_of(wording):
                keys[key] = keys.get(key, False) or sign.role is not Role.HINT
    return keys | dict.fromkeys(_TRACEBACK_KEYS, True)


def _page(source: Source, keys: Keys, on_read: Callable[[int], None]) -> Page:
    kept = [(number, decode(line)) for number, line in excerpt(source.chunks(on_read), keys)]
    if not any(line.strip() for _, line in kept):
        raise EmptyInputError(Text("{path} is empty", path=source.name))
    if places := source.line_numbers:
        kept = [(places[min(number, len(places)) - 1], line) for number, line in kept]
    return Page(source.name, lines.clean(kept))


def _private_names(page: Page) -> Iterator[str]:
    yield from (line.host for line in page.lines if line.host)
    for needs, pattern in _PRIVATE:
        for match in find(page, needs, pattern):
            yield from (re.sub(r"_\d+_\d+$", "", name) for name in match.groups() if name)


def _ends_the_run(traceback: Traceback) -> bool:
    """Tells whether it is a failure in itself, so that vaguer signs of one need not be sought."""
    is_passed_on = re.search("Signal|Interrupt|ChildFailed|CalledProcess", traceback.kind)
    return bool(traceback.kind) and not (traceback.handled or traceback.finished or is_passed_on)


def _pages(
    sources: Sequence[Source], keys: Keys, on_read: Callable[[int], None], notes: list[str]
) -> Iterator[Page]:
    """Returns the pages of the usable sources. One bad file in a folder must not hide the others."""
    skipped: list[InputError] = []
    for source in sources:
        try:
            yield _page(source, keys, on_read)
            notes += source.notes
        except InputError as error:
            if not (source.in_folder or isinstance(error, EmptyInputError)):
                raise
            skipped.append(error)
    if len(skipped) == len(sources):
        if len(skipped) == 1:
            raise skipped[0]
        raise InputError(
            Text("none of the {count} files is a log: {first}", count=len(skipped), first=skipped[0].message)
        )
    if len(skipped) > 3:
        notes.append(
            Text("skipped {count} files; the first: {first}", count=len(skipped), first=skipped[0].message)
        )
    else:
        notes += [Text("skipped: {reason}", reason=error.message) for error in skipped]


def read(sources: Sequence[Source], signs: Sequence[Sign], on_read: Callable[[int], None]) -> Log:
    """Reads the sources as one run. `on_read` is told the size of each piece of input."""
    matcher = matcher_for(tuple(signs))
    keys = Keys(lambda: _keys(signs))
    hits: list[Hit] = []
    hints: dict[Sign, list[Hit]] = {}
    tracebacks: list[Traceback] = []
    troubles: list[Trouble] = []
    claims: dict[tuple[object, ...], Claim] = {}
    node_facts: dict[str, Facts] = {}
    names: set[str] = set()
    notes: list[str] = []
    first_failed = None
    shell: Shell = ""
    for page in _pages(sources, keys, on_read, notes):
        if not page.lines:
            continue
        mentions = Mentions(page)
        parsed = Tracebacks(page, mentions)
        tracebacks += sorted(parsed.all(), key=lambda traceback: traceback.location.line or 0)
        matched = matcher.hits(page, parsed, mentions)
        if any(hit.sign.role is Role.STOP for hit in matched) or not any(map(_ends_the_run, parsed.all())):
            troubles += trouble.troubles(page, parsed, mentions)
        for hit in matched:
            if hit.sign.role is not Role.HINT:
                hits.append(hit)
            elif len(hints.setdefault(hit.sign, [])) < _HITS_PER_HINT:
                hints[hit.sign].append(hit)
        own = [*software.software_claims(page), *hardware.hardware_claims(page)]
        # A manual names GPUs that are not those of any run.
        own = [c for c in own if not (c.fact == "gpus" and c.trust is Trust.MENTIONED and mentions.is_manual)]
        node_facts[page.name] = settle(own)
        for claim in own:
            claims.setdefault(claim[:3], claim)
        names.update(_private_names(page))
        shell = shell or shell_of(page)
        for match in find(page, "first observed|-- process", _FIRST_FAILED):
            first_failed = int(match[1] or match[2]) if first_failed is None else first_failed
    return Log(
        hits=(*hits, *(hit for found in hints.values() for hit in found)),
        tracebacks=tuple(tracebacks),
        facts=settle(claims.values()),
        node_facts=node_facts,
        first_failed_rank=first_failed,
        private_names=tuple(sorted(names)),
        notes=tuple(notes),
        troubles=tuple(troubles),
        terminal=terminal_of(tracebacks, shell),
    )
