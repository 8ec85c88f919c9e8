"""The processes that shell and Slurm scripts start, and the GPUs that they select."""

import re
from collections.abc import Iterator

from torchmend.evidence.repo.scripts import conditional_at, executed, number_of, uncommented, value_of
from torchmend.evidence.repo.texts import File, is_aside, is_test, matches
from torchmend.model.source import DeviceUse, Doubt

_COMMAND_END = re.compile(r"\n(?<!\\\n)")
_LONGEST_COMMAND = 8000
_WORD = r"""[= ]+(?:\\\n\s*)?(?P<word>[^\s;\\]+)"""
_PROCESSES = re.compile(rf"--(?:nproc[_-]per[_-]node|num[_-]gpus|num_processes){_WORD}")
_PASSED_COUNT = re.compile(r"dist_(?:train|test)\.sh[ \t]+(?:\S+\.(?:py|pth|ya?ml)[ \t]+){1,2}(?P<word>\S+)")
_SELECTION = re.compile(r"(?<![\w{$])CUDA_VISIBLE_DEVICES=(?P<word>[^\s;]*)")
_CARD = re.compile(r"""--device[= ]+['"]?cuda:(\d\d?)\b""")
_SLURM = re.compile(r"^#SBATCH|\bsrun\b", re.MULTILINE)
_ALLOCATED = re.compile(r"--(?:gres[= ]+gpu:|gpus-per-node[= ]+)(?:[A-Za-z][\w.-]*:)?(?P<word>[^\s,\\]+)")
# These are the GPUs of the whole job, so no node has more.
_IN_ALL = re.compile(r"SBATCH[ \t]+(?:--gpus[= ]+|-G *)(?:[A-Za-z][\w.-]*:)?(?P<word>\d+)")
_TASKS = re.compile(rf"--ntasks-per-node{_WORD}")
_MANY_MACHINES = re.compile(r"--num_machines[= ]+(?!1\b)")
_REMOTE = re.compile(r"(?<![\w./-])(?:ssh|pdsh|kubectl)[ \t]")
_ENDS_EXPORT = re.compile(r"\bunset\b[^\n;]*\bCUDA_VISIBLE_DEVICES\b")
_ON_CPU = re.compile(r"\bgloo\b|--cpu\b|--device[= ]+cpu|--no[_-]cuda")


def _command(code: str, offset: int) -> tuple[int, int]:
    """The ends of the command at `offset`, with its continued lines."""
    floor = max(offset - _LONGEST_COMMAND, 0)
    before = [floor, *(end.end() for end in _COMMAND_END.finditer(code, floor, offset))]
    after = _COMMAND_END.search(code, offset, offset + _LONGEST_COMMAND)
    return before[-1], after.start() if after else offset + _LONGEST_COMMAND


class _Script:
    def __init__(self, file: File) -> None:
        self.file, self.code = file, executed(file.text)
        # Slurm reads its options from comments.
        self.options = uncommented(re.sub(r"(?m)^#SBATCH", " SBATCH", file.text))
        self.is_slurm = bool(_SLURM.search(self.code) or " SBATCH" in self.options)
        self.selections = list(matches(_SELECTION, self.code))
        last = list(_ALLOCATED.finditer(self.options))[-1:] or list(_IN_ALL.finditer(self.options))[-1:]
        number = number_of(last[0]["word"], self.code, last[0].start()) if last else None
        self.allocated = number[0] if number and self.is_slurm else None

    def is_remote(self, offset: int) -> bool:
        """Whether the command runs on another machine, which has other GPUs."""
        return _REMOTE.search(self.code, _command(self.code, offset)[0], offset) is not None

    def doubt(self, offset: int, is_default: bool = False) -> Doubt | None:
        if is_aside(self.file.path):
            return "aside"
        if conditional_at(self.code, offset):
            return "condition"
        return "default" if is_default else "slurm" if self.is_slurm else None

    def ids(self, selection: re.Match[str]) -> tuple[tuple[int, ...], bool] | None:
        value, is_default = value_of(selection["word"], self.code, selection.start())
        is_list = re.fullmatch(r"\d{1,2}(?:,\d{1,2})*,?", value)
        return (tuple(map(int, re.findall(r"\d+", value))), is_default) if is_list else None

    def _in_subshell_that_ends(self, offset: int, since: str) -> bool:
        is_inside = self.code.count("(", 0, offset) > self.code.count(")", 0, offset)
        return is_inside and since.count(")") > since.count("(")

    def listed_at(self, offset: int) -> tuple[int, ...] | None:
        """Returns the GPUs that the command's own prefix selects, or else those of the last export."""
        start, _ = _command(self.code, offset)
        for selection in reversed(self.selections):
            is_export = self.code.endswith(("export ", "set "), 0, selection.start())
            if start <= selection.start() < offset or (is_export and selection.start() < offset):
                since = self.code[selection.end("word") - 1 : start]
                if _ENDS_EXPORT.search(since) or self._in_subshell_that_ends(selection.start(), since):
                    return None
                ids = self.ids(selection)
                sure = start <= selection.start() or not conditional_at(self.code, selection.start())
                return ids[0] if ids and not ids[1] and sure else None
        return None

    def uses(self) -> Iterator[DeviceUse]:
        code, spot = self.code, self.file.spot
        for selection in self.selections if not self.is_slurm else ():
            if (ids := self.ids(selection)) and ids[0][0]:
                doubt = self.doubt(selection.start(), ids[1])
                yield DeviceUse(spot(*selection.span()), ids[0][0] + 1, "selection", doubt)
        for card in matches(_CARD, code):
            doubt, listed = self.doubt(card.start()), self.listed_at(card.start())
            yield DeviceUse(spot(*card.span()), int(card[1]) + 1, "number", doubt, listed)
        for found in (*matches(_PROCESSES, code), *matches(_PASSED_COUNT, code)):
            at = found.start()
            command = code[slice(*_command(code, at))]
            number = number_of(found["word"], code, at)
            is_total = "num_processes" in found[0] and (
                "accelerate" not in command or _MANY_MACHINES.search(command)
            )
            if number and not is_total and not _ON_CPU.search(command):
                doubt, listed = self.doubt(at, number[1]), self.listed_at(at)
                yield DeviceUse(spot(*found.span()), number[0], "processes", doubt, listed, self.allocated)
        tasks = _TASKS.search(self.options) if self.allocated and "srun" in code else None
        if tasks and (number := number_of(tasks["word"], code, tasks.start())):
            yield DeviceUse(spot(*tasks.span()), number[0], "processes", "count", None, self.allocated)


def in_script(file: File) -> list[DeviceUse]:
    if is_test(file.path) or not re.search(r"--n|--device|_VISIBLE_|dist_t", file.text):
        return []
    script = _Script(file)
    uses = (use for use in script.uses() if use.cards > 1)
    return [use for use in uses if use.listed or not script.is_remote(use.spot.start)]
