"""What the names of shared libraries and symbols say about who made them."""

import re

from torchmend.model.versions import numbers

# With or without the hash that wheel tools add: libcudart-1b201d85.so.10.1, cublas64_11.dll.
_NVIDIA = re.compile(
    r"(?:lib)?(cudart|cublas|cudnn|cufft|cufile|curand|cusolver|cusparselt|cusparse|cupti|cutensor|nccl"
    r"|npp|nvrtc|nvjitlink|nvjpeg|nvshmem|nvtoolsext|nvblas|nvperf|nvinfer)"
)
_TORCH = re.compile(
    r"(?:lib)?(?:c10(?:_cuda|_hip|_xpu)?|caffe2(?:_gpu)?"
    r"|torch(?:_(?:cpu|cuda|cuda_cu|cuda_cpp|hip|xpu|python))?)\.(?:so(?:\.1)?|dll)"
)
_TORCH_SYMBOL = re.compile(
    r"_Z(?:T[VISHW]|GV)?Z?N[KRO]*(?:3c10|2at|5torch|6caffe2|8pybind116detail11type_casterIN(?:2at|3c10))"
    r"|(?:_Z\d+)?TH(?:[CP][A-Za-z]|(?:Float|Double|Half|Long|Int|Byte)(?:Tensor|Storage))"
    r"|aoti_torch_|torch_library_"
)


def nvidia_component(file_name: str) -> str | None:
    """`cublas` for libcublasLt.so.12. None for other makers' libraries, and for the driver's own."""
    match = _NVIDIA.match(file_name.lower())
    return match[1] if match and not re.search(r"\.(?:cpython|abi3|pyd)", file_name) else None


def is_torch_library(file_name: str) -> bool:
    return _TORCH.fullmatch(file_name.lower()) is not None


def is_torch_symbol(name: str) -> bool:
    return _TORCH_SYMBOL.match(name) is not None


def runtime_version(file_name: str) -> str | None:
    """The CUDA version that the runtime library's name gives. From 11 it gives only the major."""
    if (match := re.fullmatch(r"libcudart[-.\w]*\.so\.(\d{1,2})(?:\.(\d))?[.\d]*", file_name)) or (
        match := re.fullmatch(r"cudart64_(1\d|[89])(\d)?\.dll", file_name.lower())
    ):
        major, minor = match[1], match[2]
    else:
        return None
    return f"{major}.{minor}" if int(major) < 11 and minor else major


def cuda_of_ptx_isa(isa: str) -> str | None:
    """The first toolkit that writes this version of PTX."""
    major, minor = (*numbers(isa), 0, 0)[:2]
    if major == 6:
        return f"{9 + minor // 3}.{minor % 3}"
    if major == 8 and minor > 5:  # 12.5 and 12.6 share 8.5
        return f"12.{max(minor + 1, 8)}"
    return f"{major + 4}.{minor}" if 7 <= major <= 9 else None
