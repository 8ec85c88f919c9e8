import collections

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch", reason="the portable ops need torch")

from torchmend_runtime.ops import ChunkedDataParallel
from torchmend_runtime.ops.chunked_parallel import split_batch

Pair = collections.namedtuple("Pair", "left right")
TWO_CARDS = ["cpu", "cpu"]


@pytest.fixture
def wrap(monkeypatch):
    """Wraps a layer as on a machine with `cards` GPUs, which nothing goes on to touch."""

    def build(cards=0, **options):
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_available", lambda: cards > 0)
            patch.setattr(torch.cuda, "device_count", lambda: cards)
            return ChunkedDataParallel(torch.nn.Linear(2, 1), **options)

    return build


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(chunks=st.lists(st.integers(1, 9), min_size=1, max_size=10), data=st.data())
def test_a_split_covers_the_batch_and_overloads_no_card(chunks, data):
    batch = data.draw(st.integers(1, sum(chunks)))
    sizes = split_batch(batch, chunks)
    assert sum(sizes) == batch
    assert len(sizes) <= len(chunks)
    assert all(1 <= size <= chunk for size, chunk in zip(sizes, chunks))
    assert split_batch(sum(chunks), chunks) == chunks
    if min(chunks) >= 3 and batch >= 2:
        assert min(sizes) >= 2


@pytest.mark.parametrize(
    ("batch", "chunks", "sizes"),
    [
        (8, [4, 12], [2, 6]),
        (5, [4, 5, 5], [2, 3]),
        (1, [4, 5], [1]),
        (3, [2, 2], [2, 1]),
        (2, [1, 3], [1, 1]),
    ],
)
def test_a_short_batch_shrinks_in_proportion(batch, chunks, sizes):
    assert split_batch(batch, chunks) == sizes


def test_nested_arguments_are_cut_alike(wrap):
    x, shared = torch.arange(5.0, requires_grad=True), object()
    inputs = ([x, Pair(x * 2, shared)], torch.tensor(7))
    args, kwargs = wrap(chunk_sizes=[2, 3]).scatter(
        inputs, {"ys": collections.OrderedDict(y=x + 1)}, TWO_CARDS
    )
    assert [card[0][0].tolist() for card in args] == [[0, 1], [2, 3, 4]]
    assert [card[0][1].left.tolist() for card in args] == [[0, 2], [4, 6, 8]]
    assert [card["ys"]["y"].tolist() for card in kwargs] == [[1, 2], [3, 4, 5]]
    assert all(card[0][1].right is shared and card[1].item() == 7 for card in args)
    assert isinstance(kwargs[0]["ys"], collections.OrderedDict)
    args[1][0][0].sum().backward()
    assert x.grad.tolist() == [0, 0, 1, 1, 1]


def test_without_sizes_chunks_are_near_equal_along_dim(wrap):
    args, _ = wrap(dim=1).scatter((torch.zeros(2, 10),), {}, ["cpu"] * 4)
    assert [card[0].shape for card in args] == [(2, 3), (2, 3), (2, 2), (2, 2)]


def test_a_call_without_tensors_reaches_every_card(wrap):
    assert wrap().scatter(("a",), {}, TWO_CARDS) == ((("a",), ("a",)), ({}, {}))


def test_only_a_short_first_batch_is_suspicious(wrap, recwarn):
    model = wrap(chunk_sizes=[4, 4])
    for batch in (8, 5):
        model.scatter((torch.zeros(batch),), {}, TWO_CARDS)
    assert not recwarn.list
    with pytest.warns(UserWarning, match=r"first batch has 5 samples, but chunk_sizes \[4, 4\] add up to 8"):
        wrap(chunk_sizes=[4, 4]).scatter((torch.zeros(5),), {}, TWO_CARDS)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((6, 6), r"6 samples, but chunk_sizes \[2, 3\] add up to 5"),
        ((5, 4), r"kwargs\['ys'\]\[0\] has 4 samples along dim 0, but args\[0\] has 5"),
        ((0, 0), "the batch is empty"),
    ],
)
def test_a_bad_batch_is_refused_before_anything_moves(wrap, sizes, message):
    with pytest.raises(ValueError, match=message):
        wrap(chunk_sizes=[2, 3]).scatter((torch.zeros(sizes[0]),), {"ys": [torch.zeros(sizes[1])]}, [98, 99])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chunk_sizes": [4] + [5] * 9}, "10 entries for 2 GPU"),
        ({"chunk_sizes": [4, 5], "device_ids": [1]}, "2 entries for 1 GPU"),
        ({"chunk_sizes": [4, 0]}, "one positive integer for each GPU"),
        ({"chunk_sizes": [4, 2.5]}, "one positive integer for each GPU"),
        ({"device_ids": [0, "cuda:2"]}, "no GPU 2: 2 visible"),
        ({"output_device": 5}, "no GPU 5"),
        ({"device_ids": []}, "device_ids is empty"),
    ],
)
def test_settings_are_checked_against_the_cards(wrap, options, message):
    with pytest.raises(ValueError, match=message):
        wrap(cards=2, **options)


@pytest.mark.skipif(torch.cuda.is_available(), reason="shows what happens without CUDA")
def test_without_cuda_the_module_is_called_directly(wrap):
    model, x = wrap(chunk_sizes=[4] + [5] * 9), torch.ones(3, 2)
    assert torch.equal(model(x), model.module(x))
    assert list(model.state_dict()) == ["module.weight", "module.bias"]
