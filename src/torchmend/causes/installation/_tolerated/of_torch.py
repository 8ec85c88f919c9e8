"""The rewrites for what an older torch or torchvision let pass."""

import ast
import math
import re
from collections.abc import Iterator
from itertools import pairwise

from torchmend.causes.installation._tolerated.rewrite import Finder, Rewrite, is_plain
from torchmend.causes.installation._tolerated.statement import Statement, name_of
from torchmend.model.source import Splice
from torchmend.model.text import Text

_WRITE = r"(?:\.data)?(?:\.\w+_\(|\[[^\n=]*\] *[-+*/|&]?=(?!=)| *[-+*/|&]=)"
_DEFAULT_GENERATOR = (
    "torch.Generator(device=torch.empty(0).device).manual_seed(int(torch.randint(2**62, ())))"
)


def _flat_mask(code: Statement, error: re.Match[str]) -> Iterator[Splice]:
    mask, tensor = (math.prod(map(int, re.findall(r"\d+", one))) for one in error.groups())
    for one in code.all(ast.Subscript) if mask == tensor else ():
        if isinstance(one.slice, ast.Name | ast.Compare | ast.Attribute) and is_plain(one.value):
            yield code.replacing(one.slice, f"{code.atom(one.slice)}.reshape({code.atom(one.value)}.shape)")


def _view(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    """A copy would lose a write through the view."""
    is_written = any(name_of(one).endswith("_") for one in code.all(ast.Call)) or any(
        isinstance(one.ctx, ast.Store) for one in code.all(ast.Subscript)
    )
    for name in (code.text(target) for one in code.all(ast.Assign) for target in one.targets):
        written = rf"\b{re.escape(name)}{_WRITE}|out={re.escape(name)}\b"
        is_written |= re.search(written, code.later()) is not None
    for _call, method in () if is_written else code.methods("view", "view_as"):
        yield code.renaming(method, method.attr.replace("view", "reshape"))


def _to_numpy(first: str) -> Finder:
    def find(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
        for _call, method in code.methods("numpy"):
            yield code.renaming(method, f"{first}.numpy")

    return find


def _index(code: Statement, error: re.Match[str]) -> Iterator[Splice]:
    for one in (one for one in code.all(ast.Subscript) if error[1] == "cpu" or is_plain(one.value)):
        move = "cpu()" if error[1] == "cpu" else f"to({code.atom(one.value)}.device)"
        for index in one.slice.elts if isinstance(one.slice, ast.Tuple) else [one.slice]:
            if not isinstance(index, ast.Slice | ast.Constant):
                yield code.replacing(index, f"{code.atom(index)}.{move}")


def _first_element(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    for one in code.all(ast.Subscript):
        if code.text(one.slice) == "0" and isinstance(one.ctx, ast.Load):
            yield code.replacing(one, f"{code.atom(one.value).removesuffix('.data')}.item()")


def _float_bound(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    """One splice takes in all the calls, since the next would fail alike."""
    bounds = [
        one for call, _ in code.methods("clamp_") for one in call.args if not isinstance(one, ast.Constant)
    ]
    spans = sorted(map(code.span, bounds))
    if spans and all(before[1] <= after[0] for before, after in pairwise(spans)):
        statement = next(code.all(ast.stmt))
        start, text = code.span(statement)[0], code.text(statement)
        for begin, end in reversed(spans):
            text = f"{text[: begin - start]}int({text[begin - start : end - start]}){text[end - start :]}"
        yield code.replacing(statement, text)


def _resized_data(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    for _call, method in code.methods("resize_", "resize_as_", "set_"):
        if isinstance(data := method.value, ast.Attribute) and data.attr == "data":
            yield code.replacing(data, code.atom(data.value))


def _subtracted_mask(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    for one in code.all(ast.BinOp):
        if isinstance(one.op, ast.Sub) and code.text(one.left) == "1":
            yield code.replacing(one, f"(~{code.atom(one.right)})")


def _written_view(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    for one in code.all(ast.AugAssign):
        sign = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}.get(type(one.op))
        if sign and isinstance(one.target, ast.Name):
            yield code.replacing(one, f"{one.target.id} = {one.target.id} {sign} {code.atom(one.value)}")


def _loader_generator(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    """The loader fails where it is first read, so it is looked for in the whole file."""
    for call in (one for one in ast.walk(code.tree) if isinstance(one, ast.Call)):
        keywords = {one.arg: code.text(one.value) for one in call.keywords}
        is_random = name_of(call) == "random_split" or (
            name_of(call) == "DataLoader" and keywords.get("shuffle", "False") != "False"
        )
        if is_random and not keywords.keys() & {"generator", None}:
            yield code.appending(call, f"generator={_DEFAULT_GENERATOR}")


def _tagged_version(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    for one in code.all(ast.Attribute):
        if one.attr == "__version__":
            yield code.renaming(one, '__version__.split("+")[0]')


def _large_port(code: Statement, error: re.Match[str]) -> Iterator[Splice]:
    for one in ast.walk(code.tree):
        if isinstance(one, ast.Constant) and str(one.value) == error[1]:
            yield code.replacing(one, code.text(one).replace(error[1], str(int(error[1]) % 65536)))


def _own_transforms(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    """The failure came from below `super().__getitem__`, in a data set that applies its transforms itself."""
    is_inherited = any(
        code.text(method.value).startswith("super(") for _, method in code.methods("__getitem__")
    )
    if is_inherited and code.owner and "torchvision" in ast.unparse(code.tree):
        text = code.text(code.owner)
        if "self.transforms(" in text and re.search(r"self\.transforms *=(?!=)", text):
            yield code.replacing(code.owner, re.sub(r"\bself\.transforms\b", "self._transforms", text))


def _number_for_a_tensor(code: Statement, error: re.Match[str]) -> Iterator[Splice]:
    """A tensor of no dimensions on the CPU goes with tensors of any type and device."""
    for call in code.all(ast.Call):
        for value in (one.value for one in call.keywords if one.arg == error[1]):
            yield code.replacing(value, f"torch.as_tensor({code.text(value)})")


def _folder_to_save_in(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    statement = next(code.all(ast.stmt), None)
    for call, _method in code.methods("save") if isinstance(statement, ast.Expr) else ():
        if statement and len(call.args) == 2 and _only_joins(path := call.args[1]):
            making = f'os.makedirs(os.path.dirname({code.text(path)}) or ".", exist_ok=True)'
            yield code.replacing(statement, making + code.between(statement) + code.text(statement))


def _only_joins(path: ast.expr) -> bool:
    """Whether it gives the same path a second time."""
    calls = (one for one in ast.walk(path) if isinstance(one, ast.Call))
    return all(name_of(one) in ("join", "format", "str", "Path") for one in calls)


def _tensor_as_action(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    """`int` also takes the plain number that another branch of the policy may give."""
    for call, _method in code.methods("step"):
        if len(call.args) == 1:
            yield code.replacing(call.args[0], f"int({code.text(call.args[0])})")


REWRITES = (
    Rewrite(
        "torch",
        r"tensor\(\d+[,)].*\(<class 'torch\.Tensor'>\) invalid",
        Text("give the environment its action as a plain number"),
        _tensor_as_action,
    ),
    Rewrite(
        "torch",
        r"argument '(\w+)' (?:\(position \d+\) )?must be Tensor, not (?:float|int|numpy\.(?:float|int)\d+)$",
        Text("pass the number as a tensor"),
        _number_for_a_tensor,
        needs=("import torch",),
    ),
    Rewrite(
        "torch",
        r"Parent directory .* does not exist",
        Text("make the folder before saving into it"),
        _folder_to_save_in,
        needs=("import os",),
    ),
    Rewrite(
        "torch",
        r"The shape of the mask \[([\d, ]+)\] at index \d+ does not match .* tensor \[([\d, ]+)\]",
        Text("give the mask the shape of the tensor, as torch did itself before 0.4"),
        _flat_mask,
    ),
    Rewrite("torch", "view size is not compatible with input", Text("replace `view` with `reshape`"), _view),
    Rewrite(
        "torch",
        r"can't convert (?:cuda:\d+ device type|CUDA) tensor to numpy",
        Text("call `.cpu()` before `.numpy()`"),
        _to_numpy("cpu()"),
    ),
    Rewrite(
        "torch",
        r"Can't call numpy\(\) on (?:Tensor|Variable) that requires grad",
        Text("call `.detach()` before `.numpy()`"),
        _to_numpy("detach()"),
    ),
    Rewrite(
        "torch",
        r"indices should be either on cpu or on the same device as the indexed tensor \((\w+)",
        Text("move the index to the tensor's device, as torch did itself before 1.13"),
        _index,
    ),
    Rewrite("torch", "invalid index of a 0-dim tensor", Text("replace `[0]` with `.item()`"), _first_element),
    Rewrite(
        "torch",
        "result type Float can't be cast to the desired output type",
        Text("make the bounds of `clamp_` whole numbers, as torch did itself before 1.12"),
        _float_bound,
    ),
    Rewrite(
        "torch",
        r"is not allowed on a Tensor created from \.data",
        Text("resize the tensor itself, and not its `.data`"),
        _resized_data,
    ),
    Rewrite(
        "torch",
        "Subtraction, the `-` operator, with a bool tensor",
        Text("replace `1 - mask` with `~mask`"),
        _subtracted_mask,
        Text("the result is then a mask and no number, so a sum of two such no longer reaches 2"),
    ),
    Rewrite(
        "torch",
        "is a view and is being modified inplace",
        Text("compute a new tensor, and leave the view as it is"),
        _written_view,
        Text("other views of that tensor no longer see the change"),
    ),
    Rewrite(
        "torch",
        "Expected a 'cuda' device type for generator but found 'cpu'",
        Text("shuffle with a generator of the default device"),
        _loader_generator,
        needs=("import torch",),
        is_far=True,
    ),
    Rewrite(
        "torch",
        r"(?:invalid literal for int\(\) with base 10|could not convert string to float): '[\d.]+\+\w+'",
        Text("leave the build's tag, such as `+cu130`, out of the version"),
        _tagged_version,
    ),
    Rewrite(
        "torch",
        r"port must have value from 0 to 65535 but was (\d+)",
        Text("use the port to which older releases of torch cut this number"),
        _large_port,
        is_far=True,
    ),
    Rewrite(
        "torch",
        r"^(?:Attribute|Type)Error",
        Text("rename the data set's `transforms`, which torchvision's own class applies too since 0.3"),
        _own_transforms,
        is_far=True,
    ),
)
