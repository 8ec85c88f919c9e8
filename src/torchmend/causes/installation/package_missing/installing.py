"""One install for the packages that an environment lacks, and the steps for those that none can bring."""

from collections.abc import Iterator, Sequence

from torchmend.causes.in_source import PLAN
from torchmend.causes.installation._ranges import installable_span, keeping_torch, newest_in, requirements_of
from torchmend.causes.installation.companion_version_mismatch.machine import companion_words
from torchmend.causes.installation.package_missing.lacking import Finder, Lack
from torchmend.knowledge import import_names
from torchmend.knowledge.cuda import builds
from torchmend.knowledge.history import History, Release, history
from torchmend.knowledge.import_names import Supplier, normalised
from torchmend.knowledge.needs import by_library, needed
from torchmend.model.findings import Help
from torchmend.model.machine import Machine
from torchmend.model.needs import Declared
from torchmend.model.remedies import Install, Torchmend, Words
from torchmend.model.source import Source
from torchmend.model.text import Text, some
from torchmend.model.usage import Reach

_CREATE = Help(
    Text("name the project's environment with `--python`, or have one made with torch and all the rest"),
    Torchmend("plan", "--create", ".venv"),
)
_SUBMODULES = Help(
    Text("fetch the project's Git submodules, which are empty and may hold some of this"),
    "git submodule update --init --recursive",
)


class Installing:
    def __init__(self, source: Source, machine: Machine, finder: Finder) -> None:
        self._source, self._machine, self._facts, self._finder = source, machine, machine.facts, finder
        self._plain: list[str] = []
        self._before: list[Words] = []
        self._after: list[Words] = []
        self._by_hand: list[Help] = []
        self.notes: list[str] = []

    def _declared(self, *names: str) -> Declared | None:
        asked = (one for one in self._source.declared() if one.firmness != "aside" and not one.folder)
        return next((one for one in asked if one.name in names and not one.may_be_private), None)

    def _ranged(self, lack: Lack, known: History, pin: str) -> tuple[str, Release | None]:
        """The project's own pin is kept if it suits the uses and installs here."""
        is_main = lack.uses[0].is_certain
        uses = [
            use
            for use in by_library(self._source.usage().uses).get(known, ())
            if use.is_certain or not (is_main or use.is_optional or use.reach is Reach.NONE)
        ]
        wanted = needed(known, uses)
        for one in reversed(wanted.life.ranges) if pin else ():
            if release := newest_in(known, one, self._facts, pin):
                return ",".join(filter(None, (pin, "" if pin.startswith("==") else one.requirement))), release
        if pin:
            text = Text(
                "the project asks for `{asked}`, which does not suit this Python, this torch or its own code",
                asked=lack.name + pin,
            )
            self.notes.append(text)
        span = installable_span(known, wanted.life, self._facts, pin.lstrip("=") if pin[:2] == "==" else None)
        if span is None and wanted.bounds:
            text = Text(
                "no release of {package} that suits the code installs with this Python and torch, without "
                "compiling",
                package=lack.name,
            )
            self.notes.append(text)
            self._by_hand.append(PLAN)
        if span is None:
            return "", None
        for need, use in wanted.bounds:
            if span.after and not need.life.has(span.after):
                text = Text(
                    "`{api}` ({place}) needs `{requirement}`",
                    api=need,
                    place=use.spot.location,
                    requirement=lack.name + span.upper,
                )
                self.notes.append(text)
                break
        return span.requirement, newest_in(known, span, self._facts)

    def _companion(self, name: str) -> None:
        if words := companion_words(self._machine, name):
            self._before += [("--no-deps", *words)]
            extras = {"numpy": "numpy", "PIL": "pillow"} if name == "torchvision" else {}
            self._plain += [
                package for module, package in extras.items() if self._finder.has(module) is False
            ]
        else:
            self._by_hand.append(
                Help(Text("install the build of {name} that was made for this torch and CUDA", name=name))
            )

    def _tied(self, supplier: Supplier, wanted: str) -> None:
        from torchmend.knowledge import tied  # Few projects need its tables.

        facts, name = self._facts, supplier.distribution
        build = next(iter(builds.matching(facts)), None)
        archs = [gpu.arch for gpu in facts.gpus if gpu.arch]
        choice = tied.choose(name, build, facts.python, archs, wanted) if build and facts.python else None
        if isinstance(choice, tied.Refusal):
            self.notes.append(choice.reason)
        if isinstance(choice, tied.Pick):
            self._after.append((*choice.words, *(() if choice.index_url else keeping_torch(facts))))
            self.notes += choice.notes
        else:
            text = Text("install the build of {name} that was made for this torch and CUDA", name=name)
            self._by_hand += [Help(text), PLAN]

    def _supplied(self, lack: Lack, supplier: Supplier) -> None:
        declared = self._declared(*supplier.distributions)
        pin = declared.specifier if declared and not declared.is_conda else ""
        asserted = (str(one.span) for one in self._source.demands if one.package == supplier.distribution)
        known = history(supplier.distribution)
        if supplier.distribution in builds.COMPANIONS:
            self._companion(supplier.distribution)
        elif supplier.is_tied:
            span = needed(known, lack.uses).life.nearest() if known else None
            self._tied(supplier, ",".join(filter(None, (*asserted, span.requirement if span else ""))))
        elif address := (declared and declared.address) or (supplier.origin and supplier.requirement):
            self._after.append((address, *keeping_torch(self._facts)))
        elif supplier.origin:
            text = Text(
                "{name} is not the package of that name on PyPI; see {page}",
                name=lack.name,
                page=supplier.origin,
            )
            self._by_hand.append(Help(text))
        else:
            specifier, release = self._ranged(lack, known, pin) if known else ("", None)
            self._plain.append((declared.name if declared else lack.name) + specifier)
            for one in requirements_of(release) if release else ():
                if one.name in builds.COMPANIONS and self._finder.has(one.name) is False:
                    self._companion(one.name)

    def help(self, lacks: Sequence[Lack]) -> Iterator[Help]:
        """A name outside the table is installed only if the project's own requirements name it."""
        if self._facts.torch is None and any(one.name == "torch" for one in lacks):
            yield _CREATE
            return
        strangers = []
        for lack in lacks:
            if lack.supplier:
                self._supplied(lack, lack.supplier)
            elif import_names.standard_range(lack.module):
                text = Text(
                    "`{name}` came with another Python; port the code that imports it", name=lack.module
                )
                self._by_hand.append(Help(text))
            elif (declared := self._declared(normalised(lack.module))) and not declared.is_conda:
                self._plain.append(declared.address or declared.name + declared.specifier)
            else:
                strangers.append(lack.module)
        if strangers and self._source.usage().empty_submodules:
            yield _SUBMODULES
        plain = (*dict.fromkeys(self._plain), *keeping_torch(self._facts)) if self._plain else ()
        if steps := tuple(dict.fromkeys(filter(None, (*self._before, plain, *self._after)))):
            yield Help(Text("install what is missing, and leave torch as it is"), Install(steps))
        yield from dict.fromkeys(self._by_hand)
        if strangers:
            yield Help(
                Text(
                    "see the project's README for `{names}`; no table or requirement names a source, and "
                    "a package of that name may be a stranger's",
                    names=some(strangers, 20),
                )
            )
