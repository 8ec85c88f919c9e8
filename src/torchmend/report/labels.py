"""The report of `labels`: the histogram, then the findings."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from torchmend.i18n.language import Say
from torchmend.model.labels import Bin, LabelsReport, Survey
from torchmend.model.text import Text
from torchmend.report import as_json, as_text, markup
from torchmend.report.terminal import Terminal, table

_ROWS = {"class": 40, "ignored": 1, "out-of-range": 8}  # further values of each kind share one row
_STANDING = {"class": "", "ignored": Text("ignored"), "out-of-range": Text("out of range")}
_KINDS = {"masks": Text("masks"), "yolo": Text("YOLO files"), "coco": Text("COCO files")}
_BAR = 20


def _standing(bin: Bin, survey: Survey) -> str:
    """A COCO id is valid if the file declares it, unless the id itself is used as the label."""
    if survey.source.kind == "coco" and not survey.source.scheme.raw_ids:
        return "class" if bin.value in survey.categories else "out-of-range"
    return bin.standing


def _rows(survey: Survey, say: Say) -> list[list[str]]:
    """A heading, and then value, count, share, files, bar and remark."""
    total = sum(bin.count for bin in survey.histogram) + survey.uncounted

    def row(value: str, count: int, files: str, remark: str) -> list[str]:
        share = f"{100 * count / total:.2f}%" if count * 10_000 >= total else "<0.01%"
        return [value, f"{count:,}", share, files, "#" * round(_BAR * count / total), say(remark)]

    unit = Text("pixels") if survey.source.kind == "masks" else Text("objects")
    rows = [[say(Text("value")), say(unit), say(Text("share")), say(Text("files")), "", ""]]
    for standing, most in _ROWS.items():
        bins = [bin for bin in survey.histogram if _standing(bin, survey) == standing]
        if len(bins) > most:
            bins.sort(key=lambda bin: -bin.count)
            bins, rest = sorted(bins[: most // 2], key=lambda bin: bin.value), bins[most // 2 :]
        else:
            rest = []
        rows += [row(str(bin.value), bin.count, f"{bin.files:,}", _STANDING[standing]) for bin in bins]
        if rest:
            name = say(Text("{count} more", count=len(rest)))
            rows.append(row(name, sum(bin.count for bin in rest), "", _STANDING[standing]))
    if survey.uncounted:
        rows.append(row(say(Text("other")), survey.uncounted, "", _STANDING["out-of-range"]))
    return rows if total else []


def _sentences(report: LabelsReport) -> Iterator[Text]:
    if preview := report.preview:
        yield Text(
            "drew `{path}`: red is out of range, yellow is an ignored foreground, blue is ignored; "
            "its tiles: {files}",
            path=preview.path,
            files=", ".join(f"{number} {path}" for number, path in enumerate(preview.files, 1)),
        )
    if repair := report.repair:
        yield Text(
            "copies written to `{folder}`: {count}; {change}",
            folder=repair.folder,
            count=f"{repair.written:,}",
            change=repair.recode.described(),
        )
        if repair.inferred and repair.recode:
            yield Text("that was chosen from the labels; `--map` or `--threshold` states another")
        if repair.kept:
            yield Text("masks that held 0 and 1 already, and kept them: {count}", count=repair.kept)
        if repair.resized:
            yield Text("masks resized to their image by nearest neighbour: {count}", count=repair.resized)
        if repair.renamed:
            yield Text("masks whose suffix is now `.png`: {count}", count=repair.renamed)
    survey = report.labels
    formats = ", ".join(f"{name}: {count:,}" for name, count in survey.formats.items())
    yield Text(
        "{kind} in `{path}`: {count}{formats}",
        kind=_KINDS[survey.source.kind],
        path=survey.source.path,
        count=f"{survey.files:,}",
        formats=f" ({formats})" if formats else "",
    )


def _summary(report: LabelsReport) -> Text:
    errors = [finding for finding in report.findings if finding.severity == "error"]
    if errors and report.repair:
        return Text("the copies still have errors; the originals are unchanged")
    if errors:
        return Text(
            "errors found: {count}, nothing changed; for background, run `torchmend causes {cause}`",
            count=len(errors),
            cause=errors[0].cause,
        )
    if report.repair:
        return Text("no error found in the copies; the originals are unchanged")
    return Text("no error found in the labels")


def _brief(report: LabelsReport) -> LabelsReport:
    """Drops the related places, since the evidence names the first files already."""
    return replace(report, findings=tuple(replace(finding, related=()) for finding in report.findings))


def text(report: LabelsReport, say: Say, terminal: Terminal) -> str:
    lead = [line for sentence in _sentences(report) for line in terminal.labelled("", say(sentence))] + [""]
    rows = _rows(report.labels, say)
    for line, row in zip(table((row[:-1] for row in rows), left=4), rows, strict=True):
        lead.append(f"  {line}  {terminal.paint(row[-1], 'yellow')}".rstrip())
    return as_text.render(_brief(report), say, terminal, lead + [""] * bool(rows), _summary(report))


def markdown(report: LabelsReport, language: str) -> str:
    from torchmend.report import as_markdown

    def lead(say: Say, _: Say) -> Iterator[str]:
        for sentence in _sentences(report):
            yield from (markup.prose(say(sentence)), "")
        yield from markup.table([[*row[:4], row[-1]] for row in _rows(report.labels, say)], right=4)
        yield ""

    return as_markdown.render(_brief(report), language, lead, _summary(report))


def data(report: LabelsReport, say: Say) -> dict[str, Any]:
    survey, repair = report.labels, report.repair
    return as_json.data(report, say) | {
        "labels": {
            "kind": survey.source.kind,
            "path": survey.source.path,
            "classes": survey.source.scheme.classes,
            "ignore_index": survey.source.scheme.ignore,
            "files": survey.files,
            "formats": dict(survey.formats),
            "histogram": [asdict(bin) | {"standing": _standing(bin, survey)} for bin in survey.histogram],
            "uncounted": survey.uncounted,
        },
        "preview": report.preview and {"path": report.preview.path, "files": list(report.preview.files)},
        "repair": repair
        and {
            "folder": repair.folder,
            "map": repair.recode.rules() or None,
            "threshold": repair.recode.threshold,
            "invert": repair.recode.invert,
            **{name: getattr(repair, name) for name in ("inferred", "written", "kept", "resized", "renamed")},
        },
    }
