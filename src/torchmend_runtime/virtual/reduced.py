"""torch 1.4 to 2.2, which lack usable modes: every builtin and tensor method is wrapped instead.

The rules are those of the full tier, applied to a call as Python makes it. Nothing inside an operator or
inside the backward pass is seen, so memory is not counted.
"""

import functools
import sys
from typing import Any, Dict, List, Optional, Sequence, Tuple

import torch

from . import blame, cards, faults, generators, native_calls, private, rules, tags, tensors
from .cards import HOST, thread
from .rules import Operand

_Tensor = torch.Tensor
# These give no tensor and take only one, or are answered in `tensors`, or are the machinery itself.
_LEFT_ALONE = rules.names(
    "size dim ndimension numel nelement stride element_size data_ptr storage storage_offset "
    "storage_type _storage untyped_storage is_contiguous is_floating_point is_complex item tolist"
    " _values values as_subclass _make_subclass from_numpy requires_grad_ detach_ set_ is_set_to "
    "has_names _is_view is_signed is_shared register_hook backward"
) | set(tensors.METHODS)
_OPERATORS = rules.names(
    "add sub mul div truediv floordiv mod matmul pow and or xor lshift rshift eq ne lt le gt ge "
    "invert neg getitem setitem"
)
_FIRST_DECIDES = rules.FIRST_DECIDES | rules.names(
    "view_as expand_as reshape_as resize_as new_tensor new result_type tensor_split "
    "split_with_sizes _pad_packed_sequence ctc_loss map_ apply_"
)
_IMPORTERS = ("torch.nn.", "torch.utils.data.", "torch.linalg", "torch.fft", "torch.special", "torch.sparse")
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")
_ARITHMETIC = rules.names("add sub mul div truediv iadd isub imul idiv itruediv")
_FACTORIES = rules.FACTORIES | rules.names("tensor as_tensor normal scalar_tensor sparse_coo_tensor")


def _operands(name: str, args: Sequence[Any], kwargs: Dict[str, Any]) -> List[Operand]:
    if name in rules.FACTORIES:
        args, kwargs = (), {"out": kwargs.get("out")}
    if name in _RECURRENT and args[1:] and isinstance(args[1], _Tensor) and args[1].dtype == torch.int64:
        args = (args[0], *args[2:])  # the batch sizes of a packed sequence stay on the CPU
    is_indexing = name in ("__getitem__", "__setitem__") or name in rules.INDEXING
    found = [
        ("indices" if is_indexing and at == 1 else "" if at else "self", tensor, tags.find(tensor))
        for at, value in enumerate(args)
        for tensor in tags.tensors_in([value])
    ]
    return found + [
        (key, value, tags.find(value)) for key, value in kwargs.items() if isinstance(value, _Tensor)
    ]


def _device_for(name: str, operands: List[Operand]) -> int:
    if thread.guessing or name.startswith("_foreach_"):
        return next((tag.device for _, _, tag in operands if tag), HOST)
    if name in _FIRST_DECIDES:
        operands = operands[:1]
    elif len(operands) > 1 and any(key == "indices" for key, _, _ in operands) and operands[0][0] == "self":
        operands = rules.without_indices(
            name, [one for one in operands if one[1].dim() or one is operands[0]]
        )
    elif name in ("__getitem__", "__setitem__"):
        operands = operands[:1]  # a plain copy
    elif name.strip("_") not in _ARITHMETIC or private.RELEASE < (1, 6):
        # Where a number is due, torch reads one from any device. Before 1.6 arithmetic did so too.
        operands = [one for one in operands if one[1].dim()] or [max(operands, key=lambda one: bool(one[2]))]
    return rules.common_device(name.strip("_"), operands, ("self",) if rules.writes_first(name) else ())[0]


def _subscript(index: Any) -> List[Any]:
    """Returns the subscript as the `index` operator takes it, or nothing if the axes cannot be told."""
    parts = index if isinstance(index, tuple) else (index,)
    if any(part is None or part is Ellipsis for part in parts):
        return []
    return [part if isinstance(part, _Tensor) and part.dim() else None for part in parts]


def _compute(name: str, function: Any, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
    if name in rules.ASSERTING:  # some old CPU kernels do not check
        rules.check_values(
            name, (*args, *(kwargs[key] for key in ("dim", "index", "target") if key in kwargs))
        )
    try:
        return function(*args, **kwargs)
    except (RuntimeError, IndexError) as error:
        if name in ("__getitem__", "__setitem__"):
            rules.check_values("index", (args[0], _subscript(args[1])))
        if rules.lacks_half_kernel(error) and "dtype" not in kwargs:
            result = rules.in_float32(function, args, kwargs)
            return args[0].copy_(result) if rules.writes_first(name) else result
        if rules.lacks_cpu_kernel(error):
            raise native_calls.unavailable(name, args) from error
        raise


def _default_for(name: str, args: Sequence[Any], has_tensors: bool) -> Tuple[Any, Optional[str]]:
    """The device that a call without `device=` makes its tensor on, and the setting that says so."""
    device = private.default_device() if private.RELEASE >= (2, 0) and name != "normal" else None
    if device is not None:
        return device, "device"
    if name in ("tensor", "as_tensor"):  # the tensors in a list are read as numbers
        has_tensors = bool(args) and isinstance(args[0], _Tensor)
    return ("cuda", "tensor type") if tensors.Default.on_card and not has_tensors else (None, None)


def _call(name: str, function: Any, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
    try:
        result, default = _run(name, function, args, kwargs)
        generator = generators.given(name, args, kwargs)
        if generator is not None and isinstance(result, _Tensor):
            generators.check(name, generator, tags.device_of(result), result, default)
    except Exception as error:
        faults.examine(error)
        raise
    return result


def _run(name: str, function: Any, args: Sequence[Any], kwargs: Dict[str, Any]) -> Tuple[Any, Optional[str]]:
    with private.no_overrides():
        operands = _operands(name, args, kwargs)
        tagged = any(tag is not None for _, _, tag in operands)
        device = _device_for(name, operands) if tagged else HOST
    forced: Optional[int] = None
    asked, default = kwargs.get("device"), None
    if asked is None and name in _FACTORIES:
        asked, default = _default_for(name, args, bool(operands))
    if asked is not None:
        forced = cards.parse(asked)
        if default != "tensor type":  # some old overloads take no device
            kwargs["device"] = asked if forced is None else cards.CPU
    elif name in ("tensor", "as_tensor") and not isinstance((args or [None])[0], _Tensor):
        device = HOST  # the numbers in a list are read one by one
    pinned = kwargs.get("pin_memory") and kwargs.pop("pin_memory")
    if device < 0 and (forced is None or forced < 0) and not pinned and not (tagged and forced == HOST):
        return function(*args, **kwargs), default
    if cards.in_bad_fork():
        cards.initialise()
    home = device if forced is None else forced
    if name == "_pack_padded_sequence":
        rules.check_lengths(args, kwargs)
    result = _compute(name, function, args, kwargs)
    if name in ("as_tensor", "asarray"):  # it may have given back its argument, or share an array's memory
        return tensors.move(result, home), default
    made = [result[0]] if name in ("_pack_padded_sequence", "_pad_packed_sequence") else [result]
    for at, tensor in enumerate(tags.tensors_in(made)):
        if tags.tag_of(tensor) is None and not any(tensor is one for _, one, _ in operands):
            tags.place(tensor, tags.device_of(args[0][at]) if name.startswith("_foreach_") else home)
    return (tensors.pin_new(result, name) if pinned else result), default


def _wrapped(name: str, function: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return _call(name, function, args, kwargs)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = function.__doc__
    return call


class _Builtin:
    """Unlike a function, it does not bind when a class keeps it: `activation = torch.tanh`."""

    def __init__(self, name: str, function: Any) -> None:
        self.__name__ = self.__qualname__ = name
        self.__doc__, self.__module__, self.__wrapped__ = function.__doc__, "torch", function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _call(self.__name__, self.__wrapped__, args, kwargs)

    def __reduce__(self) -> Any:
        return _builtin_named, (self.__name__,)


_builtins: Dict[Any, _Builtin] = {}


def _builtin_named(name: str) -> _Builtin:
    return next(one for one in _builtins.values() if one.__name__ == name)


def _gradient(tensor: Any) -> Any:
    """The backward pass makes a gradient unseen, so it is placed on its tensor's device when read."""
    gradient = blame.hand_on(_real_gradient.__get__, tensor)
    return gradient if gradient is None else tags.place(gradient, tags.device_of(tensor))


_real_gradient = next(vars(kind)["grad"] for kind in _Tensor.__mro__ if "grad" in vars(kind))


def _hooking(register: Any) -> Any:
    @functools.wraps(register)
    def register_hook(self: Any, hook: Any) -> Any:
        device = tags.device_of(self)

        def placed(gradient: Any) -> Any:
            with cards.guessing(device):
                return blame.hand_on(hook, gradient if gradient is None else tags.place(gradient, device))

        return blame.hand_on(register, self, placed)

    return register_hook


def _guess_for_hook(hook: Any, module: Any, *gradients: Any) -> Any:
    """A module's hook gets gradients that nothing has seen, and may keep them, as Grad-CAM does."""
    unknown = thread.current if cards.is_initialised() else HOST
    device = next(map(tags.device_of, module.parameters()), unknown)
    for gradient in tags.tensors_in(gradients) if device >= 0 else ():
        if tags.tag_of(gradient) is None:
            with private.no_overrides():
                tags.stamp(private.storage_of(gradient), device, soft=True)
    return hook(module, *gradients)


def _hooking_modules(register: Any) -> Any:
    @functools.wraps(register)
    def register_hook(self: Any, hook: Any, *args: Any, **kwargs: Any) -> Any:
        return register(self, functools.partial(_guess_for_hook, hook), *args, **kwargs)

    return register_hook


def _placing_gradients(grad: Any) -> Any:
    @functools.wraps(grad)
    def placed(outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = (inputs,) if isinstance(inputs, _Tensor) else blame.hand_on(tuple, inputs)
        found = zip(grad(outputs, inputs, *args, **kwargs), inputs)
        return tuple(one if one is None else tensors.move(one, tags.device_of(of)) for one, of in found)

    return placed


def _looking_up(find: Any) -> Any:
    """Wraps the look-up of `torch.ops`, through which torchvision and others call their operators."""

    def found(name: str) -> Any:
        entry = blame.hand_on(find, name)
        operator, *rest = entry if isinstance(entry, tuple) else (entry,)
        if operator is None or name.startswith("profiler::"):
            return entry
        wrapped = _wrapped(name.replace("aten::", ""), operator)
        return (wrapped, *rest) if rest else wrapped

    return found


def _without_scaling(initialise: Any) -> Any:
    """Autocast leaves CPU tensors in float32, and the scaler's kernels are CUDA's alone."""

    @functools.wraps(initialise)
    def disabled(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args[:4], **{**kwargs, "enabled": False})

    return disabled


def _local_batch_norm(self: Any, input: Any) -> Any:
    if tags.device_of(input) < 0:
        raise rules.refuse(
            ValueError("SyncBatchNorm expected input tensor to be on GPU"), "nccl", "SyncBatchNorm", input
        )
    return blame.hand_on(torch.nn.BatchNorm2d.forward, self, input)


def install() -> None:
    for home in private.builtin_homes():
        for name, function in private.builtins_in(home).items() if home else ():
            if function.__name__ not in _LEFT_ALONE:
                setattr(home, name, _builtins.setdefault(function, _Builtin(function.__name__, function)))
    for module in [one for name, one in sys.modules.items() if name.startswith(_IMPORTERS) and one]:
        # `weight_norm` and `random_split` import their operators by name, and RNNs keep theirs in a table.
        for table in (vars(module), *(value for value in vars(module).values() if type(value) is dict)):
            known = {key: one for key, one in table.items() if type(one) is type(len) and one in _builtins}
            table.update({key: _builtins[one] for key, one in known.items()})
    special = {f"__{prefix}{name}__" for name in _OPERATORS for prefix in ("", "r", "i")}
    kinds = (type(str.join), type(object.__eq__))
    for name in dir(_Tensor):
        method = getattr(_Tensor, name, None)
        is_builtin = isinstance(method, kinds) and name not in _LEFT_ALONE and not name.startswith("__")
        if is_builtin or (name in special and callable(method)):
            setattr(_Tensor, name, _wrapped(name, method))
    library: Any = torch
    for kind in (_Tensor, *_Tensor.__subclasses__()):
        private.keep_from_sequences(kind)
    library.Tensor.__init_subclass__ = classmethod(lambda kind, **_: private.keep_from_sequences(kind))
    library.Tensor.grad = property(_gradient, _real_gradient.__set__, _real_gradient.__delete__)
    library.Tensor.register_hook = _hooking(_Tensor.register_hook)
    for name in {"register_backward_hook", "register_full_backward_hook"} & set(vars(torch.nn.Module)):
        setattr(torch.nn.Module, name, _hooking_modules(getattr(torch.nn.Module, name)))
    library.autograd.grad = _placing_gradients(torch.autograd.grad)
    library.nn.SyncBatchNorm.forward = _local_batch_norm
    private.compare_recomputed_without_devices()
    private.wrap("operator_lookup", _looking_up)
    private.wrap("script_call", lambda call: _wrapped("map_", call))
    if "torch.cuda.amp" in sys.modules and hasattr(library.cuda.amp, "GradScaler"):
        library.cuda.amp.GradScaler.__init__ = _without_scaling(library.cuda.amp.GradScaler.__init__)
