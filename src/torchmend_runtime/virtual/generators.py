"""Random generators, and the rule that a generator serves only its own kind of device."""

from typing import Any, Dict, Sequence

import torch

from . import blame, cards, faults, private, rules
from .settings import CARDS

_CpuGenerator: Any = torch.Generator
# All other operators take a generator only by keyword.
TAKE_ONE_BY_POSITION = rules.names(
    "poisson binomial rrelu rrelu_ rrelu_with_noise _standard_gamma _sample_dirichlet _fused_dropout"
)
_SHUFFLED_ON_THE_CPU = 30000  # until torch 1.9, by randperm_out_cuda, for fewer numbers than this


class _AnyGenerator(type(_CpuGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, _CpuGenerator) if cls is Generator else super().__instancecheck__(value)


@faults.entries
class Generator(_CpuGenerator, metaclass=_AnyGenerator):  # type: ignore[misc]
    """A GPU's generator is the CPU's under another name."""

    _number: int
    _offset: int

    def __new__(cls, device: Any = None) -> Any:
        number = cards.HOST if device is None else cards.parse(device)
        if cls is Generator and (number is None or number < 0):
            return blame.hand_on(_CpuGenerator, device or "cpu")
        return _on_card(cls, cards.HOST if number is None else number)

    def __init__(self, device: Any = None) -> None:
        pass

    @property
    def device(self) -> Any:
        return cards.DEVICES[self._number] if self._number >= 0 else cards.CPU

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> Any:
        self._offset = offset
        return self

    def clone_state(self) -> Any:
        return _rebuilt(self._number, self.get_state().tolist())

    def graphsafe_get_state(self) -> Any:
        return self

    def graphsafe_set_state(self, new_state: Any) -> Any:
        return self.set_state(new_state.get_state())

    def __reduce__(self) -> Any:
        return _rebuilt, (self._number, self.get_state().tolist())


def _on_card(kind: Any, number: int) -> Any:
    made = _CpuGenerator.__new__(kind)
    made._number, made._offset = number, 0
    return made


def _rebuilt(number: int, state: Sequence[int]) -> Any:
    made = _on_card(Generator, number)
    made.set_state(torch.tensor(state, dtype=torch.uint8, device=cards.CPU))
    return made


def _kind_wanted(operator: str, device: int, found: str, result: Any) -> str:
    if device >= 0 and operator == "randperm" and private.RELEASE < (1, 9):
        is_small = result.numel() < _SHUFFLED_ON_THE_CPU
        # 1.8 first insists on a GPU's generator, and then hands it to the CPU.
        if is_small and (private.RELEASE < (1, 8) or found == "cuda"):
            return "cpu"
    return "cuda" if device >= 0 else "cpu"


def given(operator: str, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
    """Returns the call's generator, or None."""
    if operator in TAKE_ONE_BY_POSITION and args and isinstance(args[-1], _CpuGenerator):
        return args[-1]
    return kwargs.get("generator")


def check(operator: str, generator: Any, device: int, result: Any, default: Any = None) -> None:
    """Raises as torch does if `result` was drawn on `device` by another kind of device's generator.

    `default` names the setting that chose the device, if the call did not.
    """
    if not result.numel() or getattr(result, "is_meta", False):
        return
    found = generator.device.type
    wanted = _kind_wanted(operator, device, found, result)
    if found != wanted:
        error = RuntimeError(f"Expected a '{wanted}' device type for generator but found '{found}'")
        values: Any = {"wanted": wanted, "default": default if found == "cpu" else None}
        raise faults.fault(rules.MIXED, error, rule="generator", operator=operator, tensors=[], **values)


def install() -> None:
    library: Any = torch
    library.Generator = Generator
    library.cuda.default_generators = tuple(_on_card(Generator, number) for number in range(len(CARDS)))
