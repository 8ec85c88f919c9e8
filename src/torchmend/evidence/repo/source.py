"""Reads a repository's source into one `Source`. Nothing in it is imported or run."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import PurePosixPath

from torchmend.evidence.repo import batches, demands, devices, launchers
from torchmend.evidence.repo.builds import Builds, script_targets
from torchmend.evidence.repo.call_sites import call_sites
from torchmend.evidence.repo.compiled import compiled_modules, with_optional
from torchmend.evidence.repo.dead_folders import DeadFolders
from torchmend.evidence.repo.imports import Imports
from torchmend.evidence.repo.mentions import read_mentions
from torchmend.evidence.repo.mentions.reach import Surroundings
from torchmend.evidence.repo.own_modules import definers, defines, home_of
from torchmend.evidence.repo.placement import Placement
from torchmend.evidence.repo.portable_modules import with_portable
from torchmend.evidence.repo.silences import in_comments
from torchmend.evidence.repo.texts import Texts
from torchmend.evidence.repo.usage import read_usage
from torchmend.evidence.repo.usage.editing import editor
from torchmend.evidence.repo.usage.entries import started_by
from torchmend.model.needs import Declared
from torchmend.model.source import Source


def _declared(texts: Texts) -> tuple[Declared, ...]:
    from torchmend.evidence.repo.requirements import read_requirements  # Only a missing package needs them.

    return read_requirements(texts.tree).declared


def source_of(texts: Texts, command: Sequence[str] = ()) -> Source:
    """Each reader takes the files that it needs from `texts`, and fills one field."""
    python, started = texts.of_kind("python"), started_by(command, texts)
    texts.tree.started = started
    imports = Imports(python)
    usage = cache(partial(read_usage, texts, imports, started))
    dead = DeadFolders(texts, imports)
    builds = with_portable(Builds(texts, imports, dead).all(), texts)
    compiled = cache(partial(compiled_modules, texts, builds, usage))
    builds = with_optional(builds, compiled)
    scripted = [one for file in texts.of_kind("script").values() for one in script_targets(file, builds)]
    around = Surroundings(texts, imports, builds)
    feeds_selection = any(map(devices.computes_selection, python.values()))
    uses = [use for file in python.values() for use in devices.in_python(file, imports, around)]
    for file in (*texts.of_kind("script").values(), *texts.shell_cells()):
        uses += launchers.in_script(file)
    for file in texts.of_kind("config").values():
        uses += devices.in_config(file, feeds_selection)
    uses = [
        one._replace(doubt="aside")
        if texts.tree.is_side_notebook(PurePosixPath(one.spot.location.path))
        else one
        for one in uses
    ]
    placement = Placement(texts, imports)
    unplaced = placement.unplaced()
    return Source(
        ignored=tuple(map(str, texts.tree.ignored)),
        builds=builds,
        targets=(*(one for build in builds for one in build.targets), *scripted),
        mentions=read_mentions(texts, imports, builds),
        demands=(*demands.asserted(texts), *demands.listed(texts), *demands.floors(texts)),
        flash_attention=demands.flash_attention(texts),
        devices=tuple(uses),
        chunks=tuple(batches.chunks(texts)),
        batches=tuple(batches.total_batches(texts)),
        unplaced=tuple(unplaced),
        strays=tuple(placement.strays(builds, unplaced, uses)),
        home_of=cache(partial(home_of, texts)),
        defines=cache(partial(defines, texts)),
        definers=partial(definers, texts),
        calls=partial(call_sites, texts, around),
        usage=usage,
        compiled=compiled,
        is_dead=lambda path: dead.holding(PurePosixPath(path)) is not None,
        edit=editor(texts),
        declared=cache(partial(_declared, texts)),
        # These three come last: they cover whatever the readers above have loaded.
        has_code=any(
            file.text
            for kind in ("python", "native", "script", "config")
            for file in texts.of_kind(kind).values()
        ),
        files_read=len(texts.loaded()),
        silences=in_comments(texts.loaded()),
        notes=texts.tree.left_out(),
    )
