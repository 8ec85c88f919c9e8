"""Tells advice to rebuild which `setup.py` it means, and whether to build in place."""

from collections.abc import Callable
from dataclasses import replace

from torchmend.causes.install import rebuild_step
from torchmend.model.findings import Finding, Help, Report
from torchmend.model.remedies import Rebuild
from torchmend.model.source import Source
from torchmend.planning.rebuilds import Recipe, recipe_at, recipe_for, recipes


def _is_open(step: Help) -> bool:
    return isinstance(step.action, Rebuild) and not step.action.folder


def _recipe_of(finding: Finding, source: Source) -> Recipe | None:
    """A finding that names neither a module nor a source is about the only build that the program uses."""
    module, path = finding.details.get("extension"), finding.location.path if finding.location else ""
    if module and (named := recipe_for(source, module.partition(",")[0])):
        return named
    for build in source.builds:
        if path in (*build.files, build.script):
            return (
                recipe_at(source, build.script)
                if build.script and build.script.endswith("setup.py")
                else None
            )
    if module or "package" in finding.details:
        return None
    used = [one for one in recipes(source) if one.need != "unused"]
    return used[0] if len(used) == 1 else None


def _placed(finding: Finding, source: Source) -> Finding:
    if not any(map(_is_open, finding.help)) or not (recipe := _recipe_of(finding, source)):
        return finding
    steps = (rebuild_step(recipe) if _is_open(step) else step for step in finding.help)
    return replace(finding, help=tuple(dict.fromkeys(steps)))


def with_folders(report: Report, source: Callable[[], Source]) -> Report:
    if not any(_is_open(step) for finding in report.findings for step in finding.help):
        return report
    read = source()
    return replace(report, findings=tuple(_placed(one, read) for one in report.findings))
