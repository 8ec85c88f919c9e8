"""Removes the architecture flags that stop a build or miss a GPU, or else corrects them."""

import re
from collections.abc import Iterator, Sequence

from torchmend.causes.cause import rule
from torchmend.causes.installation import extension_wrong_arch, nvcc_dropped_arch, nvcc_too_old_for_gpu
from torchmend.knowledge.cuda.arch_lists import target_for
from torchmend.knowledge.cuda.targets import (
    archs_of,
    covers,
    distinct,
    missed,
    refused,
    toolkit_for,
    unknown_to,
)
from torchmend.model.edits import Change, Situation
from torchmend.model.source import ArchFlag, Splice, Targets
from torchmend.model.text import Text
from torchmend.model.versions import capability_of

_GENCODE = re.compile(r"""['"]?(?:-gencode|--generate-code)""")
_NOT_USED = Text("the program does not use this build, so its targets may be meant for another machine")


def _is_removable(flag: ArchFlag, text: str) -> bool:
    """A lone string is an argument that something needs, and `arch=...` has its `-gencode` elsewhere."""
    return flag.form in ("item", "entry") or (flag.form == "words" and text[flag.spot.start] == "-")


def _without(flags: Sequence[ArchFlag], text: str) -> list[Splice]:
    """Takes each flag with the separator after it, or else that before it, and a line that is left empty."""
    separator = {"item": r"[ \t]*,[ \t]*", "entry": r"[; ]+(?=\d)", "words": r"[ \t]+"}[flags[0].form]
    runs: list[list[int]] = []
    for flag in flags:
        after = re.compile(separator).match(text, flag.spot.end)
        start, end = flag.spot.start, after.end() if after else flag.spot.end
        if runs and runs[-1][1] == start:
            start = runs.pop()[0]
        runs.append([start, end])
    splices = []
    for start, end in runs:
        line = text.rfind("\n", 0, start) + 1
        rest = re.compile(r"[ \t]*\\\n" if flags[0].form == "words" else r"[ \t]*\n").match(text, end)
        if rest and not text[line:start].strip():
            start, end = line, rest.end()
        elif not re.search(r"[,; \t]$", text[start:end]) or text.startswith("\n", end):
            trailing = " \t" if flags[0].form != "entry" and text.startswith("\n", end) else ",; \t"
            start = max(len(text[:start].rstrip(trailing)), line) if text[line:start].strip() else start
        splices.append(Splice(start, end, ""))
    return splices


def _retargeted(flag: ArchFlag, text: str, arch: int) -> Splice:
    """The flag for `arch`, with PTX, which also serves every newer GPU."""
    old = text[flag.spot.start : flag.spot.end]
    if flag.form == "entry":
        new = f"{capability_of(arch)}+PTX"
    elif re.search(r", ?code=", old):
        codes = rf"arch=compute_{arch},code=[sm_{arch},compute_{arch}]"
        new = re.sub(r"""arch=compute_\w+, ?code=(?:\[[^\]]*\]|\\?"[\w,]+\\?"|\w+)""", codes, old)
    else:
        new = re.sub(r"(?<=sm_)\w+|(?<=compute_)\w+", str(arch), old)
        if re.search(r"-(?:gpu-)?code\b", new):
            new = re.sub(r"""[\w,]+(?=['"]?$)""", f"sm_{arch},compute_{arch}", new.replace("sm_", "compute_"))
    return Splice(flag.spot.start, flag.spot.end, new)


def _extended(flags: Sequence[ArchFlag], text: str, archs: Sequence[int]) -> Splice | None:
    """Adds targets to a list of them. None for a flag that cannot be repeated."""
    last = next((flag for flag in reversed(flags) if not flag.conditional), flags[-1])
    start, end = last.spot.start, last.spot.end
    if last.form == "entry" and len(flags) > 1 and re.fullmatch("[; ]+", text[flags[-2].spot.end : start]):
        separator = text[flags[-2].spot.end : start]
        return Splice(end, end, "".join(f"{separator}{capability_of(arch)}+PTX" for arch in archs))
    if last.form not in ("item", "words") or not _GENCODE.match(text, start):
        return None
    added = [
        f"-gencode=arch=compute_{arch},code={code}_{arch}" for arch in archs for code in ("sm", "compute")
    ]
    quote = text[start]
    return Splice(
        end, end, "".join(f", {quote}{one}{quote}" if last.form == "item" else f" {one}" for one in added)
    )


def _cure(targets: Targets, situation: Situation, cause: str) -> tuple[Text, list[Splice]]:
    facts, flags = situation.facts, targets.flags
    text, kit = situation.text(flags[0].spot.location.path), toolkit_for(targets, facts)
    cards = sorted({gpu.arch for gpu in facts.gpus if gpu.arch})
    # torch reads the entries of TORCH_CUDA_ARCH_LIST, and passes flags on unread.
    torch = facts.torch if flags[0].form == "entry" else None
    wanted = sorted({target_for(arch, kit, torch).arch for arch in cards})
    bad = refused(targets, facts)
    kept = [flag for flag in flags if flag not in bad]
    forms = {flag.form for flag in flags}
    torch_can_choose = targets.by_torch and forms == {"item"} and not targets.open_ended
    torch_can_choose = torch_can_choose and not any(flag.conditional for flag in flags)
    if torch_can_choose and (not kept or not all(covers(kept, arch) for arch in cards)):
        return Text(
            "remove the architecture flags and rebuild: torch then compiles for the GPUs that it sees, "
            "or for `TORCH_CUDA_ARCH_LIST`"
        ), _without(flags, text)
    if cause == extension_wrong_arch.CAUSE.id:
        lacking = sorted({target_for(gpu.arch or 0, kit, torch).arch for gpu in missed(targets, facts)})
        splice = _extended(flags, text, lacking) or _retargeted((bad or flags)[0], text, wanted[0])
        return Text("compile for {archs}", archs=", ".join(f"sm_{arch}" for arch in lacking)), [splice]
    if kit and any(kit.has_dropped(arch) for arch in cards):
        return Text("build with an older CUDA toolkit: nvcc {nvcc} has dropped your GPU", nvcc=kit.cuda), []
    names = ", ".join(unknown_to(kit, bad) if kit else ())
    if kept and len({flag.form for flag in bad}) == 1 and all(_is_removable(flag, text) for flag in bad):
        return Text("remove {archs}, which nvcc refuses", archs=names), _without(bad, text)
    arch = wanted[0] if wanted else min(kit.archs if kit else archs_of(bad[0]))
    what = Text("compile for sm_{arch} in place of {archs}", arch=arch, archs=names)
    return what, [_retargeted(flag, text, arch) for flag in (bad if kept else bad[-1:])]


@rule()
def changes(situation: Situation) -> Iterator[Change]:
    """One change for each build at a time; the next round sees what is left."""
    all_targets = distinct(situation.source)
    causes = (nvcc_dropped_arch.CAUSE.id, nvcc_too_old_for_gpu.CAUSE.id, extension_wrong_arch.CAUSE.id)
    found = sorted(
        (one for one in situation.findings if one.cause in causes), key=lambda one: causes.index(one.cause)
    )
    has_needed = any(build.needed and build.entries for build in situation.source.builds)
    for targets in all_targets:
        places = {flag.spot.location for flag in targets.flags}
        own = [one for one in found if one.location in places]
        applies = [
            one for one in own if (missed if one.cause == causes[-1] else refused)(targets, situation.facts)
        ]
        if applies and applies[0].location:
            what, splices = _cure(targets, situation, applies[0].cause)
            is_idle = targets.own_toolkit or (has_needed and not targets.needed)
            yield Change(
                cause=applies[0].cause,
                location=applies[0].location,
                what=what,
                splices=tuple(splices),
                risk=_NOT_USED if is_idle else "",
            )
