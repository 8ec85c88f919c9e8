"""Facts and frames are picked up from banners, commands, paths and prose, and decoys are not."""

import pytest

import torchmend

SMI = """| NVIDIA-SMI {header} |
|   0  NVIDIA GeForce RTX 3090        Off | 00000000:01:00.0 Off |                  N/A |
|   1  Quadro RTX 5000                 On | 00000000:02:00.0 Off |                  N/A |"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            SMI.format(header="535.104.05   Driver Version: 535.104.05   CUDA Version: 12.2"),
            {"driver": "535.104.05", "driver_cuda": "12.2", "nvcc": None, "gpu_count": 2},
        ),
        (
            SMI.format(header="610.40   KMD Version: 610.47   CUDA UMD Version: 13.3"),
            {"driver": "610.47", "driver_cuda": "13.3", "nvcc": None},
        ),
        ("Cuda compilation tools, release 11.1, V11.1.105", {"nvcc": "11.1", "torch_cuda": None}),
        (
            "PyTorch version: 1.13.1+cu117\nCUDA used to build PyTorch: 11.7\nGCC version: (Ubuntu 9.4.0-1ubuntu1) 9.4.0\nPython version: 3.8.10 (default)\nCUDA runtime version: 11.2.152\nNvidia driver version: 515.65.01",
            {
                "torch": "1.13.1",
                "torch_cuda": "11.7",
                "gcc": "9.4.0",
                "python": "3.8.10",
                "nvcc": "11.2",
                "driver": "515.65.01",
            },
        ),
        (
            "    GPU 0,1,2,3: Tesla V100-SXM2-32GB\n    PyTorch: 1.9.0\n  - CUDA Runtime 10.2",
            {"gpu_count": 4, "torch": "1.9.0", "torch_cuda": "10.2"},
        ),
        (
            "PyTorch                 1.10.0+cu113 @/env/torch\nGPU 0                   GeForce RTX 2080 Ti (arch=7.5)",
            {"torch": "1.10.0", "torch_cuda": "11.3", "gpu_count": 1},
        ),
        (
            "numpy              1.24.4\ntorch              2.0.1+cpu",
            {"torch": "2.0.1", "torch_backend": "cpu", "packages": {"numpy": "1.24.4"}},
        ),
        (
            "pytorch   1.7.1   py3.8_cuda11.0.221_cudnn8.0.5_0    pytorch",
            {"torch": "1.7.1", "torch_cuda": "11.0", "installer": "conda"},
        ),
        (
            "pip install torch==2.1.0 --index-url https://download.pytorch.org/whl/cu118",
            {"torch": "2.1.0", "torch_cuda": "11.8"},
        ),
        ("conda install pytorch=1.0 cuda100 -c pytorch", {"torch": "1.0", "torch_cuda": "10.0"}),
        ("torch-1.4.0-cp37-cp37m-win_amd64.whl", {"torch": "1.4.0", "python": "3.7", "system": "windows"}),
        ("FROM pytorch/pytorch:1.6.0-cuda10.1-cudnn7-devel", {"torch": "1.6.0", "torch_cuda": "10.1"}),
        (
            "显卡驱动470.86，pytorch版本是1.7.1，两张卡",
            {"driver": "470.86", "torch": "1.7.1", "gpu_count": 2},
        ),
        (
            "In PyTorch 2.6, we changed the default value. This needs CUDA 11.6 or later.",
            {"torch": None, "nvcc": None},
        ),
    ],
)
def test_versions(text, expected):
    facts = torchmend.explain(text).facts
    assert {name: getattr(facts, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("text", "capabilities"),
    [
        (SMI.format(header=""), ["8.6", "7.5"]),
        ("显卡是gtx3090", ["8.6"]),
        ("my card is a 3060", ["8.6"]),
        ("on 8xA100", ["8.0"]),
        ("|   0  Orin (nvgpu)                  N/A  | N/A              N/A |", ["8.7"]),
        ("GPU 0: Orin (nvgpu)", ["8.7"]),
        ("CUDA:0 (Orin, 7620MiB)", ["8.7"]),
        ("a Jetson AGX Thor", ["11.0"]),
        ("an NVIDIA Thor", ["11.0"]),
        ("my DGX Spark", ["12.1"]),
        ("GB300", ["10.3"]),
        ("T4G", ["7.5"]),
        ("Thor runs Spark on the GPU", []),
        ("NVIDIA B300 with CUDA capability sm_103 is not compatible", ["10.3"]),
        ("GPU 0: NVIDIA GeForce RTX 9990", [None]),
        ('File "train.py", line 3060, in main\nstep 4090 loss: 0.2 shape [1080, 1920]', []),
    ],
)
def test_cards(text, capabilities):
    assert [gpu.capability for gpu in torchmend.explain(text).facts.gpus] == capabilities


LIBRARY = '  File "/env/lib/python3.8/site-packages/torch/nn/functional.py", line 2264, in nll_loss\n    ret = nll(input)\n'
OWN = '  File "/job/net.py", line 17, in forward\n    y = head(x)\n'
START = 'Traceback (most recent call last):\n  File "/job/train.py", line 9, in <module>\n    run()\n'
ERROR = "IndexError: Target 7 is out of bounds."


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(START + OWN + LIBRARY + ERROR, id="plain"),
        pytest.param(" ".join((START + OWN + LIBRARY + ERROR).split()), id="flattened"),
        pytest.param(
            START
            + "IndexError: Caught IndexError in replica 1 on device 1.\nOriginal Traceback (most recent call last):\n"
            + OWN
            + LIBRARY
            + ERROR,
            id="replica",
        ),
        pytest.param(
            "Traceback (most recent call last):\n"
            + OWN
            + ERROR
            + "\n\nThe above exception was the direct cause of the following exception:\n\n"
            + START
            + "ValueError: step failed",
            id="chained",
        ),
        pytest.param(
            "File /job/net.py:17, in Net.forward(self, x)\n     16 x = f(x)\n---> 17 y = head(x)\n\nFile /env/lib/python3.8/site-packages/torch/nn/functional.py:2264, in nll_loss(input)\n-> 2264 ret = nll(input)\n\n"
            + ERROR,
            id="jupyter",
        ),
        pytest.param(
            "╭─── Traceback (most recent call last) ───╮\n│ /job/net.py:17 in forward │\n│   16 │ x = f(x)   │\n│ ❱ 17 │ y = head(x) │\n╰────────╯\n"
            + ERROR,
            id="rich",
        ),
        pytest.param(
            'Traceback (most recent call last):\n> File "/job/net.py", line 17, in forward\n    y = head(x)\n    │   └ <Linear>\n'
            + ERROR,
            id="loguru",
        ),
        pytest.param(START + OWN + LIBRARY + "IndexError" + ERROR, id="glued"),
    ],
)
def test_the_users_own_frame(text):
    [finding] = torchmend.explain(text).findings
    assert (finding.cause, finding.frame.path, finding.frame.line, finding.frame.code) == (
        "label-out-of-range",
        "/job/net.py",
        17,
        "y = head(x)",
    )
