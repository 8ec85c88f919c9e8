"""When a repository's code was written, as far as Git knows."""

import datetime
import os
import shutil
import subprocess
from pathlib import Path
from statistics import median_high

_COMMITS = 7  # The last one is often a stray fix from years later, or the user's own.
_SECONDS = 10


def committed(root: Path) -> datetime.date | None:
    """The middle of the last few commits to Python files. None without Git or a history.

    `rev-list` starts no hook, pager, filter or signature program that the repository may have configured,
    and with no protocol allowed, a partial clone cannot fetch.
    """
    git = shutil.which("git")
    if git is None or Path(git).resolve().is_relative_to(root):  # Windows looks in the current folder too
        return None
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    words = [
        git,
        "-C",
        str(root),
        "rev-list",
        f"-{_COMMITS}",
        "--no-merges",
        "--format=%at",
        "HEAD",
        "--",
        "*.py",
    ]
    try:
        answer = subprocess.run(
            words,
            env=environment | {"GIT_ALLOW_PROTOCOL": ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    times = [int(line) for line in answer.stdout.splitlines() if line.isdigit() and len(line) == 10]
    return (
        datetime.datetime.fromtimestamp(median_high(times), datetime.timezone.utc).date() if times else None
    )
