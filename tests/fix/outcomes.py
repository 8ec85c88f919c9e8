"""Runs the programs in the folders that it is given, and prints each one's `result` as JSON. Python 3.6."""

import contextlib
import io
import json
import os
import runpy
import sys
import warnings
from pathlib import Path

import numpy as np
import torch

SEEDS = (0, 1, 2)


def given(seed):
    """The names that a program starts with. NumPy's old generator gives every release the same numbers."""
    random, calls = np.random.RandomState(seed), []

    def array(*shape):
        return np.asarray(random.standard_normal(shape))

    def rand(*shape):
        return torch.from_numpy(array(*shape))

    def positive(*shape):
        root = rand(*shape, shape[-1])
        return root @ root.transpose(-1, -2) + torch.eye(shape[-1]).double()

    def noted(value):
        """A side effect: `calls` shows how often each argument was worked out, and in what order."""
        calls.append(list(getattr(value, "shape", ())))
        return value

    def gradients(output, *inputs):
        return torch.autograd.grad((output * rand(*output.shape)).sum(), inputs)

    return {"calls": calls, **{one.__name__: one for one in (array, rand, positive, noted, gradients)}}


def described(value):
    """An array is its type, dtype, shape and two weighted sums, which any changed or moved number alters."""
    if isinstance(value, (list, tuple)):
        return [described(one) for one in value]
    if torch.is_tensor(value):
        return ["Tensor", *described(value.detach().numpy())[1:]]
    if isinstance(value, (np.ndarray, np.generic)):
        head = f"{value.dtype} {value.shape}"
        if value.dtype.kind not in "biufc":
            return [type(value).__name__, head, repr(value.tolist())]
        numbers = np.ravel(np.asarray(value)).astype(complex)
        sums = [numbers @ np.exp(1j * turn * np.arange(1, numbers.size + 1)) for turn in (1, 2.3)]
        return ["array" if value.ndim else "number", head, *(described(float(one.real)) for one in sums)]
    if isinstance(value, float) and np.isfinite(value):
        return float(f"{value:.6g}")
    return repr(value)


def outcome(folder):
    before, results = Path.cwd(), []
    os.chdir(folder)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            for seed in SEEDS:
                names = runpy.run_path(str(Path("train.py").resolve()), given(seed))
                results.append(described([names["result"], names["calls"]]))
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        os.chdir(before)
    return results


if __name__ == "__main__":
    print(json.dumps({Path(folder).name: outcome(folder) for folder in sys.argv[1:]}))
