"""Rewrites the Fourier transforms of old torch, whose complex numbers were pairs of real ones."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from torchmend.evidence.repo.mentions import values
from torchmend.evidence.repo.mentions.python import FLAGS, Call, Found, Module, primary, unwrapped
from torchmend.evidence.repo.python_source import text_of
from torchmend.model.source import Mend
from torchmend.model.text import Text

_REAL = re.compile(r"float|double|half|real|abs")


def _axes(given: dict[str, str] | None) -> str:
    """The arguments that say which axes to transform and how to scale; empty if the source does not."""
    if not given or "input" not in given or given.get("signal_ndim") not in ("1", "2", "3"):
        return ""
    if (normalized := FLAGS.get(given.get("normalized", "False"))) is None:
        return ""
    return f"dim={tuple(range(-int(given['signal_ndim']), 0))}" + (', norm="ortho"' if normalized else "")


def _as_complex(call: Call, home: str) -> str:
    """A view needs an even offset too, which `contiguous()` does not give to a slice."""
    pairs = primary(call.argument(0, "input") or call.node)
    return f"{home}.view_as_complex({pairs}.clone(memory_format={home}.contiguous_format))"


def rfft(file: Module, call: Call, home: str) -> Mend | None:
    """The old results were contiguous, and code goes on to `view` them."""
    given = call.bound("input", "signal_ndim", "normalized", "onesided") or {}
    if not (axes := _axes(given)) or (onesided := FLAGS.get(given.get("onesided", "True"))) is None:
        return None
    spectrum = f"{home}.fft.{'rfftn' if onesided else 'fftn'}({given['input']}, {axes})"
    return file.replacing(call.node, f"{home}.view_as_real({spectrum}).contiguous()")


def _is_one_size(sizes: Node | None) -> bool:
    if sizes is None:
        return False
    is_listed = sizes.type in ("tuple", "list") and sizes.named_child_count == 1
    return is_listed or text_of(sizes).endswith(("shape[-1:]", "size()[-1:]"))


def irfft(file: Module, call: Call, home: str) -> Mend | None:
    """A one-sided spectrum does not say how long its signal was, and the old guess is not the new one.

    Over several axes, the old and the new function read different halves of a spectrum's edges. From a
    two-sided spectrum they send the gradient to different halves.
    """
    given = call.bound("input", "signal_ndim", "normalized", "onesided", "signal_sizes") or {}
    if not (axes := _axes(given)):
        return None
    sizes, onesided = given.get("signal_sizes"), FLAGS.get(given.get("onesided", "True"))
    if not sizes and onesided is False and given["input"].isidentifier():
        sizes = f"{given['input']}.shape[-{int(given['signal_ndim']) + 1}:-1]"
    if not sizes:
        return None
    risk = Text("the result and its gradient differ unless the spectrum is Hermitian, as a real signal's is")
    is_exact = onesided and given["signal_ndim"] == "1" and _is_one_size(call.argument(4, "signal_sizes"))
    is_exact = is_exact and next(iter(given)) == "input"  # the arguments keep their order
    new = f"{home}.fft.irfftn({_as_complex(call, home)}, s={sizes}, {axes}).contiguous()"
    return file.replacing(call.node, new, risk="" if is_exact else risk)


def complex_transform(file: Module, call: Call, home: str) -> Mend | None:
    """`torch.fft(x, 2)` and `torch.ifft(x, 2)`."""
    if not (axes := _axes(call.bound("input", "signal_ndim", "normalized"))):
        return None
    spectrum = f"{home}.fft.{values.method(call.node)}n({_as_complex(call, home)}, {axes})"
    return file.replacing(call.node, f"{home}.view_as_real({spectrum}).contiguous()")


def called_fft(file: Module) -> Iterator[Found]:
    for call in file.calls("fft"):
        if file.callee(call) == "torch.fft" and call.function.type == "attribute":
            yield Found(call.node, complex_transform(file, call, text_of(call.receiver)))


def _asking_for_pairs(file: Module, call: Call) -> Mend | None:
    """Left out, `return_complex` was true for a complex signal or window, and it still is."""
    risk = Text("a complex signal or window would now give pairs of real numbers")
    signal, window = call.argument(0, "input"), call.argument(4, "window")
    if signal is None or (window and re.search(r"complex|\dj\b", text_of(file.value_of(window)))):
        return file.appending(call, "return_complex=False", risk)
    if _REAL.fullmatch(values.method(values.origin(file, signal))):
        return file.appending(call, "return_complex=False")
    # `x.squeeze(1)` is complex if `x` is, but `x[0]` may be the first of a list.
    source = values.origin(file, signal, lambda _, node: unwrapped(node))
    asked = signal if "[" in text_of(signal) else source
    if values.is_pure(file, asked):
        return file.appending(call, f"return_complex={primary(asked)}.is_complex()")
    return file.appending(call, "return_complex=False", risk)


def stft(file: Module) -> Iterator[Found]:
    for call in file.calls("stft"):
        if file.callee(call) == "torch.stft" and call.plain and not call.argument(9, "return_complex"):
            yield Found(call.node, _asking_for_pairs(file, call))
