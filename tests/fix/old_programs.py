"""Small programs for old releases. Each sets `result`, which the fix must leave as it was."""

from typing import NamedTuple

PRELUDE = """\
import numpy as np
import torch

x = torch.tensor([[4.0, 1.0, 0.5, 2.0], [1.0, 3.0, 0.2, 0.1], [0.5, 0.2, 5.0, 1.0], [2.0, 0.1, 1.0, 6.0]])
"""


class Program(NamedTuple):
    source: str
    unsafe: bool = False
    needs: str = ""  # a package beside torch and NumPy
    runs_on: str = "t17"  # the install on which it ran unchanged; empty if neither is old enough

    @property
    def text(self) -> str:
        return PRELUDE + self.source + "\n"


PROGRAMS = {
    "six": Program(
        "from torch._six import container_abcs, inf, int_classes, string_classes as text\n"
        "result = [isinstance([], container_abcs.Sequence), isinstance(b'', text), isinstance(1, int_classes), inf > 9, torch._six.PY3]",
        runs_on="t14",
    ),
    "six-by-attribute": Program("import torch._six\nresult = [torch._six.PY37, isinstance('', torch._six.string_classes)]", runs_on="t14"),
    "accumulate": Program("from torch._utils import _accumulate\nresult = list(_accumulate([1, 2, 3]))"),
    "solve": Program("a, _ = torch.solve(x[:, :2] + 1, x)\nresult = [a, torch.solve(x[:, :2], A=x * 2)[0]]"),
    "symeig": Program("w, v = torch.symeig(x.triu(), eigenvectors=True)\nresult = [w, v[0].abs()]", unsafe=True),
    "rfft": Program("result = [torch.rfft(x, 2), torch.rfft(x, 1, normalized=True, onesided=False)]"),
    "irfft": Program(
        "full = torch.rfft(x, 2, onesided=False)\nhalf = torch.rfft(x[:3, :3], 2, True)\n"
        "result = [torch.irfft(full, 2, onesided=False), torch.irfft(half, 2, True, signal_sizes=(3, 3))]",
        unsafe=True,
    ),
    "fft": Program("pairs = x.view(2, 4, 2)\nresult = [torch.fft(pairs, 2), torch.ifft(pairs * 2, 1, normalized=True)]"),
    "stft": Program("result = torch.stft(x.flatten(), 8)"),
    "next": Program("loader = torch.utils.data.DataLoader(x)\nbatches = iter(loader)\nresult = batches.next()"),
    "verbose": Program(
        "from torch.optim import lr_scheduler\nsgd = torch.optim.SGD([x], 0.1)\n"
        "result = lr_scheduler.ReduceLROnPlateau(sgd, verbose=True, patience=3).patience"
    ),
    "topk": Program(
        "def accuracy(scores, labels, topk=(1, 3)):\n"
        "    best = scores.topk(max(topk), 1)[1].t()\n"
        "    correct = best.eq(labels.view(1, -1).expand_as(best))\n"
        "    return [correct[:k].view(-1).float().sum() for k in topk]\n"
        "result = accuracy(x, torch.tensor([0, 0, 3, 1]))",
        runs_on="t14",
    ),
    "first-element": Program("loss = (x * x).mean()\nresult = loss.data[0]", runs_on=""),
    "subtracted-mask": Program("keep = x.gt(1)\nresult = [(1 - keep).float(), x.masked_fill(1 - (x > 2), 0)]", runs_on=""),
    # Two uint8 masks add up to 2. Had `tags` become bool, no pair would be counted.
    "byte-mask": Program(
        "tags = (x[0] > 0.7).byte()\npairs = (tags.unsqueeze(0) + tags.unsqueeze(1)).eq(2)\n"
        "result = [x.masked_fill(tags.unsqueeze(0), 0), x[pairs].sum()]"
    ),
    "numpy-1.24": Program("a = np.zeros(2, np.int) + np.float(1.5)\nresult = [a, np.asscalar(a[:1] + 1), np.alen(a), np.array(['a'], np.object).size]", unsafe=True),
    "numpy-2": Program(
        "from numpy import NaN, product\nfrom numpy.lib.function_base import flip\na = np.asfarray([[1, 2], [3, 4]])\n"
        "result = [product(a), NaN != NaN, np.NINF < 0, np.in1d(a, [2]), np.trapz(a), flip(a, 0), np.alltrue(a), np.float_(2)]"
    ),
    "numpy-methods": Program(
        "a = np.arange(3.0)\nb = np.fromstring(a.tostring(), dtype='f8')\nb += 1\nresult = [b, (a + b).ptp(), np.array([1, 2], copy=False)]"
    ),
    "collections": Program("import collections\nfrom collections import OrderedDict, Mapping\nresult = [isinstance(OrderedDict(), Mapping), isinstance(3, collections.Iterable)]"),
    "cholesky": Program("result = [torch.cholesky(x), torch.cholesky(x, upper=True), torch.qr(x[:, :2], some=False)[1].abs()]", needs="torch 2.14"),
    "pillow": Program(
        "from PIL import Image, ImageDraw, ImageFont\nimage = Image.new('L', (8, 8), 9).resize((2, 2), Image.ANTIALIAS)\n"
        "font = ImageFont.load_default()\nresult = [np.array(image), len(font.getsize('ab'))]\n"
        "draw = ImageDraw.Draw(image)\nresult.append(len(draw.textsize('ab', font=font)))",
        unsafe=True,
        needs="PIL",
        runs_on="t14",
    ),
    "torchvision": Program(
        "from PIL import Image\nfrom torchvision import transforms as T\nfrom torchvision.models.utils import load_state_dict_from_url\n"
        "from torchvision.transforms.functional_tensor import rgb_to_grayscale\nimport torchvision\n"
        "turn = T.RandomRotation((90, 90), resample=Image.BILINEAR)\nassert not float(torchvision.__version__[:3]) < 0.7\n"
        "result = [turn(T.Scale(2)(Image.new('L', (8, 4)))).size, rgb_to_grayscale(torch.ones(3, 1, 1))]",
        needs="torchvision",
        runs_on="",
    ),
}  # fmt: skip
