"""A project, a home and a temporary folder of a test's own, on machines that allow more or less."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from programs.machine import USER
from rehearsal_kit import CARD, PROGRAMS, Rehearsed, clean_environment

MACHINES = {
    "overlay": (),
    "overlay-user": ("user",),
    "copy": ("no-unshare",),
    "copy-user": ("no-unshare", "user"),
}


@cache
def _can_mount():
    return subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0


def state(folder):
    """All that can change about the files beneath `folder`."""
    return {
        str(path.relative_to(folder)): (
            (status := path.lstat()).st_mode,
            status.st_uid,
            status.st_gid,
            status.st_mtime_ns,
            path.readlink() if path.is_symlink() else path.read_bytes() if path.is_file() else None,
        )
        for path in folder.rglob("*")
    }


class World:
    def __init__(self, folder, machine="overlay", *more):
        self.settings, self.sandbox = [*MACHINES[machine], *more], machine.partition("-")[0]
        if sys.platform != "linux":
            pytest.skip("the sandbox needs Linux")
        if any(not one.startswith("no-") for one in self.settings) and not _can_mount():
            pytest.skip("needs root, to mount or to become another user")
        self.folder, self.files = folder, folder / "files"
        self.project, self.home, self.temporary = self.files / "project", self.files / "home", folder / "tmp"
        for one in (self.project, self.home, self.temporary):
            one.mkdir(parents=True, exist_ok=True)
        self.give(folder)

    def give(self, folder):
        for path in (folder, *folder.rglob("*")) if "user" in self.settings else ():
            os.lchown(path, USER, USER)

    def write(self, files):
        for name, text in files.items():
            (path := self.project / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.give(self.files)

    def start(self, *command, options=(), env=(), under=(), **how):
        words = [
            sys.executable,
            PROGRAMS / "machine.py",
            *self.settings,
            "--",
            sys.executable,
            "-m",
            "torchmend",
        ]
        words += [
            "rehearse",
            "--gpu",
            CARD,
            "--report",
            self.folder / "report.json",
            *options,
            "--",
            *command,
        ]
        given = clean_environment(HOME=str(self.home), TMPDIR=str(self.temporary), **dict(env))
        for name in ("HF_HOME", "TORCH_HOME", "XDG_CACHE_HOME", "HF_HUB_CACHE"):
            given.pop(name, None)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(list(map(str, [*under, *words])), cwd=self.project, env=given, **pipes, **how)

    def rehearse(self, *command, untouched=True, **how):
        before = state(self.files)
        with self.start(*command, **how) as process:
            out, err = process.communicate(timeout=600)
        if "cannot protect your files" in err and "no-landlock" not in self.settings:
            pytest.skip("this machine allows no such sandbox")
        assert not untouched or state(self.files) == before, err
        assert not list(self.temporary.iterdir()), err
        report = Path(self.folder, "report.json")
        done = Rehearsed(
            process.returncode, json.loads(report.read_text()) if report.exists() else {}, out, err
        )
        if done.report and done.report["rehearsal"]["sandbox"] not in (self.sandbox, "none"):
            assert self.sandbox == "overlay"
            assert subprocess.run(["unshare", "-Ur", "true"]).returncode, "an overlay was possible"
            pytest.skip("this machine allows no overlay")
        return done

    def shell(self, script, **how):
        """`$1` is this Python."""
        return self.rehearse("sh", "-ec", script, "sh", sys.executable, **how)


def changes(done):
    return {(one["action"], one["path"]) for one in done.report["rehearsal"]["changes"]}
