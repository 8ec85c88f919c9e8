"""Virtual GPUs, for `torchmend rehearse`: CPU tensors whose storage carries a GPU's number.

The modules here serve every torch. `full` adds what torch 2.3 and later allow, and `reduced` stands in for
it before that. Only `private` names anything private to torch.
"""

import os
import sys
import warnings

from .. import boot, events, learning

_FULL_FROM = (2, 3)


def _is_full() -> bool:
    major, minor = sys.modules["torch.version"].__version__.split(".")[:2]
    return (int(major), int(minor)) >= _FULL_FROM


def _before_torch() -> None:
    # Compiled code would run past the checks, or need a real GPU.
    if os.environ.get("TORCHDYNAMO_DISABLE") != "1":
        os.environ.update(TORCHDYNAMO_DISABLE="1", TORCHMEND_KEEPS_EAGER="1")
    if not _is_full():
        os.environ["PYTORCH_JIT"] = "0"


def early() -> None:
    from . import crashes, imports, lifetime, renames, uploads, warned

    # A job that is stopped after its steps has no chance to tidy up, and the tracker does it instead.
    warnings.filterwarnings("ignore", r"(resource|semaphore)_tracker: There appear")
    warnings.filterwarnings("ignore", "CUDA initialization: ")  # autograd's threads look for real GPUs
    lifetime.hold_lifeline()
    events.emit("python", [], prefix=sys.prefix)
    for part in (crashes, imports, renames, uploads, warned):
        part.install()
    boot.after_import("torch.version", _before_torch)


def install() -> None:
    import torch

    from .. import stepping
    from . import (
        backward,
        checkpoints,
        copies,
        cuda_api,
        distributed,
        lifetime,
        native_calls,
        parallel,
        settings,
        steps,
        tensors,
    )

    lifetime.install()
    stepping.install()  # first, so that the checks have heard of a step before it is counted
    for part in (
        tensors,
        cuda_api,
        copies,
        checkpoints,
        backward,
        parallel,
        distributed,
        native_calls,
        steps,
    ):
        part.install()
    if _is_full():
        from . import full

        full.install()
    else:
        from . import reduced

        reduced.install()
    learning.watch(max(settings.STEPS, learning.USUAL_STEPS), with_values=not settings.SHAPES_ONLY)
    events.emit("virtual", [], torch=str(torch.__version__), tier="full" if _is_full() else "reduced")
