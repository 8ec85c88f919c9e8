import importlib.machinery
import importlib.util
import subprocess
import sys

import pytest

from torchmend.evidence.repo.portable_modules import extensions_in
from torchmend.evidence.repo.texts import Texts
from torchmend.evidence.repo.walk import walk
from torchmend.model.errors import InputError
from torchmend.remedies.edits import apply_edits
from torchmend.remedies.portable import portable_fix

SIZES = "1, 1, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1, 1, 64"
BINARY = importlib.machinery.EXTENSION_SUFFIXES[0]


def deform(
    imports="import volume_ext", prefix="volume_ext.", sizes=SIZES, tensors="input, weight, bias, offset"
):
    return (
        f"{imports}\n"
        "def run(input, weight, bias, offset):\n"
        f"    output = {prefix}deform_conv_forward({tensors}, {sizes})\n"
        f"    return output, {prefix}deform_conv_backward({tensors}, output, {sizes})\n"
    )


def pool(name="top_pool", imports="import", owner="Scan", item="[0]"):
    return (
        f"{imports} {name}\n"
        f"class {owner}:\n"
        "    def run(x):\n"
        f"        return {name}.forward(x){item}, {name}.backward(x, x){item}\n"
    )


def fix(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return portable_fix(extensions_in(Texts(walk(root))))


RECOGNISED = {
    "beside a script": ({"op.py": deform()}, ["volume_ext.py"]),
    "above a package": ({"lib/net/__init__.py": "", "lib/net/op.py": deform()}, ["lib/volume_ext.py"]),
    "above a namespace package": (
        {
            "code/net/fn/__init__.py": "",
            "code/net/fn/op.py": deform(),
            "code/train.py": "from net.fn.op import run",
        },
        ["code/volume_ext.py"],
    ),
    "not where a namesake is imported": (
        {"net/sub/op.py": deform(), "other/net/__init__.py": "", "other/train.py": "import net"},
        ["net/sub/volume_ext.py"],
    ),
    "repository is a package": ({"__init__.py": "", "op.py": deform()}, ["volume_ext.py"]),
    "alias": ({"op.py": deform("import fast as backend", "backend.")}, ["fast.py"]),
    "functions": (
        {"op.py": deform("from fast import deform_conv_forward, deform_conv_backward", "")},
        ["fast.py"],
    ),
    "relative": ({"net/fn/op.py": deform("from .. import _C", "_C.")}, ["net/_C.py"]),
    "dotted": ({"net/__init__.py": "", "net/op.py": deform("import net._C", "net._C.")}, ["net/_C.py"]),
    "built in place": ({"op.py": deform(), "volume_ext" + BINARY: ""}, ["volume_ext/__init__.py"]),
    "starred, with a declaration": (
        {"op.py": deform(sizes="*sizes"), "a.h": f"Tensor deform_conv_forward({', '.join(['int a'] * 19)});"},
        ["volume_ext.py"],
    ),
    "old Python in GBK": (
        {"op.py": (deform() + "x.cuda(async=True)  # 显卡\n").replace("\n", "\r\n").encode("gbk")},
        ["volume_ext.py"],
    ),
    "more in the module": (
        {"op.py": deform(), "nms.py": "from volume_ext import nms\nnms()"},
        ["volume_ext/__init__.py", "volume_ext/_deform3d.py", "volume_ext/calling.py"],
    ),
    "pool": ({"op.py": pool()}, ["portable_corner_pools.py", "top_pool.py"]),
    "pool named by its wrapper": (
        {"op.py": pool("tp", owner="TopPoolFunction")},
        ["portable_corner_pools.py", "tp.py"],
    ),
}
LOOK_ALIKES = {
    "2D": ({"op.py": deform(sizes="3, 3, 1, 1, 0, 0, 1, 1, 1, 1, 64")}, None),
    "another order": ({"op.py": deform(tensors="input, offset, weight, bias")}, None),
    "starred, undeclared": ({"op.py": deform(sizes="*sizes")}, None),
    "in a string": ({"op.py": f'"""{deform()}"""'}, None),
    "in an environment": ({"env/pyvenv.cfg": "", "env/op.py": deform(), "build/lib/op.py": deform()}, None),
    "pool returning tensors": ({"op.py": pool(item="")}, None),
    "pool of no direction": ({"op.py": pool("roi_pool") + "# top_pool"}, None),
    "the user's own Python": ({"op.py": deform(), "volume_ext.py": ""}, "`volume_ext.py` supplies it"),
    "another package's": ({"op.py": deform("from elsewhere import _C", "_C.")}, "outside this repository"),
    "compiled on first use": ({"op.py": deform("volume_ext = load('x')")}, "op.py:3 calls a 3D"),
    "broken": ({"op.py": deform() + "print 'x'"}, "not valid Python 3"),
}


@pytest.mark.parametrize(("files", "added"), RECOGNISED.values(), ids=RECOGNISED)
def test_files_go_where_the_import_looks_and_only_once(tmp_path, files, added):
    edits = fix(tmp_path, files).edits
    assert [(edit.path, edit.before) for edit in edits] == [(path, None) for path in added]
    apply_edits(tmp_path, edits)
    assert fix(tmp_path, {}).edits == ()


@pytest.mark.parametrize(("files", "note"), LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_look_alikes_are_left_alone(tmp_path, files, note):
    result = fix(tmp_path, files)
    assert result.edits == ()
    assert [note in text for text in result.notes] == ([True] if note else [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_the_encoding_makes_no_difference(tmp_path, encoding):
    source = f"# 卷积\n{deform()}".replace("\n", "\r\n").encode(encoding)
    assert [edit.path for edit in fix(tmp_path, {"op.py": source}).edits] == ["volume_ext.py"]


def test_nothing_is_added_to_an_ignored_folder(cli, tmp_path):
    fix(tmp_path, {"ours/op.py": deform(), "theirs/op.py": deform()})
    assert cli("fix", tmp_path, "--portable", "--ignore", "theirs", "--apply")[0] == 0
    assert [path.parent.name for path in tmp_path.rglob("volume_ext.py")] == ["ours"]


def test_the_repositorys_code_is_not_run(tmp_path):
    trace = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    assert fix(tmp_path, {"op.py": trace + deform(), "setup.py": trace}).edits
    assert not (tmp_path / "ran").exists()


def test_a_missing_repository_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        extensions_in(Texts(walk(tmp_path / "missing")))


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="the portable ops need torch")
def test_unchanged_imports_work_afterwards_even_beside_stale_builds(tmp_path):
    files = {
        "net/__init__.py": "",
        "net/conv.py": deform(),
        "volume_ext" + BINARY: "stale",
        "net/top.py": pool(),
        "net/bottom.py": pool("bottom_pool", "from . import"),
        "net/left.py": pool("left_pool", "from net import"),
        "net/left_pool" + BINARY: "stale",
        "net/right.py": pool("right_pool"),
        "train.py": (
            "import torch\n"
            "from net import conv, top, bottom, left, right\n"
            "x = torch.tensor([[[[1., 4.], [3., 2.]]]])\n"
            "for side in (top, bottom, left, right):\n"
            "    print(*side.Scan.run(x)[0].int().flatten().tolist())\n"
            "y, _ = conv.run(x[None], torch.full((1,) * 5, 2.), torch.ones(1), torch.zeros(1, 3, 1, 2, 2))\n"
            "print(*y.int().flatten().tolist())\n"
        ),
    }
    apply_edits(tmp_path, fix(tmp_path, files).edits)
    run = subprocess.run([sys.executable, "-E", "train.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.splitlines() == ["3 4 3 2", "1 4 3 4", "4 4 3 2", "1 4 3 3", "3 9 7 5"], run.stderr
