"""A launch script's `pkill python` or `kill 0` reaches the job's own processes, and no others."""

import contextlib
import os

import psutil

from torchmend.launch.sandbox.calls import Call

CALLS = ("kill", "rt_sigqueueinfo", "pidfd_send_signal")


def _target(call: Call) -> int:
    if call.name != "pidfd_send_signal":
        return call.number(0)
    with open(f"/proc/{call.thread}/fdinfo/{call.number(0)}") as file:
        pid = next((int(line.split()[1]) for line in file if line.startswith("Pid:")), None)
    # An open folder of /proc serves as well as a pidfd.
    pid = pid or int(os.path.basename(os.readlink(f"/proc/{call.thread}/fd/{call.number(0)}")))
    if pid < 0:
        raise ProcessLookupError
    return pid


def withhold(call: Call) -> bool:
    """Tells whether the call must only seem to succeed. The job's part of a group still gets the signal."""
    target, number = _target(call), call.number(1)
    is_nested = os.readlink(f"/proc/{call.thread}/ns/pid") != os.readlink("/proc/self/ns/pid")
    if not number or is_nested:  # a namespace of the job's own has other numbers, and no bystanders
        return False
    ours = {one.pid for one in psutil.Process().children(recursive=True)}
    if target > 0:
        return target not in ours and psutil.pid_exists(target)
    group, reached = -target or os.getpgid(call.thread), False
    for pid in ours - ({call.process()} if target == -1 else set()):
        with contextlib.suppress(OSError):
            if target == -1 or os.getpgid(pid) == group:
                os.kill(pid, number)
                reached = True
    if not reached and target != -1:
        try:
            os.killpg(group, 0)
        except OSError:  # the caller may as well hear that from the kernel
            return False
    return True
