"""Programs that use another GPU than the first without making it the current one."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import PurePosixPath

from torchmend.evidence.repo.imports import Imports
from torchmend.evidence.repo.python_source import ancestors, enclosing, text_of
from torchmend.evidence.repo.reach import code_at, is_unit_test
from torchmend.evidence.repo.scripts import uncommented
from torchmend.evidence.repo.texts import File, PythonFile, Texts, is_aside, matches
from torchmend.model.source import DeviceUse, NativeBuild, Stray, Unplaced
from torchmend.model.spot import Spot

DATA_PARALLEL = re.compile(r"(?<!Distributed)DataParallel\(")
_WRAPS = re.compile(r"(?:DistributedDataParallel|DDP)\(\s*(?:module\s*=\s*)?([\w.]*)")
_STARTS = re.compile(r"init_process_group\(")
_DELEGATES = re.compile(r"(?i)(?:launch|spawn|setup|dist|ddp)\w*(?<!Parallel)(?<!\bDDP)\(|\binit\w*\(")
_SELECTS = re.compile(
    r"set_device(?:_index|_idx)?\(|cuda\.device\(|set_default_device\(|init_device_mesh\("
    r"""|CUDA_VISIBLE_DEVICES['"]\]\s*=\s*(?!['"][\d, ]*['"][ \t]*(?:[#\n]|\Z))\S"""
    # These libraries select the GPU themselves.
    r"|(?:import|from) (?:accelerate|deepspeed|(?:pytorch_)?lightning|ignite|ray)\b|\binit_dist\("
)
_BINDS = re.compile(r"--gpus-per-task|--gpu-bind|CUDA_VISIBLE_DEVICES=\S*(?:RANK|LOCALID|PROCID)")
_USES_CARDS = re.compile(r"cuda|nccl|device_ids")
_USES_CURRENT = re.compile(
    r"""\.cuda\(\s*(?:\)|non_blocking|async)|cuda\.(?:\w*Tensor|current_device)\b|_object(?:_list)?\("""
    r"""|(?:(?:\.to|device)\(|(?i:dev)\w*['"]?\]?(?:\s*:\s*str)?\s*=|default\s*=)\s*['"]cuda(?::0)?['"]"""
    r"""(?!\s*,\s*(?:index\s*=\s*)?[\w.]+(?:\(|\s*[)%+]))"""
    r"|(?:import|from) (?:apex|cupy|triton)\b"
)
_REACH = 20_000  # characters between the model's move and its wrapping
_BARE = r"""(?:torch\.device\(\s*)?['"]cuda(?::0)?['"]\s*(?:\)|if\b|\n|,\s*non_blocking)"""


def _bare_move(file: PythonFile, wrap: re.Match[str]) -> Spot | None:
    """The wrapped model's last move, if that is to a GPU that is the same in every process."""
    call = enclosing(file.node_at(wrap.start()), "call", 3)
    model = wrap[1].removesuffix(".cuda").removesuffix(".to")
    if call is None or not model:
        return None
    wrapped = [text_of(one) for one in call.named_children[-1].named_children[:1]]
    if wrapped and wrapped[0].endswith(").cuda()"):
        return file.spot(*wrap.span())
    moves = re.compile(rf"(?<![\w.]){re.escape(model)}\b(?:\s*=[^\n]{{0,300}}?)?\.(cuda|to)\(\s*")
    end = file.offset(call.end_byte)
    found = list(moves.finditer(file.text, max(end - _REACH, 0), end))
    move = next((one for one in reversed(found) if code_at(file, one.start())), None)
    if move is None:
        return None
    targets = [move.end()]
    if name := re.compile(r"([\w.]+)\s*\)").match(file.text, move.end()):
        assigned = re.finditer(rf"(?m)^[ \t]*{re.escape(name[1])}[ \t]*=[ \t]*", file.text)
        targets = [one.end() for one in assigned]
    is_bare = move[1] == "cuda" and file.text.startswith(")", move.end())
    is_bare = is_bare or (bool(targets) and all(re.compile(_BARE).match(file.text, at) for at in targets))
    in_branch = any(
        one.type == "if_statement"
        and not one.start_byte <= call.start_byte < one.end_byte
        and "is_available" not in text_of(one.child_by_field_name("condition"))
        for one in ancestors(file.node_at(move.start()))
    )
    return file.spot(*move.span()) if is_bare and not in_branch else None


class Placement:
    def __init__(self, texts: Texts, imports: Imports) -> None:
        self._texts, self._imports = texts, imports
        self._python = texts.of_kind("python")
        self._says = cache(self._file_says)

    def _file_says(self, path: PurePosixPath, pattern: re.Pattern[str]) -> bool:
        text = self._python[path].text
        return pattern.search(text) is not None and pattern.search(uncommented(text)) is not None

    def _program_says(self, path: PurePosixPath, pattern: re.Pattern[str]) -> bool:
        return self._says(path, pattern) or any(
            self._says(other, pattern) for other in self._imports.program_of(path)
        )

    def _is_alone(self, file: File) -> bool:
        """Whether it is a script that asks no library to set its processes up."""
        is_script = "__main__" in file.text or not file.path.parent.parts
        is_top = is_script and not self._imports.importers_of(file.path)
        return is_top and not self._program_says(file.path, _DELEGATES)

    def _wraps(self, file: File) -> Iterator[Unplaced]:
        path = file.path
        # Whoever starts the process group also selects the GPU, so it must be this program.
        if self._program_says(path, _SELECTS) or not (
            self._program_says(path, _STARTS) or self._is_alone(file)
        ):
            return
        python = PythonFile(file)
        for wrap in matches(_WRAPS, file.text):
            node = code_at(python, wrap.start())
            if node and node.type == "identifier" and node.parent and node.parent.type != "class_definition":
                spot, bare = file.spot(*wrap.span()), _bare_move(python, wrap)
                uses_current = bare is not None or self._program_says(path, _USES_CURRENT)
                yield Unplaced(spot, bare, "aside" if is_aside(path) else None, uses_current)

    def unplaced(self) -> list[Unplaced]:
        wrapping = [
            file
            for file in self._python.values()
            if ("DistributedDataParallel" in file.text and _WRAPS.search(file.text))
            and self._says(file.path, _USES_CARDS)
            and not is_unit_test(file)
        ]
        if wrapping and any(_BINDS.search(file.text) for file in self._texts.of_kind("script").values()):
            return []
        return [one for file in wrapping for one in self._wraps(file)]

    def strays(
        self, builds: Sequence[NativeBuild], unplaced: Sequence[Unplaced], devices: Sequence[DeviceUse]
    ) -> Iterator[Stray]:
        """For each extension without a guard, finds the first use of a GPU that is not the current one."""
        places = [(one.spot, True) for one in unplaced if not one.doubt]
        places += [
            (use.spot, False)
            for use in devices
            if use.kind == "number" and not use.doubt and re.search(r"cuda(?:[:(]|\W+\d)", use.spot.line)
        ]
        open_ones = {build.name: build for build in builds if build.entries and not build.guarded}
        for spot, by_rank in places[:50] if open_ones else ():
            path = PurePosixPath(spot.location.path)
            # A config belongs to whichever program reads it.
            program = self._imports.program_of(path) if path in self._python else set(self._python)
            # DataParallel makes each replica's GPU the current one.
            selectors = [_SELECTS] if by_rank else [_SELECTS, DATA_PARALLEL]
            if not any(self._says(other, pattern) for other in program for pattern in selectors):
                for name, build in list(open_ones.items()):
                    if any(PurePosixPath(importer) in program for importer in build.importers):
                        yield Stray(open_ones.pop(name).name, spot, by_rank)
