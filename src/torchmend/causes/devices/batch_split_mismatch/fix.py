"""Gives `chunk_sizes` one entry for each GPU, and makes the batch size their sum."""

import re
from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.devices.batch_split_mismatch import CAUSE
from torchmend.knowledge.chunks import fitted
from torchmend.model.edits import Change, Situation
from torchmend.model.source import Chunks, Splice
from torchmend.model.text import Text, shorten


def _change(situation: Situation, chunks: Chunks) -> Change:
    spot, batch, sizes = chunks.spot, chunks.batch_spot, fitted(chunks, situation.facts)
    text = situation.text(spot.location.path)
    gaps = re.findall(r"(?:#[^\n]*|\D)+", text[spot.start : spot.end])  # with their comments
    line = text[text.rfind("\n", 0, spot.start) + 1 : spot.start]
    plain = re.sub(r"(?:[ \t]*(?:#[^\n]*)?\n)+", "\n", gaps[0]) if gaps else ""
    between = plain or ("\n" + line if line.strip() == "-" else ", ")
    befores = ["", *gaps, *[between] * len(sizes)]
    listed = "".join(f"{before}{size}" for before, size in zip(befores, sizes, strict=False))
    # Python's tuple of one needs its comma.
    lone = len(sizes) == 1 and line.rstrip().endswith("(") and not text[spot.end :].lstrip().startswith(",")
    splices = [Splice(spot.start, spot.end, listed + "," * lone)]
    if chunks.batch == sum(sizes):
        risk = Text("each GPU's share changes, and with it batch normalisation's statistics")
    else:
        risk = Text(
            "the total batch goes from {old} to {new}, which changes training; rescale the learning rate",
            old=chunks.batch or sum(chunks.sizes),
            new=sum(sizes),
        )
        if batch:
            splices.append(Splice(batch.start, batch.end, str(sum(sizes))))
    # A batch size that is set in another file, or not as a plain number, must change in the same step.
    is_whole = sum(sizes) == (chunks.batch or sum(chunks.sizes)) or (
        batch.location.path == spot.location.path if batch else "batch" not in text.lower()
    )
    is_shared = any(
        one is not chunks and (one.spot == spot or (batch and one.batch_spot == batch))
        for one in situation.source.chunks
    )
    return Change(
        cause=CAUSE.id,
        location=spot.location,
        what=Text(
            "set `chunk_sizes` to {sizes} and the batch size to {batch}",
            sizes=shorten(str(list(sizes)), 80),
            batch=sum(sizes),
        ),
        splices=tuple(splices) if is_whole and not is_shared else (),
        risk=risk,
    )


@rule(turn=1)
def changes(situation: Situation) -> Iterator[Change]:
    places = situation.places_of(CAUSE.id)
    for chunks in situation.source.chunks:
        sizes = fitted(chunks, situation.facts)
        if chunks.spot.location in places and (
            sizes != chunks.sizes or chunks.batch not in (None, sum(sizes))
        ):
            yield _change(situation, chunks)
