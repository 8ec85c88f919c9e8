"""Models that the job has downloaded stay, so that the real run need not fetch them again."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence

from torchmend.launch.sandbox.changes import lies_in
from torchmend.model.rehearsal import Change

# Both hubs download under a name of this kind, and rename the file once it is whole.
_UNFINISHED = re.compile(r"\.(?:incomplete|partial|lock)$|/tmp\w{8}$|/\.locks(?:/|$)")


def homes(env: Mapping[str, str]) -> dict[str, str]:
    """Finds where Hugging Face and torch.hub keep their files, by the variable that moves each place."""

    def first(*names: str, otherwise: str) -> str:
        return os.path.realpath(os.path.expanduser(next(filter(None, map(env.get, names)), otherwise)))

    base = first("XDG_CACHE_HOME", otherwise="~/.cache")
    hugging_face = first("HF_HOME", otherwise=f"{base}/huggingface")
    return {
        "HF_HOME": hugging_face,
        "HF_HUB_CACHE": first("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", otherwise=f"{hugging_face}/hub"),
        "TORCH_HOME": first("TORCH_HOME", otherwise=f"{base}/torch"),
    }


def caches(env: Mapping[str, str], folder: str) -> list[str]:
    """Returns the folders whose new files stay. One inside the working folder is the project's own."""
    places = homes(env)
    torch = places["TORCH_HOME"]
    found = map(
        os.path.realpath, (places["HF_HUB_CACHE"], f"{torch}/hub/checkpoints", f"{torch}/checkpoints")
    )
    is_vast = lies_in(os.path.realpath(os.path.expanduser("~")), folder)
    return [one for one in found if not lies_in(folder, one) and (is_vast or not lies_in(one, folder))]


def _add(source: str, target: str) -> bool:
    """Copies a file or a link. It never replaces anything, and never leaves part of a file."""
    if not (os.path.islink(source) or os.path.isfile(source)) or os.path.lexists(target):
        return False
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.islink(source):
        os.symlink(os.readlink(source), target)
        return True
    draft = f"{target}.{os.getpid()}.partial"
    try:
        shutil.copy(source, draft)
        os.rename(draft, target)
    except OSError:
        os.unlink(draft)
        raise
    return True


def keep(changes: Iterable[Change], folders: Sequence[str], *, seen: str, real: str) -> Iterator[Change]:
    """Copies what is new in `folders` to the real ones, and passes on the other changes.

    The job's files are at their paths under `seen`, and the user's under `real`.
    """
    for change in changes:
        is_cached = any(lies_in(change.path, folder) for folder in folders)
        if is_cached and _UNFINISHED.search(change.path):
            continue
        if not is_cached or change.action != "created":
            yield change
            continue
        with contextlib.suppress(OSError):
            if _add(seen + change.path, real + change.path):
                yield Change("kept", change.path)
