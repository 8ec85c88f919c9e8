"""Runs a command as on another machine: `machine.py SETTING... -- COMMAND`.

`user` becomes an ordinary user with a second group. `no-NAME` makes that system call fail, as a container's
seccomp profile does. `tmpfs=FOLDER[,OPTIONS]` and `overlay=FOLDER` mount those, for this command alone.
"""

import ctypes
import os
import struct
import subprocess
import sys
import tempfile

USER, SECOND_GROUP = 4321, 4400
_NUMBERS = {"unshare": (272, 97), "seccomp": (317, 277), "landlock": (444, 444)}
libc = ctypes.CDLL(None, use_errno=True)


def mount(*words, **how):
    subprocess.run(["mount", "--no-canonicalize", *words], check=True, **how)


def open_the_way_to(paths):
    """This Python may lie in root's home. A closed folder is covered with one that holds only the way."""
    for path in paths:
        parts = path.split("/")
        for depth in range(2, len(parts)):
            closed = "/".join(parts[:depth])
            if not os.stat(closed).st_mode & 1:
                real = os.open(closed, os.O_PATH)
                mount("-t", "tmpfs", "-o", "mode=755", "none", closed)
                for name in {one.split("/")[depth] for one in paths if one.startswith(closed + "/")}:
                    os.mkdir(f"{closed}/{name}")
                    mount("--bind", f"/proc/self/fd/{real}/{name}", f"{closed}/{name}", pass_fds=[real])


def forbid(name):
    number = _NUMBERS[name][os.uname().machine != "x86_64"]
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in steps))
    assert libc.prctl(38, 1, 0, 0, 0) == 0
    assert libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0) == 0


if __name__ == "__main__":
    settings, command = sys.argv[1 : sys.argv.index("--")], sys.argv[sys.argv.index("--") + 1 :]
    if any(not one.startswith("no-") for one in settings):
        assert libc.unshare(0x20000) == 0
        mount("--make-rprivate", "/")
    for kind, _, value in (one.partition("=") for one in settings):
        folder, _, options = value.partition(",")
        if kind == "tmpfs":
            mount("-t", "tmpfs", "-o", f"mode=777,{options}", "none", folder)
        elif kind == "overlay":
            upper, work = (tempfile.mkdtemp(dir=os.path.dirname(folder)) for _ in range(2))
            os.chmod(upper, 0o1777)
            mount("-t", "overlay", "-o", f"lowerdir={folder},upperdir={upper},workdir={work}", "none", folder)
        elif kind.startswith("no-"):
            forbid(kind[3:])
    if "user" in settings:
        project = os.path.abspath(__file__ + "/../../../..")
        open_the_way_to([os.path.realpath(one) for one in (sys.base_prefix, sys.prefix, project, "../..")])
        os.setgroups([SECOND_GROUP])
        os.setgid(USER)
        os.setuid(USER)
    os.execvp(command[0], command)
