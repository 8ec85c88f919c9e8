"""Lets a repository's facts move the weight of a cause, and say where in the source it lies."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from torchmend.causes import hints, symptoms
from torchmend.causes.case import Case, Repository
from torchmend.causes.cause import Lead
from torchmend.causes.devices.batch_split_mismatch import CHUNKS, UNEVEN
from torchmend.causes.devices.device_index_out_of_range import NO_SUCH_DEVICE
from torchmend.causes.installation.rejected_arch import rejected_arch
from torchmend.causes.source import devices, launches, targets
from torchmend.causes.source.common import FIX
from torchmend.knowledge.cuda.compatibility import Fit
from torchmend.knowledge.cuda.targets import archs_of, covers, distinct
from torchmend.model.findings import Evidence, Finding, Location, Report
from torchmend.model.log import Hit
from torchmend.model.source import Lookback, NativeBuild, Spot
from torchmend.model.text import Text, shorten

_NEAR = 3  # statements: so soon after a launch, torch has had no other chance to report its error
_LIVE = 10
_USUAL_ARCHS = (61, 70, 75, 80, 86, 89, 90, 120)  # stand in for a card that the log does not name
_MOST_TRACEBACKS = 20


def _last_call(case: Case, repo: Repository, hit: Hit, *, loss: bool = False) -> Lookback | None:
    return next((call for call in repo.trace(case.frames(hit)).calls if (call.build is None) == loss), None)


def _called(call: Lookback) -> Evidence:
    code = shorten(call.spot.line, 70)
    what = (
        Text("the extension `{name}`", name=call.build.name)
        if call.build
        else Text("a loss that indexes by label")
    )
    if call.via:
        what = Text("{what}, by way of {places}", what=what, places=", ".join(map(str, call.via[-3:])))
    if call.steps == 0:
        text = Text("the failing line, `{code}`, calls {what}", code=code, what=what)
    elif call.steps == 1:
        text = Text("the call before the failing one, `{code}`, leads to {what}", code=code, what=what)
    else:
        text = Text("an earlier call, `{code}`, leads to {what}", code=code, what=what)
    return Evidence(text, str(call.spot.location))


def _add(lead: Lead, points: int, evidence: Evidence) -> None:
    lead.add(points, evidence.text, evidence.origin)


def _locate(repo: Repository, lead: Lead, spots: Iterable[Spot]) -> bool:
    heard = [spot for spot in spots if not repo.source.silences.covers(lead.cause.id, spot.location)]
    if heard:
        lead.places, lead.excerpt = tuple(dict.fromkeys(spot.location for spot in heard)), heard[0].line
    return bool(heard)


def _adopt(lead: Lead, found: Finding, points: int) -> None:
    """Takes over what `check` finds in the source."""
    lead.message, lead.excerpt, lead.remedy = found.message, found.excerpt, found.help
    lead.places = tuple(filter(None, (found.location, *found.related)))
    if points:
        lead.add(points, Text("the source has this fault"), str(found.location))
    for evidence in found.evidence:
        lead.cite(evidence.text, evidence.origin)


def _found(repo: Repository, lead: Lead) -> list[Finding]:
    return [one for one in repo.findings if one.cause == lead.cause.id]


def _fixed_targets(
    case: Case, repo: Repository, lead: Lead, build: NativeBuild | None, is_near: bool
) -> None:
    """Weighs the flags of the extension that ran, or else those of any that the program needs."""
    facts = case.facts
    fixed = (build and build.targets) or [
        one for one in repo.source.targets if one.needed and not (build and one.by_torch)
    ]
    known = [gpu.arch for gpu in facts.gpus if gpu.arch]
    suspects = [
        one
        for one in fixed
        if not one.open_ended and not all(covers(one.flags, arch) for arch in known or _USUAL_ARCHS)
    ]
    if not suspects or not _locate(repo, lead, [flag.spot for flag in suspects[0].flags]):
        if build and not fixed:
            lead.notes.append(
                Text("its build names no architecture, so the binary suits the machine that built it")
            )
        elif build and not suspects:
            place = fixed[0].flags[0].spot.location
            lead.notes.append(
                Text(
                    "the flags at {place} are not at fault, so the binary was built with others", place=place
                )
            )
        return
    suspect = suspects[0]
    _add(lead, 25 if build or known else 15, targets.compiled_for(suspect))
    lead.message = Text("`{name}` is built for fixed architectures, and not for your card", name=suspect.name)
    lead.notes += targets.overriding(suspect)
    if found := next((one for one in _found(repo, lead) if one.location == lead.places[0]), None):
        _adopt(lead, found, 0)
        torch_fails = any(one.fit in (Fit.CARD_TOO_NEW, Fit.CARD_TOO_OLD) for one in case.verdicts.values())
        if is_near and found.confidence == "confirmed" and facts.firm("gpus") and not torch_fails:
            lead.prove()


def _wrong_arch(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    if hit.sign is not symptoms.NO_KERNEL:
        return
    call = _last_call(case, repo, hit)
    frames = case.frames(hit)
    is_own = bool(frames) and frames[-1] in repo.trace(frames).places
    if frames and not is_own and not (call and call.steps == 0) and hints.extension_raised(case, hit):
        return  # an installed package's kernels
    if not call or not call.build:
        _fixed_targets(case, repo, lead, None, False)
    # A launch that is checked raises at once, so it cannot be behind a later line's error.
    elif not call.steps or call.build.unchecked:
        _add(lead, 25 if call.steps <= _NEAR else 15, _called(call))
        lead.notes.clear()
        if call.steps:
            hides = Text("it does not check its launches, so the next torch call reports their error")
            lead.cite(hides, str(call.build.unchecked[0].spot.location))
        _fixed_targets(case, repo, lead, call.build, call.steps <= _NEAR)


def _missing_guard(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    call = _last_call(case, repo, hit)
    if lead.ruled_out:
        return
    if call and call.build and call.build.guarded:
        if not call.steps:
            lead.doubt(30)  # one guard in its files counts for all, so this entry point may still lack one
            lead.notes.append(Text("the source of `{name}` does select a card", name=call.build.name))
        return
    builds = (
        [call.build]
        if call and call.build
        else [one for one in repo.source.builds if one.needed and launches.stray_of(repo.source, one)]
    )
    if (
        not builds
        or not builds[0].entries
        or not _locate(repo, lead, [one.spot for one in builds[0].entries])
    ):
        return
    stray = launches.stray_of(repo.source, builds[0])
    several = hints.many_cards(case) or case.first(
        hints.OTHER_CARD, hints.ONE_CARD_WORKS, hints.FIRST_CARD_WORKS
    )
    # Most old extensions have no guard, so that alone is a risk and not a diagnosis.
    telling = lead.weight >= _LIVE
    if call:
        _add(lead, 5 if telling else 0, _called(call))
    _add(lead, 15 if telling and several else 0, launches.lacks_guard(builds[0]))
    if stray:
        _add(lead, 30 if telling and (call or several) else 10, launches.strays_at(stray))
    lead.remedy = (FIX, *lead.cause.fix[:1])


def _bad_label(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    calls = repo.trace(case.frames(hit)).calls
    if hit.sign.late and lead.weight >= _LIVE and calls and calls[0].build is None:
        _add(
            lead,
            15 if hit.sign in (symptoms.DEVICE_ASSERT, symptoms.ILLEGAL_ACCESS) else 8,
            _called(calls[0]),
        )


def _bad_launch(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    calls = repo.trace(case.frames(hit)).calls
    if lead.weight >= _LIVE and calls and calls[0].build and calls[0].steps <= _NEAR:
        _add(lead, 15 if calls[0].steps else 5, _called(calls[0]))


def _batch_split(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    chunks = [one.spot for one in repo.source.chunks]
    in_chunks = hit.sign is CHUNKS or (hit.sign is NO_SUCH_DEVICE and case.under(hit, "scatter", 3))
    spots = (
        chunks if in_chunks else [one.spot for one in repo.source.batches if one.exact and hit.sign is UNEVEN]
    )
    places = {spot.location for spot in spots}
    if found := next((one for one in _found(repo, lead) if one.location in places), None):
        _adopt(lead, found, 60)
        if in_chunks and found.confidence == "confirmed" and case.facts.firm("gpu_count"):
            lead.prove()
    elif in_chunks and not case.facts.gpu_count and _locate(repo, lead, spots):
        sizes = next(one.sizes for one in repo.source.chunks if one.spot.location == lead.places[0])
        lead.add(45, Text("`chunk_sizes` is written for {count} GPUs", count=len(sizes)), str(lead.places[0]))


def _closeness(case: Case, repo: Repository, hit: Hit, place: Location) -> int:
    """2 on one of the traceback's lines, 1 in one of its files, 0 in a script or a config, else -1."""
    run = [spot.location for spot in repo.trace(case.frames(hit)).places.values()]
    if any(one.path == place.path for one in run):
        return 1 + (place in run)
    return -1 if run and place.path.endswith(".py") else 0


def _no_such_device(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    """A number that is too high fails where it is used. A list that hides every card gives other errors."""
    if hit.sign is NO_SUCH_DEVICE and case.under(hit, "chunk_sizes") and repo.source.chunks:
        return
    faulty = {place: one for one in _found(repo, lead) for place in (one.location, *one.related)}
    uses = [
        (_closeness(case, repo, hit, use.spot.location), not use.doubt, use.spot)
        for use in repo.source.devices
        if (use.kind == "selection") == (hit.sign is symptoms.NO_GPU)
        and (
            use.spot.location in faulty or (not case.facts.gpu_count and hit.sign is not symptoms.NCCL_USAGE)
        )
    ]
    uses.sort(key=lambda one: (-one[0], not one[1]))
    if not uses or uses[0][0] < 0:
        return
    closeness, _, spot = uses[0]
    # Of several scripts, nothing says which one was run.
    if (closeness or spot.location in faulty) and _locate(
        repo, lead, [one[2] for one in uses if one[0] == closeness]
    ):
        if found := faulty.get(spot.location):
            lead.remedy = found.help
        lead.add(
            30 if found else 20,
            Text("`{code}` needs more than one card", code=shorten(spot.line, 70)),
            str(spot.location),
        )


def _shared_card(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    wraps = [one for one in repo.source.unplaced if _closeness(case, repo, hit, one.spot.location) >= 0]
    if wraps and _locate(repo, lead, [one.spot for one in wraps]):
        for evidence in devices.unselected(wraps[0]):
            _add(lead, 15, evidence)


def _refused_flag(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    arch = rejected_arch(hit)
    spots = [flag.spot for one in distinct(repo.source) for flag in one.flags if arch in archs_of(flag)]
    if lead.weight and _locate(repo, lead, spots):
        lead.add(10, Text("the build names sm_{arch} here", arch=arch), str(lead.places[0]))


def _on_a_frame(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    """Any other cause lies where `check` finds it, if that is the line that failed."""
    last = list(repo.trace(case.frames(hit)).places.values())[-1:]
    for found in _found(repo, lead):
        if last and lead.weight >= _LIVE and last[0].location in (found.location, *found.related):
            others = [place for place in (found.location, *found.related) if place != last[0].location]
            lead.places, lead.excerpt = (last[0].location, *filter(None, others)), last[0].line
            lead.add(30, found.message, str(last[0].location))
            lead.remedy = found.help


_RULES: dict[str, Callable[[Case, Repository, Hit, Lead], None]] = {
    "extension-wrong-arch": _wrong_arch,
    "missing-device-guard": _missing_guard,
    "label-out-of-range": _bad_label,
    "launch-size-invalid": _bad_launch,
    "batch-split-mismatch": _batch_split,
    "device-index-out-of-range": _no_such_device,
    "duplicate-gpu-rank": _shared_card,
    "nvcc-dropped-arch": _refused_flag,
    "nvcc-too-old-for-gpu": _refused_flag,
}


def weigh(case: Case, repo: Repository, hit: Hit, lead: Lead) -> None:
    _RULES.get(lead.cause.id, _on_a_frame)(case, repo, hit, lead)


def completed(case: Case, repo: Repository, report: Report) -> Report:
    """Puts frames in the repository's terms, and adds what else the source shows, as warnings.

    Of the source's own warnings, only that about the launches which hid this error has to do with the run.
    """
    traces = [repo.trace(one.frames) for one in case.log.tracebacks[:_MOST_TRACEBACKS]]
    places = {frame: spot.location for trace in traces for frame, spot in trace.places.items()}
    findings = [
        replace(one, frame=replace(one.frame, path=at.path, line=at.line))
        if one.frame and (at := places.get(one.frame))
        else one
        for one in report.findings
    ]
    late = [hit for hit in case.log.hits if hit.sign.late or hit.sign is symptoms.NO_KERNEL][:1]
    call = _last_call(case, repo, late[0]) if late else None
    if call and call.build and call.build.unchecked:
        hidden = repo.source.silences.heard(launches.unchecked_in(call.build, case.facts))
        findings = [one for one in findings if one.cause != "unchecked-kernel-launch"] + (
            [hidden] if hidden else []
        )
    named = {(one.cause, place) for one in findings for place in (one.location, *one.related)}
    findings += [
        replace(
            one,
            severity="warning",
            notes=(Text("the log does not show this, but the source does"), *one.notes),
        )
        for one in repo.findings
        if one.severity == "error" and (one.cause, one.location) not in named
    ]
    notes = repo.source.notes
    if not places and any(one.user_frame for one in case.log.tracebacks):
        notes += (Text("no line of the traceback was found in the repository; it may be another version"),)
    return replace(report, findings=tuple(findings), notes=(*report.notes, *notes))
