"""Adds a check after an extension's launches."""

from collections.abc import Iterable

from torchmend.causes.cause import rule
from torchmend.causes.devices._native_edits import can_edit, indent_at, statement_after
from torchmend.causes.devices.unchecked_kernel_launch import CAUSE
from torchmend.model.edits import Change, Situation
from torchmend.model.source import Launch, NativeBuild, Splice
from torchmend.model.text import Text

_CHECK = "C10_CUDA_CHECK(cudaGetLastError());"


def _check(situation: Situation, build: NativeBuild, launch: Launch) -> Change:
    text, spot = situation.text(launch.spot.location.path), launch.spot
    splices: tuple[Splice, ...] = ()
    if launch.form == "statement":
        splices = (statement_after(text, spot.end, indent_at(text, spot.start), _CHECK),)
    elif launch.form == "unbraced":
        splices = (Splice(spot.start, spot.start, "{ "), Splice(spot.end, spot.end, f" {_CHECK} }}"))
    return Change(
        cause=CAUSE.id,
        location=spot.location,
        what=Text("raise `cudaGetLastError()` after the launch, then rebuild the extension"),
        splices=splices if can_edit(situation, build, text) else (),
        needs=("#include <c10/cuda/CUDAException.h>",),
    )


@rule(turn=2)
def changes(situation: Situation) -> Iterable[Change]:
    named = situation.places_of(CAUSE.id)
    return dict.fromkeys(  # extensions can share a file
        _check(situation, build, launch)
        for build in situation.source.builds
        for launch in build.unchecked
        if launch.spot.location in named
    )
