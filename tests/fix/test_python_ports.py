"""How removed Python APIs are rewritten, and when they are left alone."""

import pytest
from fix_harness import findings, mended, target, write

from torchmend.evidence.repo.mentions.calls import REWRITES
from torchmend.evidence.repo.mentions.idioms import IDIOMS
from torchmend.knowledge.libraries import all_changes

TORCH, OTHER = "removed-torch-api", "dependency-too-new"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import numpy as np\nx = np.float(1)  # 浮点 np.float\ns = 'np.int'\n", "import numpy as np\nx = float(1)  # 浮点 np.float\ns = 'np.int'\n"),
        ("import numpy\ns = f'{numpy.Inf}'\n", "import numpy\ns = f'{numpy.inf}'\n"),
        ('"""Doc."""\nfrom __future__ import division\nimport numpy as np\ndef f(object):\n    return np.object\n',
         '"""Doc."""\nfrom __future__ import division\nimport builtins\nimport numpy as np\ndef f(object):\n    return builtins.object\n'),
        ("#!/bin/env python\n# coding: utf-8\nimport collections\ncollections.Mapping\n", "#!/bin/env python\n# coding: utf-8\nimport collections.abc\nimport collections\ncollections.abc.Mapping\n"),
        ("from collections import (\n    Iterable,\n    deque,  # fast\n)\n", "from collections.abc import Iterable\nfrom collections import (\n    deque,  # fast\n)\n"),
        ("if 1: from collections import deque, Sized, Set as S\n", "if 1: from collections.abc import Sized; from collections.abc import Set as S; from collections import deque\n"),
        ("def f():\n    from torch._six import PY37\n    return PY37\n", "import sys\ndef f():\n    PY37 = (sys.version_info >= (3, 7))\n    return PY37\n"),
        ("from torch import _six, nn\nassert _six.PY3\n", "import torch\nfrom torch import nn\nassert True\n"),
        ("import torchvision.transforms.functional_tensor as F_t\n", "from torchvision.transforms import _functional_tensor as F_t\n"),
        ("from torchvision.models.utils import *\n", "from torch.hub import load_state_dict_from_url\n"),
        ("import PIL.Image\nPIL.Image.ANTIALIAS\n", "import PIL.Image\nPIL.Image.LANCZOS\n"),
        ("from PIL import Image, PILLOW_VERSION\n", "from PIL import __version__ as PILLOW_VERSION\nfrom PIL import Image\n"),
        ("import numpy as np\nnp.asscalar(np.float_(np.asscalar(a + b)))\n", "import numpy as np\nnp.float64((a + b).item()).item()\n"),
        ("x = y.cuda(0, async=True)\nz = f(y).cuda(\n  async = flag)\n", "x = y.cuda(0, non_blocking=True)\nz = f(y).cuda(\n  non_blocking = flag)\n"),
        ("import torch\ntorch.optim.lr_scheduler.StepLR(\n    o,\n    verbose=v,\n    step_size=2)\n", "import torch\ntorch.optim.lr_scheduler.StepLR(\n    o,\n    step_size=2)\n"),
        ("from torch.optim.lr_scheduler import StepLR as S\nS(o, verbose=True)\n", "from torch.optim.lr_scheduler import StepLR as S\nS(o)\n"),
        ("p.add_argument('--local_rank', type=int)\n", "p.add_argument('--local_rank', '--local-rank', type=int)\n"),
        ("import torchvision\nif float(torchvision.__version__[:3]) < 0.7:\n    from torchvision.ops import _new_empty_tensor\n",
         'import torchvision\nif tuple(map(int, torchvision.__version__.split(".")[:2])) < (0, 7):\n    from torchvision.ops import _new_empty_tensor\n'),
        ("from torch.utils import cpp_extension\nflags = {'cxx': ['-O2', '-std=c++14'], 'nvcc': ['-std=c++17', '-g']}\n", "from torch.utils import cpp_extension\nflags = {'cxx': ['-O2'], 'nvcc': ['-g']}\n"),
        ("from torch.utils import cpp_extension\nif linux:\n    flags['cxx'].append('-std=c++14')\n", "from torch.utils import cpp_extension\nif linux:\n    pass\n"),
        ("import sys, os\nsrc = os.path.join('a', 'csrc')\ndef f():\n    dirs = [src, '/usr/include', here]\n    return CUDAExtension('m', [], include_dirs=dirs), BuildExtension\n",
         "import sys, os\nsrc = os.path.join('a', 'csrc')\ndef f():\n    dirs = [os.path.abspath(src), '/usr/include', here]\n    return CUDAExtension('m', [], include_dirs=dirs), BuildExtension\n"),
        ("import os\nBuildExtension\nflags = ['-I./inc', '-I', 'a/', '-I/usr/include', '-I' + here, f'-I{here}']\nos.system('-Iinc')\n",
         "import os\nBuildExtension\nflags = [\"-I\" + os.path.abspath('./inc'), '-I', os.path.abspath('a/'), '-I/usr/include', '-I' + here, f'-I{here}']\nos.system('-Iinc')\n"),
        ("import torchvision as tv\nif tv.__version__ == '0.2':\n    pass\nelif 0.5 <= float(tv.__version__[0:3]) < 0.7:\n    if float(tv.__version__[:3]) == 0.6:\n        pass\n",
         'import torchvision as tv\nif tv.__version__ == \'0.2\':\n    pass\nelif (0, 5) <= tuple(map(int, tv.__version__.split(".")[:2])) < (0, 7):\n    if tuple(map(int, tv.__version__.split(".")[:2])) == (0, 6):\n        pass\n'),
        ("try:\n    from torch.hub import _download_url_to_file as get\nexcept ImportError:\n    from torch.utils.model_zoo import _download_url_to_file as get\n",
         "try:\n    from torch.hub import download_url_to_file as get\nexcept ImportError:\n    from torch.utils.model_zoo import _download_url_to_file as get\n".replace("utils.model_zoo import _", "hub import ")),
    ],
)  # fmt: skip
def test_rewrites(tmp_path, before, after):
    assert mended(tmp_path, {"a.py": before}).files["a.py"] == after


def test_cython_declarations_are_rewritten_too(tmp_path):
    source = "import numpy as np\ncimport numpy as np\ndef f(int n, np.float t):\n    cdef np.ndarray[np.int_t, ndim=1] a = np.zeros(n, dtype=np.int)\n"
    after = mended(tmp_path, {"a.pyx": source}).files["a.pyx"]
    assert "(int n, np.float t)" in after
    assert after.endswith("np.ndarray[np.intp_t, ndim=1] a = np.zeros(n, dtype=int)\n")


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (
            "torch.load(path,\n  'cpu',)",
            "torch.load(path,\n  'cpu', weights_only=False,)",
            "can run any code",
        ),
        ("both = (1 - x.eq(0)) + y", "both = (~x.eq(0)) + y", "stops at 1"),
        ("total += self.loss.data[0]", "total += self.loss.item()", "several elements"),
    ],
)
def test_a_risky_rewrite_waits_for_unsafe_and_says_why(tmp_path, before, after, reason):
    files = {"a.py": f"import torch\n{before}\n"}
    cautious = mended(tmp_path, files, left=[TORCH]).report
    assert (cautious.paths, [reason in change.risk for change in cautious.withheld]) == ((), [True])
    assert mended(tmp_path, files, unsafe=True).files["a.py"] == f"import torch\n{after}\n"


@pytest.mark.parametrize(
    "source",
    [
        "from torch.utils.ffi import create_extension\n",
        "import torch\nx, lu = torch.solve(b, a)\n",
        "import torch\ntorch.irfft(spectrum, 2)\n",
        "import torch\nf = torch.qr\n",
        "import torch\ntorch.symeig(*arguments)\n",
        "from torch._six import with_metaclass\n",
        "from torch.autograd import Function\nclass Op(Function):\n    def forward(self, x):\n        return x\ny = Op()(1)\n",
    ],
)
def test_what_has_no_mechanical_successor_is_left_to_the_user(tmp_path, source):
    report = mended(tmp_path, {"a.py": source}, unsafe=True, left=[TORCH]).report
    assert (report.paths, len(report.by_hand), report.failed) == ((), 1, True)


@pytest.mark.parametrize(
    "source",
    [
        "try:\n    from torch._six import inf\nexcept ImportError:\n    from torch import inf\n",
        "try:\n    from collections.abc import Mapping\nexcept ImportError:\n    from collections import Mapping\n",
        "import sys\nif sys.version_info < (3,):\n    from collections import Mapping\n",
        "import torch\ndef f(a):\n    if hasattr(torch, 'linalg'):\n        return torch.linalg.qr(a)\n    return torch.qr(a)\n",
        "import torch\nif False:\n    torch.rfft(x, 2)\n",
        "import torch\ndef f():\n    return 1\n    torch.rfft(x, 2)\n",
        "import contextlib\nwith contextlib.suppress(ImportError):\n    import imp\n",
        "import numpy as np\nnp.float = float\nnp.float(1)\n",
        "import numpy as np\nnp.bool(1), np.float32, x.np.float, np.ptp(a), np.fromstring(s, sep=' ')\n",
        "import torch\ntorch.fft.fft(x), torch.load(f, weights_only=True), torch.load(f, **options), torch.stft(x, 4, return_complex=True)\n",
        "import torch, numpy\nmask = a > b\nrest = 1 - mask\nrest = 1 - (a > b).float()\n",
        "import torch\nmask = x.byte()\nmask = mask > 0\nx.masked_fill(mask, 0)\n",
        "import torch\nfirst = lengths.data[0]\nitem = prefetcher.next()\n",
        "import os\nos.path.getsize(font)\n",
        "from torch.autograd import Function\nclass Op(Function):\n    def forward(self, x):\n        return x\ny = Op.apply(1)\n",
        "import os\np.add_argument('--local_rank', default=os.environ['LOCAL_RANK'])\n",
        "p.add_argument('--local-rank', '--local_rank')\n",
        "from distutils.core import setup\n",
        "from setuptools import Extension\nflags = ['-std=c++11']\n",
    ],
)  # fmt: skip
def test_code_that_works_gets_no_finding(tmp_path, source):
    assert findings(write(tmp_path, {"a.py": source}), target()) == ()


def test_a_mask_is_converted_where_it_is_used_and_stays_uint8_where_it_is_made(tmp_path):
    files = {
        "data.py": "import torch\ntags = torch.zeros(4, dtype=torch.uint8)\n",
        "loss.py": "def push(x, tags, other):\n    pairs = (tags[None] + tags[:, None]).eq(2)\n"
        "    return x.masked_fill(tags, 0).masked_fill(pairs, 1).masked_fill(other, 2)\n",
    }
    outcome = mended(tmp_path, files)
    assert [one.severity for one in outcome.found] == ["warning"]
    assert outcome.files == {**files, "loss.py": files["loss.py"].replace("(tags, 0)", "(tags.bool(), 0)")}


def test_only_what_the_target_has_lost_is_changed(tmp_path):
    files = {
        "a.py": "from torch._six import container_abcs, string_classes\nimport numpy as np\nnp.bool, np.NaN\n"
    }
    after = mended(tmp_path, files, target(torch="1.10.2", numpy="1.24.4")).files["a.py"]
    assert after == (
        "from collections import abc as container_abcs\nfrom torch._six import string_classes\nimport numpy as np\nbool, np.NaN\n"
    )
    assert mended(tmp_path, files, target(torch="1.8.1", numpy=None)).found == ()


OLD = "import numpy as np\ndef used(x):\n    return np.float(x)\n"
MAIN = {"train.py": "from lib import model\nmodel.build()\n", "lib/model.py": "def build():\n    pass\n"}


@pytest.mark.parametrize(
    ("files", "severity"),
    [
        ({"a.py": OLD}, "error"),
        ({**MAIN, "lib/model.py": OLD + "def build():\n    used(1)\n"}, "error"),
        ({**MAIN, "lib/model.py": OLD + "def build():\n    pass\n"}, "warning"),
        ({**MAIN, "lib/forgotten.py": OLD}, "warning"),
        ({**MAIN, "lib/tool.py": OLD + "if __name__ == '__main__':\n    used(1)\n"}, "error"),
        ({**MAIN, "third_party/box/util.py": OLD}, "warning"),
        ({"train.py": "from third_party.box.util import used\n", "third_party/box/util.py": OLD}, "error"),
        ({**MAIN, "examples/demo.py": OLD}, "warning"),
        ({**MAIN, "tests/test_it.py": OLD}, None),
        ({"a.py": OLD, "compat.py": "import numpy\nsetattr(numpy, 'float', float)\n"}, None),
        ({"a.py": OLD, "numpy/__init__.py": ""}, None),
        ({"a.py": OLD.replace("(x)\n", "(x)  # torchmend: ignore\n")}, None),
    ],
)
def test_only_code_that_runs_is_an_error(tmp_path, files, severity):
    found = findings(write(tmp_path, files), target())
    assert [(one.cause, one.severity) for one in found] == ([(OTHER, severity)] if severity else [])


@pytest.mark.parametrize(
    ("command", "severities"),
    [
        ("python -m torch.distributed.launch --nproc_per_node=2 \\\n  train.py", ["error"]),
        ("python -m torch.distributed.launch other.py", ["warning"]),
        ("python -m torch.distributed.launch --use_env train.py", []),
        ("python -m torch.distributed.launch $SCRIPT", ["error"]),
        ("# as with python -m torch.distributed.launch ...", ["warning"]),
        ("torchrun train.py", []),
    ],
)
def test_local_rank_is_an_error_under_the_launcher_that_passes_it(tmp_path, command, severities):
    files = {
        "run.sh": command,
        "train.py": "if __name__ == '__main__':\n    p.add_argument('--local_rank')\n",
    }
    assert [one.severity for one in findings(write(tmp_path, files), target())] == severities


def test_the_fixed_parser_takes_both_spellings(tmp_path):
    source = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--local_rank', type=int)\n"
    exec(mended(tmp_path, {"train.py": source}).files["train.py"], names := {})
    assert [names["p"].parse_args([flag]).local_rank for flag in ("--local-rank=1", "--local_rank=2")] == [
        1,
        2,
    ]


def test_an_older_release_is_offered_only_where_this_python_has_a_wheel_of_it(tmp_path):
    write(tmp_path, {"a.py": OLD})
    found = [findings(tmp_path, target(python=python))[0] for python in ("3.11", "3.12")]
    assert [any("numpy<1.24" in (step.command or "") for step in one.help) for one in found] == [True, False]


def test_an_api_newer_than_torch_is_a_warning(tmp_path):
    outcome = mended(
        tmp_path, {"a.py": "import torch\ntorch.compile(f)\n"}, target(torch="1.13.1"), left=[TORCH]
    )
    assert [(one.severity, one.message) for one in outcome.found] == [
        ("warning", "the code uses `torch.compile`, which came with torch 2.0")
    ]


def test_each_row_names_a_finder_and_a_rewrite_that_exist():
    assert {use.idiom for use in all_changes() if use.idiom} == set(IDIOMS)
    ports = [port for use in all_changes() for port in use.names.values()]
    assert {port[1:] for port in ports if port.startswith("@")} == set(REWRITES)
