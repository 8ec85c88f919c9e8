"""Runs whose status hides what happened, and scripts that tidy their checkpoints away."""

import shlex
import sys
import zipfile
from pathlib import Path

import pytest
from rehearsal_kit import free_port, installed_python, rehearse, rehearse_text

pytest.importorskip("torch")
pytestmark = pytest.mark.live

START = """\
import os, pathlib, shutil, torch
model = torch.nn.Linear(4, 3).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
def step(width=4):
    model(torch.ones(2, width).cuda()).sum().backward()
    optimizer.step(); optimizer.zero_grad()
"""


@pytest.fixture(params=["here", pytest.param("t17", marks=pytest.mark.installs)])
def python(request):
    return sys.executable if request.param == "here" else installed_python(request.param)


def test_a_crash_behind_tee_fails(tmp_path, python):
    (tmp_path / "train.py").write_text(START + "step(5)\n")
    done = rehearse(tmp_path, "sh", "-c", f"{shlex.quote(python)} train.py | tee log")
    assert (done.status, [line for _, line in done.errors]) == (1, [5])


def test_a_script_that_catches_the_error_of_every_step_does_not_pass(tmp_path, python):
    text = START + "try:\n    step(5)\nexcept RuntimeError as error:\n    print(error)\n"
    done = rehearse_text(tmp_path, text, python=python)
    assert done.status == 2
    assert "before its first step" in done.report["rehearsal"]["unfinished"]


def test_steps_that_a_gradient_scaler_would_skip_are_no_failure(tmp_path, python):
    text = (
        "import torch\nmodel = torch.nn.Linear(2, 2).cuda()\noptimizer = torch.optim.SGD(model.parameters(), 1)\n"
        "model(torch.ones(2).cuda()).sum().backward()\n"
    )
    assert rehearse_text(tmp_path, text, python=python).passed().report["rehearsal"]["steps"] == 0


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        ("import ctypes, faulthandler; faulthandler.enable(); ctypes.string_at(0)", 1, "SIGSEGV"),
        ("os.abort()", 1, "SIGABRT"),
        ("raise SystemExit(3)", 1, "status 3"),
        ("import ctypes; ctypes.CDLL(None).exit(-1)", 1, "status 255"),
        ("os.kill(os.getpid(), 9)", 2, "ended by a signal"),
        ("os.system('kill %d' % os.getpid()); os.pause()", 2, "ended by a signal"),
    ],
)
def test_a_death_that_a_pipe_hides_is_no_pass(tmp_path, python, ending, status, said):
    (tmp_path / "train.py").write_text(f"{START}step()\n{ending}\n")
    done = rehearse(tmp_path, "sh", "-c", f"{shlex.quote(python)} train.py 2>/dev/null | tee log")
    assert done.status == status and said in done.err, done.err
    assert not said.startswith("SIG") or done.errors == [("unexplained", 8)]


def test_probes_and_dismissed_workers_are_no_failure(tmp_path, python):
    text = """\
import subprocess, sys, torch
def square(number):
    return float(torch.tensor(number).cuda() ** 2)
if __name__ == "__main__":
    assert subprocess.call([sys.executable, "-c", "import torch; exit(torch.cuda.device_count())"]) == 2
    with torch.multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(square, [3]) == [9]
"""
    rehearse_text(tmp_path, text, python=python).passed()


@pytest.mark.parametrize(("width", "status"), [(4, 0), (5, 1)])
def test_a_training_that_is_left_in_the_background_is_waited_for(tmp_path, width, status):
    (tmp_path / "train.py").write_text(f"{START}while True: step({width})\n")
    done = rehearse(tmp_path, "sh", "-c", f"nohup {shlex.quote(sys.executable)} train.py >log 2>&1 &")
    assert (done.status, done.report["rehearsal"]["steps"]) == (status, 0 if status else 3), done.err


def test_a_rank_that_ends_early_is_named(tmp_path, python):
    text = f"""\
        import torch, torch.distributed as dist
        def main(rank):
            dist.init_process_group("nccl", "tcp://127.0.0.1:{free_port()}", rank=rank, world_size=2)
            for _ in range(2 - rank):
                dist.all_reduce(torch.ones(1).cuda(rank))
        if __name__ == "__main__":
            torch.multiprocessing.spawn(main, nprocs=2)
    """
    done = rehearse_text(tmp_path, text, python=python, alone_on_the_network=True)
    assert done.errors == [("collective-mismatch", 5)]
    assert "rank 1 came to its end while rank 0 waited" in done.err


def test_an_optimiser_that_comes_whole_from_the_parent_is_counted(tmp_path, python):
    text = """\
        import torch
        def main(_, weight, optimizer):
            while True:
                weight.sum().backward()
                optimizer.step()
                optimizer.zero_grad()
        if __name__ == "__main__":
            weight = torch.ones(2, device="cuda", requires_grad=True)
            torch.multiprocessing.spawn(main, (weight, torch.optim.SGD([weight], 0.1)))
    """
    assert rehearse_text(tmp_path, text, python=python).passed().report["rehearsal"]["steps"] == 3


def test_cuda_as_the_default_type_before_the_first_optimiser(tmp_path, python):
    text = "import torch\ntorch.set_default_tensor_type('torch.cuda.FloatTensor')\n" + START
    text += "step()\nassert all(x.is_cuda for x in (torch.Tensor(2), torch.hann_window(2)))\n"
    text += "assert torch.normal(0, 1, (2,)).is_cuda and torch.zeros(torch.tensor(2, device='cpu')).is_cuda\n"
    rehearse_text(tmp_path, text, python=python).passed()


def test_checkpoints_survive_rotation_removal_and_pathlib(tmp_path, python):
    names = ["last.pt", "previous.pt", "lone.pt", "best.pt", "opened.pt", "replaced.pt", "unlinked.bin"]
    for name in names:
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("archive/data.pkl", name)
    before = {name: (tmp_path / name).read_bytes() for name in names}
    text = """
for epoch in range(2):
    step()
    os.rename("last.pt", "previous.pt"); torch.save(epoch, "last.pt")
    shutil.move("lone.pt", "aside.pt"); torch.save(epoch, "lone.pt")
    os.remove("best.pt"); torch.save(epoch, "best.pt")
    with pathlib.Path("opened.pt").open("wb") as file:
        torch.save(epoch, file)
    with open("part", "wb") as file:
        torch.save(epoch, file)
    pathlib.Path("part").replace("replaced.pt")
    torch.save(epoch, "new.pt"); os.remove("new.pt")
pathlib.Path("unlinked.bin").unlink()
read = [torch.load(name + ".pt") for name in "previous aside last best opened replaced".split()]
assert read == [0, 0, 1, 1, 1, 1], read
"""
    rehearse_text(tmp_path, START + text, python=python).passed()
    assert {name: (tmp_path / name).read_bytes() for name in names} == before
    assert not any(Path(tmp_path, name).exists() for name in ("part", "new.pt", "aside.pt"))


def test_safetensors_are_kept_and_read_back(tmp_path):
    pytest.importorskip("safetensors")
    (tmp_path / "model.safetensors").write_text("the old weights")
    text = """
from safetensors import safe_open
from safetensors.torch import load_file, save_file
step()
save_file(model.state_dict(), "model.safetensors")
assert load_file("model.safetensors", device="cuda:1")["bias"].device.index == 1
with safe_open("model.safetensors", "pt", device=0) as file:
    assert torch.equal(file.get_tensor("bias"), model.bias)
"""
    rehearse_text(tmp_path, START + text).passed()
    assert (tmp_path / "model.safetensors").read_text() == "the old weights"


@pytest.mark.installs
def test_a_triton_kernel_ends_the_rehearsal_by_name(tmp_path):
    text = """\
        import torch, triton, triton.language as tl
        @triton.jit
        def fill(pointer):
            tl.store(pointer, 1.0)
        fill[(1,)](torch.zeros(1).cuda())
    """
    done = rehearse_text(tmp_path, text, python=installed_python("t214"))
    assert done.status == 2
    assert "train.py:5, `fill`" in done.report["rehearsal"]["unfinished"]
