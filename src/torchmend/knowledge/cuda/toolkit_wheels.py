"""NVIDIA's wheels that together make a toolkit, and the headers that a toolkit needs for torch.

There are none before CUDA 13: `nvidia-cuda-nvcc-cu12` holds only ptxas. nvcc's wheel names its parts with
no versions, so each is held to torch's CUDA release, whose runtime and headers are installed already.
"""

from collections.abc import Collection

from torchmend.knowledge import table
from torchmend.model.versions import major_minor, numbers

COMPILERS_OWN = "crt/host_config.h"  # It suits only the nvcc that it came with.
# torch's CUDAContext.h, which nearly every extension includes, brings in the libraries' headers.
_HEADERS = ("cuda_runtime.h", COMPILERS_OWN, "cublas_v2.h", "cusparse.h")
_LATER_HEADERS = {"cusolverDn.h": (11,), "nv/target": (12,)}
LIBRARY_HEADERS = ("cublas_v2.h", "cusparse.h", "cusolverDn.h")


def headers(cuda: str | None = None) -> tuple[str, ...]:
    """What an extension of torch includes from this toolkit. With no release, from any."""
    later = (name for name, first in _LATER_HEADERS.items() if not cuda or numbers(cuda) >= first)
    return (*_HEADERS, *later)


def requirements(cuda: str, present: Collection[str] = ()) -> tuple[str, ...]:
    """Empty if no wheels make this toolkit. One that only supplies a `present` header is left as it is."""
    found = {
        row["package"]: row["releases"].format(cuda=major_minor(cuda))  # A later row replaces an earlier one.
        for row in table.rows("toolkit_wheels")
        if numbers(row["major"]) == numbers(cuda)[:1]
        and numbers(row["from_cuda"]) <= numbers(cuda)
        and row["supplies"] not in present
    }
    return tuple(package + releases for package, releases in found.items())
