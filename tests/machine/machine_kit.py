"""Builds what the tests inspect: real libraries in a real, tiny venv, and a stand-in for the card."""

import base64
import hashlib
import os
import shutil
import struct
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from typing import NamedTuple

import pytest

# Looked up before the tests narrow PATH.
TOOLS = {
    name: shutil.which(name)
    for name in ("gcc", "nvcc", "nm", "readelf", "cuobjdump", "x86_64-w64-mingw32-gcc")
}
# NVIDIA also ships cuobjdump as a wheel, for toolkits that lack it.
TOOLS["cuobjdump"] = TOOLS["cuobjdump"] or next(
    Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/cuobjdump"), None
)
ENVIRON = dict(os.environ)
PYTHON = "{}.{}".format(*sys.version_info)
TENSOR_SYMBOL = "_ZNK2at6Tensor4sizeEl"  # at::Tensor::size(long) const
ERROR_SYMBOL = "_ZN3c105ErrorC1Ev"  # c10::Error::Error()
GONE_SYMBOL = "_ZN3c107Warning4warnEv"


def tool(name, *arguments):
    if sys.platform != "linux" or TOOLS[name] is None:
        pytest.skip(f"needs {name} on Linux")
    words = [TOOLS[name], *map(str, arguments)]
    return subprocess.run(words, check=True, capture_output=True, text=True, env=ENVIRON).stdout


def container(*targets, isa=(7, 0), payload=64):
    """One fatbin container, for targets that no single nvcc can compile."""
    entries = b""
    for target in targets:
        kind, _, arch = target.partition("_")
        flags = 0x11 | {"a": 0x100000, "f": 0x200000}.get(arch[-1], 0)
        fields = (2 if kind == "sm" else 1, 0x101, 64, payload, isa[1], isa[0], int(arch.rstrip("af")), flags)
        entries += struct.pack("<HHIQ8xHHI8xQ16x", *fields) + b"\1" * payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def library(path, *, defines=(), calls=(), needs=(), code=b"", rpath=None, runpath=None, flags=()):
    """Compiles a shared library: for Windows if the name ends in .dll or .pyd."""
    path.parent.mkdir(parents=True, exist_ok=True)
    windows = path.suffix in (".dll", ".pyd")
    lines = [f"void {name}(void) {{}}" for name in defines]
    lines += [f"void {name}(void);" for name in calls]
    lines.append(f"void entry_{len(calls)}(void) {{ {' '.join(f'{name}();' for name in calls)} }}")
    if code:
        section = ".nv_fatb" if windows else ".nv_fatbin"
        lines.append(
            f'__attribute__((section("{section}"), aligned(8))) const char code[] = {{{",".join(map(str, code))}}};'
        )
    source = path.with_name(f"{path.name}.c")
    source.write_text("\n".join(lines))
    if windows:
        tool("x86_64-w64-mingw32-gcc", "-shared", source, *needs, "-o", path)
    else:
        search = [f"-Wl,--disable-new-dtags,-rpath,{rpath}"] if rpath else []
        search += [f"-Wl,--enable-new-dtags,-rpath,{runpath}"] if runpath else []
        linking = ["-nostdlib", f"-Wl,-soname,{path.name},--no-as-needed", *search, *flags]
        tool("gcc", "-shared", "-fPIC", source, *linking, *needs, "-o", path)
    source.unlink()
    return path


class Env:
    """A venv without pip, into which a test puts the files that matter to it."""

    def __init__(self, root, *, windows=False):
        self.root = root
        if windows:
            self.site = root / "Lib/site-packages"
            self.write("../../pyvenv.cfg", "home = C:\\Python38\r\nversion = 3.8.10\r\n")
            self.write("../../Scripts/python.exe", "MZ")
        else:
            venv.create(root, symlinks=True)
            self.site = root / f"lib/python{PYTHON}/site-packages"

    def __str__(self):
        return str(self.root)

    def write(self, name, text=""):
        path = Path(os.path.normpath(self.site / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def install(self, name, version, files=None, requires=()):
        files = {f"{name}/__init__.py": "raise SystemExit('imported')\n"} | (files or {})
        rows = []
        for file, text in files.items():
            self.write(file, text)
            digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()
            rows.append(f"{file},sha256={digest},{len(text)}\r\n")
        info = f"{name}-{version}.dist-info"
        asks = "".join(f"Requires-Dist: {one}\n" for one in requires)
        self.write(f"{info}/METADATA", f"Name: {name}\nVersion: {version}\n{asks}")
        self.write(f"{info}/RECORD", "".join(rows))
        self.write(f"{info}/INSTALLER", "pip\n")

    def install_torch(self, version="2.1.0+cu118", cuda="11.8", *, files=None, hip=None, xpu=None):
        """Python files only, so that the tables stand in for the binaries."""
        said = f"__version__ = {version!r}\ncuda: Optional[str] = {cuda!r}\nhip = {hip!r}\nxpu = {xpu!r}\n"
        self.install("torch", version.partition("+")[0], {"torch/version.py": said} | (files or {}))

    def compile_torch(self, *containers):
        """torch's libraries, laid out and linked as in a wheel that takes NVIDIA's from their own wheels."""
        lib, nvidia = self.site / "torch/lib", self.site / "nvidia"
        link = library(nvidia / "nvjitlink/lib/libnvJitLink.so.12", defines=["link_12_1", "link_12_4"])
        sparse = library(
            nvidia / "cusparse/lib/libcusparse.so.12",
            calls=["link_12_4"],
            needs=[link],
            runpath="$ORIGIN/../../nvjitlink/lib",
        )
        c10 = library(lib / "libc10.so", defines=[ERROR_SYMBOL])
        code = b"".join(containers) or container(
            "sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"
        )
        folders = "$ORIGIN/../../nvidia/cusparse/lib:$ORIGIN"
        library(
            lib / "libtorch_cuda.so", defines=[TENSOR_SYMBOL], needs=[c10, sparse], code=code, rpath=folders
        )

    def extension(self, path, *targets, calls=(TENSOR_SYMBOL,), needs=(), isa=(7, 0)):
        code = container(*targets, isa=isa) if targets else b""
        return library(
            self.site / path, calls=calls, needs=[self.site / "torch/lib/libc10.so", *needs], code=code
        )


class FakeCard(NamedTuple):
    name: str
    capability: str
    error: int = 0
    mode: int = 0
    processes: int = 0
    ecc: int = 0
    mig: int = -1


T4 = FakeCard("Tesla T4", "7.5")
A100 = FakeCard("NVIDIA A100-SXM4-40GB", "8.0")
A4000 = FakeCard("NVIDIA RTX A4000", "8.6")
K40 = FakeCard("Tesla K40c", "3.5")


def uuid(index):
    return f"GPU-{index}{index}ab12cd-1111-2222-3333-444455556666"


def put_headers(home, names):
    for name in names:
        (home / "include" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / "include" / name).touch()


def verdict(report):
    return [(one.cause, one.severity) for one in report.findings]


def row(report, topic):
    return next(one for one in report.checked if one.topic == topic)


def commands(finding):
    return "\n".join(step.command for step in finding.help if step.command)
