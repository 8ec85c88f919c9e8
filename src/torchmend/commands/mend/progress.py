"""Keeps what has worked in the user's cache, so that the next call goes on from there."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, get_args

import msgspec
import platformdirs

from torchmend._version import __version__
from torchmend.commands.mend.bench import Bench
from torchmend.model.errors import InputError
from torchmend.model.mend import Action, State
from torchmend.model.remedies import Remedy
from torchmend.model.text import Text
from torchmend.remedies import swap

_KEPT_FOR = 30 * 24 * 3600  # seconds
_REMEDIES = {one.kind: one for one in get_args(Remedy)}


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _stored(text: str) -> object:
    if not isinstance(text, Text):
        return text
    return {"template": text.template, "values": {name: _stored(one) for name, one in text.values.items()}}


def _text(stored: Any) -> str:  # noqa: ANN401
    if isinstance(stored, str):
        return stored
    return Text(stored["template"], **{name: _text(one) for name, one in stored["values"].items()})


class Progress:
    """There is one folder for each pair of a repository and an environment."""

    def __init__(self, root: Path, python: Path) -> None:
        self.folder = (
            Path(os.path.realpath(platformdirs.user_cache_path("torchmend")))
            / "mend"
            / _digest(root, python)[:16]
        )
        self.scratch, self.store, self.log = (
            self.folder / one for one in ("scratch", "packages", "rehearsal.log")
        )
        self._file = self.folder / "progress.json"

    @contextmanager
    def held(self) -> Iterator[None]:
        """The scratch folder lasts as long as the block. What a killed call has left of it goes first."""
        with suppress(OSError):
            for old in self.folder.parent.iterdir():
                if old.stat().st_mtime < time.time() - _KEPT_FOR:
                    shutil.rmtree(old)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with swap.alone_in(self.folder):
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            try:
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def _basis(self, bench: Bench, state: State, installed: Sequence[str] | None = None) -> str:
        """All that the changes were worked out from. The command's other arguments may change."""
        request = bench.asked
        scripts = [word for word in request.command if word.endswith((".py", ".sh", ".ipynb"))]
        modules = [
            word for before, word in zip(request.command, request.command[1:], strict=False) if before == "-m"
        ]
        files = [(path, bench.scratch.before(path)) for path in sorted(state.files)]
        if state.built:
            built = sorted(
                path for one in bench.stage.source.builds for path in (*one.files, one.script) if path
            )
            files += [(path, bench.scratch.before(path)) for path in built if (request.root / path).is_file()]
        releases = installed or sorted(one.requirement for one in bench.layered.original.values())
        return _digest(__version__, request.rehearsal.gpus, scripts, modules, files, list(releases))

    def save(
        self, bench: Bench, actions: Sequence[Action], state: State, installed: Sequence[str] | None = None
    ) -> None:
        """`installed` are the environment's releases, if they have changed since the call began."""
        listed = [
            {
                "cause": one.cause,
                "kind": one.remedy.kind,
                "remedy": msgspec.to_builtins(one.remedy),
                "text": _stored(one.text),
            }
            for one in actions
            if one.kept
        ]
        saved = {
            "basis": self._basis(bench, state, installed),
            "state": msgspec.to_builtins(state),
            "actions": listed,
        }
        (draft := self.folder / "draft").write_text(json.dumps(saved), encoding="ascii")
        draft.replace(self._file)

    def load(self, bench: Bench) -> tuple[State, list[Action]]:
        """Nothing, if the files or the packages have changed since, or it took more than is allowed now."""
        with suppress(OSError, ValueError, LookupError, TypeError, InputError, msgspec.ValidationError):
            saved = json.loads(self._file.read_bytes())
            state = msgspec.convert(saved["state"], State)
            is_whole = all(Path(one.info).is_dir() for one in state.packages.values())
            is_whole &= all(line in (bench.scratch.before(path) or b"") for path, line in state.cured)
            if (
                saved["basis"] == self._basis(bench, state)
                and is_whole
                and state.is_unsafe <= bench.request.unsafe
            ):
                return state, [
                    Action(
                        one["cause"],
                        msgspec.convert(one["remedy"], _REMEDIES[one["kind"]]),
                        _text(one["text"]),
                        True,
                    )
                    for one in saved["actions"]
                ]
        return State(), []

    def keep_only(self, state: State) -> None:
        """Removes the packages that were tried and taken back, or that are in the environment now."""
        wanted = {Path(one.info).relative_to(self.store).parts[0] for one in state.packages.values()}
        for folder in self.store.glob("*"):
            if folder.name not in wanted:
                shutil.rmtree(folder, ignore_errors=True)
