"""The chunk sizes that suit a number of GPUs. `check` and `fix` go by the same answers."""

from torchmend.model.facts import Facts
from torchmend.model.source import Chunks


def cards_for(chunks: Chunks, facts: Facts) -> int:
    """The GPUs that get a chunk: the listed ones, or all. If nothing says, as many as there are chunks."""
    return min(filter(None, (chunks.devices, facts.card_count)), default=len(chunks.sizes))


def fitted(chunks: Chunks, facts: Facts) -> tuple[int, ...]:
    """Keeps each GPU's load, the first GPU's lighter one included, and gives none fewer than 2 samples.

    A batch size that differs from the sum was set by the user, and is kept if the load allows it.
    """
    count, sizes, batch = cards_for(chunks, facts), chunks.sizes, chunks.batch
    if batch and batch != sum(sizes) and 2 * count <= batch <= max(sizes) * count:
        return tuple((batch + card) // count for card in range(count))
    return tuple(max(sizes[min(card, len(sizes) - 1)], 2) for card in range(count))
