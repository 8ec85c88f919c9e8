"""A plan, or the lack of one, in the three formats."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from torchmend.i18n.language import Say
from torchmend.model.findings import Help, Location
from torchmend.model.needs import Created, LeftOut, Package
from torchmend.model.plan import Choice, Impasse, Plan, PlanReport, RequiredFix
from torchmend.model.text import Text, printable
from torchmend.report import as_json, as_markdown, as_text, markup, words
from torchmend.report.terminal import Terminal, column

_INSTALL = Text("To install")
_GO_WITHOUT_SAYING = {"python", "torchvision", "torchaudio", "toolkit", "TORCH_CUDA_ARCH_LIST"}


def _headline(plan: Plan) -> str:
    return Text(
        "torch {torch}+{variant} on Python {python}",
        torch=plan.torch,
        variant=plan.variant,
        python=plan.python,
    )


def _placed(fix: RequiredFix) -> str:
    return words.placed(fix.text, fix.locations)


def _left_out(one: LeftOut) -> Help:
    text = Text("`{name}`: {reason}", name=one.name, reason=one.reason)
    return Help(words.placed(text, [one.location]) if one.location else text)


def _choices(report: PlanReport, plan: Plan) -> list[Choice]:
    """With a repository, the choices that go without saying are left to the JSON."""
    moved = report.environment.moved if report.environment else ()
    changed = [Choice(one.name, one.version or one.specifier, one.reason) for one in moved]
    plain = {one.name for one in changed} | (_GO_WITHOUT_SAYING if plan.packages else set())
    plain -= {"python"} if not report.facts.python else set()
    return [*(one for one in plan.choices if one.name not in plain), *changed]


def _sections(report: PlanReport, plan: Plan) -> dict[str, list[Help]]:
    left_out = (*plan.left_out, *(report.environment.left_out if report.environment else ()))
    if report.environment:  # An unknown import that loads came with another package.
        failed = {one.use.package for one in report.failed_imports}
        left_out = tuple(one for one in left_out if one.kind != "unknown" or one.name in failed)
    sections: dict[str, list[Help]] = {
        Text("Not installed"): [_left_out(one) for one in left_out],
        Text("Edits that the code needs"): [Help(_placed(fix)) for fix in plan.required_fixes],
        Text("Edits to make by hand"): [Help(_placed(fix)) for fix in plan.manual_fixes],
        Text("To build the extensions"): list(plan.rebuild),
        Text("To install the project itself"): list(plan.own_installs),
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


def _place(location: Location | None) -> dict[str, Any]:
    return as_json.location_data(location) if location else {"path": None, "line": None}


def _package_data(one: Package, say: Say) -> dict[str, Any]:
    named = {key: getattr(one, key) for key in ("name", "requirement", "version", "asked")}
    return named | _place(one.location) | {"reason": say(one.reason) or None}


def _left_out_data(one: LeftOut, say: Say) -> dict[str, Any]:
    return {"name": one.name, "kind": one.kind, **_place(one.location), "reason": say(one.reason)}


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
            {"api": fix.api, **_place(place), "by_hand": fix.by_hand}
            for fix in (*plan.required_fixes, *plan.manual_fixes)
            for place in fix.locations
        ],
        "rebuild": as_json.help_data(plan.rebuild, say),
        "choices": [
            {"name": one.name, "value": one.value, "reason": say(one.reason)} for one in plan.choices
        ],
        "cautions": [say(caution) for caution in plan.cautions],
        "packages": [_package_data(one, say) for one in plan.packages],
        "left_out": [_left_out_data(one, say) for one in plan.left_out],
        "date": {"day": str(plan.date.day), "basis": plan.date.basis} if plan.date else None,
        "own_installs": as_json.help_data(plan.own_installs, say),
    }


def _environment_data(report: PlanReport, made: Created, say: Say) -> dict[str, Any]:
    return {
        "lock": made.lock,
        "versions": made.versions,
        "moved": [_package_data(one, say) for one in made.moved],
        "left_out": [_left_out_data(one, say) for one in made.left_out],
        "failed_imports": [
            {
                "name": one.use.name,
                **_place(one.use.spot.location),
                "error": say(one.error),
                "required": one.use.is_certain,
            }
            for one in report.failed_imports
        ],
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
        "environment": _environment_data(report, report.environment, say) if report.environment else None,
    }


def _text_lines(report: PlanReport, say: Say, terminal: Terminal) -> Iterator[str]:
    if (plan := report.plan) is None:
        return
    yield from terminal.labelled(f"{say(Text('plan'))}: ", say(_headline(plan)), "green")
    if not report.created:
        yield from ("", terminal.paint(say(_INSTALL), "bold"))
        yield from (f"  {printable(command)}" for command in plan.commands)  # never wrapped
    yield from ("", terminal.paint(say(Text("Why")), "bold"))
    choices = _choices(report, plan)
    labels = column([f"  {choice.name} {choice.value}" for choice in choices])
    for label, choice in zip(labels, choices, strict=True):
        yield from terminal.labelled(label, say(choice.reason), "blue")
    for heading, steps in _sections(report, plan).items():
        yield from terminal.section(heading, steps, say)
    yield ""
    for caution in plan.cautions:
        yield from terminal.labelled(f"{say(words.NOTE)}: ", say(caution), "yellow")
    if report.environment:
        locked = Text("the exact versions are in `{path}`", path=report.environment.lock)
        yield from terminal.labelled(f"{say(words.NOTE)}: ", say(locked), "yellow")


def _markdown_lines(report: PlanReport, say: Say, clean: Say) -> Iterator[str]:
    if (plan := report.plan) is None:
        return
    yield from (f"### {say(Text('plan'))}: {markup.prose(say(_headline(plan)))}", "")
    for choice in _choices(report, plan):
        yield f"- {markup.code(f'{choice.name} {choice.value}'.strip())}: {markup.prose(say(choice.reason))}"
    yield from (f"- **{say(words.NOTE)}**: {markup.prose(say(caution))}" for caution in plan.cautions)
    if not report.created:
        yield from ("", f"**{say(_INSTALL)}**", "", *markup.block(map(clean, plan.commands), "sh"))
    for heading, steps in _sections(report, plan).items():
        yield from ("", f"**{say(heading)}**", "", *markup.steps(steps, say, clean))
    yield ""


def text(report: PlanReport, say: Say, terminal: Terminal) -> str:
    return as_text.render(report, say, terminal, _text_lines(report, say, terminal), _summary(report))


def markdown(report: PlanReport, language: str) -> str:
    return as_markdown.render(report, language, partial(_markdown_lines, report), _summary(report))
