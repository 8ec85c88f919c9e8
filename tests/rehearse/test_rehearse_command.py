"""The command as a user meets it: stopping, writes, reports and statuses."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from rehearsal_kit import CARD, clean_environment, free_port, launcher, rehearse, rehearse_text

from torchmend.knowledge.cuda.card_memory import capacities_of

pytest.importorskip("torch")

START = """
import os, sys, torch
from torch import nn
model = nn.Linear(256, 256).cuda()
def step(optimizer):
    optimizer.zero_grad()
    model(torch.ones(4, 256).cuda()).sum().backward()
    optimizer.step()
"""


def test_an_endless_script_is_stopped_with_its_workers_and_keeps_its_checkpoints(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import os; os.environ['MINE'] = 'ran'")
    old_format = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19. three days"
    kept = {"best.bin": b"three days", "opened.pkl": old_format, "renamed.ckpt": b"three days"}
    for name, content in kept.items():
        (tmp_path / name).write_bytes(content)
    script = """
print(os.environ["MINE"], torch.cuda.get_device_name(1), torch.cuda.get_device_capability(1))
print(torch.cuda.get_device_properties(0).total_memory >> 30, torch.cuda.is_bf16_supported(False))
optimizer = torch.optim.Adam(model.parameters())
try:
    for count, _ in enumerate(torch.utils.data.DataLoader(range(10**9), num_workers=1), 1):
        step(optimizer)
        print("step", count)
        for name in ("best.bin", "new.pt", "part"):
            torch.save(count, name)
        with open("opened.pkl", "wb") as file:
            torch.save(count, file)
        os.replace("part", "renamed.ckpt")
        assert {torch.load(name) for name in ("best.bin", "new.pt", "opened.pkl", "renamed.ckpt")} == {count}
        print("worker", *(one.pid for one in torch.multiprocessing.active_children()), file=sys.stderr)
finally:
    print("finally")
"""
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    done = rehearse_text(tmp_path, START + script, options=["--steps", 2], PYTHONPATH=path).passed()
    assert done.out.splitlines() == [f"ran {CARD} (7, 5)", "10 False", "step 1", "step 2"]
    assert "your files stay as they are" in done.err.splitlines()[0] and "Traceback" not in done.err
    assert {name: (tmp_path / name).read_bytes() for name in kept} == kept
    assert not (tmp_path / "new.pt").exists()
    worker = int(done.err.partition("worker ")[2].split()[0])
    assert not psutil.pid_exists(worker) or psutil.Process(worker).status() == psutil.STATUS_ZOMBIE
    assert done.report["findings"] == []
    assert done.report["rehearsal"] == {
        "outcome": "passed",
        "unfinished": None,
        "steps": 2,
        "ran_to_end": False,
        "tier": "full",
        "sandbox": done.report["rehearsal"]["sandbox"],
        "changes": [
            {"action": "changed", "path": "best.bin"},
            {"action": "created", "path": "new.pt"},
            {"action": "changed", "path": "opened.pkl"},
            {"action": "changed", "path": "renamed.ckpt"},
        ],
        "change_count": 4,
    }
    weights = 256 * 257 * 4
    first, second = done.report["memory"]["cards"]
    assert (
        done.report["memory"]["peak_bytes"] == [first["peak_bytes"], 0]
        and second["capacity_bytes"] == 11020 << 20
    )
    split = [first[f"{use}_bytes"] for use in ("parameters", "gradients", "optimizer", "activations")]
    workspaces = 2 * (8320 << 10)  # cuBLAS's, for the forward and the backward thread
    assert split == [weights, weights, 2 * weights, weights + workspaces]  # with Adam's square root


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--gpu", "T4"], "name the command after `--`"),
        (["--gpu", "RTX 9990", "--", "python"], "GPU is called `RTX 9990`"),
        (["--gpu", "T4", "--steps", "0", "--", "python"], "--steps takes a number above 0, not 0"),
        (["--gpu", "T4", "--gpu-memory", "nan", "--", "python"], "--gpu-memory takes a number above 0.5"),
        (["--gpu", "T4", "--repo", "nowhere", "--", sys.executable], "`nowhere` is not a folder"),
        (
            ["--gpu", "T4", "--python", sys.executable, "--", "no-such-program"],
            "cannot start `no-such-program`",
        ),
        (
            ["--gpu", "T4", "--report", "no/report.json", "--", sys.executable],
            "cannot write `no/report.json`",
        ),
    ],
)
def test_bad_input_is_refused_before_anything_runs(cli, tmp_path, monkeypatch, args, said):
    monkeypatch.chdir(tmp_path)
    status, _, err = cli("rehearse", *args)
    assert status == 2 and said in err


@pytest.mark.parametrize(
    ("code", "options", "form", "said"),
    [
        ("pass", [], "markdown", "no process of the command imported torch"),
        ("import time; time.sleep(600)", ["--timeout", "0.5"], "text", "the time ran out"),
        ("import os; os.kill(os.getpid(), 9)", [], "json", "the command was killed"),
    ],
)
def test_code_that_did_not_run_is_no_pass(cli, tmp_path, monkeypatch, code, options, said, form):
    monkeypatch.chdir(tmp_path)
    status, out, err = cli(
        "rehearse", "--gpu", "T4", "--format", form, *options, "--", sys.executable, "-c", code
    )
    assert (status, out) == (2, "") and said in err and "no failure" not in err


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("rtx3090", [24]),
        ("V100", [16, 32]),
        ("Tesla V100-SXM2-32GB", [32]),
        ("H100", [80, 94]),
        ("GH200 480GB", [96]),
        ("sm_86", []),
    ],
)
def test_a_cards_memory_follows_its_name(name, sizes):
    assert [one.advertised for one in capacities_of(name)] == sizes


@pytest.mark.live
@pytest.mark.parametrize(
    ("script", "status", "causes"),
    [
        ("model(torch.ones(3).cuda())", 1, ["shape-mismatch"]),
        ("{}['lr']", 1, ["unexplained"]),
        ("sys.exit(3)", 1, ["unexplained"]),
        ("sys.excepthook = lambda *_: None\nmodel(torch.ones(256))", 1, ["tensors-on-different-devices"]),
        ("try: model(torch.ones(256))\nexcept Exception: sys.exit(1)", 1, ["tensors-on-different-devices"]),
        ("try: model(torch.ones(256))\nexcept Exception: pass\n{}['lr']", 1, ["unexplained"]),
        (
            "for _ in range(5):\n try: model(torch.ones(256))\n except Exception: pass",
            1,
            ["tensors-on-different-devices"],
        ),
        ("try: model.bias[torch.tensor([999])]\nexcept Exception: pass", 1, ["index-out-of-range"]),
        (
            "try: torch.ones(10**12, device=0)\nexcept RuntimeError: step(torch.optim.SGD(model.parameters()))",
            0,
            [],
        ),
        (
            "import queue, threading\nthreading.Thread(target=model, args=[torch.ones(256)]).start()\nqueue.Queue().get()",
            1,
            ["tensors-on-different-devices"],
        ),
        (
            "import multiprocessing as mp\nmp.get_context('fork').Process(target=open, args=['nowhere']).start()\nmp.Queue().get()",
            1,
            ["file-not-found"],
        ),
        ("torch.cuda.CUDAGraph()", 2, []),
        ("torch.cuda.memory_snapshot()", 0, []),
        ("torch._C._cuda_memorySnapshot(None)", 2, []),
        ("torch.linalg.lu(model.weight, pivot=False)", 2, []),
    ],
)
def test_how_a_script_ends_decides_the_status(tmp_path, script, status, causes):
    done = rehearse_text(tmp_path, START + script)
    assert (done.status, [cause for cause, _ in done.errors]) == (status, causes), done.err


@pytest.mark.live
def test_a_script_that_stays_on_the_cpu_is_no_pass(tmp_path):
    done = rehearse_text(tmp_path, "import torch; torch.ones(1)")
    assert (done.status, done.report["rehearsal"]["unfinished"]) == (2, "the command put no tensor on a GPU")


@pytest.mark.live
def test_a_second_optimiser_gets_its_turn(tmp_path):
    script = """
critic, generator = (torch.optim.SGD(model.parameters(), 0.1) for _ in range(2))
while True:
    for _ in range(5):
        step(critic)
    step(generator)
    print("both")
"""
    assert rehearse_text(tmp_path, START + script).passed().out == "both\n"


@pytest.mark.live
@pytest.mark.parametrize("how", ["torchrun", "spawn"])
def test_every_rank_makes_its_steps_and_none_is_left(tmp_path, how):
    (tmp_path / "train.py").write_text(f"""
import os, time, torch
def work(rank, shared=None):
    assert shared is None or shared.device == torch.device("cuda:1")
    torch.distributed.init_process_group("nccl", None if shared is None else "tcp://localhost:{free_port()}", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2).to(rank), [rank])
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    while True:
        model(torch.ones(2, 2)).sum().backward()
        time.sleep(0.3 * rank)
        optimizer.step()
        optimizer.zero_grad()
        os.write(1, b"%d\\n" % os.getpid())
if __name__ == "__main__":
    if "RANK" in os.environ:
        work(int(os.environ["RANK"]))
    torch.multiprocessing.spawn(work, [torch.ones(1).cuda(1)], 2)
""")
    start = launcher(sys.executable, 2) if how == "torchrun" else [sys.executable]
    done = rehearse(tmp_path, *start, "train.py", alone_on_the_network=True).passed()
    pids = list(map(int, done.out.split()))
    assert [pids.count(pid) for pid in set(pids)] == [3, 3] and "Traceback" not in done.err
    assert not [pid for pid in pids if psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"]
    assert all(done.report["memory"]["peak_bytes"])


@pytest.mark.live
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGQUIT"])
def test_ending_torchmend_ends_the_job(tmp_path, name):
    number = signal.Signals[name]
    if signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip("the tests were started with this signal ignored")
    code = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    words = [sys.executable, "-m", "torchmend", "rehearse", "--gpu", "T4", "--", sys.executable, "-c", code]
    with subprocess.Popen(words, cwd=tmp_path, env=clean_environment(), stdout=subprocess.PIPE) as ours:
        job = psutil.Process(int(ours.stdout.readline()))
        time.sleep(0.5)
        ours.send_signal(number)
    assert ours.returncode == 128 + number and not job.is_running()


@pytest.mark.live
def test_static_findings_come_with_a_named_repository_only(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"batch_size": 12, "chunk_sizes": [4, 4, 4]}))
    script = START + "with torch.autocast('cuda', torch.bfloat16): model(torch.ones(1, 256).cuda())"
    (warning,) = rehearse_text(tmp_path, script).passed().report["findings"]
    assert warning["cause"] == "unsupported-precision"
    findings = rehearse_text(tmp_path, script, options=["--repo", "."]).passed().report["findings"]
    assert {one["cause"] for one in findings} == {"unsupported-precision", "batch-split-mismatch"}


@pytest.mark.parametrize("is_imported", [False, True])
def test_source_that_would_fail_is_an_error_only_if_the_command_loaded_it(tmp_path, is_imported):
    (tmp_path / "legacy.py").write_text("import torch\ndef validate(a):\n    return torch.symeig(a)\n")
    (tmp_path / "test.py").write_text("import legacy\nlegacy.validate(1)\n")
    script = START + "import legacy\n" * is_imported
    script += "optimizer = torch.optim.SGD(model.parameters())\nwhile True: step(optimizer)"
    done = rehearse_text(tmp_path, script, options=["--repo", "."])
    found = [(one["cause"], one["severity"]) for one in done.report["findings"]]
    assert found == [("removed-torch-api", "error" if is_imported else "warning")]
    assert (done.status, done.report["rehearsal"]["steps"]) == (is_imported, 3)


def test_a_python_without_torch_is_no_verdict_on_the_script(tmp_path):
    (tmp_path / "train.py").write_text(
        "import sys\nsys.path[:] = [p for p in sys.path if '-packages' not in p]\nimport torch\n"
    )
    done = rehearse(tmp_path, sys.executable, "train.py")
    assert (done.status, done.errors) == (2, [])
    assert "has no torch" in done.err
    assert "next:" not in done.err
