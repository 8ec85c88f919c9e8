"""Run folders written by hand, for what needs cards or many nodes: NCCL's stacks, kills for memory, load."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from run_kit import until

import torchmend
from torchmend.launch.folder import host
from torchmend.launch.load import LoadWatch
from torchmend.launch.memory import MemoryWatch
from torchmend.model.job import RUN_MARKER, JobEvent
from torchmend.model.run import Load, Memory, Record, Vitals

TORCH = "/env/lib/python3.11/site-packages/torch"
GIB = 1 << 30


def at(line, code="", library=None):
    frames = [{"path": "/project/train.py", "line": line, "function": "main", "code": code}]
    if library:
        path, function = library.split(":")
        frames.append({"path": f"{TORCH}/{path}", "line": 9, "function": function, "code": ""})
    return frames


def inside(collective, line):
    return at(line, library=f"distributed/distributed_c10d.py:{collective}")


def event(kind, rank=None, frames=(), time=100, host="a", **values):
    where = {"host": host, "pid": 1 if rank is None else 10 + rank, "rank": rank, "time": time}
    return {"version": 1, "kind": kind, **where, "frames": list(frames), "values": values}


def rank(number, frames=(), kind="stalled", **values):
    usual = {"torch": "2.4.0", "world": 4, "backend": "nccl", "entered": 50, "steps": 9, "cuda": True}
    return event(kind, number, frames, **usual | values)


def ended(code=1, **memory):
    return event("ended", time=200, status={"child": 2, "code": code}, memory=memory)


def explained(*events, log="", total_steps=None):
    Path("run/events").mkdir(parents=True, exist_ok=True)
    Path("run", RUN_MARKER).write_text('{"run": 1}')
    Path("run/output.log").write_text(log)
    start = event("started", time=0, command=["torchrun"], cwd="/project", total_steps=total_steps)
    Path("run/events/all.jsonl").write_text("".join(json.dumps(one) + "\n" for one in (start, *events)))
    return torchmend.explain_files("run")


def hung(*ranks):
    return explained(event("hang", seconds=300), *ranks).findings


def brief(finding):
    return finding.cause, finding.ranks, str(finding.location), finding.confidence


def test_with_nccl_the_rank_that_has_begun_fewer_collectives_is_the_absent_one():
    ahead = [rank(n, at(30, "loss.item()"), entered=51, busy=1) for n in (0, 1, 3)]
    (found,) = hung(*ahead, rank(2, at(12, "queue.get()")))
    assert brief(found) == ("collective-mismatch", (2,), "train.py:12", "likely")
    assert "ranks 0-1, 3" in found.message


@pytest.mark.parametrize(
    ("frames", "busy"),
    [
        (at(12, "torch.save(state, path)", "serialization.py:_save"), 0),
        (at(12, "write_checkpoint(model)"), 0),
        (at(12, "evaluate(model)"), 1),
        ([], 0),
    ],
)
def test_a_rank_that_may_be_slow_or_saving_is_only_a_possibility(frames, busy):
    (found,) = hung(rank(0, frames, busy=busy), *(rank(n, inside("barrier", 40)) for n in (1, 2, 3)))
    assert (found.cause, found.ranks, found.confidence) == ("collective-mismatch", (0,), "possible")


def test_one_collective_on_two_lines_proves_nothing():
    (found,) = hung(rank(0, inside("barrier", 20)), *(rank(n, inside("barrier", 22)) for n in (1, 2, 3)))
    assert brief(found) == ("collective-mismatch", (0,), "train.py:20", "possible")


@pytest.mark.parametrize(("hosts", "first"), [("aaaa", "nccl-p2p"), ("aabb", "nccl-network")])
def test_ranks_that_all_wait_in_their_first_collective_point_at_the_link(hosts, first):
    found = hung(*(rank(n, inside("all_reduce", 5), steps=0, host=name) for n, name in enumerate(hosts)))
    assert [(one.cause, one.rival) for one in found] == [(first, False), ("collective-mismatch", True)]


def test_ranks_on_an_unseen_node_are_named_and_not_these():
    (found,) = hung(*(rank(n, inside("all_reduce", 5)) for n in (0, 1)))
    assert (found.ranks, found.message.endswith("look at ranks 2-3")) == ((), True)


def test_a_rank_that_works_on_after_the_others_have_left_waits_for_nobody():
    left = [rank(n, ended=True, left=True, entered=48) for n in (1, 2, 3)]
    (found,) = hung(rank(0, at(60, "test(model)"), busy=1), *left)
    assert brief(found) == ("unexplained", (0,), "train.py:60", "possible")


def test_ranks_that_never_meet():
    (found,) = hung(*(rank(n, inside("init_process_group", 3), world=None, steps=0) for n in (0, 1)))
    assert found.cause == "rendezvous-unreachable"


def test_of_a_thousand_ranks_the_odd_one_is_found():
    ranks = [
        rank(n, inside("all_gather" if n == 700 else "all_reduce", 5 + (n == 700)), world=1024)
        for n in range(1024)
    ]
    assert [brief(one) for one in hung(*ranks)] == [
        ("collective-mismatch", (700,), "train.py:6", "confirmed")
    ]


def test_nccls_watchdog_aborts_the_ranks_that_waited_and_not_the_one_at_fault():
    log = "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=51, OpType=ALLREDUCE)\n"
    waiting = [rank(n, at(30, "loss.item()"), "pulse", entered=51) for n in (0, 1, 3)]
    aborted = event("crash", 0, at(30, "loss.item()"), time=101, name="SIGABRT")
    found = explained(*waiting, rank(2, at(12), "pulse"), aborted, ended(), log=log).findings
    assert [brief(one) for one in found] == [("collective-mismatch", (2,), "train.py:12", "likely")]


def test_a_kernels_assert_in_the_log_explains_the_first_ranks_vague_error():
    error = "CUDA error: device-side assert triggered"
    output = f'Traceback (most recent call last):\n  File "/project/train.py", line 30, in main\n    loss.item()\nRuntimeError: {error}\n'
    log = (
        "Loss.cu:250: nll_loss_forward_reduce_cuda_kernel_2d: block: [0,0,0], thread: [1,0,0] Assertion "
        f"`t >= 0 && t < n_classes` failed.\n{output}"
    )
    raised = event("uncaught", 3, at(30), type="RuntimeError", message=error, output=output)
    found = explained(rank(3, kind="pulse"), raised, ended(), log=log).findings[0]
    assert (found.cause, found.ranks) == ("label-out-of-range", (3,))


@pytest.mark.parametrize(
    ("signal", "memory", "expected"),
    [
        (9, {"own_oom_kills": 1, "oom_kills": 1}, ("host-out-of-memory", "confirmed")),
        (9, {"oom_kills": 1}, ("host-out-of-memory", "likely")),
        (9, {"own_oom_kills": 0, "oom_kills": 1}, ("host-out-of-memory", "possible")),
        (9, {"oom_kills": 0, "limit": 64 * GIB, "least_free": GIB}, ("host-out-of-memory", "likely")),
        (7, {"shm_size": 64 << 20, "shm_least_free": 0}, ("shared-memory-too-small", "confirmed")),
        (7, {"shm_size": 64 << 20, "shm_least_free": 60 << 20}, ("shared-memory-too-small", "likely")),
        (7, {"shm_size": 64 * GIB, "shm_least_free": 60 * GIB}, ("unexplained", "possible")),
        (11, {"own_oom_kills": 0}, ("unexplained", "possible")),
    ],
)
def test_a_kill_for_memory_a_full_shm_and_a_crash_are_told_apart(signal, memory, expected):
    killed = event("child-failed", child=12, signal=signal)
    (found,) = explained(rank(2, kind="pulse"), killed, ended(**memory)).findings
    assert ((found.cause, found.confidence), found.ranks) == (expected, (2,))


@pytest.mark.parametrize(
    ("listed", "folder", "count", "limit"),
    [
        ("0::/job/step", "job", "memory.events", "memory.max"),
        ("4:memory:/docker/abc\n0::/", "memory", "memory.oom_control", "memory.limit_in_bytes"),
    ],
)
def test_kills_are_counted_in_either_kind_of_control_group(tmp_path, listed, folder, count, limit):
    group = tmp_path / "sys/fs/cgroup" / folder
    group.mkdir(parents=True)
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(listed)
    (tmp_path / "proc/meminfo").write_text("MemTotal:  8388608 kB\nMemAvailable: 4194304 kB\n")
    (group / limit).write_text(f"{GIB}\n")
    (group / count).write_text("oom_kill_disable 0\noom 5\noom_kill 2\n")
    watch = MemoryWatch(tmp_path)
    (group / count).write_text("oom_kill_disable 0\noom 9\noom_kill 3\n")
    assert watch.seen() == Memory(own_oom_kills=1, limit=GIB)


@pytest.mark.parametrize(
    ("waited", "workers", "load", "advice"),
    [
        (600, 2, None, ["`num_workers` from 2 toward 16"]),
        (600, 16, (20, 9000), ["make samples cheaper"]),
        (600, 2, (97, 9000), ["the GPU sets the pace"]),
        (20, 2, (30, 3000), ["mostly idle", "twice as large"]),
        (20, 2, (30, 15000), ["mostly idle"]),
        (20, 2, (70, 3000), []),
        (20, 2, None, []),
    ],
)
def test_only_the_advice_that_the_numbers_support(waited, workers, load, advice):
    timing = {"steps": 403, "timed_steps": 400, "timed_seconds": 1000, "data_seconds": waited, "batches": 403}
    events = [rank(0, kind="pulse", **timing, workers=workers, cores=16)]
    events += [event("load", cards=1, percent=load[0], used_mib=load[1], total_mib=16000)] if load else []
    report = explained(*events, ended(0), total_steps=100_000)
    every = [
        "`num_workers` from 2 toward 16",
        "make samples cheaper",
        "the GPU sets the pace",
        "mostly idle",
        "twice as large",
    ]
    assert [words for words in every if any(words in note for note in report.notes)] == advice
    assert any("100000 steps take 2.9 days" in note for note in report.notes)
    assert report.findings == ()


def test_the_load_is_that_of_the_jobs_own_card(tmp_path, monkeypatch):
    Path("nvml.c").write_text(
        "int nvmlInitWithFlags(unsigned flags) { return 0; }\n"
        "int nvmlDeviceGetCount_v2(unsigned *out) { *out = 2; return 0; }\n"
        "int nvmlDeviceGetHandleByIndex_v2(unsigned at, long *out) { *out = at + 1; return 0; }\n"
        "int nvmlDeviceGetMemoryInfo(long card, long *out) { out[0] = 16L << 30; out[2] = card << 30; return 0; }\n"
        "int nvmlDeviceGetUtilizationRates(long card, unsigned *out) { *out = card == 2 ? 35 : 100; return 0; }\n"
        "int nvmlDeviceGetComputeRunningProcesses_v3(long card, unsigned *count, unsigned *out)\n"
        "{ *count = 1; if (!out) return 7; *out = 40 + card; return 0; }\n"
    )
    subprocess.run(["gcc", "-shared", "-fPIC", "nvml.c", "-o", "libnvidia-ml.so.1"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    vitals = Vitals(timed_steps=5, stepped_at=time.time() + 1000, timed_seconds=2000)
    watch = LoadWatch()
    try:
        load = until(
            lambda: watch.seen([Record(JobEvent(kind="pulse", time=0, host=host(), pid=42), vitals)])
        )
    finally:
        watch.stop()
    assert load == Load(1, 35, 2048, 16384)


def test_a_newer_folder_is_refused(cli):
    explained(ended(0))
    Path("run", RUN_MARKER).write_text('{"run": 2}')
    status, _, err = cli("explain", "run")
    assert (status, "newer torchmend" in err) == (2, True)


def test_an_edited_or_windows_saved_folder_gives_the_same_findings():
    before = hung(rank(0, inside("barrier", 20)), rank(1, inside("all_reduce", 22)))
    path = Path("run/events/all.jsonl")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert torchmend.explain_files("run").findings == before


SAMPLE = [
    rank(0, inside("barrier", 20)),
    rank(1, at(3), "pulse", timed_steps=5, timed_seconds=1),
    event("hang", seconds=3),
    event("uncaught", 1, at(3), time=99, type="GuardError", message="x", output="GuardError: x"),
    event("label-out-of-range", 1, at(3), found=["7"], classes=3, operator="x", shape=[1], count=1, total=1),
    event("operator-failed", 1, operator="x", cards=[1], current=0, error="x"),
    event("child-failed", child=11, signal=9),
    ended(),
]


@settings(max_examples=int(os.environ.get("TORCHMEND_ROUNDS", 40)))
@given(st.data())
def test_no_damage_to_a_folder_crashes_explain(data):
    events = json.loads(json.dumps([one for one in SAMPLE if data.draw(st.integers(0, 4))]))
    for victim in data.draw(st.lists(st.sampled_from(events), max_size=2)) if events else ():
        inner = victim["values"] if isinstance(victim["values"], dict) and victim["values"] else victim
        place = data.draw(st.sampled_from([victim, inner, inner]))
        junk = st.sampled_from([None, -1, 0, 1e308, float("nan"), "", "\x1b[2J", [], [None], {}, True])
        place[data.draw(st.sampled_from(sorted(place)))] = data.draw(junk)
    report = explained(*events)
    assert "\x1b" not in "".join((*report.notes, *(one.message for one in report.findings)))
