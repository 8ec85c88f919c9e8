"""What each row of the table says about a repository's source."""

from torchmend.causes.installation._lacking_uses.faults import installed_of, package_in
from torchmend.causes.installation.package_missing.lacking import Finder
from torchmend.diagnosis.topics import Row, Seen
from torchmend.knowledge.cuda.targets import distinct
from torchmend.knowledge.history import library_of, tables_date
from torchmend.knowledge.import_names import is_standard, standard_range
from torchmend.model.facts import Facts
from torchmend.model.machine import Machine
from torchmend.model.source import Source
from torchmend.model.text import Text, joined, some


def _counted(text: Text, facts: Facts) -> Seen:
    """The row of a topic that needs the number of GPUs."""
    if facts.card_count:
        return Seen(text)
    return Seen(Text("{seen}; the number of GPUs is unknown, and `--gpu 2xV100` gives it", seen=text), False)


def _source_seen(source: Source, facts: Facts) -> Seen:
    return Seen(Text("files read: {count}", count=source.files_read), source.has_code)


def _demands_seen(source: Source, facts: Facts) -> Seen | None:
    named = [f"{one.package}{one.span}" for one in source.demands]
    named += ["flash-attn"] * bool(source.flash_attention)
    judged = all(facts.version_of(one.package)[0] for one in source.demands)
    if source.flash_attention and not facts.version_of("flash-attn")[0]:
        named[-1], judged = Text("flash-attn, whose release is not known"), False
    return Seen(joined(list(dict.fromkeys(named))), judged) if named else None


def _apis_seen(source: Source, facts: Facts) -> Seen:
    packages = sorted({one.package for one in source.mentions})
    unknown = [name for name in packages if not facts.version_of(name)[0]]
    if unknown:
        text = Text("not judged for {names}, whose release is unknown", names=", ".join(unknown))
        return Seen(text, judged=False)
    return Seen(Text("uses that depend on the release: {count}", count=len(source.mentions)))


def _history_seen(source: Source, facts: Facts) -> Seen | None:
    """Python's own library is always there to be judged, so it alone makes no row."""
    usage = source.usage()
    foreign = {name: uses[0] for name, uses in usage.imports.items() if not standard_range(name)}
    libraries = {name: library_of(use.name) for name, use in foreign.items() if not use.is_optional}
    versions = {one: facts.version_of(package_in(facts, one))[0] for one in filter(None, libraries.values())}
    judged = {one for one in versions if (found := installed_of(one, facts)) and not found.is_later}
    outside = [f"{one} {version}" for one, version in versions.items() if version and one not in judged]
    unknown = [*outside, *(name for name, library in libraries.items() if library is None)]
    seen = Text("libraries compared with their releases: {count}", count=len(judged))
    if unknown:
        seen = Text(
            "{seen}; unknown to the tables of {date}: {names}",
            seen=seen,
            date=tables_date(),
            names=some(unknown, 6),
        )
    return Seen(seen, bool(judged) and not outside) if libraries else None


def _imports_seen(source: Source, machine: Machine) -> Seen | None:
    usage = source.usage()
    if not (foreign := [name for name in usage.imports if not is_standard(name, machine.facts.python)]):
        return None
    if machine.modules is None:
        return Seen(Text("this snapshot does not say what is installed; make a new one"), judged=False)
    seen = Text("packages that the code imports: {count}", count=len(foreign))
    if unknown := Finder(machine.modules, machine.facts.python).unknown(usage):
        return Seen(
            Text("{seen}; the snapshot does not tell of {names}", seen=seen, names=some(unknown, 6)), False
        )
    return Seen(seen)


def _targets_seen(source: Source, facts: Facts) -> Seen | None:
    if not source.targets:
        return Seen(Text("no build fixes an architecture")) if any(b.entries for b in source.builds) else None
    seen = Text("builds that fix their architectures: {count}", count=len(distinct(source)))
    if any(gpu.arch for gpu in facts.gpus):
        return Seen(seen)
    return Seen(Text("{seen}; the GPUs are unknown, and `--gpu` names them", seen=seen), False)


def _launches_seen(source: Source, facts: Facts) -> Seen | None:
    names = [build.name for build in source.builds if build.entries or build.unchecked]
    return Seen(some(names)) if names else None


def _devices_seen(source: Source, facts: Facts) -> Seen:
    count = len(source.devices) + len(source.unplaced)
    seen = Text("places that need more than one GPU: {count}", count=count)
    return _counted(seen, facts) if count else Seen(seen)


def _batches_seen(source: Source, facts: Facts) -> Seen | None:
    count = len(source.chunks) + len(source.batches)
    return (
        _counted(Text("batches that are shared among the GPUs: {count}", count=count), facts)
        if count
        else None
    )


ENVIRONMENT_ROWS = (Row("imports", Text("imports"), _imports_seen),)
ROWS = (
    Row("source", Text("source"), _source_seen),
    Row("demands", Text("required versions"), _demands_seen),
    Row("apis", Text("removed APIs"), _apis_seen),
    Row("history", Text("other library uses"), _history_seen),
    Row("targets", Text("build targets"), _targets_seen),
    Row("launches", Text("kernel launches"), _launches_seen),
    Row("devices", Text("device numbers"), _devices_seen),
    Row("batches", Text("batch sizes"), _batches_seen),
)
