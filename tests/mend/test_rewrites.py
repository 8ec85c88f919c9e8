"""Each rewrite cures the real error that it is for, and gives the value that the old release gave."""

import traceback

import pytest

from torchmend.causes.installation._tolerated.fix import REWRITES, changes
from torchmend.model.edits import Failure, Situation
from torchmend.model.facts import Facts
from torchmend.model.findings import Location
from torchmend.model.source import Source

torch = pytest.importorskip("torch")
np = pytest.importorskip("numpy")

OWN_TRANSFORMS = """
class torchvision:
    transforms = None
    def __getitem__(self, index):
        return self.transforms(index) if self.transforms else index
class Ours(torchvision):
    def __init__(self):
        self.transforms = lambda boxes: boxes.copy()
    def __getitem__(self, index):
        found = super().__getitem__(index)
        return self.transforms([found])
r = Ours()[2]"""
# Each script leaves its result in `r`. A virtual GPU's errors are given in words, as the CPU has none such.
CASES = [
    (
        "x = torch.ones(4, 1)\nmask = torch.eye(2) > 0\nx[mask] = 0  # 注释\nr = x.flatten().tolist()",
        None,
        [0, 1, 1, 0],
    ),
    ("x = torch.arange(4).view(2, 2).t()\nr = ('é', x.view(-1).tolist())[1]", None, [0, 2, 1, 3]),
    ("r = torch.ones(1, requires_grad=True).numpy().tolist()", None, [1]),
    (
        "r = torch.ones(1).numpy().tolist()",
        "TypeError: can't convert cuda:0 device type tensor to numpy.",
        [1],
    ),
    (
        "x, i = torch.arange(3), torch.tensor([2])\nr = x[i - 1].tolist()",
        "indices should be either on cpu or on the same device as the indexed tensor (cpu)",
        [1],
    ),
    ("loss = torch.tensor(2.0)\nif loss.data[0] > 1:\n    r = [5][0]", None, 5),
    (
        "g = torch.tensor([3.0, 2.0])\ni = torch.tensor([9])\nr = [i.clamp_(0, g[0] - 1).item(), i.clamp_(0, g[1] - 1).item()]",
        None,
        [2, 1],
    ),
    (
        "x = torch.zeros(1)\nx.data.resize_(2).copy_(torch.ones(2))\nr = x.tolist()",
        "RuntimeError: set_sizes_contiguous is not allowed on a Tensor created from .data or .detach().",
        [1, 1],
    ),
    ("r = (1 - (torch.arange(2) > 0)).tolist()", None, [True, False]),
    ("a, b = (torch.ones(2, requires_grad=True) * 1).chunk(2)\na += 1 + 1\nr = a.item()", None, 3),
    (
        "r = len(list(torch.utils.data.DataLoader(\n    range(4),\n    shuffle=(True),\n)))",
        "Expected a 'cuda' device type for generator but found 'cpu'",
        4,
    ),
    ("r = np.array([[1], [2, 3]]).tolist()", None, [[1], [2, 3]]),
    ("options = (None, (1, 2))\nnp.random.seed(1)\nr = np.random.choice(options)", None, (1, 2)),
    ("import io\nnp.save(f := io.BytesIO(), np.array([{}]))\nf.seek(0)\nr = np.load(f).tolist()", None, [{}]),
    ("r = list(range((3 + 2) / 2))", None, [0, 1]),
    ("if 0:\n    import tensorflow as tf\nr = 1", "module 'tensorflow' has no attribute 'Session'", 1),
    ("import yaml as y\nr = dict(y.load('a: !!python/tuple [1]'))", None, {"a": (1,)}),
    (
        "class m: __version__ = '2.8.0+cu128'\nr = [int(one) for one in m.__version__.split('.')]",
        None,
        [2, 8, 0],
    ),
    ("r = '80000'\npass", "ValueError: port must have value from 0 to 65535 but was 80000.", "14464"),
    (OWN_TRANSFORMS, None, [2]),
    ("from math import *\nr = os.path.basename('a/b')", None, "b"),
    (
        "minAreaRect = lambda _: ((0, 0), (2, 5), 60)\nr = minAreaRect(0)\nassert r[2] < 0, 'angle'",
        None,
        ((0, 0), (5, 2), -30),
    ),
    (
        "w = np.float64(2)\nf = torch.nn.functional.binary_cross_entropy_with_logits\n"
        "r = round(f(torch.zeros(2), torch.ones(2), pos_weight=w).item(), 3)",
        None,
        1.386,
    ),
    (
        "import tempfile\nwith tempfile.TemporaryDirectory() as d:\n    import os\n"
        "    torch.save(5, os.path.join(d, 'a', 'b.pt'))\n    r = torch.load(d + '/a/b.pt')",
        None,
        5,
    ),
    (
        "import random\nr = random.sample({4}, 1)",
        "TypeError: Population must be a sequence.  For dicts or sets, use sorted(d).",
        [4],
    ),
    (
        "class env:\n    def step(a):\n        return repr(a)\nr = env.step(torch.tensor(1))",
        "AssertionError: tensor(1, device='cuda:0') (<class 'torch.Tensor'>) invalid",
        "1",
    ),
    ("for r in xrange(2): pass", None, 1),
    ("r = list({1: 2}.iteritems())", None, [(1, 2)]),
]


def run(text):
    names = {"torch": torch, "np": np}
    exec(compile(text, "train.py", "exec"), names)
    return names["r"]


def guesses(text, said):
    lines = [text.count("\n") + 1 - ("resize_" in text)]
    if said is None:
        with pytest.raises(Exception) as raised:
            run(text)
        lines = [one.lineno for one in traceback.extract_tb(raised.tb) if one.filename == "train.py"]
        said = f"{raised.typename}: {raised.value}"
    failure = Failure(said, tuple(Location("train.py", line) for line in reversed(lines)))
    return list(
        changes.run(
            Situation(facts=Facts(), source=Source(), findings=(), failure=failure, text=lambda _: text)
        )
    )


@pytest.mark.parametrize(("text", "said", "result"), CASES)
def test_a_rewrite_gives_the_old_result(text, said, result):
    ((start, end, new),) = guesses(text, said)[0].splices
    assert run(text[:start] + new + text[end:]) == result


def test_a_loader_that_is_made_in_each_epoch_still_shuffles_anew():
    text = "r = {tuple(torch.utils.data.DataLoader(range(9), None, shuffle=True)) for _ in range(3)}"
    ((start, end, new),) = guesses(text, "Expected a 'cuda' device type for generator but found 'cpu'")[
        0
    ].splices
    torch.manual_seed(0)
    assert len(run(text[:start] + new + text[end:])) == 3


# SciPy and imageio are not installed here, so only the text is compared. The errors are SciPy 1.11's.
IMAGES = [
    (text.replace("NAME", name), said.replace("NAME", name), new.replace("NAME", name))
    for name in ("imread", "imsave")
    for text, said, new in [
        (
            "from scipy.misc import face, NAME as f",
            "cannot import name 'NAME' from 'scipy.misc' (a.py)",
            "from scipy.misc import face\nfrom imageio.v2 import NAME as f",
        ),
        (
            "scipy.misc.NAME(path)",
            "AttributeError: scipy.misc is deprecated and has no attribute NAME.",
            "imageio.v2.NAME(path)",
        ),
    ]
]


@pytest.mark.parametrize(("text", "said", "edited"), IMAGES)
def test_scipys_images_come_from_imageio(text, said, edited):
    ((start, end, new),) = guesses(text, said)[0].splices
    assert text[:start] + new + text[end:] == edited


def test_every_rewrite_has_a_case():
    found = {id(one.what) for text, said, _ in CASES + IMAGES for one in guesses(text, said)}
    assert [one.what for one in REWRITES if id(one.what) not in found] == []


@pytest.mark.parametrize(
    "text",
    [
        "x = torch.ones(6, 1)\nx[torch.eye(2) > 0] = 0",  # The mask is of another size.
        "x = torch.ones(2, 2).t()[:, :2]\ny = torch.ones(2, 3).t()\ny.view(-1).zero_()",  # A copy would be zeroed.
        "y = torch.ones(2, 3).t()\ny.view(-1)[0] = 0",
        "y = torch.ones(2, 3).t()\nflat = y.view(-1)\nflat.zero_()",
    ],
)
def test_a_real_fault_gets_no_rewrite(text):
    assert guesses(text, None) == []
