"""A package that is tied to torch or the GPU gets the release that fits, or a reason."""

import csv
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import pytest
import refresh_tied
from packaging.requirements import Requirement

from torchmend.knowledge import table, tied
from torchmend.knowledge.cuda import builds
from torchmend.knowledge.tied.offers import holds
from torchmend.model.facts import Certainty


def build(name, platform="linux-x86_64"):
    torch, variant = name.split("+")
    wanted = (variant, platform, "wheel")
    return next(one for one in builds.of_release(torch) if (one.variant, one.platform, one.package) == wanted)


@pytest.mark.parametrize(
    ("name", "torch", "python", "arch", "words"),
    [
        ("xformers", "2.1.2+cu121", "3.10", 86, "xformers==0.0.23.post1"),
        (
            "xformers",
            "2.1.2+cu118",
            "3.10",
            86,
            "==0.0.23.post1 --index-url https://download.pytorch.org/whl/cu118",
        ),
        ("vllm", "2.6.0+cu124", "3.12.4", 90, "vllm==0.8.5.post1"),
        ("cupy-cuda111", "2.5.1+cu124", "3.9", 80, "cupy-cuda12x==13.6.0"),
        ("mamba_ssm", "2.5.1+cu124", "3.11", 80, "--no-build-isolation"),
        ("triton", "2.3.1+cu121", "3.11", 80, "triton==2.3.1"),
        ("bitsandbytes", "1.12.1+cu113", "3.8", 86, "bitsandbytes==0.40.1.post1"),
        ("spconv_cu102", "1.13.1+cu117", "3.9", 86, "spconv-cu117==2.3.6"),
        ("spconv", "2.8.0+cu128", "3.11", 89, "spconv-cu126==2.3.8"),
        ("torch_scatter", "1.12.1+cu113", "3.9", 86, "torch-1.12.0+cu113.html --only-binary torch-scatter"),
        (
            "flash_attn",
            "2.6.0+cu124",
            "3.11",
            89,
            "2.7.4.post1+cu12torch2.6cxx11abiFALSE-cp311-cp311-linux_x86_64.whl",
        ),
        (
            "flash-attn",
            "2.8.0+cu128",
            "3.12",
            120,
            "2.8.3+cu12torch2.8cxx11abiTRUE-cp312-cp312-linux_x86_64.whl",
        ),
        ("flash-attn", "2.1.2+cu121", "3.10", 75, "flash-attn==1.0.9 --no-build-isolation"),
        ("detectron2", "1.10.1+cu113", "3.8", 86, "cu113/torch1.10/index.html --only-binary detectron2"),
        ("pytorch3d", "1.12.1+cu113", "3.9", 86, "pytorch3d.git@v0.7.6 --no-build-isolation"),
        ("mmcv-full", "1.13.1+cu117", "3.9", 86, "cu117/torch1.13/index.html --only-binary mmcv-full"),
    ],
)
def test_the_release_that_goes_with_a_build(name, torch, python, arch, words):
    assert " ".join(tied.choose(name, build(torch), python, [arch]).words).endswith(words)


def test_windows_gets_the_port_of_triton():
    pick = tied.choose("triton", build("2.8.0+cu128", "windows-x86_64"), "3.12", [120])
    assert pick.requirement.startswith("triton-windows==3.4.")


@pytest.mark.parametrize(
    ("name", "wanted", "torch", "arch", "reason", "nearest"),
    [
        ("xformers", "==0.0.20", "2.4.0+cu121", 86, "made for torch 2.4.0", "0.0.27.post1"),
        ("bitsandbytes", "==0.41.0", "2.8.0+cu128", 120, "made for torch 2.8.0", "0.45.3"),
        ("deepspeed", "==0.12.6", "2.5.1+cu124", 80, "made for torch 2.5.1", "0.14.4"),
        ("torch-scatter", "==9.9+pt112cu113", "2.4.0+cu121", 86, "no release of torch-scatter==9.9", "2.1.2"),
        ("torch-scatter", "==2.0.9", "2.4.0+cu121", 86, "not known to work with torch 2.4.0", "2.1.2"),
        ("flash-attn", ">=2", "2.1.2+cu121", 75, "compute capability 7.5", "1.0.9"),
        ("flash-attn", "", "2.1.2+cu121", 70, "compute capability 7.0", None),
        ("vllm", "", "2.6.0+cu118", 80, "torch 2.6.0 together with CUDA 11.8", None),
        ("vllm", "==0.2.0", "2.0.0+cu117", 80, "made for torch 2.0.0", None),
    ],
)
def test_a_refusal_gives_the_reason_and_the_least_move(name, wanted, torch, arch, reason, nearest):
    refusal = tied.choose(name, build(torch), "3.11", [arch], wanted)
    assert reason in refusal.reason
    assert (refusal.nearest and refusal.nearest.version) == nearest
    assert refusal.is_unknown == ("no release" in reason)


def test_a_pin_that_fits_is_kept():
    assert tied.choose("bitsandbytes", build("2.1.2+cu121"), "3.10", [86], "==0.41.0").version == "0.41.0"


def test_every_gpu_must_be_served():
    assert tied.choose("flash-attn", build("2.1.2+cu121"), "3.10", [86, 75]).version == "1.0.9"


def test_what_lies_outside_the_tables_is_unknown():
    later = builds.all_builds()[-1]._replace(torch="2.99.0", platform="linux-x86_64", basis="installed")
    assert tied.choose("vllm", later, "3.12", [90]).is_unknown
    assert tied.choose("numpy", later, "3.12", [90]).is_unknown
    pick = tied.choose("torch-scatter", later, "3.12", [90])
    assert (pick.compiles, pick.needs_nvcc, pick.certainty) == (True, True, Certainty.RECALLED)
    assert "not known to work with torch 2.99.0" in pick.notes[0]


def test_deepspeed_needs_nvcc_only_when_it_runs():
    pick = tied.choose("deepspeed", build("2.5.1+cu124"), "3.11", [80])
    assert (pick.compiles, pick.needs_nvcc) == (False, True)


@pytest.mark.parametrize("package", tied.packages())
def test_every_pick_is_a_valid_requirement(package):
    for one in builds.all_builds()[::25]:
        found = tied.choose(package, one, one.python[-1], [86])
        if isinstance(found, tied.Pick):
            assert Requirement(found.requirement).name == found.distribution
            assert "{" not in " ".join(found.words)
        else:
            assert package in found.reason


@pytest.mark.parametrize("name", ["tied_pypi", "tied_elsewhere", "tied_limits"])
def test_every_row_is_well_formed_and_sourced(name):
    sources = {row["id"] for row in table.rows("sources")}
    for row in table.rows(name):
        assert row["package"] in tied.packages()
        assert row["source"] in sources
        assert (row["certainty"] == "recalled") == (row["source"] == "memory")
        for column in ("python", "torch", "cuda", "gpus", "releases"):
            assert holds(row.get(column, ""), "1.0") in (True, False)


def _wheel(version, torch):
    made = BytesIO()
    with zipfile.ZipFile(made, "w") as wheel:
        about = f"Name: xformers\nRequires-Dist: torchvision\nRequires-Dist: torch (=={torch})\n"
        wheel.writestr(f"xformers-{version}.dist-info/METADATA", about)
        wheel.writestr("xformers/_C.so", "")
        built = {"version": {"cuda": 1208}, "env": {"TORCH_CUDA_ARCH_LIST": "7.5;8.0+PTX"}}
        wheel.writestr("xformers/cpp_lib.json", json.dumps(built))
    return made.getvalue()


@pytest.fixture
def index():
    """An index on this machine, with the wheels that it holds and those that were read."""
    wheels, read = {}, set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.rpartition("/")[2].removesuffix("json")
            if name:
                read.add(name)
                first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
                body = wheels[name][first : last + 1]
            else:
                files = [{"filename": one, "url": one, "size": len(data)} for one, data in wheels.items()]
                body = json.dumps({"releases": {"all": files}}).encode()
            self.send_response(206 if name else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", wheels, read
        server.shutdown()


def test_a_refresh_reads_only_the_new_releases(tmp_path, index):
    address, wheels, read = index
    path = tmp_path / "tied.csv"
    path.touch()
    arguments = ["xformers", "--index", address, "--table", str(path)]
    wheels["xformers-0.1-cp310-cp310-manylinux_2_28_x86_64.whl"] = _wheel("0.1", "2.7.0")
    wheels["xformers-0.2.dev1-cp39-abi3-win_amd64.whl"] = b""
    assert refresh_tied.main(arguments) == 0
    read.clear()
    wheels["xformers-0.2-cp39-abi3-win_amd64.whl"] = _wheel("0.2", "2.8.0")
    assert refresh_tied.main(arguments) == 0
    assert read == {"xformers-0.2-cp39-abi3-win_amd64.whl"}
    assert [row[2:8] for row in csv.reader(path.read_text().splitlines())][1:] == [
        ["0.1", "linux-x86_64", "3.10", "==2.7.0", "12", "7.5 8.0+PTX"],
        ["0.2", "windows-x86_64", ">=3.9", "==2.8.0", "12", "7.5 8.0+PTX"],
    ]
