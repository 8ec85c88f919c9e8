"""Real ranks on gloo, each with a provoked fault. They talk only to each other."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from namespaces import isolated
from run_kit import JOBS, PATIENCE, line_of, needs_torch, report, watched, words

pytestmark = needs_torch
live = pytest.mark.live
STOP = ["--hang-timeout", 4, "--on-hang", "stop"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launcher(python, port):
    module = "torch.distributed.run" if python == sys.executable else "torch.distributed.launch"
    return python, "-m", module, "--nproc_per_node", 2, "--master_addr", "127.0.0.1", "--master_port", port


def ranks(fault, python=sys.executable, options=(), **variables):
    command = (*launcher(python, free_port()), JOBS / "ddp.py", fault)
    return watched(*command, options=options, before=isolated(), **variables)


def test_a_bad_label_on_one_rank_is_found_behind_the_launchers_error(python, cli):
    ran = ranks("label", python, STOP)
    assert (ran.status != 0, ran.findings) == (True, [("label-out-of-range", [1])])
    assert line_of("ddp.py", "label") in [(ran.first[key] or {}).get("line") for key in ("frame", "location")]
    status, out, _ = cli("explain", ran.report["run"]["folder"], "--format", "json")
    assert (status, json.loads(out)["findings"]) == (1, ran.report["findings"])


@live
def test_a_healthy_run_gets_no_finding(python):
    ran = ranks("none", python, STOP)
    assert (ran.status, ran.complaints, ran.report["pace"]["steps"]) == (0, [], 8)


@live
@pytest.mark.parametrize(
    ("fault", "cause", "who"),
    [
        ("killed", "host-out-of-memory", [1]),
        ("segfault", "unexplained", [1]),
        ("key", "unexplained", [1]),
        ("catches", "shape-mismatch", [1]),
        ("eof", "file-damaged", [1]),
        ("uneven", "collective-mismatch", [1]),
        ("exits", "unexplained", [1]),
        ("leaves", "collective-mismatch", [1]),
    ],
)
def test_the_first_failing_rank_is_named(python, fault, cause, who):
    ran = ranks(fault, python, STOP)
    assert ran.findings == [(cause, who)]
    if fault in ("segfault", "key"):
        assert line_of("ddp.py", fault) in [
            (ran.first[key] or {}).get("line") for key in ("frame", "location")
        ]


@live
def test_an_unused_parameter(python):
    ((cause, who),) = ranks("unused", python, STOP).findings
    assert (cause, who in ([0], [1], [0, 1])) == (
        "ddp-unused-parameters",
        True,
    )  # the launcher may end one first


@live
def test_a_port_in_use(python):
    port = free_port()
    holder = (
        "import socket, subprocess, sys\n"
        f"with socket.create_server(('', {port}), family=socket.AF_INET6, dualstack_ipv6=True) "
        f"if socket.has_dualstack_ipv6() else socket.create_server(('', {port})):\n"
        "    sys.exit(subprocess.call(sys.argv[1:]))"
    )
    before = (*isolated(), sys.executable, "-c", holder)
    ran = watched(*launcher(python, port), JOBS / "ddp.py", "none", before=before, options=STOP)
    assert [cause for cause, _ in ran.findings] == ["port-in-use"]


@live
@pytest.mark.parametrize(
    ("fault", "mark", "confidences"),
    [
        ("skips", "barrier", {"confirmed"}),
        ("sleeps", "sleeps", {"likely"}),
        ("holds-lock", "holds-lock", {"likely", "possible"}),
        ("saves", "saving", {"possible"}),
    ],
)
def test_a_hang_names_the_rank_and_the_line(python, fault, mark, confidences):
    ran = ranks(fault, python, STOP, SAVING="600")
    assert (ran.status != 0, ran.findings) == (True, [("collective-mismatch", [1])])
    assert ran.first["location"]["line"] == line_of("ddp.py", mark)
    assert ran.first["confidence"] in confidences


@live
def test_a_slow_save_is_reported_and_then_forgiven():
    ran = ranks("saves", options=["--hang-timeout", 3], SAVING="9")
    assert "seems to be saving" in ran.err
    assert (ran.status, ran.complaints) == (0, [])


@live
def test_a_timeout_before_ours_still_names_the_absent_rank():
    ran = ranks("sleeps", LIMIT="20")
    assert ran.findings == [("collective-mismatch", [1])]
    assert ran.first["location"]["line"] == line_of("ddp.py", "sleeps")


@live
@pytest.mark.parametrize(
    ("fault", "cause"), [("label", "label-out-of-range"), ("killed", "host-out-of-memory")]
)
def test_ranks_started_by_spawn(python, fault, cause):
    ran = watched(python, JOBS / "ddp.py", "spawn", fault, before=isolated(), PORT=str(free_port()))
    assert ran.findings == [(cause, [1])]


@live
def test_the_tasks_of_a_slurm_step_share_one_folder_and_one_report():
    job = (sys.executable, JOBS / "ddp.py", "skips")
    step = f"SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 WORLD_SIZE=2 MASTER_PORT={free_port()}"
    srun = f'for n in 0 1; do env {step} MASTER_ADDR=127.0.0.1 SLURM_PROCID=$n RANK=$n "$@" & done; wait'
    command = [*isolated(), "sh", "-c", srun, "sh", *words(*job, options=STOP)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.stderr.count("error[collective-mismatch]") == 1
    assert [(one["cause"], one["ranks"]) for one in report()["findings"]] == [("collective-mismatch", [1])]
    logs = Path(".torchmend/runs").glob("*/output*")
    assert sorted(log.relative_to(".torchmend/runs").as_posix() for log in logs) == [
        "slurm-7.0/output-0.log",
        "slurm-7.0/output-1.log",
    ]
