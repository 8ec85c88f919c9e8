"""A plan, or the lack of one, in the three formats."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from torchmend.i18n.language import Say
from torchmend.model.findings import Help
from torchmend.model.plan import Impasse, Plan, PlanReport, RequiredFix
from torchmend.model.text import Text, printable
from torchmend.report import as_json, as_markdown, as_text, markup, words
from torchmend.report.terminal import Terminal, column

_INSTALL = Text("To install")


def _headline(plan: Plan) -> str:
    return Text(
        "torch {torch}+{variant} on Python {python}",
        torch=plan.torch,
        variant=plan.variant,
        python=plan.python,
    )


def _placed(fix: RequiredFix) -> str:
    return words.placed(fix.text, fix.locations)


def _sections(plan: Plan) -> dict[str, list[Help]]:
    sections: dict[str, list[Help]] = {
        Text("Edits that the code needs"): [Help(_placed(fix)) for fix in plan.required_fixes],
        Text("Edits to make by hand"): [Help(_placed(fix)) for fix in plan.manual_fixes],
        Text("To build the extensions"): list(plan.rebuild),
    }
    return {heading: steps for heading, steps in sections.items() if steps}


def _summary(report: PlanReport) -> str:
    if report.created:
        if report.failed:
            return Text(
                "the environment was created, but it fails the check; its Python is `{python}`",
                python=report.created,
            )
        return Text(
            "the environment was created and passes the check; its Python is `{python}`",
            python=report.created,
        )
    if report.plan:
        return Text("nothing changed")
    return words.summary(report)


def _plan_data(plan: Plan, say: Say) -> dict[str, Any]:
    return {
        "python": plan.python,
        "torch": plan.torch,
        "variant": plan.variant,
        "torchvision": plan.torchvision,
        "torchaudio": plan.torchaudio,
        "mmcv": plan.mmcv,
        "caps": list(plan.caps),
        "toolkit": plan.toolkit,
        "arch_list": plan.arch_list,
        "commands": list(plan.commands),
        "required_fixes": [say(_placed(fix)) for fix in plan.required_fixes],
        "manual_fixes": [say(_placed(fix)) for fix in plan.manual_fixes],
        "fix_locations": [
            {"api": fix.api, "path": place.path, "line": place.line, "by_hand": fix.by_hand}
            for fix in (*plan.required_fixes, *plan.manual_fixes)
            for place in fix.locations
        ],
        "rebuild": as_json.help_data(plan.rebuild, say),
        "choices": [
            {"name": one.name, "value": one.value, "reason": say(one.reason)} for one in plan.choices
        ],
        "cautions": [say(caution) for caution in plan.cautions],
    }


def _impasse_data(impasse: Impasse, say: Say) -> dict[str, Any]:
    return {
        "collisions": [
            {"kind": one.kind, "label": say(one.label), "text": say(one.text), "origin": say(one.origin)}
            for one in impasse.collisions
        ],
        "ways_out": [
            {
                "kinds": list(way.kinds),
                "text": say(way.text),
                **{name: getattr(way, name) for name in ("torch", "variant", "python", "driver")},
            }
            for way in impasse.ways_out
        ],
    }


def data(report: PlanReport, say: Say) -> dict[str, Any]:
    return as_json.data(report, say) | {
        "plan": _plan_data(report.plan, say) if report.plan else None,
        "impasse": _impasse_data(report.impasse, say) if report.impasse else None,
        "created": report.created,
    }


def _text_lines(report: PlanReport, say: Say, terminal: Terminal) -> Iterator[str]:
    if (plan := report.plan) is None:
        return
    yield from terminal.labelled(f"{say(Text('plan'))}: ", say(_headline(plan)), "green")
    if not report.created:
        yield from ("", terminal.paint(say(_INSTALL), "bold"))
        yield from (f"  {printable(command)}" for command in plan.commands)  # never wrapped
    yield from ("", terminal.paint(say(Text("Why")), "bold"))
    labels = column([f"  {choice.name} {choice.value}" for choice in plan.choices])
    for label, choice in zip(labels, plan.choices, strict=True):
        yield from terminal.labelled(label, say(choice.reason), "blue")
    for heading, steps in _sections(plan).items():
        yield from terminal.section(heading, steps, say)
    yield ""
    for caution in plan.cautions:
        yield from terminal.labelled(f"{say(words.NOTE)}: ", say(caution), "yellow")


def _markdown_lines(report: PlanReport, say: Say, clean: Say) -> Iterator[str]:
    if (plan := report.plan) is None:
        return
    yield from (f"### {say(Text('plan'))}: {markup.prose(say(_headline(plan)))}", "")
    for choice in plan.choices:
        yield f"- {markup.code(f'{choice.name} {choice.value}')}: {markup.prose(say(choice.reason))}"
    yield from (f"- **{say(words.NOTE)}**: {markup.prose(say(caution))}" for caution in plan.cautions)
    if not report.created:
        yield from ("", f"**{say(_INSTALL)}**", "", *markup.block(map(clean, plan.commands), "sh"))
    for heading, steps in _sections(plan).items():
        yield from ("", f"**{say(heading)}**", "", *markup.steps(steps, say, clean))
    yield ""


def text(report: PlanReport, say: Say, terminal: Terminal) -> str:
    return as_text.render(report, say, terminal, _text_lines(report, say, terminal), _summary(report))


def markdown(report: PlanReport, language: str) -> str:
    return as_markdown.render(report, language, partial(_markdown_lines, report), _summary(report))
