"""Awkward uses of each Python API that `fix` edits. `outcomes.given` supplies their inputs."""

from typing import NamedTuple


class Case(NamedTuple):
    """A program that sets `result`. After `fix`, it must give what it gave on the release `old`."""

    source: str
    old: str = "torch 1.7"
    waits: bool = False  # no edit would be exact, so none is made without --unsafe
    stand_in: str = ""  # runs in place of the source, where no release that has the API can be installed
    beside: tuple = ()  # other files, as pairs of name and text

    def files(self, source: str = "") -> dict:
        return {
            "train.py": f"import numpy as np\nimport torch\n{source or self.source}\n",
            **dict(self.beside),
        }


def old_loss(source: str, **options) -> Case:
    """Up to torch 0.3, a loss had one dimension, and its element was a Python number."""
    return Case(source, stand_in=source.replace(".data[0]", ".data.view(-1).tolist()[0]"), **options)


LINEAR_ALGEBRA = {
    "solve": Case("a, b = positive(3), rand(3, 2)\nx, _ = torch.solve(b + 1, a @ a)\nresult = [x, torch.solve(b.float(), A=a.float()).solution, torch.solve(noted(b), a)[0]]"),
    "solve-square-batch": Case("systems = [(rand(3, 3), positive(3, 3)), (rand(3, 3, 3), positive(3, 3, 3))]\nresult = [torch.solve(b, a)[0] for b, a in systems]"),
    "solve-broadcast": Case("systems = [(rand(4, 3, 2), positive(3)), (rand(2, 1, 3, 1), positive(5, 3)), (rand(1, 1), positive(1, 1))]\nresult = [torch.solve(b, a)[0] for b, a in systems]"),
    "solve-names": Case("a, b = positive(3, 3), rand(3, 3)\nresult = [torch.solve(b, a)[0], torch.solve(A=a, input=b.t())[0], torch.solve(b[:, :1], a.transpose(1, 2))[0]]"),
    "solve-empty": Case("a, b = positive(0, 3), rand(0, 3, 2)\nresult = torch.solve(b, a)[0]"),
    "solve-gradients": Case("a, b = positive(2, 3).requires_grad_(), rand(3, 2).requires_grad_()\nresult = gradients(torch.solve(b, a)[0], a, b)"),
    "solve-singular": Case("a, b = torch.zeros(2, 2), torch.ones(2, 1)\ntry:\n    result = torch.solve(b, a)[0]\nexcept RuntimeError as error:\n    result = 'singular' in str(error) or 'zero' in str(error)"),
    "solve-side-effects": Case("result = torch.solve(noted(rand(3, 2)), noted(positive(3)))[0]", waits=True),
    "solve-factors-read": Case("a, b = positive(3), rand(3, 2)\nx, _ = torch.solve(b, a)\nresult = [x, _]", waits=True),
    "solve-starred-target": Case("a, b = positive(3), rand(3, 2)\n*x, _ = torch.solve(b, a)\nresult = x", waits=True),
    "solve-out": Case("out = torch.zeros(0).double(), torch.zeros(0).double()\ntorch.solve(rand(3, 2), positive(3), out=out)[0]\nresult = out", waits=True),
    "solve-starred": Case("result = torch.solve(*(rand(3, 2), positive(3)))[0]", waits=True),
    "solve-in-a-script": Case("@torch.jit.script\ndef f(b, a):\n    return torch.solve(b, a)[0]\nresult = f(rand(3, 3), positive(3, 3))"),
    "solve-aliased": Case("import torch as th\nclass M:\n    a = positive(2, 3)\nb = rand(2, 3, 1)\n(M.x, _) = th.solve(b if calls else -b, M.a)\nresult = [M.x, -th.solve(b, M.a)[0][..., 0] ** 2]"),
    "solve-then-in-place": Case("a, b = positive(3).requires_grad_(), rand(3, 2)\nx = torch.solve(b, a)[0]\nresult = [x.t().view(-1), b]"),
    "solve-double-gradients": Case("a, b = positive(3).requires_grad_(), rand(3, 2)\n(g,) = torch.autograd.grad(torch.solve(b, a)[0].sum(), a, create_graph=True)\nresult = gradients(g, a)"),
    "cholesky": Case("result = [torch.cholesky(noted(positive(2, 3))), torch.cholesky(positive(3).float(), True), torch.cholesky(upper=False, input=positive(0, 3))]"),
    "cholesky-one-triangle": Case("a = positive(4)\nresult = [torch.cholesky(a.tril()), torch.cholesky(a.triu(), upper=True)]"),
    "cholesky-gradients": Case("a = positive(2, 3).requires_grad_()\nresult = [gradients(torch.cholesky(a, upper=up), a) for up in (False, True)]"),
    "cholesky-comment": Case("result = [torch.cholesky(\n    positive(3)  # the covariance\n), open(__file__).read().count('# the' + ' covariance')]", waits=True),
    "cholesky-keywords-in-order": Case("result = torch.cholesky(upper=noted(True), input=noted(positive(2)))", waits=True),
    "qr": Case("result = [torch.qr(rand(2, 4, 3)), torch.qr(rand(2, 5).float()).R, torch.qr(input=noted(rand(4, 2)), some=False).Q, torch.qr(rand(3, 0))]"),
    "qr-gradients": Case("a = rand(4, 3).requires_grad_()\nresult = gradients(torch.qr(a)[0], a)"),
    "qr-in-f-string": Case('result = f"{tuple(torch.qr(rand(4, 2), False)[0].shape)}"'),
    "qr-out-of-a-lambda": Case("f = lambda m: torch.qr(m, some=True)\nq, r = f(rand(1, 3, 2))\nresult = [q, r, f(rand(1, 1))]"),
    "symeig": Case("result = torch.symeig(positive(3))", waits=True),
}  # fmt: skip

SPECTRA = {
    "rfft": Case("result = [torch.rfft(noted(rand(2, 5, 6)), 2), torch.rfft(rand(7).float(), 1, True), torch.rfft(rand(2, 3, 4, 5), signal_ndim=3, onesided=False), torch.rfft(rand(1), 1)]"),
    "rfft-then-view": Case("result = [torch.rfft(rand(2, 3, 4, 6).permute(0, 3, 1, 2), 2).view(-1), torch.rfft(rand(3, 4, 6), 2, onesided=False).view(-1)]"),
    "rfft-then-in-place": Case("x = rand(2, 4, 4).requires_grad_()\ns = torch.rfft(x, 2)\ns[..., 0] *= 2\nresult = gradients(s, x)"),
    "rfft-gradients": Case("x = rand(3, 4, 6).requires_grad_()\nresult = [gradients(torch.rfft(x, 2, True), x), gradients(torch.rfft(x, 1, onesided=False), x)]"),
    "rfft-in-a-script": Case("@torch.jit.script\ndef f(x):\n    return torch.ifft(torch.rfft(x, 1, onesided=False), 1)\nresult = f(rand(2, 6))"),
    "irfft-one-axis": Case("result = [torch.irfft(noted(rand(3, 4, 2)), 1, signal_sizes=(6,)), torch.irfft(rand(4, 2).float(), 1, True, True, [7])]"),
    "irfft-one-axis-gradients": Case("x = rand(3, 4, 2).requires_grad_()\nresult = [gradients(torch.irfft(x, 1, signal_sizes=(n,)), x) for n in (6, 7)]"),
    "irfft-not-hermitian": Case("x, y = rand(2, 4, 6, 2), rand(5, 4, 6, 2)\nresult = [torch.irfft(x, 2, onesided=False), torch.irfft(y, 3, onesided=False)]", waits=True),
    "irfft-half-not-hermitian": Case("result = [torch.irfft(rand(2, 4, 4, 2), 2, signal_sizes=(4, 6)), torch.irfft(rand(16, 9, 2).float(), 2, signal_sizes=(16, 16))]", waits=True),
    "irfft-two-sided-gradients": Case("x = rand(3, 6, 2).requires_grad_()\nresult = gradients(torch.irfft(x, 1, onesided=False), x)", waits=True),
    "irfft-no-sizes": Case("sizes = ()\nresult = torch.irfft(rand(4, 2), 1, signal_sizes=sizes)", waits=True),
    "irfft-like-the-signal": Case("x = rand(2, 9)\nresult = torch.irfft(torch.rfft(x, 1) ** 2, 1, signal_sizes=x.shape[-1:])"),
    "fft": Case("result = [torch.fft(noted(rand(2, 4, 3, 2)), 2), torch.ifft(-rand(5, 2).float() * 2, 1, normalized=True), torch.ifft(rand(2, 3, 4).permute(1, 2, 0), 2)]"),
    "fft-odd-offset": Case("x = rand(9)[1:].view(4, 2)\nresult = [torch.fft(x, 1), torch.ifft(x, 1)]"),
    "fft-then-view": Case("result = [torch.fft(rand(2, 3, 4, 5, 2), 3).view(-1), torch.ifft(rand(2, 3, 4, 5, 2), 2).view(-1)]"),
    "fft-gradients": Case("x = rand(3, 4, 2).requires_grad_()\nresult = [gradients(torch.fft(x, 2), x), gradients(torch.ifft(x, 1, True), x)]"),
    "stft": Case("y = rand(2, 1, 32).requires_grad_()\ns = torch.stft(y.squeeze(1), 8, 2, window=torch.hann_window(8).double(), center=False,)\nparts = [rand(16)]\nresult = [s, gradients(s, y), torch.stft(rand(16).float(), 8), torch.stft(parts[0] * 2, 8)]"),
    "stft-complex": Case("y = torch.view_as_complex(rand(32, 2))\nresult = torch.stft(y, 8, center=False)"),
    "stft-unknown-signal": Case("result = torch.stft(noted(torch.view_as_complex(rand(32, 2))), 8, center=False)", waits=True),
    "stft-padded": Case("import torch.nn.functional as F\ny = rand(1, 1, 32)\nresult = [torch.stft(F.pad(y, (2, 2)).squeeze(1), n_fft=8), torch.stft(input=y[0], n_fft=8, onesided=False)]"),
    "stft-of-an-array": Case("a = array(1, 32)\nresult = torch.stft(torch.from_numpy(a).squeeze(0), 8)"),
}  # fmt: skip

MASKS = {
    "subtracted-mask": Case("x = rand(3, 4)\nkeep = x.gt(0)\nresult = [(1 - keep).float(), x.masked_fill(1 - (x > 1), 0), x[1 - keep.t().t()], (1.0 - x.le(0)[0]).sum(), -(1 - noted(x).ne(0)).long() ** 2]", "torch 1.1"),
    "subtracted-mask-sum": Case("x = rand(9)\nresult = (1 - x.gt(0)) + (1 - x.gt(1))", "torch 1.1", waits=True),
    "subtracted-mask-or-weights": Case("def f(x, mask=None):\n    if mask is None:\n        mask = x.gt(0)\n    return (1 - mask).float()\nresult = f(rand(3), torch.tensor([0, 1, 1]))", "torch 1.1", waits=True),
    "subtracted-python-bool": Case("result = 'abc'[1 - (torch.numel(rand(2)) > 0)] + 'abc'[1 - (torch.ones(1).item() > 0)]", "torch 1.1", waits=True),
    "subtracted-mask-as-source": Case("x = rand(4)\nresult = torch.zeros(4).byte().masked_scatter(x > -9, 1 - x.gt(0))", "torch 1.1", waits=True),
    "subtracted-mask-in-a-loop": Case("x = rand(4)\nmask = x.gt(0)\nresult = []\nfor _ in range(2):\n    result.append((1 - mask).float())\n    mask = mask.long()", "torch 1.1", waits=True),
    "subtracted-mask-reassigned": Case("def f(x):\n    mask = x.gt(0)\n    mask = mask.unsqueeze(0)\n    return x[None].masked_fill(mask=1 - mask, value=2)\nresult = f(rand(4))", "torch 1.1"),
    "subtracted-mask-written": Case("x = rand(4)\nx[1 - x.ge(0)] = 0\nresult = [x, (1 - x.eq(0)).nonzero(), (1 - x.eq(0)).type_as(x)]", "torch 1.1"),
    "byte-mask": Case(
        "x = rand(4, 4).requires_grad_()\ntags = (x[0] > 0).byte()\npairs = (tags.unsqueeze(0) + tags.unsqueeze(1)).eq(2)\n"
        "result = [gradients(x.masked_fill(tags.unsqueeze(0), 0), x), x[pairs], torch.masked_select(x, 1 - tags), x.masked_scatter(mask=tags, source=x * 2)]"
    ),
    "byte-mask-on-a-call": Case("tags = (rand(4) > 0).byte()\nresult = torch.zeros(4).byte().masked_scatter(tags, tags * 5) + torch.ones(4).byte().masked_scatter(tags, tags)"),
    "byte-mask-own-function": Case("def masked_fill(image, mask):\n    return image * mask\nimage = torch.arange(4).byte()\nresult = masked_fill(image, 2)", waits=True),
}  # fmt: skip

_SGD = "from torch.optim import lr_scheduler\nsgd = torch.optim.SGD([rand(1)], 0.1)\n"
_SCRIPTED = "net = torch.nn.Linear(2, 2).double().eval()\nnet.weight.data, net.bias.data, x = rand(2, 2), rand(2), rand(2)\n"
TORCH = {
    "six": Case(
        "from torch._six import container_abcs, inf, nan, queue, int_classes, FileNotFoundError, PY2, PY3, PY37, string_classes as text\n"
        "result = [container_abcs.Sequence, text, int_classes, -inf ** 2, nan, queue.Queue, FileNotFoundError, PY2, PY3, PY37]",
        "torch 1.4",
    ),
    "six-by-attribute": Case("import torch._six\nfrom torch import _six as six\nresult = [torch._six.PY37 + 1, six.string_classes[0], six.container_abcs.Set, -six.inf]", "torch 1.4"),
    "six-shadowed": Case("def f(str, math):\n    return isinstance(str, torch._six.string_classes)\nresult = f('a', 1)"),
    "six-import-shadowed": Case("bytes = 3\nfrom torch._six import string_classes\nresult = string_classes"),
    "six-import-in-a-docstring": Case("'''\nimport math\n'''\nresult = torch._six.inf"),
    "accumulate": Case("from torch._utils import _accumulate\nresult = [list(_accumulate([])), list(_accumulate(rand(3, 2))), list(torch._utils._accumulate([1, 2, 3], max))]"),
    "accumulate-keyword": Case("from torch._utils import _accumulate\nresult = [list(_accumulate([2, 1], fn=max)), list(torch._utils._accumulate([2, 1], fn=min))]"),
    "model-zoo": Case(
        "import pathlib\nfrom torch.utils.model_zoo import _download_url_to_file, urlparse, HASH_REGEX\n"
        "_download_url_to_file(pathlib.Path('a.txt').resolve().as_uri(), 'b.txt', None, False)\n"
        "result = [open('b.txt').read(), urlparse('a/b?c').path, HASH_REGEX.search('r-5c1.pth').group(1)]",
        "torch 1.1",
        stand_in="from torch.hub import HASH_REGEX, urlparse\nresult = [open('a.txt').read(), urlparse('a/b?c').path, HASH_REGEX.search('r-5c1.pth').group(1)]",
        beside=(("a.txt", "weights"),),
    ),
    "hub": Case("import pathlib\ntorch.hub._download_url_to_file(pathlib.Path('a.txt').resolve().as_uri(), 'b.txt', progress=False)\nresult = open('b.txt').read()", beside=(("a.txt", "weights"),)),
    "first-element": old_loss("import torch.nn.functional as F\nx = rand(3).requires_grad_()\nloss = (x * x).mean()\nother = F.mse_loss(x, x.detach() * 2)\nresult = [-loss.data[0] ** 2, other.data[0]]"),
    "first-element-backward": old_loss("def step(criterion, x):\n    loss = criterion(x)\n    loss.backward()\n    return loss.data[0]\nresult = step(torch.norm, rand(3).requires_grad_())"),
    "first-element-criterion": old_loss("def validate(criterion):\n    loss = criterion(rand(3), rand(3))\n    return loss.data[0]\ncriterion = torch.nn.MSELoss().cpu()\nresult = validate(criterion)"),
    "first-element-of-many": Case("criterion = torch.nn.MSELoss(reduction='none')\nloss = criterion(rand(3), rand(3))\nresult = loss.data[0]", waits=True),
    "first-element-of-a-sum": old_loss("loss = rand(2).sum() + rand(2).mean()\nresult = '%.3f' % loss.data[0]"),
    "first-element-of-a-scaled-vector": Case("x = rand(3)\nloss = x / x.sum()\nresult = loss.data[0]", waits=True),
    "first-element-own-loss": Case("def focal_loss(x):\n    return x * x\nloss = focal_loss(rand(3))\nresult = loss.data[0]", waits=True),
    "first-element-branch": Case("loss = rand(3)\nif calls:\n    loss = loss.mean()\nresult = loss.data[0]", waits=True),
    "first-element-augmented": Case("loss = rand(3).sum()\nloss = loss + 0\nloss = rand(3).mean()\nloss.data = rand(3)\nresult = loss.data[0]", waits=True),
    "first-element-positional-reduction": Case("import torch.nn.functional as F\nloss = F.mse_loss(rand(3), rand(3), False, False)\nresult = loss.data[0]", waits=True),
    "first-element-options": Case("import torch.nn.functional as F\nloss = F.mse_loss(rand(3), rand(3), **{'red' + 'uce': False})\nresult = loss.data[0]", waits=True),
    "topk": Case(
        "def accuracy(scores, labels, topk=(1, 3)):\n    best = scores.topk(max(topk), 1)[1].t()\n    correct = best.eq(labels.view(1, -1).expand_as(best))\n"
        "    return [correct[:k].view(-1).float() for k in topk]\nresult = accuracy(rand(4, 5), torch.tensor([0, 0, 3, 1]))",
        "torch 1.4",
    ),
    "next": Case("loader = torch.utils.data.DataLoader(rand(3, 2))\nbatches = iter(loader)\nresult = [batches.next(), -batches.next()[0], iter(noted(loader)).next()]"),
    "next-shadowed": Case("def f(loader, next):\n    batches = iter(loader)\n    return batches.next()\nresult = f(torch.utils.data.DataLoader(rand(3, 2)), 1)"),
    "next-of-its-own": Case("import runpy\nCycle = runpy.run_path('cycle.py')['Cycle']\nbatches = iter(Cycle())\nresult = batches.next()", waits=True, beside=(("cycle.py", "class Cycle:\n    __iter__ = lambda self: self\n    __next__ = lambda self: 1\n    def next(self):\n        return 2\n"),)),
    "next-unpacked": Case("batches = iter(torch.utils.data.DataLoader(rand(4, 2), 2))\nresult = [*batches.next()]"),
    "verbose": Case(_SGD + "steps = lr_scheduler.StepLR(sgd, verbose=True, step_size=1)\nsteps.step()\nresult = [steps.get_last_lr(), lr_scheduler.ReduceLROnPlateau(sgd, patience=3, verbose=not calls,).patience]"),
    "verbose-side-effect": Case(_SGD + "result = lr_scheduler.StepLR(sgd, 2, verbose=noted(True)).step_size", waits=True),
    "verbose-read": Case(_SGD + "result = lr_scheduler.ReduceLROnPlateau(\n    sgd,  # the optimiser\n    verbose=True  # loud\n).patience"),
    "sampler": Case("from torch.utils.data import Sampler\nclass Odd(Sampler):\n    def __init__(self, data):\n        super(Odd, self).__init__(data_source=data)\n        self.data = data\nresult = sorted(vars(Odd([1])))"),
    "async": Case("x = rand(3)\nresult = [x.type(torch.FloatTensor, async=True), torch.zeros(3).copy_(noted(x), async = False)]", "torch 1.7"),
    "local-rank": Case("import argparse\np = argparse.ArgumentParser()\np.add_argument('-r', \"--local_rank\", type=int, default=0)\nresult = [vars(p.parse_args(a)) for a in ([], ['--local_rank=2'], ['-r', '1'])]"),
    "jit-script": Case(
        "from torch.jit import script\ndef helper(x):\n    return x * 2\n@torch.jit.script\ndef f(x):\n    return helper(x).sum()\n"
        "@script\nclass Pair:\n    def __init__(self, x: torch.Tensor):\n        self.x = x\nx = rand(3).requires_grad_()\nresult = [gradients(f(x), x), 'torch.sum' in f.code, Pair(x).x]",
        "torch 2.14",
    ),
    "jit-module": Case(
        "import torch.jit as jit\n@jit.interface\nclass Any(torch.nn.Module):\n    def forward(self, x: torch.Tensor) -> torch.Tensor:\n        pass\n"
        "class Net(jit.ScriptModule):\n    @jit.script_method\n    def forward(self, x):\n        return x + 1\nresult = Net()(rand(2))",
        "torch 2.14",
    ),
    "jit-trace": Case(
        _SCRIPTED + "torch.jit.save(torch.jit.trace(net, x), 'net.pt')\nfrozen = torch.jit.freeze(torch.jit.trace_module(net, {'forward': x}))\n"
        "result = [torch.jit.load('net.pt')(x), frozen(x), torch.jit.optimize_for_inference(torch.jit.script(net))(x)]",
        "torch 2.14",
    ),
    "jit-fork": Case(
        "torch.jit.set_fusion_strategy(torch.jit.set_fusion_strategy([('STATIC', 1)]))\ndef twice(x):\n    return x * 2\n"
        "def f(x):\n    return torch.jit.wait(torch.jit.fork(twice, x))\nresult = [f(rand(2)), torch.jit.script(f)(rand(2))]",
        "torch 2.14",
    ),
    "jit-local-names": Case("def make():\n    def helper(x):\n        return x + 1\n    @torch.jit.script\n    def f(x):\n        return helper(x)\n    return f\nfrom torch import jit\nresult = [make()(rand(2)), jit.script(torch.nn.ReLU())(rand(2))]", "torch 2.14"),
}  # fmt: skip

_IMAGE = "from PIL import Image\nfrom torchvision import transforms as T\nimage = Image.fromarray((array(8, 12, 3) * 50).astype('uint8'))\n"
TORCHVISION = {
    "scale": Case(_IMAGE + "result = [T.Compose([T.Scale(4), T.ToTensor()])(image), np.array(T.Scale((3, 5), Image.NEAREST)(image))]", "torch 1.8"),
    "scale-tensor": Case(_IMAGE + "result = T.Scale(4)(rand(3, 12, 16))", "torch 1.8"),
    "scale-imported": Case("from torchvision.transforms import Scale\nresult = Scale(size=4)(rand(3, 12, 16))", "torch 1.8"),
    "scale-renamed": Case("from torchvision import transforms\nsteps = [transforms.ToTensor(), transforms.Scale(2), transforms.ToPILImage(), transforms.ToTensor()]\nresult = transforms.Compose(steps)((array(8, 8, 3) * 50).astype('uint8'))", "torch 1.8"),
    "resample": Case(
        _IMAGE + "steps = [T.RandomRotation((30, 30), resample=Image.BILINEAR), T.RandomRotation((30, 30), resample=False), T.RandomAffine((30, 30), resample=3, fillcolor=(9, 8, 7))]\n"
        "result = [np.array(step(image)) for step in steps] + [np.array(T.functional.affine(image, 9, (1, 1), 1, 0, resample=None, fillcolor=None))]",
        "torch 1.8",
    ),
    "resample-variable": Case(_IMAGE + "result = [np.array(T.RandomAffine((30, 30), resample=way, fillcolor=fill)(image)) for way, fill in [(None, None), (2, 7), (False, 0)]]", "torch 1.8"),
    "models-utils": Case("from torchvision.models.utils import load_state_dict_from_url as get\nresult = get is torch.hub.load_state_dict_from_url", "torch 1.8"),
    "models-utils-star": Case("from torchvision.models.utils import *\nresult = [list('ab'), load_state_dict_from_url.__name__]", "torch 1.8"),
    "functional-tensor": Case(_IMAGE + "from torchvision.transforms.functional_tensor import rgb_to_grayscale\nimport torchvision.transforms.functional_pil as P\nresult = [rgb_to_grayscale(rand(2, 3, 2, 2)), np.array(P.hflip(image))]", "torch 1.8"),
    "functional-tensor-resize": Case("import torchvision.transforms.functional_tensor as F\nresult = F.resize(rand(3, 12, 16), [3, 4])", "torch 1.8", waits=True),
    "version": Case("import torchvision\nresult = [float(torchvision.__version__[:3]) < 0.7, not float(torchvision.__version__[:3]) >= 0.5]", "torch 1.8"),
    "version-shadowed": Case("import torchvision\nmap = 0.5\nresult = float(torchvision.__version__[:3]) < 0.7", "torch 1.8"),
}  # fmt: skip

_NUMPY_2 = "Inf, Infinity, PINF, NaN, NAN, NINF, infty"
NUMPY = {
    "aliases": Case("result = [np.zeros(2, np.int), -np.float('1.5') ** 2, np.array([1], np.object), np.str(1), np.unicode, np.complex(1), isinstance(1, np.int)]"),
    "aliases-1.24": Case("result = [np.zeros(2, np.bool), np.bool(2) is True, np.long(2.5)]"),
    "aliases-shadowed": Case("def f(x, *int):\n    (float, y), [str] = (1, 2), [3]\n    return np.float(x), np.int(x), np.str(x)\nresult = f(2.5)"),
    "aliases-after-star": Case("from torch import *\nresult = np.float(2)", stand_in="result = np.float(2)"),
    "aliases-in-a-class": Case("class Types:\n    int = np.int\n    float = [np.float for _ in range(1)]\nresult = [Types.int, Types.float]"),
    "aliases-caught": Case("def f():\n    try:\n        1 / 0\n    except ZeroDivisionError as object:\n        return np.object\nresult = f()"),
    "alias-of-a-local": Case("import collections\ndef f(db):\n    collections = db\n    return collections.Set\nresult = f(type('Db', (), {'Set': 1}))", waits=True),
    "type-dict": Case("with np.warnings.catch_warnings():\n    result = [np.typeDict['float32'](1), np.warnings.warn.__name__]"),
    "warnings-imported-later": Case("def f():\n    name = np.warnings.__name__\n    import warnings\n    return name\nresult = f()", waits=True),
    "asscalar": Case("a = array(1, 1)\nresult = [-np.asscalar(a + 1) ** 2, np.asscalar(noted(a)), np.asscalar(np.float32(2)), np.asscalar(a if calls else -a), np.asscalar(rand())]"),
    "asscalar-on-two-lines": Case("result = np.asscalar(array(3)\n    .sum())"),
    "asscalar-in-a-comprehension": Case("result = [np.asscalar(x) for x in array(2)] + [np.asscalar(array(2)[0]).is_integer(), '%d' % np.asscalar(np.int64(2) * 2)]"),
    "alen": Case("rows = [1, [2, 3]]\nresult = [np.alen(rows), np.alen('abc'), np.alen({1: 2}), np.alen([x for x in array(0)])]"),
    "alen-of-anything": Case("result = [np.alen(a) for a in (3, np.float32(1), array(), rand(), array(2, 3))]", waits=True),
    "alen-imported": Case("from numpy import alen\nresult = alen(3)", waits=True),
    "alen-changed": Case("rows = [1, 2]\ndef shrink():\n    global rows\n    rows = 3\nshrink()\nresult = np.alen(rows)", waits=True),
    "constants": Case(f"from numpy import {_NUMPY_2}\nresult = [{_NUMPY_2}, np.NINF ** 2, 1 - np.NINF, -np.Inf]"),
    "constant-in-f-string": Case('result = f"{np.NINF}"'),
    "constant-shadowed": Case("def f(float):\n    return np.NINF\nresult = f(True)"),
    "types": Case("result = [np.float_(2), np.complex_(1), np.string_('a') == b'a', np.array([1], np.unicode_), np.bool8(2), array(3).astype(np.int0), np.mat('1 2; 3 4') ** 2, np.VisibleDeprecationWarning.__name__, np.ComplexWarning.__name__]"),
    "reductions": Case("a = array(2, 3)\nout = array(3)\nresult = [np.product(a, 0, out=out), out, np.product([]), np.cumproduct(a, axis=1), np.alltrue(a > 0, 1), np.sometrue([]), np.round_(a, decimals=1), np.round_(2.5)]"),
    "asfarray": Case("a = array(2)\nresult = [np.asfarray(noted([1, 2])), np.asfarray(a.astype('f4')), np.asfarray(a=3), np.asfarray(a) is a, np.asfarray(['1.5']), np.asfarray([])]"),
    "asfarray-dtype": Case("result = np.asfarray([1], dtype=int)", waits=True),
    "trapz": Case("result = [np.trapz(array(3, 4), array(4)), np.trapz(y=array(3, 2), dx=0.5, axis=0), np.trapz([])]"),
    "in1d": Case("a = (array(2, 3) * 2).astype(int)\nresult = [np.in1d(noted(a), noted([0, 1])), ~np.in1d(1, a), np.in1d(a.T, [[0]], False, True), np.in1d([], a), np.in1d(np.asmatrix(a), [0], invert=True)[0]]"),
    "in1d-set": Case("result = [np.in1d([1, 2], {1}), np.in1d(['a', 'b'], 'a'), np.in1d(rand(2), [np.nan])]"),
    "lib": Case(
        "from numpy.lib.function_base import flip\nfrom numpy.lib.arraysetops import unique\nfrom numpy.lib import arraypad, type_check\nimport numpy.lib.shape_base as shapes\n"
        "a = array(2, 2)\nresult = [flip(a, 0), unique(a), arraypad.pad(a, 1), type_check.real(a), shapes.tile(a, 2), np.lib.function_base.diff(a)]"
    ),
    "lib-star": Case("from numpy.lib.function_base import *\nresult = [max(1, 0), sum([[1], [2]], []), any(x for x in [0])]", waits=True),
    "ptp": Case("a = array(2, 3)\nb = np.array([3, 250], 'u1')\nresult = [a.ptp(), -a.ptp(0) ** 2, (a + 1).ptp(axis=1, keepdims=True), b.ptp(), 1 / a[0].ptp(), np.array(noted(a)).ptp(1)]"),
    "ptp-masked": Case("a = np.ma.masked_greater([1.0, 2.0, 50.0], 9)\nresult = float(a.ptp())"),
    "ptp-of-anything": Case("result = float(noted(np.ma.masked_greater([1.0, 2.0, 50.0], 9)).ptp())", waits=True),
    "ptp-matrix": Case("a = np.asmatrix(array(2, 3))\nresult = [a.ptp(1), 2 * a.ptp(axis=0)]"),
    "ptp-unpacked": Case("def f(a):\n    return [*a.ptp(0)], {1: a.ptp()}[1], a.ptp(0)[0], a.ptp() if a.ptp() > 0 else 0\nresult = f(array(2, 2))"),
    "no-copy": Case("a = array(2, 3)\nresult = [np.array(a, copy=False) is a, np.array(noted([1, 2]), 'f4', copy=False), np.array(a.T, copy=False, order='C').strides, np.array(2, copy=False,), np.array(np.asmatrix(a), copy=False) ** 2]"),
    "no-copy-changes-the-original": Case("a = array(3)\nb = np.array(a, dtype=None, copy=False)\nb += 1\nresult = a"),
    "tostring": Case("a = np.arange(4, dtype='u1').reshape(2, 2)\nresult = [a.T.tostring(), noted(a).astype('u2').tostring(), torch.ones(1).numpy().tostring()]"),
    "tostring-of-anything": Case("import types\ndrawing = types.SimpleNamespace(tostring=lambda: '<svg/>')\nresult = drawing.tostring()", waits=True),
    "fromstring": Case(
        "a = np.fromstring(array(3).tobytes())\na += 1\nwith open('a.txt', 'rb') as file:\n    b = np.fromstring(file.read(4), dtype='u1', count=3)\n"
        "result = [a, b, np.fromstring(b'', 'u1'), -np.fromstring(b'ab', 'i1')[0]]",
        beside=(("a.txt", "weights"),),
    ),
    "fromstring-text": Case("result = [np.fromstring('abc', 'u1')] + [np.fromstring(data, dtype=np.uint8) for data in ('é', b'ab', bytes(0))]"),
    "fromstring-text-file": Case("file = open('a.txt')\nresult = np.fromstring(file.read(), 'u1')", waits=True, beside=(("a.txt", "weights"),)),
    "fromstring-of-anything": Case("result = np.fromstring(noted('abc'), 'u1')", waits=True),
    "fromstring-in-an-f-string": Case("data = b'ab'\nresult = f\"{np.fromstring(data, 'u1').sum()}\""),
    "fromstring-slice": Case("def f(data):\n    return np.fromstring(data[1:3], np.uint8, 2)\nresult = [f(b'abcd'), f('abcd')]"),
    "fromstring-empty-separator": Case("result = np.fromstring(b'ab', 'u1', sep='')"),
    "cython": Case(
        "import pyximport\npyximport.install(build_dir='built', setup_args={'include_dirs': np.get_include()}, language_level=3)\nimport sys\nsys.path.insert(0, '.')\nimport counts\nresult = counts.count(3)",
        "torch 1.8",
        beside=(("counts.pyx", "import numpy as np\ncimport numpy as np\ndef count(int n):\n    cdef np.ndarray[np.int_t, ndim=1] a = np.zeros(n, dtype=np.int)\n    cdef np.int_t big = 2 ** 40\n    a[1] = big\n    return a, np.float(n) / 2\n"),),
    ),
}  # fmt: skip

_ABCS = "Iterable, Iterator, Mapping, MutableMapping, Sequence, MutableSequence, Set, MutableSet, Callable, Container, Sized, Hashable, Generator"
_FONT = (
    "import matplotlib\nfrom PIL import Image, ImageDraw, ImageFont\n"
    "font = ImageFont.truetype(matplotlib.get_data_path() + '/fonts/ttf/DejaVuSans-Oblique.ttf', 40, layout_engine=0)\n"
)
_BUILD = "from torch.utils import cpp_extension\n"
OTHERS = {
    "collections": Case(f"import collections as c\nfrom collections import OrderedDict, {_ABCS}\nresult = [OrderedDict, {_ABCS}, c.Mapping, isinstance(3, c.Iterable)]"),
    "collections-in-a-function": Case("def f():\n    import collections\n    return collections.Sequence\nresult = f()"),
    "resampling": Case("from PIL import Image\nimage = Image.fromarray((array(8, 8) * 50).astype('uint8'))\nresult = [np.array(image.resize((3, 5), way)) for way in (Image.ANTIALIAS, Image.LINEAR, Image.CUBIC)]", "torch 1.4"),
    "pillow-version": Case("import PIL.Image\nfrom PIL import PILLOW_VERSION\nresult = [PILLOW_VERSION == PIL.__version__, PIL.Image.PILLOW_VERSION == PIL.__version__]", stand_in="result = [True, True]"),
    "image-fromstring": Case("from PIL import Image\nresult = np.array(Image.fromstring('L', (2, 1), b'ab'))", stand_in="result = np.array([[97, 98]], 'u1')"),
    "is-directory": Case("from PIL._util import is_directory\nresult = [is_directory(one) for one in ('.', None)]", "torch 1.4", waits=True),
    "getsize": Case(_FONT + "result = [font.getsize(noted(text)) for text in ('jf', 'Hi', '', ' a ', 'a\\nb')] + [font.getsize(text='y')[0]]", "torch 1.8"),
    "textsize": Case(_FONT + "draw = ImageDraw.Draw(Image.new('L', (1, 1)))\nresult = [draw.textsize(text, font) for text in ('jf', 'a\\nb')]", "torch 1.8", waits=True),
    "window-title": Case("import matplotlib\nmatplotlib.use('agg')\nimport matplotlib.pyplot as plt\nfigure = plt.figure()\nresult = []\nfigure.canvas.manager.set_window_title = result.append\nfigure.canvas.set_window_title(noted('loss'))", "torch 1.8"),
    "window-title-no-window": Case("from matplotlib.figure import Figure\nresult = Figure().canvas.set_window_title('loss')", "torch 1.8", waits=True),
    "include-dirs": Case(
        "from os import path\nfrom torch.utils.cpp_extension import BuildExtension, CppExtension\nsource = 'src'\n"
        "made = CppExtension('m', [], include_dirs=[source, 'a' '/b', path.join('..', 'c')])\nresult = [path.relpath(one) for one in made.include_dirs[:3]]"
    ),
    "include-flags": Case(
        "from os import path\nfrom torch.utils.cpp_extension import BuildExtension\nroot, top = 'src', 'lib/'\n"
        "flags = ['-Iinclude', '-I{}'.format('{}/a'.format(root)), f'-I{root}/b', '-I' + top + 'c', '-I%s/d' % root, '-Ie/{}'.format(1)]\n"
        "result = [(flag[:2], path.relpath(flag[2:])) for flag in flags]"
    ),
    "standard": Case(
        _BUILD + "flags = {'cxx': ['-std=c++11', '-O2'], 'nvcc': ['-g',\n    '--std=c++17',  # new\n], 'other': ['-std=c++14']}\nflags['cxx'].append('-std=c++14')\n"
        "result = [[flag for flag in listed if 'std' not in flag] for _, listed in sorted(flags.items())]"
    ),
    "standard-passed-on": Case(
        _BUILD + "flags = ['-Xcompiler', '-std=c++14', '-O2', '--compiler-options', '-std=c++11', '-g']\n"
        "result = [flag for at, flag in enumerate(flags) if 'compiler' not in flag and 'compiler' not in ([''] + flags)[at]]"
    ),
    "standard-gnu": Case(_BUILD + "result = 'gnu' in ' '.join(['-std=gnu++14'])", waits=True),
    "standard-only": Case(_BUILD + "flags = ['-O2'] + ['-std=c++14']\nflags += ['-std=c++14', '-std=c++11']\nresult = [flag for flag in flags if 'std' not in flag]"),
}  # fmt: skip

CASES = {**LINEAR_ALGEBRA, **SPECTRA, **MASKS, **TORCH, **TORCHVISION, **NUMPY, **OTHERS}
