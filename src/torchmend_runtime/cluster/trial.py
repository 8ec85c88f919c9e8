"""One rank's part of the test, in the user's interpreter. It may hang or crash; `roll.py` outlives it.

It prints what it learns as marked lines of JSON, and reads one line: the plan.
"""

import ctypes
import datetime
import json
import os
import platform
import sys
import time
from typing import Any, Dict, List, Optional

MARK = "torchmend-trial "
_ENOUGH = 0.05  # seconds that a timed all-reduce should take, so that latency is a small part of it
_REPEATS = 5


def tell(**values: Any) -> None:
    print("\n" + MARK + json.dumps(values), flush=True)


def _card_uuid(index: int) -> Optional[str]:
    """Asks the driver, as old torch does not say, and under Slurm every rank may call its GPU 0."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        ask = getattr(driver, "cuDeviceGetUuid_v2", None) or driver.cuDeviceGetUuid  # v2 tells MIG's apart
    except (OSError, AttributeError):
        return None
    device, uuid = ctypes.c_int(), ctypes.create_string_buffer(16)
    failed = driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), index) or ask(uuid, device)
    return None if failed else uuid.raw.hex()


def _nccl_version(torch: Any) -> Optional[str]:
    if not (torch.distributed.is_available() and torch.distributed.is_nccl_available()):
        return None
    __import__("torch.cuda.nccl")
    version = torch.cuda.nccl.version()
    if isinstance(version, int):  # 2708 is 2.7.8, and from 2.9 on 21003 is 2.10.3
        major, rest = divmod(version, 1000 if version < 10000 else 10000)
        version = (major, *divmod(rest, 100))
    return ".".join(map(str, version[:3]))


def _facts(torch: Any, local_rank: int) -> Dict[str, Any]:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    card = local_rank % count if count else None
    return {
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda,
        "nccl": _nccl_version(torch),
        "cards": count,
        "card": card,
        "card_name": None if card is None else torch.cuda.get_device_name(card),
        "card_uuid": None if card is None else _card_uuid(card),
    }


class _Trial:
    def __init__(self, torch: Any, plan: Dict[str, Any], card: Optional[int]) -> None:
        self._torch, self._dist, self._plan = torch, torch.distributed, plan
        self._device = torch.device("cuda", card) if plan["backend"] == "nccl" else torch.device("cpu")

    def _wait(self) -> None:
        if self._device.type == "cuda":
            self._torch.cuda.synchronize()

    def _best_time(self, work: Any) -> float:
        times = []
        for _ in range(_REPEATS):
            start = time.perf_counter()
            work()
            self._wait()
            times.append(time.perf_counter() - start)
        return min(times)

    def _reduce_time(self, size: int, **group: Any) -> float:
        data = self._torch.zeros(size // 4, device=self._device)
        self._dist.all_reduce(data[:1], **group)  # connects, and lines the ranks up
        self._wait()
        return self._best_time(lambda: self._dist.all_reduce(data, **group))

    def _longest(self, seconds: float) -> float:
        value = self._torch.tensor([seconds], device=self._device)
        self._dist.all_reduce(value, op=self._dist.ReduceOp.MAX)
        return float(value.item())

    def _links(self, size: int) -> None:
        """An all-reduce is as slow for every rank as for the slowest. Pairs of nodes show which that is."""
        members, leaders = self._plan["members"], self._plan["leaders"]
        pairs = [(one, leaders[(at + 1) % len(leaders)]) for at, one in enumerate(leaders)]
        groups = [self._dist.new_group(sorted(map(members.index, pair))) for pair in pairs]
        links: List[Dict[str, Any]] = []
        for turn in range(3):  # in each turn a node is in one pair at most
            for at, (pair, group) in enumerate(zip(pairs, groups)):
                is_odd_one_out = at == len(pairs) - 1 and at % 2 == 0
                if (2 if is_odd_one_out else at % 2) == turn and self._plan["rank"] in pair:
                    peer = pair[1 - pair.index(self._plan["rank"])]
                    links.append({"peer": peer, "seconds": self._reduce_time(size, group=group)})
            self._longest(0.0)
        tell(links=links)

    def run(self) -> None:
        torch, plan = self._torch, self._plan
        if self._device.type == "cuda":
            tell(stage="card")
            torch.cuda.set_device(self._device)
            square = torch.ones(4096, 4096, device=self._device)
            tell(matmul_seconds=self._best_time(lambda: square @ square))
        tell(stage="joining")
        world = len(plan["members"])
        self._dist.init_process_group(
            plan["backend"],
            init_method=plan["address"],
            rank=plan["members"].index(plan["rank"]),
            world_size=world,
            timeout=datetime.timedelta(seconds=plan["seconds"] + 30),
        )
        tell(stage="all-reduce")
        ones = torch.ones(1024, device=self._device)
        self._dist.all_reduce(ones)
        if ones.tolist() != [world] * 1024:
            raise RuntimeError(
                f"the all-reduce of {world} ones gave {ones.min().item()} to {ones.max().item()}"
            )
        tell(stage="timing")
        size, largest = 1 << 18, 1 << (26 if self._device.type == "cuda" else 24)
        seconds = self._longest(self._reduce_time(size))
        while seconds < _ENOUGH and size < largest:
            size *= 4
            seconds = self._longest(self._reduce_time(size))
        tell(size=size, seconds=seconds)
        if len(plan["leaders"]) > 2:
            self._links(size)
        self._longest(0.0)
        tell(stage="done")


def main() -> None:
    del sys.path[0]  # this folder
    import torch
    import torch.distributed

    facts = _facts(torch, int(sys.argv[1]))
    tell(stage="ready", **facts)
    _Trial(torch, json.loads(sys.stdin.readline()), facts["card"]).run()
    sys.stdin.read()  # the store must outlive the slowest rank


if __name__ == "__main__":
    main()
