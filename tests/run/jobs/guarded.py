"""The guard on real torch, from Python 3.6 on. Prints `ok` and each case's name."""

import sys

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.functional import cross_entropy

from torchmend_runtime.guard import GuardError, guard

long = torch.LongTensor


def refused(call):
    try:
        with guard():
            call()
    except GuardError as error:
        return str(error)
    raise AssertionError("nothing was refused")


def bad_values_are_named():
    scores, maps, half = torch.zeros(2, 3), torch.zeros(1, 2, 1, 3), torch.full((2,), 0.5)
    cases = [
        ("found -1, 3 in 2 of 2", lambda: cross_entropy(scores, long([-1, 3]))),
        (
            "found 128 in 1 of 3",
            lambda: nn.CrossEntropyLoss(ignore_index=255, reduction="none")(maps, long([[[1, 128, 255]]])),
        ),
        ("found 255 in", lambda: F.nll_loss(scores, long([0, 255]))),
        ("found 3 in", lambda: F.one_hot(long([3]), num_classes=3)),
        ("has 10 rows; found 10 in", lambda: nn.Embedding(10, 2)(long([9, 10]))),
        ("has 10 rows; found 11 in", lambda: nn.EmbeddingBag(10, 2)(long([[9, 11]]))),
        ("found 1.5, nan in", lambda: nn.BCELoss()(torch.tensor([1.5, float("nan")]), half)),
        ("of target should", lambda: F.binary_cross_entropy(half, torch.tensor([0.0, 255.0]))),
    ]
    for words, call in cases:
        assert words in refused(call), refused(call)


def training():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(10, 4), nn.Linear(4, 3))
    loss = F.cross_entropy(model(long([0, 9, 4])), long([2, -100, 0]))
    loss.backward()
    return [loss.item(), model[0].weight.grad.tolist(), F.one_hot(long([7])).tolist()]


def good_values_give_the_same_results():
    plain = training()
    with guard(), guard():
        assert training() == plain


def scripting_and_tracing_still_work():
    table = nn.Embedding(10, 4)
    with guard():
        # torch 2.16 dropped the public names.
        script = getattr(torch.jit, "script", None) or torch.jit._script.script
        trace = getattr(torch.jit, "trace", None) or torch.jit._trace.trace
        for compiled in (script(table), trace(table, long([1]))):
            assert torch.equal(compiled(long([3])), table.weight[3:4])


def torch_is_restored():
    def state():
        return torch.embedding, torch._C._nn.nll_loss, F.one_hot, nn.Module.__call__, torch.autograd.backward

    before = state()
    refused(lambda: nn.Embedding(1, 1)(long([1])))
    assert state() == before


for name in sys.argv[1:]:
    globals()[name]()
    print("ok", name)
