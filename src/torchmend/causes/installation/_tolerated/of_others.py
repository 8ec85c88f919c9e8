"""The rewrites for what an older Python, NumPy or other library let pass."""

import ast
import re
from collections.abc import Iterator

from torchmend.causes.installation._tolerated.rewrite import Rewrite, is_plain
from torchmend.causes.installation._tolerated.statement import Statement, name_of
from torchmend.knowledge.import_names import is_standard
from torchmend.model.source import Splice
from torchmend.model.text import Text

_USUAL_IMPORTS = {"np": "import numpy as np", "torch": "import torch", "cv2": "import cv2"}
_OF_PYTHON_2 = {"xrange": "range", "unicode": "str", "basestring": "str", "long": "int", "raw_input": "input"}


def _ragged(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    for call in code.all(ast.Call):
        if len(call.args) != 1 or call.keywords:
            continue
        if name_of(call) in ("array", "asarray"):
            yield code.appending(call, "dtype=object")
        elif name_of(call) == "choice" and is_plain(items := call.args[0]):
            yield code.replacing(call, f"{code.atom(items)}[{code.text(call.func)}(len({code.text(items)}))]")


def _pickled_array(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    for call in code.all(ast.Call):
        if name_of(call) == "load" and call.args and all(one.arg != "allow_pickle" for one in call.keywords):
            yield code.appending(call, "allow_pickle=True")


def _first_tensorflow(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    for one in ast.walk(code.tree):
        if isinstance(one, ast.Import) and [each.name for each in one.names] == ["tensorflow"]:
            name, between = one.names[0].asname or "tensorflow", code.between(one)
            yield code.replacing(
                one, f"import tensorflow.compat.v1 as {name}{between}{name}.disable_v2_behavior()"
            )


def _imported_from_imageio(code: Statement, error: re.Match[str]) -> Iterator[Splice]:
    """imageio has other names for the options, so a call with any is left."""
    calls = (one for one in ast.walk(code.tree) if isinstance(one, ast.Call) and name_of(one) == error[1])
    for one in () if any(call.keywords for call in calls) else code.all(ast.ImportFrom):
        names = [(each.name, ast.unparse(each)) for each in one.names]
        lines = [
            f"from {one.module} import {', '.join(rest)}"
            for rest in [[text for name, text in names if name != error[1]]]
            if rest
        ]
        lines += [f"from imageio.v2 import {text}" for name, text in names if name == error[1]]
        yield code.replacing(one, code.between(one).join(lines))


def _called_in_imageio(code: Statement, error: re.Match[str]) -> Iterator[Splice]:
    for call, method in code.methods(error[1]):
        if not call.keywords:
            yield code.replacing(method, f"imageio.v2.{error[1]}")


def _yaml_loader(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    for call, method in code.methods("load", "load_all"):
        if len(call.args) + len(call.keywords) == 1:
            yield code.appending(call, f"Loader={code.text(method.value)}.FullLoader")


def _leaked_module(code: Statement, error: re.Match[str]) -> Iterator[Splice]:
    """`import *` had brought in a module that the other one happened to import."""
    line = _USUAL_IMPORTS.get(error[1]) or f"import {error[1]}" * is_standard(error[1], None)
    starred = [one for one in code.tree.body if isinstance(one, ast.ImportFrom) and one.names[0].name == "*"]
    is_a_module = any(code.text(one.value) == error[1] for one in code.all(ast.Attribute))
    for one in starred[:1] if line and is_a_module else ():
        yield code.replacing(one, f"{line}{code.between(one)}{code.text(one)}")


def _rectangle_angle(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    """From 4.5.1 on the angle lies in (0, 90], and no longer in [-90, 0). Its sides are swapped to match."""
    if re.search(r"(?i)theta|angle", " ".join(map(code.text, code.all(ast.Assert)))):
        for call in (one for one in ast.walk(code.tree) if isinstance(one, ast.Call)):
            if name_of(call) == "minAreaRect":
                old = "(lambda at, size, t: (at, size[::-1], t - 90) if t > 0 else (at, size, t))"
                yield code.replacing(call, f"{old}(*{code.text(call)})")


def _true_division(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    for one in code.all(ast.BinOp):
        if isinstance(one.op, ast.Div):
            start, end = code.span(one.left)[1], code.span(one.right)[0]
            between = code.text(one)[start - code.span(one)[0] : end - code.span(one)[0]]
            yield Splice(start, end, between.replace("/", "//", 1))


def _old_builtin(code: Statement, error: re.Match[str]) -> Iterator[Splice]:
    for one in code.all(ast.Name):
        if one.id == error[1]:
            yield code.replacing(one, _OF_PYTHON_2[one.id])


def _old_method(code: Statement, error: re.Match[str]) -> Iterator[Splice]:
    for _call, method in code.methods(f"iter{error[1]}"):
        yield code.renaming(method, error[1])


def _sampled_set(code: Statement, _: re.Match[str]) -> Iterator[Splice]:
    for call in code.all(ast.Call):
        if name_of(call) == "sample" and call.args:
            yield code.replacing(call.args[0], f"tuple({code.text(call.args[0])})")


REWRITES = (
    Rewrite(
        "python",
        "Population must be a sequence",
        Text("sample from a tuple of the set, as Python did itself before 3.11"),
        _sampled_set,
    ),
    Rewrite(
        "numpy",
        "The requested array has an inhomogeneous shape",
        Text("keep the items of unequal size as objects, as NumPy did itself before 1.24"),
        _ragged,
    ),
    Rewrite(
        "numpy",
        "when allow_pickle=False",
        Text("pass `allow_pickle=True`"),
        _pickled_array,
        Text("the file is then unpickled in full and can run any code, so it must be one that you trust"),
    ),
    *(
        Rewrite(
            "scipy",
            error.format(name),
            Text("take `{name}` from imageio, as SciPy advises", name=name),
            find,
            risk,
            needs,
        )
        for name, risk in (
            ("imread", ""),
            ("imsave", Text("imageio does not stretch floats to the range of a byte")),
        )
        for error, find, needs in (
            (r"cannot import name '({})' from 'scipy\.(?:misc|ndimage)'", _imported_from_imageio, ()),
            (
                r"scipy\.(?:misc|ndimage)\b.* has no attribute '?({})\b",
                _called_in_imageio,
                ("import imageio.v2",),
            ),
        )
    ),
    Rewrite(
        "python",
        r"NameError: name '(\w+)' is not defined",
        Text("import the module, which `import *` does not bring along"),
        _leaked_module,
    ),
    Rewrite(
        "opencv-python",
        r"^AssertionError",
        Text("give the angle of `minAreaRect` as OpenCV did before 4.5.1"),
        _rectangle_angle,
        Text("code that was written for the newer angles would get its boxes turned"),
    ),
    Rewrite(
        "pyyaml",
        r"load(?:_all)?\(\) missing 1 required positional argument: 'Loader'",
        Text("pass `FullLoader`, which was the default of PyYAML 5"),
        _yaml_loader,
    ),
    Rewrite(
        "tensorflow",
        r"module '(?:tensorflow|tensorboard\.summary\._tf)[\w.]*' has no attribute",
        Text("import the interface of TensorFlow 1, which TensorFlow 2 keeps as `compat.v1`"),
        _first_tensorflow,
    ),
    Rewrite(
        "python",
        r"'float' object cannot be interpreted as an integer|indices must be integers|"
        r"must be (?:tuple of )?ints?, (?:but found|not) .*float",
        Text("replace `/` with `//`, as it divided whole numbers in Python 2"),
        _true_division,
        Text("a quotient that was meant to have a fraction loses it"),
    ),
    Rewrite(
        "python",
        rf"NameError: name '({'|'.join(_OF_PYTHON_2)})' is not defined",
        Text("replace a name of Python 2 with its successor"),
        _old_builtin,
    ),
    Rewrite(
        "python",
        r"object has no attribute 'iter(items|keys|values)'",
        Text("replace a name of Python 2 with its successor"),
        _old_method,
    ),
)
