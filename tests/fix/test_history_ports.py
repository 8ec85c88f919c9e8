"""What `check` and `fix` make of the uses that a release lacks, by the libraries' history."""

import pytest
from fix_harness import findings, fix_for, mended, target, write

from torchmend import fix
from torchmend.knowledge.history import history, tables_date

NEW = {
    "timm": "1.0.20",
    "librosa": "0.11.0",
    "peft": "0.17.0",
    "scikit-image": "0.25.2",
    "transformers": "4.57.1",
}
NEW |= {"huggingface_hub": "0.35.0", "scikit-learn": "1.7.2", "pytorch-lightning": "2.5.0"}
HELPERS = "from timm.models.layers.helpers import to_2tuple\n"


def facts(**packages):
    return target(**{"torch": "2.8.0", "python": "3.11", "torchvision": "0.23.0", **NEW, **packages})


def found(root, script, others=(), **packages):
    return findings(write(root, {"train.py": script, **dict(others)}), facts(**packages))


def installs(finding):
    return [step.remedy.steps[0] for step in finding.help if step.remedy and step.remedy.kind == "install"]


def test_a_removed_name_gives_the_last_release_and_a_pin(tmp_path):
    (finding,) = found(tmp_path, "from huggingface_hub import cached_download, hf_hub_url\n")
    assert (finding.cause, finding.severity, finding.confidence) == (
        "dependency-too-new",
        "error",
        "confirmed",
    )
    assert "was last in huggingface_hub 0.25" in finding.evidence[1].text
    assert installs(finding)[0][0].endswith("<0.26")


def test_one_pin_serves_all_the_uses_of_a_library_and_keeps_torch(tmp_path):
    (finding,) = found(
        tmp_path, HELPERS + "from timm.data import AugMixDataset\nimport timm.models.convnext\n"
    )
    ((requirement, *kept),) = installs(finding)
    assert (requirement[:9], requirement[-4:], kept) == ("timm>=0.5", "<0.9", ["torch==2.8.0"])
    assert finding.help[0].remedy.kind == "edit"


def test_uses_that_no_release_has_together_get_no_pin(tmp_path):
    (finding,) = found(tmp_path, HELPERS + "import timm.models.hiera\n")
    assert not installs(finding)
    assert any("no one release of timm" in note for note in finding.notes)


def test_a_name_from_a_later_release(tmp_path):
    (finding,) = found(tmp_path, "from timm.layers import DropPath\n", timm="0.6.13")
    assert (finding.cause, finding.severity) == ("dependency-too-old", "error")
    assert installs(finding)[0][0].startswith("timm>=0.9")


def test_a_keyword_and_a_required_parameter(tmp_path):
    (keyword,) = found(
        tmp_path, "from timm.models.vision_transformer import Block\nBlock(8, 2, qk_scale=None)\n"
    )
    assert keyword.details["name"] == "timm.models.vision_transformer.Block(qk_scale=...)"
    (required,) = found(tmp_path, "import torchmetrics\ntorchmetrics.Accuracy()\n", torchmetrics="1.8.0")
    assert "needs `task` after torchmetrics 0.10" in required.evidence[1].text
    assert installs(required)[0][0].endswith("<0.11")


@pytest.mark.parametrize(
    "script",
    [
        "try:\n    from timm.models.layers.helpers import to_2tuple\nexcept ImportError:\n    from timm.layers import to_2tuple\n",
        "import timm\nif timm.__version__ < '0.9':\n    timm.models.layers.helpers.to_2tuple(1)\n",
        "from torch import nn\nclass A(nn.Module):\n    def train(self, mode):\n        nn.Module.train(self, mode)\nA()\n",
        "import torch\ntorch.sparse.FloatTensor(1)\n",
        "import librosa\nlibrosa.filters.mel(*arguments)\nlibrosa.filters.mel(**options)\n",
        "import huggingface_hub as hub\nhub.cached_download = hub.hf_hub_download\nfrom huggingface_hub import cached_download\n",
        "from huggingface_hub import cached_download  # torchmend: ignore\n",
    ],
)
def test_code_that_works_has_no_finding(tmp_path, script):
    assert found(tmp_path, script) == ()


def test_a_copy_inside_the_project_is_not_the_installed_library(tmp_path):
    assert found(tmp_path, HELPERS, {"timm/__init__.py": ""}) == ()


@pytest.mark.parametrize(
    "script",
    [
        "import numpy as np\nnp.float(1)\n",
        "from torch._six import inf\n",
        "from torchvision.transforms.functional_tensor import rgb_to_grayscale\n",
        "from torch.optim.lr_scheduler import StepLR\nStepLR(o, 1,\n    verbose=True)\n",
    ],
)
def test_a_written_rule_and_the_history_give_one_finding(tmp_path, script):
    assert len(found(tmp_path, script)) == 1


@pytest.mark.parametrize(
    "files", [{"train.py": "if args.old:\n    " + HELPERS}, {"train.py": "", "demo.py": HELPERS}]
)
def test_what_a_run_may_not_come_to_is_a_warning(tmp_path, files):
    assert [one.severity for one in findings(write(tmp_path, files), facts())] == ["warning"]


@pytest.mark.parametrize(("bump", "severity"), [((1, 0), "warning"), ((0, 9), "error")])
def test_a_release_after_the_tables_is_never_confirmed(tmp_path, bump, severity):
    newest = history("timm").read[-1].split(".")
    version = ".".join(str(int(part) + more) for part, more in zip(newest, bump, strict=False))
    (finding,) = found(tmp_path, HELPERS + "from timm.layers import NewThing\n", timm=version)
    assert (finding.severity, finding.related) == (severity, ())
    assert finding.confidence != "confirmed"
    assert any(str(tables_date()) in note for note in finding.notes)


def test_a_written_rule_is_not_confirmed_after_the_tables_either(tmp_path):
    assert found(tmp_path, "import numpy as np\nnp.float(1)\n", numpy="99.0")[0].confidence == "likely"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (HELPERS, "from timm.layers.helpers import to_2tuple\n"),
        (
            "from  timm.models.layers.helpers  import (  # sizes\r\n\tto_2tuple as pair,\r\n\tto_3tuple)\r\n",
            "from  timm.layers.helpers  import (  # sizes\r\n\tto_2tuple as pair,\r\n\tto_3tuple)\r\n",
        ),
        ("import timm.models.layers.helpers as h  # 图\n", "import timm.layers.helpers as h  # 图\n"),
        (
            "import timm.models.layers.helpers\ntimm.models.layers.helpers.to_2tuple(1)\n",
            "import timm.layers.helpers\ntimm.layers.helpers.to_2tuple(1)\n",
        ),
        (
            "from torchvision.transforms import functional as F\nw, h = F._get_image_size(x)\n",
            "from torchvision.transforms import functional as F\nw, h = F.get_image_size(x)\n",
        ),
        (
            "from torchvision.transforms.functional import crop, _get_image_size\n",
            "from torchvision.transforms.functional import crop, get_image_size as _get_image_size\n",
        ),
        (
            "from librosa.filters import mel as m\nm(sr,\n  n,  # size\n  80, fmax=None)\n",
            "from librosa.filters import mel as m\nm(sr=sr,\n  n_fft=n,  # size\n  n_mels=80, fmax=None)\n",
        ),
        (
            "import transformers\ntransformers.TrainingArguments('o', evaluation_strategy = 'no')\n",
            "import transformers\ntransformers.TrainingArguments('o', eval_strategy = 'no')\n",
        ),
    ],
)
def test_a_plain_move_or_rename_is_followed_and_the_bytes_around_it_stay(tmp_path, old, new):
    mended(tmp_path, {"train.py": old.encode()}, facts())
    assert (tmp_path / "train.py").read_bytes() == new.encode()


def test_a_likely_successor_waits_for_unsafe(tmp_path):
    files = {"train.py": "from peft import LoraConfig, prepare_model_for_int8_training\n"}
    safe = mended(tmp_path, files, facts(), left=["dependency-too-new"])
    assert (safe.report.diff, len(safe.report.withheld)) == (b"", 1)
    text = mended(tmp_path, files, facts(), unsafe=True).files["train.py"]
    assert "LoraConfig, prepare_model_for_kbit_training as prepare_model_for_int8_training" in text


def test_a_name_without_a_successor_is_left_to_the_user(tmp_path):
    files = {"train.py": "from huggingface_hub import cached_download\n"}
    report = mended(tmp_path, files, facts(), unsafe=True, left=["dependency-too-new"]).report
    assert (report.diff, len(report.by_hand)) == (b"", 1)


def test_any_library_with_a_history_can_be_named_as_the_target(tmp_path):
    root = write(tmp_path, {"train.py": HELPERS})
    assert b"+from timm.layers.helpers" in fix(root, packages="timm==1.0.20", gpus="T4", driver="550.54").diff
    assert fix(root, packages="timm==0.6.13", gpus="T4", driver="550.54").diff == b""


@pytest.mark.parametrize(
    "script",
    [
        "from torchmetrics.functional import psnr\npsnr(a, b)\n",  # The name passed to a module.
        "import pandas as pd\npd.read_csv(f, error_bad_lines=False)\n",  # The successor takes no bool.
    ],
)
def test_a_successor_of_another_kind_is_not_written_in(tmp_path, script):
    given = facts(torchmetrics="1.8.0", pandas="2.2.3")
    assert mended(tmp_path, {"train.py": script}, given, left=["dependency-too-new"]).report.diff == b""
    report = fix_for(tmp_path, given, unsafe=True)
    assert b"image import psnr" not in report.diff
    assert b"on_bad_lines" not in report.diff


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "import os\nos.environ['A'] = '1'\nimport scipy.signal\nscipy.signal.hann(3)\n",
            "import os\nos.environ['A'] = '1'\nimport scipy.signal.windows\nimport scipy.signal\nscipy.signal.windows.hann(3)\n",
        ),
        (
            "def f():\n    import scipy.signal\n\n    return scipy.signal.hann(3)\n",
            "def f():\n    import scipy.signal.windows\n    import scipy.signal\n\n    return scipy.signal.windows.hann(3)\n",
        ),
    ],
)
def test_a_new_import_stands_beside_the_librarys_own(tmp_path, old, new):
    assert mended(tmp_path, {"train.py": old}, facts(scipy="1.14.1")).files["train.py"] == new
