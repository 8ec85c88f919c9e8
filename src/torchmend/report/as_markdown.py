"""A report fit for a public bug tracker."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from torchmend._version import __version__
from torchmend.i18n.language import Say
from torchmend.model.facts import Facts
from torchmend.model.findings import Finding, Report
from torchmend.model.text import Text
from torchmend.report import checked, markup, words
from torchmend.report.redaction import redacting_speaker


def _facts(facts: Facts, say: Say, clean: Say) -> Iterator[str]:
    cards = [f"{count} x {gpu.name}" if count > 1 else gpu.name for gpu, count in Counter(facts.gpus).items()]
    rows: dict[str, str | None] = {
        "GPU": ", ".join(cards),
        Text("driver"): facts.driver,
        "Python": facts.python,
        "torch": facts.torch,
        Text("torch's CUDA"): facts.torch_cuda,
        "nvcc": facts.nvcc,
        "gcc": facts.gcc,
        Text("system"): facts.system,
        **facts.packages,
    }
    if known := {name: value for name, value in rows.items() if value}:
        yield from (f"### {say(Text('Environment'))}", "")
        yield from (
            f"- {markup.prose(say(name))}: {markup.code(clean(value))}" for name, value in known.items()
        )
        yield ""


def _finding(finding: Finding, say: Say, clean: Say) -> Iterator[str]:
    severity = say(words.SEVERITY[finding.severity])
    yield from (f"### {severity} `{finding.cause}`: {markup.prose(say(finding.message))}", "")
    if finding.rival:
        yield from (say(words.RIVAL), "")
    elif finding.location:
        ranks = f" ({say(words.ranks(finding))})" if finding.ranks else ""
        yield from (markup.code(clean(str(finding.location))) + ranks, "")
        if finding.excerpt:
            yield from (*markup.block([clean(finding.excerpt)]), "")
    yield f"- **{say(words.CONFIDENCE_LABEL)}**: {say(words.CONFIDENCE[finding.confidence])}"
    for label, items in ((words.EVIDENCE, finding.evidence), (words.RULED_OUT, finding.ruled_out)):
        for item in items:
            origin = f" ({markup.code(say(item.origin))})" if item.origin else ""
            yield f"- **{say(label)}**: {markup.prose(say(item.text))}{origin}"
    if finding.frame and not finding.rival:
        line = markup.code(clean(finding.frame.code))
        place = markup.prose(say(words.frame(finding.frame)))
        yield f"- **{say(words.YOUR_CODE)}**: {place}" + (f": {line}" if line else "")
    if finding.related and not finding.rival:
        yield f"- **{say(words.ALSO_AT)}**: " + ", ".join(
            markup.code(clean(str(place))) for place in finding.related
        )
    yield from (f"- **{say(words.NOTE)}**: {markup.prose(say(note))}" for note in finding.notes)
    if finding.help:
        yield from ("", f"**{say(words.HELP)}**", "", *markup.steps(finding.help, say, clean))
    yield ""


def render(
    report: Report, language: str, lead: Callable[[Say, Say], Iterable[str]] | None = None, summary: str = ""
) -> str:
    say, clean = redacting_speaker(language, report.private_names)
    lines = [f"## torchmend {__version__}", "", *(lead(say, clean) if lead else ())]
    lines += [line for finding in report.findings for line in _finding(finding, say, clean)]
    lines += list(checked.markdown_lines(report.checked, say, clean)) or _facts(report.facts, say, clean)
    for note in (*report.notes, summary or words.summary(report)):
        lines += [f"{say(words.NOTE)}: {markup.prose(say(note))}", ""]
    if report.next and not any(report.next in finding.help for finding in report.findings):
        lines += [f"**{say(words.NEXT)}**", "", *markup.steps([report.next], say, clean), ""]
    lines.append(
        say(
            Text(
                "Home folders, host names and tokens were removed where they could be told. Read it once "
                "before you post it."
            )
        )
    )
    return "\n".join(lines) + "\n"
