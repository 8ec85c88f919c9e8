"""The system around the environment: container, WSL, GPUs on the bus, shared memory."""

import os
import sys
from pathlib import Path

from torchmend.evidence.machine.files import is_file, is_folder, names_in, text_of, which
from torchmend.model.machine import Host


def read_host(root: Path = Path("/")) -> Host:
    return Host(
        _container(root),
        "microsoft" in text_of(root / "proc/sys/kernel/osrelease").lower(),
        "SLURM_JOB_ID" not in os.environ and which("sbatch") is not None,
        _pci_cards(root / "sys/bus/pci/devices"),
        _size(root / "dev/shm"),
    )


def _container(root: Path) -> str | None:
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return "kubernetes"
    if is_folder(root / ".singularity.d"):
        return "apptainer"
    if is_file(root / "run/.containerenv"):
        return "podman"
    if is_file(root / ".dockerenv"):
        return "docker"
    groups = text_of(root / "proc/1/cgroup")
    engines = {"kubepods": "kubernetes", "docker": "docker", "lxc": "lxc"}
    return next((name for mark, name in engines.items() if f"/{mark}" in groups), None)


def _pci_cards(devices: Path) -> int | None:
    """Vendor 0x10de is NVIDIA, and class 0x03 a display or 3D controller."""
    if not is_folder(devices):
        return None
    return sum(
        text_of(devices / name / "vendor").strip() == "0x10de"
        and text_of(devices / name / "class").startswith("0x03")
        for name in names_in(devices)
    )


def _size(folder: Path) -> int | None:
    if sys.platform != "linux":
        return None
    try:
        stat = os.statvfs(folder)
    except OSError:
        return None
    return stat.f_blocks * stat.f_frsize or None  # a tmpfs without a limit reports no blocks


def glibc_version() -> str | None:
    """Returns None with another C library, or on another system."""
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    except (AttributeError, OSError, ValueError):
        return None
