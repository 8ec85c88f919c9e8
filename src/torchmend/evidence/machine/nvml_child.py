"""Prints what NVML knows as JSON. Runs as a script in its own process: a hung driver never returns.

Its argument is the folder that holds pynvml.
"""

import json
import sys
from collections.abc import Callable
from typing import Any


def _ask(nvml: Any, call: Callable[..., Any], *arguments: object) -> Any:  # noqa: ANN401 - pynvml is untyped
    """Makes the call, and returns None if this GPU or this driver does not support it."""
    try:
        return call(*arguments)
    except nvml.NVMLError as error:
        if error.value == nvml.NVML_ERROR_GPU_IS_LOST:
            raise
        return None


def _card(nvml: Any, index: int) -> dict[str, object]:  # noqa: ANN401
    handle = nvml.nvmlDeviceGetHandleByIndex(index)
    memory = _ask(nvml, nvml.nvmlDeviceGetMemoryInfo, handle)
    capability = _ask(nvml, nvml.nvmlDeviceGetCudaComputeCapability, handle)
    processes = _ask(nvml, nvml.nvmlDeviceGetComputeRunningProcesses, handle)
    errors = (nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC)
    mig, sizes = None, []
    if (_ask(nvml, nvml.nvmlDeviceGetMigMode, handle) or [0])[0]:
        slots = range(_ask(nvml, nvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
        instances = [_ask(nvml, nvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, slot) for slot in slots]
        mig = [_ask(nvml, nvml.nvmlDeviceGetUUID, one) or "" for one in instances if one is not None]
        sizes = [_ask(nvml, nvml.nvmlDeviceGetMemoryInfo, one) for one in instances if one is not None]
    return {
        "name": _ask(nvml, nvml.nvmlDeviceGetName, handle),
        "uuid": _ask(nvml, nvml.nvmlDeviceGetUUID, handle),
        "capability": capability and "{}.{}".format(*capability),
        "memory_mib": memory and memory.total >> 20,
        "compute_mode": _ask(nvml, nvml.nvmlDeviceGetComputeMode, handle),
        "processes": None if processes is None else len(processes),
        "ecc_errors": _ask(nvml, nvml.nvmlDeviceGetTotalEccErrors, handle, *errors),
        "mig": mig,
        "mig_mib": [size and size.total >> 20 for size in sizes],
    }


def _survey() -> dict[str, object]:
    import pynvml as nvml

    cards: list[dict[str, object]] = []
    try:
        nvml.nvmlInit()
        for index in range(nvml.nvmlDeviceGetCount()):
            try:
                cards.append(_card(nvml, index))
            except nvml.NVMLError as error:
                # A scheduler denies access to the GPUs of other jobs, and CUDA does not count those.
                if error.value != nvml.NVML_ERROR_NO_PERMISSION:
                    cards.append({"lost": True})
        version = nvml.nvmlSystemGetDriverVersion()
    except nvml.NVMLError as error:
        return {"error": error.value, "message": str(error)}
    return {"driver": version, "cuda": _ask(nvml, nvml.nvmlSystemGetCudaDriverVersion), "cards": cards}


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    print(json.dumps(_survey()))
