"""Removed Python APIs that are known by the shape of their use, not by an imported name."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from torchmend.evidence.repo.mentions import (
    arrays,
    guards,
    losses,
    masks,
    pictures,
    setup_scripts,
    spectra,
    values,
)
from torchmend.evidence.repo.mentions.python import Found, Module, scope_of
from torchmend.evidence.repo.mentions.reach import Surroundings
from torchmend.evidence.repo.python_source import ancestors, string_value, text_of
from torchmend.model.source import SIDE_EFFECT, Mend, Splice
from torchmend.model.text import Text

_Finder = Callable[[Module, Surroundings], Iterator[Found]]


class Idiom(NamedTuple):
    hint: str  # a regular expression; a file without a match is not parsed. A literal start is quickest.
    find: _Finder


def _local_rank(file: Module, around: Surroundings) -> Iterator[Found]:
    """The old spelling stays first, so that it goes on naming the attribute."""
    if re.search(r"""['"]--local-rank['"]""", file.text):
        return
    launched = around.launches(file)
    if not launched and ("LOCAL_RANK" in file.text or around.mentions(r"torchrun|--use[_-]env")):
        return
    for call in file.calls("add_argument"):
        for flag in call.positional:
            if string_value(flag) == "--local_rank":
                both = f"{text_of(flag)}, {text_of(flag).replace('_', '-')}"
                yield Found(flag, file.replacing(flag, both), launched)


def _load(file: Module, around: Surroundings) -> Iterator[Found]:
    risk = Text("the file is then unpickled in full and can run any code, so it must be one that you trust")
    for call in file.calls("load") if "safe_globals(" not in file.text else ():  # It is written for 2.6.
        if (
            file.callee(call) == "torch.load"
            and call.plain
            and not {"weights_only", "pickle_module"} & set(call.keywords)
            and not guards.is_retry_without(call.node, "weights_only")
        ):
            yield Found(call.node, file.appending(call, "weights_only=False", risk), sure=False)


def _legacy_function(file: Module, around: Surroundings) -> Iterator[Found]:
    """It fails when an instance is called; through `apply` the same class works."""
    for keyword in file.source.code_matching(re.compile(rb"def\s+forward\s*\(\s*self\b")):
        body = keyword.parent and keyword.parent.parent
        owner = body.parent if body and body.type == "block" else None
        bases = owner and owner.child_by_field_name("superclasses")
        names = [file.source.resolve(text_of(base)) or "" for base in bases.named_children] if bases else []
        if owner and any(re.fullmatch(r"torch\.autograd\.(?:function\.)?Function", name) for name in names):
            name = owner.child_by_field_name("name") or owner
            if around.mentions(rf"(?<!class )\b{re.escape(text_of(name))}\((?![^\n]*\.apply\b)"):
                yield Found(name, None)


def _topk_view(file: Module, around: Surroundings) -> Iterator[Found]:
    """The first rows of a transposed result are contiguous only if there is one of them."""
    for call in file.calls("view"):
        if re.fullmatch(r"\w+\[:\s*\w+\]\.view\(-1\)", text_of(call.node)):
            code = text_of(scope_of(call.node))
            if "topk(" in code and ".t()" in code and "contiguous" not in code:
                sure = around.mentions(r"topk\s*=\s*[(\[]\s*1\s*,\s*\d")
                yield Found(call.node, file.replacing(call.function.children[-1], "reshape"), sure)


def _next(file: Module, around: Surroundings) -> Iterator[Found]:
    for call in file.calls("next"):
        made = text_of(file.value_of(call.receiver))
        if call.function.type == "attribute" and not call.items and made.startswith("iter("):
            sure = "load" in made.lower() and not around.mentions(r"def next\(|\bnext = __next__")
            is_iterator = text_of(values.certain_value(file, call.receiver)).startswith("iter(")
            may_be_own = around.mentions(r"def next\(") and (around.mentions("__next__") or not is_iterator)
            risk = (
                Text("the repository has a `next` method of its own, which this may be") if may_be_own else ""
            )
            (name,), needs = file.builtins("next")
            mend = file.replacing(call.node, f"{name}({text_of(call.receiver)})", *needs, risk=risk)
            yield Found(call.node, mend, sure)


def _verbose(file: Module, around: Surroundings) -> Iterator[Found]:
    for call in file.calls(r"\w*(?:LR|Plateau|Restarts)") if "verbose" in file.text else ():
        if file.callee(call).startswith("torch.optim.lr_scheduler.") and (
            flag := call.keywords.get("verbose")
        ):
            yield Found(
                flag, Mend((file.without(flag),), risk="" if values.is_pure(file, flag) else SIDE_EFFECT)
            )


def _sampler_source(file: Module, around: Surroundings) -> Iterator[Found]:
    """Only the base class lost its argument. `RandomSampler` and the others keep theirs."""
    for call in file.calls("__init__"):
        owner = next((one for one in ancestors(call.node) if one.type == "class_definition"), None)
        bases = owner and owner.child_by_field_name("superclasses")
        if not bases or bases.named_child_count != 1 or not text_of(call.receiver).startswith("super("):
            continue
        base = file.source.resolve(text_of(bases.named_children[0]).partition("[")[0]) or ""
        if re.fullmatch(r"torch\.utils\.data\.(?:sampler\.)?Sampler", base) and call.bound("data_source"):
            is_plain = re.fullmatch(r"[\w.=\s]+", text_of(call.items[0]))
            yield Found(call.node, file.replacing(call.node.children[-1], "()") if is_plain else None)


def _async(file: Module, around: Surroundings) -> Iterator[Found]:
    for match in re.finditer(r"[(,]\s*(async)\s*=(?!=)", file.text):
        node = file.node_at(match.start(1))
        if node.type not in ("comment", "string_content"):
            before = file.text[max(match.start() - 200, 0) : match.start() + 1]
            moves = re.search(r"\.(?:cuda|to|type|copy_)\((?:[^()]|\([^()]*\))*$", before)
            yield Found(node, moves and Mend((Splice(*match.span(1), "non_blocking"),)))


IDIOMS: dict[str, Idiom] = {
    "local_rank": Idiom("--local_rank", _local_rank),
    "load": Idiom(r"load(?:\((?<=h\.load\()|\b(?<=import load))", _load),
    "first_element": Idiom(r"\.data\[0\]", losses.first_element),
    "subtracted_mask": Idiom("torch", lambda file, _: masks.subtracted_mask(file)),
    "byte_mask": Idiom("masked_", masks.byte_mask),
    "legacy_function": Idiom(r"Function\s*\)", _legacy_function),
    "topk_view": Idiom(r"topk\(", _topk_view),
    "next": Idiom(r"\.next\(\)", _next),
    "stft": Idiom(r"stft\(", lambda file, _: spectra.stft(file)),
    "called_fft": Idiom(r"\.fft\(", lambda file, _: spectra.called_fft(file)),
    "verbose": Idiom("lr_scheduler", _verbose),
    "sampler_source": Idiom(r"Sampler(?<!\wSampler)[\[)]", _sampler_source),
    "window_title": Idiom("set_window_title", pictures.window_title),
    "resample": Idiom("resample|fillcolor", lambda file, _: pictures.resample(file)),
    "version_as_float": Idiom(r"\[ ?0? ?: ?3 ?\]\s*\)", lambda file, _: pictures.version_as_float(file)),
    "text_size": Idiom(r"\.(?:get|text)size\(", pictures.text_size),
    "async": Idiom(r"async\s*=", _async),
    "tostring": Idiom(r"string\(", arrays.tostring),
    "ptp": Idiom(r"\.ptp\(", arrays.ptp),
    "no_copy": Idiom(r"copy\s*=\s*False", lambda file, _: arrays.no_copy(file)),
    "cython_int": Idiom(r"\.int_t\b", lambda file, _: arrays.cython_int(file)),
    "distutils": Idiom("distutils", lambda file, _: setup_scripts.distutils(file)),
    "use_2to3": Idiom("use_2to3", lambda file, _: setup_scripts.use_2to3(file)),
    "relative_include": Idiom("BuildExtension", lambda file, _: setup_scripts.relative_includes(file)),
    "relative_flag": Idiom("BuildExtension", lambda file, _: setup_scripts.relative_flags(file)),
    "c++11": Idiom("cpp_extension", lambda file, _: setup_scripts.standard(file, "11|0x")),
    "c++14": Idiom("cpp_extension", lambda file, _: setup_scripts.standard(file, "14")),
    "c++17": Idiom("cpp_extension", lambda file, _: setup_scripts.standard(file, "17")),
}
