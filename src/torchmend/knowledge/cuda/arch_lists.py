"""What to compile an extension for: the nearest target to a GPU that both nvcc and torch take."""

from collections.abc import Iterable
from typing import NamedTuple

from torchmend.knowledge.cuda import builds, toolkits
from torchmend.knowledge.cuda.compatibility import JETSON_ARCHS, sass_runs
from torchmend.knowledge.cuda.toolkits import Toolkit
from torchmend.model.facts import Facts
from torchmend.model.versions import capability_of, numbers

# The first release whose cpp_extension accepts the target. Others get "Unknown CUDA arch".
_KNOWN_TO_TORCH = {80: (1, 6), 86: (1, 7), 89: (2, 0), 90: (2, 0), 100: (2, 6), 120: (2, 7), 121: (2, 8)}
_ALWAYS_KNOWN = frozenset({35, 37, 50, 52, 60, 61, 70, 75})


class Target(NamedTuple):
    arch: int
    by_ptx: bool  # its machine code does not run on the GPU

    def __str__(self) -> str:
        return capability_of(self.arch) + "+PTX" * self.by_ptx


def _known_to(torch: str, card: int) -> set[int]:
    """A build that the tables lack, such as NVIDIA's for a Jetson, is taken to know the rarer GPUs."""
    release = builds.of_release(torch)
    known = {one for one, first in _KNOWN_TO_TORCH.items() if numbers(torch) >= first} | _ALWAYS_KNOWN
    known |= {int(target) for build in release for target in build.sass if target.isdigit()}
    return known if release or card in _KNOWN_TO_TORCH else known | {card}


def target_for(card: int, kit: Toolkit | None, torch: str | None) -> Target:
    """An unknown nvcc or torch rules out nothing. No target helps a GPU that nvcc has dropped."""
    if kit and card not in kit.archs and kit.has_dropped(card):
        return Target(card, False)
    known = set(kit.archs if kit else {card, *_KNOWN_TO_TORCH, *_ALWAYS_KNOWN})
    if torch:
        known &= _known_to(torch, card)
    if native := [one for one in known if sass_runs(str(one), card)]:
        return Target(max(native), False)
    return Target(max((one for one in known - JETSON_ARCHS if one <= card), default=card), True)


def arch_list(cards: Iterable[int], kit: Toolkit | None, torch: str | None) -> str | None:
    """The value of TORCH_CUDA_ARCH_LIST. None without a GPU."""
    targets = {one.arch: one for one in sorted(target_for(card, kit, torch) for card in cards)}
    return ";".join(map(str, targets.values())) or None


def toolkit_of(facts: Facts) -> Toolkit | None:
    """Without an nvcc, that of torch's CUDA version, as torch builds with no other major version."""
    return toolkits.toolkit(facts.nvcc or facts.torch_cuda)
