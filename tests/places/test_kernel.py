"""`%load_ext torchmend`, in a real kernel."""

import re
import sys

import pytest
from jupyter_client.manager import KernelManager

from torchmend.model.remedies import Setting, Terminal

pytestmark = pytest.mark.slow
ASSERTED = "CUDA error: device-side assert triggered"


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs a cell, and gives the kinds of its outputs in order, and what it printed."""
    folder = tmp_path_factory.mktemp("kernel")
    manager = KernelManager(transport="ipc", ip=str(folder / "k"))
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    manager.start_kernel(cwd=folder, extra_arguments=["--HistoryManager.enabled=False"])
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(120)

    def run(code):
        messages = []
        client.execute_interactive(code, timeout=120, output_hook=messages.append)
        outputs = [one for one in messages if one["msg_type"] in ("error", "stream")]
        text = "".join(one["content"].get("text", "") for one in outputs)
        return [one["msg_type"] for one in outputs], re.sub(r"\x1b\[\d+m", "", text)

    assert run("%load_ext torchmend") == ([], "")
    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_failing_cell_is_explained_below_its_traceback(cell):
    kinds, text = cell("import numpy as np\n\nx = np.float(1)")
    assert kinds[:2] == ["error", "stream"]
    assert re.match(
        r"error\[dependency-too-new\]: .*\n  --> Cell In\[\d+\]:3\n    \|\n  3 \| x = np.float\(1\)", text
    )
    assert '%pip install "numpy<1.24"' in text
    assert "restart the kernel: do so after the install, since it has imported `numpy` already" in text


def test_a_cell_that_works_and_a_slip_get_nothing(cell):
    assert cell("x = 1") == ([], "")
    assert cell("1 / 0") == (["error"], "")
    assert cell("def (") == (["error"], "")


def test_a_missing_package_needs_no_restart(cell):
    _, text = cell("import cv2")
    assert "%pip install opencv-python" in text and "restart" not in text


def test_an_error_that_cuda_keeps_needs_a_restart(cell):
    _, text = cell(f"raise RuntimeError({ASSERTED!r})")
    assert "restart the kernel: CUDA stays unusable" in text


def test_a_package_that_is_replaced_after_its_import_needs_a_restart(cell):
    cell("import os, sys; os.mkdir('site-packages'); sys.path.append(os.path.abspath('site-packages'))")
    assert cell("open('site-packages/gizmo.py', 'w').close(); import gizmo") == ([], "")
    _, text = cell("!echo 'new = 1' > site-packages/gizmo.py")
    assert text.startswith("restart the kernel: `gizmo` changed on disk")
    assert cell("x = 2") == ([], "")
    assert cell("gizmo.new")[1].startswith("restart the kernel: `gizmo` changed on disk")


def test_it_is_loaded_once_and_can_be_unloaded(cell):
    cell("%reload_ext torchmend")
    assert cell("import cv2")[1].count("error[") == 1
    cell("%unload_ext torchmend")
    assert cell("import cv2") == (["error"], "")
    cell("%load_ext torchmend")


def test_the_line_for_the_import_path_works_in_the_running_kernel(cell):
    cell("import os; os.mkdir('lib'); open('lib/layers.py', 'w').close()")
    assert cell("import layers")[0][0] == "error"
    typing = Terminal(shell="notebook")
    assert cell(typing.typed(Setting({"PYTHONPATH": "lib"}).command(typing)) + "\nimport layers") == ([], "")


def test_a_new_file_that_no_release_owns_needs_no_restart(cell):
    cell("import os, sys; os.mkdir('x-packages'); sys.path.append(os.path.abspath('x-packages'))")
    cell("print('__version__ = \"1\"', file=open('x-packages/vendored.py', 'w')); import vendored")
    assert cell("%reload_ext torchmend") == ([], "")
