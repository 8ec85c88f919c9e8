"""Samples the GPUs' load and memory through NVML while the job runs."""

import contextlib
import subprocess
import threading
from collections import deque
from collections.abc import Sequence
from statistics import fmean
from typing import IO

import msgspec

from torchmend.evidence.machine import nvml
from torchmend.launch.folder import host
from torchmend.model.run import Load, Process

_KEPT = 2000  # samples: about the last hour
_TAKEN_MIB = 200  # less than any CUDA context


class _Card(msgspec.Struct):
    used: int
    total: int
    percent: int | None
    pids: list[int]


class _Sample(msgspec.Struct):
    time: float
    cards: list[_Card | None]


class LoadWatch:
    """Start it before the job takes a GPU. Without a driver its child ends at once, and there is no load."""

    def __init__(self) -> None:
        self._first: _Sample | None = None
        self._samples: deque[_Sample] = deque(maxlen=_KEPT)
        self._child: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(OSError):
            self._child = subprocess.Popen(
                nvml.script_command("nvml_load_child.py"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            threading.Thread(target=self._listen, args=[self._child.stdout], daemon=True).start()

    def _listen(self, lines: IO[bytes]) -> None:
        with lines:
            for line in lines:
                with contextlib.suppress(msgspec.DecodeError):  # the library prints its own warnings
                    self._samples.append(msgspec.json.decode(line, type=_Sample))
                    self._first = self._first or self._samples[0]

    def _ours(self, samples: Sequence[_Sample], pids: set[int]) -> set[int]:
        """Finds the job's GPUs by process id. In a container ids differ, so idle ones that filled count."""
        cards = [(at, card) for sample in samples for at, card in enumerate(sample.cards) if card]
        before = dict(enumerate(self._first.cards if self._first else ()))
        idle = {at: card.used for at, card in before.items() if card and not card.pids}
        return {at for at, card in cards if pids.intersection(card.pids)} or {
            at for at, card in cards if at in idle and card.used > idle[at] + _TAKEN_MIB
        }

    def seen(self, processes: Sequence[Process]) -> Load | None:
        """Returns the load during the time in which the steps were timed."""
        local = [one for one in processes if one.event.host == host() and one.data.timed_steps]
        if not local:
            return None
        end = max(one.data.stepped_at for one in local)
        start = end - max(one.data.timed_seconds for one in local)
        samples = [sample for sample in self._samples.copy() if start <= sample.time <= end]
        ours = self._ours(samples, {one.event.pid for one in local})
        cards = [card for sample in samples for at, card in enumerate(sample.cards) if card and at in ours]
        if len(samples) < 3 or not cards:
            return None
        percents = [card.percent for card in cards if card.percent is not None]
        fullest = min(cards, key=lambda card: card.total - card.used)
        return Load(len(ours), fmean(percents) if percents else None, fullest.used, fullest.total)

    def stop(self) -> None:
        if self._child and self._child.stdin:
            self._child.kill()
            self._child.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(0.5)
