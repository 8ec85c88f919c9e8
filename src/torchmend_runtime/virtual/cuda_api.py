"""`torch.cuda` and `torch.accelerator`, answering for the virtual GPUs."""

import collections
import functools
import sys
import types
import uuid
from typing import Any, Dict, Tuple

import torch

from . import blame, cards, faults, generators, memory, private, rules, streams
from .settings import ALLOWANCE, CARDS

_UNKNOWN_MEMORY = 80 << 30  # what a GPU of unstated size claims; nothing is refused on it
_COUNTED = ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
_UNCOUNTED = ("allocation", "segment", "active", "inactive_split", "inactive_split_bytes")
_POOLS = ("all", "small_pool", "large_pool")


def _nothing(*_: Any, **__: Any) -> None:
    pass


def _device_count() -> int:
    return len(cards.visible())


def _total(device: int) -> int:
    return cards.card(device).memory or _UNKNOWN_MEMORY


def _properties(device: Any = None) -> Any:
    if type(device) is int and not 0 <= device < _device_count():
        raise cards.missing(AssertionError("Invalid device id"), device)
    number = cards.parse_card(device)
    card = cards.card(number)
    return types.SimpleNamespace(
        name=card.name,
        major=card.major,
        minor=card.minor,
        total_memory=_total(number),
        uuid=uuid.UUID(int=cards.visible()[number]),
        gcnArchName=card.name,
        # The tables do not have these, which only size kernels.
        multi_processor_count=80,
        max_threads_per_multi_processor=2048,
        regs_per_multiprocessor=65536,
        warp_size=32,
        is_integrated=0,
        is_multi_gpu_board=0,
        max_threads_per_block=1024,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=48 << 10,
        shared_memory_per_multiprocessor=64 << 10,
        L2_cache_size=6 << 20,
        clock_rate=1_500_000,
        memory_clock_rate=5_000_000,
        memory_bus_width=384,
        pci_domain_id=0,
        pci_bus_id=cards.visible()[number],
        pci_device_id=0,
        xcc_count=1,
    )


def _is_bf16_supported(including_emulation: bool = True) -> bool:
    if not cards.visible():
        return False
    return cards.card(cards.ordinal()).major >= 8 or (including_emulation and private.emulates_bfloat16())


def _ledger(device: Any) -> memory.Ledger:
    return memory.ledgers[cards.parse_card(device)]


def _nested_stats(device: Any = None) -> Dict[str, Any]:
    ledger = _ledger(device) if cards.is_initialised() else memory.Ledger(0)
    stats: Dict[str, Any] = dict.fromkeys(("num_alloc_retries", "num_ooms"), 0)
    for name in (*_COUNTED, *_UNCOUNTED):
        stats[name] = {pool: dict.fromkeys(("current", "peak", "allocated", "freed"), 0) for pool in _POOLS}
    for name in _COUNTED:
        stats[name]["all"].update(current=ledger.used, peak=ledger.recent_peak)
    return stats


def _memory_stats(device: Any = None) -> Dict[str, int]:
    stats: Dict[str, int] = collections.defaultdict(int)
    for name, value in _nested_stats(device).items():
        if isinstance(value, dict):
            stats.update(
                {f"{name}.{pool}.{when}": value[pool][when] for pool in value for when in value[pool]}
            )
        else:
            stats[name] = value
    return stats


def _reset_peak(device: Any = None) -> None:
    ledger = _ledger(device)
    ledger.recent_peak = ledger.used


def _memory_info(device: Any = None) -> Tuple[int, int]:
    ledger = _ledger(device)
    return max(_total(ledger.device) - ALLOWANCE - ledger.used, 0), _total(ledger.device)


def _touch(device: Any = None) -> None:
    """Synchronising takes the CPU too, in the releases that have `torch.cpu`."""
    cards.initialise() if device is None or (type(device) is int and device < 0) else cards.parse(device)


def _reading(device: Any = None) -> int:
    """Stands in for the reading of a sensor, which scripts only log."""
    cards.parse_card(device)
    return 0


def _graph(*_: Any, **__: Any) -> None:
    raise faults.limit("graph", "torch.cuda.CUDAGraph")


def _timing_the_host(initialise: Any) -> Any:
    """The profiler would record its events on a real GPU."""

    @functools.wraps(initialise)
    def without_cuda(self: Any, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("use_cuda", None)
        if kwargs.get("use_device") == "cuda":
            del kwargs["use_device"]
        if "use_cpu" in kwargs:  # it must record something
            kwargs["use_cpu"] = True
        initialise(self, *args[:1], *([False] if args[1:] else []), *args[2:], **kwargs)

    return without_cuda


class _Runtime:
    """`torch.cuda.cudart()`. Scripts use it to mark a stretch for NVIDIA's profilers, and to pin memory."""

    cudaError = types.SimpleNamespace(success=0)

    def __getattr__(self, name: str) -> Any:
        if name in ("cudaProfilerStart", "cudaProfilerStop", "cudaHostRegister", "cudaHostUnregister"):
            return lambda *_: 0
        if name.startswith("cuda"):
            raise faults.limit("graph", f"torch.cuda.cudart().{name}")
        raise blame.theirs(AttributeError(name))


_PUBLIC = {
    "is_available": lambda: bool(cards.visible()),
    "device_count": _device_count,
    "init": cards.initialise,
    "is_initialized": cards.is_initialised,
    "current_device": lambda: cards.ordinal(),
    "synchronize": _touch,
    "get_device_properties": _properties,
    "get_arch_list": lambda: sorted({f"sm_{card.major}{card.minor}" for card in CARDS}),
    "is_bf16_supported": _is_bf16_supported,
    "can_device_access_peer": lambda device, peer_device: True,
    "Stream": streams.Stream,
    "Event": streams.Event,
    "StreamContext": streams.StreamContext,
    "stream": streams.StreamContext,
    "set_stream": streams.set_stream,
    "current_stream": streams.current_stream,
    "default_stream": streams.default_stream,
    "is_current_stream_capturing": lambda: False,
    "memory_stats": _memory_stats,
    "memory_stats_as_nested_dict": _nested_stats,
    "memory_summary": lambda device=None, abbreviated=False: f"{_ledger(device).used} bytes of tensors",
    "reset_peak_memory_stats": _reset_peak,
    "mem_get_info": _memory_info,
    "device_memory_used": lambda device=None: _ledger(device).used + ALLOWANCE,
    **dict.fromkeys(rules.names("utilization memory_usage temperature power_draw clock_rate"), _reading),
    "get_allocator_backend": lambda: "native",
    "get_per_process_memory_fraction": lambda device=None: 1.0,
    "get_sync_debug_mode": lambda: 0,
    "memory_snapshot": lambda *_, **__: [],
    "list_gpu_processes": lambda device=None: f"GPU:{cards.parse_card(device)}\nno processes are running",
    "cudart": _Runtime,
    "check_error": _nothing,
    # Random numbers come from the CPU's generator, which the script seeds and saves as well.
    "get_rng_state": lambda device="cuda": torch.zeros(16, dtype=torch.uint8, device="cpu"),
    "initial_seed": torch.initial_seed,
    **dict.fromkeys(
        rules.names(
            "set_rng_state empty_cache ipc_collect reset_accumulated_memory_stats "
            "set_per_process_memory_fraction set_sync_debug_mode range_push range_pop range_start "
            "range_end mark"
        ),
        _nothing,
    ),
}


def install() -> None:
    for home in ("", ".memory", ".random", ".graphs", ".nvtx", ".streams", ".profiler"):
        module = sys.modules.get(f"torch.cuda{home}")
        for name, value in _PUBLIC.items():
            if hasattr(module, name):
                private.put(module, name, value)
    library: Any = torch
    if hasattr(torch.cuda, "CUDAGraph"):
        library.cuda.CUDAGraph.__new__ = _graph
    profile = library.autograd.profiler.profile
    profile.__init__ = _timing_the_host(profile.__init__)
    library.autograd.profiler.emit_nvtx.__enter__ = lambda self: self
    library.autograd.profiler.emit_nvtx.__exit__ = _nothing
    generators.install()
    library.backends.cuda.is_built = lambda: True
    library.backends.cudnn.is_acceptable = lambda tensor: False  # or an RNN asks cuDNN to lay out its weights
    accelerator = torch.device("cuda")
    for role, value in {
        "lazy_init": cards.initialise,
        "lazy_call": _nothing,
        "in_bad_fork": cards.in_bad_fork,
        "device_count": _device_count,
        "get_device": cards.ordinal,
        "set_device": cards.select,
        "exchange_device": cards.select,
        "get_accelerator": lambda: accelerator,
        "get_stream": streams.current_stream,
        "set_stream": streams.set_stream,
        "allocator_ready": cards.is_initialised,
        "memory_stats": _nested_stats,
        "memory_info": _memory_info,
        "reset_peak": _reset_peak,
        "housekeeping": _nothing,
    }.items():
        private.replace(role, value)
