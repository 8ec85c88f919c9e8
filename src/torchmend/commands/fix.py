"""Change the code for me."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from torchmend.commands.arguments import PathLike, listed
from torchmend.commands.cells import in_cells, saved_in
from torchmend.commands.drafting import Drafting, judged
from torchmend.commands.repository import open_repository
from torchmend.commands.target import target_facts
from torchmend.evidence.machine.privacy import private_names
from torchmend.evidence.repo.portable_modules import extensions_in
from torchmend.evidence.repo.walk import walk
from torchmend.model.edits import FixReport, Situation
from torchmend.model.facts import Facts
from torchmend.model.findings import Finding
from torchmend.model.remedies import Terminal
from torchmend.model.text import Text, some
from torchmend.model.undo import Undone, UndoReport
from torchmend.planning.rebuilds import recipe_at
from torchmend.remedies.draft import Draft
from torchmend.remedies.edits import pending, unified_diff
from torchmend.remedies.portable import portable_fix
from torchmend.remedies.settling import settle
from torchmend.remedies.undo import apply_with_undo, undo_command, undo_latest, was_interrupted


def fix(
    repo: PathLike = ".",
    *,
    apply: bool = False,
    unsafe: bool = False,
    python: PathLike | None = None,
    machine: PathLike | None = None,
    gpus: str | Iterable[str] = (),
    driver: str | None = None,
    python_version: str | None = None,
    torch: str | None = None,
    packages: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    silence: str | Iterable[str] = (),
) -> FixReport:
    """Work out the edits that cure what `check` finds in a repository's source. Writes only with `apply`.

    The arguments mean what the options of `torchmend fix` do. Raises InputError for a bad one, or when
    the files cannot be written; none has changed then.
    """
    ignore, silence = listed(ignore), listed(silence)
    tree = open_repository(repo, ignore).tree
    facts = target_facts(
        python=python,
        machine=machine,
        gpus=gpus,
        driver=driver,
        python_version=python_version,
        torch=torch,
        packages=packages,
    )
    if (interruption := after_interruption(repo, apply)) and apply:
        tree = open_repository(repo, ignore).tree
    drafting = Drafting(tree, facts, silence)
    draft = drafting.draft
    mended = settle(draft, drafting.look, drafting.offer, unsafe=unsafe)
    edits = pending(tree.root, draft.edits())
    left = judged(mended.left.source, facts)
    findings = left.findings if apply else tuple(_on_disk(one, draft) for one in left.findings)
    withheld, by_hand = (
        tuple(one if apply else replace(one, location=draft.on_disk(one.location)) for one in changes)
        for changes in (mended.withheld, mended.by_hand)
    )
    made = in_cells(tuple(mended.made), saved_in(repo))  # before the files change
    report = FixReport(
        paths=tuple(edit.path for edit in edits),
        diff=unified_diff(edits),
        notes=(
            *interruption,
            *left.notes,
            *drafting.guard.notes.values(),
            *_unjudged(mended.left),
            *_builds(mended.left, [edit.path for edit in edits], apply),
        ),
        undo=apply_with_undo(tree.root, edits) if apply else None,
        made=made,
        withheld=withheld,
        by_hand=by_hand,
        findings=findings,
        facts=facts,
        private_names=private_names(),
    )
    return in_cells(report, saved_in(repo))


def after_interruption(repo: PathLike, apply: bool) -> list[Text]:
    """New edits must not build on half of the last ones, so an apply takes those back first."""
    if not was_interrupted(Path(repo)):
        return []
    if apply:
        undo_latest(Path(repo))
        return [Text("an interrupted apply was taken back first")]
    return [
        Text("an apply was interrupted; to take it back, run `{command}`", command=undo_command(Path(repo)))
    ]


def _unjudged(situation: Situation) -> Iterator[Text]:
    for package in sorted({one.package for one in situation.source.mentions if one.span.below}):
        if not situation.facts.version_of(package)[0]:
            option = {"torch": "--torch", "python": "--python-version"}.get(package, "--package")
            yield Text(
                "the release of {package} is unknown, so its old APIs were left; name it with `{option}`, or "
                "the environment with `--python`",
                package=package,
                option=option,
            )


def _builds(situation: Situation, changed: Sequence[str], written: bool) -> Iterator[Text]:
    """What to build again, and what need not be built at all."""
    builds = [build for build in situation.source.builds if build.needed]
    touched = [build for build in builds if not set(changed).isdisjoint((*build.files, build.script))]
    scripts = [one.script for one in touched if one.script and one.script.endswith("setup.py") and written]
    for recipe in dict.fromkeys(filter(None, (recipe_at(situation.source, one) for one in scripts))):
        command = replace(recipe.rebuild, folder="").command(Terminal(situation.facts.system))
        yield Text("to rebuild, run `{command}` in `{folder}`", command=command, folder=recipe.rebuild.folder)
    if names := [build.name for build in builds if build.portable == "offered"]:
        yield Text(
            "`--portable` puts plain PyTorch in place of {names}, which is slower but needs no compiler",
            names=", ".join(names),
        )


def _on_disk(finding: Finding, draft: Draft) -> Finding:
    return replace(
        finding,
        location=finding.location and draft.on_disk(finding.location),
        related=tuple(map(draft.on_disk, finding.related)),
    )


def fix_portable(repo: PathLike = ".", *, apply: bool = False, ignore: str | Iterable[str] = ()) -> FixReport:
    """Put portable files in place of the repository's extensions. Writes only with `apply`."""
    root = Path(repo)
    interruption = after_interruption(root, apply)
    extensions = extensions_in(open_repository(root, ignore))
    portable = portable_fix(extensions)
    edits = pending(root, portable.edits)
    notes = portable.notes or (Text("found no extension that has a portable stand-in"),)
    return FixReport(
        facts=Facts(),
        findings=(),
        paths=tuple(edit.path for edit in edits),
        diff=unified_diff(edits),
        notes=(*interruption, *notes, *extensions.unread),
        undo=apply_with_undo(root, edits) if apply else None,
        private_names=private_names(),
    )


def _in_words(undone: Undone | None) -> Iterator[Text]:
    if undone is None:
        yield Text("nothing to undo")
        return
    if undone.interrupted:
        yield Text("the last apply or undo had been interrupted")
    if undone.paths:
        yield Text("undone: {files}", files=some(undone.paths, 10))
    if undone.packages:
        yield Text("put back as they were: {packages}", packages=some(undone.packages, 10))
    if not (undone.paths or undone.packages):
        yield Text("the files were as before that apply already, so only its record was removed")
    if undone.earlier:
        yield Text("earlier applies that `--undo` can take back: {count}", count=undone.earlier)


def undo(repo: PathLike = ".") -> UndoReport:
    """Take back the latest apply of `fix` or `mend` in a repository, also one that was interrupted.

    Raises InputError if a later change to one of its files would be lost; none has changed then.
    """
    undone = undo_latest(walk(repo).root)
    return UndoReport(
        facts=Facts(),
        findings=(),
        notes=tuple(_in_words(undone)),
        undone=undone,
        private_names=private_names(),
    )
