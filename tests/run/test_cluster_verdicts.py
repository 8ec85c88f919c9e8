"""What `cluster` makes of the launcher's variables, and of nodes with cards."""

import pytest

from torchmend.causes.distributed.nccl_network import cluster as links
from torchmend.commands.diagnosing import report_on
from torchmend.launch.seat import host_names, seat_in
from torchmend.model.cluster import Cluster, Gathered, Link, Member, Seat
from torchmend.model.errors import InputError
from torchmend.model.observations import Observations

INTERFACES = {"lo": ("127.0.0.1",), "eth0": ("10.0.0.1",), "ib0": ("10.1.0.1",), "docker0": ("172.17.0.1",)}


def member(rank, **fields):
    node = f"gpu{rank // 2}"
    software = {"torch": "2.4.0", "cuda": "12.1", "nccl": "2.20.5", "driver_version": "550.54"}
    card = {
        "cards": 2,
        "card": rank % 2,
        "card_name": "A100",
        "card_uuid": f"u{rank}",
        "matmul_seconds": 0.01,
    }
    usual = {"address": "10.0.0.1", "interfaces": INTERFACES, "stage": "done", **software, **card}
    return Member(rank, node, node, **usual | fields)


def judged(changes, absent=(), **for_all):
    members = tuple(member(n, **for_all | changes.get(n, {})) for n in range(6) if n not in absent)
    gathered = Gathered(members, "nccl", tuple(one.rank for one in members))
    return list(report_on(Observations(cluster=Cluster(Seat(0, 6, 0, 2, "gpu0", 1), gathered))).findings)


def brief(findings):
    return [(one.cause, one.severity, one.ranks) for one in findings]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({0: {"nccl": "2.18.1"}, 1: {"nccl": "2.18.1"}}, [("nodes-differ", "error", (0, 1))]),
        (
            {4: {"driver_version": "535.1"}, 5: {"driver_version": "535.1"}},
            [("nodes-differ", "warning", (4, 5))],
        ),
        ({3: {"card_uuid": "u2"}}, [("duplicate-gpu-rank", "error", (2, 3))]),
        ({3: {"matmul_seconds": 0.05}}, [("slow-node", "warning", (3,))]),
        ({2: {"settings": {"NCCL_SOCKET_IFNAME": "ib"}}}, []),
        ({2: {"settings": {"NCCL_SOCKET_IFNAME": "ens"}}}, [("nccl-network", "error", (2, 3))]),
        (
            {0: {"links": (Link(2, 0.9), Link(4, 0.05))}, 2: {"links": (Link(4, 0.8),)}},
            [("slow-node", "warning", (2, 3))],
        ),
        ({0: {"links": (Link(2, 0.9), Link(4, 0.05))}, 2: {"links": (Link(4, 0.05),)}}, []),
    ],
)
def test_nodes_with_cards(changes, expected):
    assert brief(judged(changes)) == expected


def test_ranks_that_each_call_their_own_card_0_share_nothing():
    assert judged({}, cards=1, card=0) == []


def test_another_network_is_suspect_only_after_a_failure():
    docker = {2: {"settings": {"NCCL_SOCKET_IFNAME": "docker0"}}}
    (found,) = judged(docker, stage="all-reduce")
    assert (found.cause, found.ranks, found.help[0].command) == (
        "nccl-network",
        (2, 3),
        "export NCCL_SOCKET_IFNAME=eth0",
    )
    assert judged(docker) == []


def test_an_all_reduce_that_hangs_is_never_an_all_clear():
    assert brief(judged({}, stage="all-reduce")) == [("nccl-network", "error", tuple(range(6)))]


def test_torchruns_missing_node_is_named_by_its_number():
    assert judged({}, absent=(2, 3))[0].message.startswith("node 1 (ranks 2-3) never reached")


@pytest.mark.parametrize(
    ("value", "names"),
    [
        ("eth,ib", ["eth0", "ib0"]),
        ("=eth", []),
        ("^docker,lo", ["eth0", "ib0"]),
        ("^=lo,ib", ["eth0", "ib0", "docker0"]),
    ],
)
def test_nccls_way_of_naming_interfaces(value, names):
    assert links.chosen("NCCL_SOCKET_IFNAME", member(0, settings={"NCCL_SOCKET_IFNAME": value})) == names


def test_slurms_lists_of_hosts():
    assert host_names("gpu[08-10,7],big,r[1-2]n[3]") == [
        "gpu08",
        "gpu09",
        "gpu10",
        "gpu7",
        "big",
        "r1n3",
        "r2n3",
    ]
    assert len(host_names("n[0-999999999][0-999999999]")) == 65536


def test_a_seat_from_each_launcher():
    srun = {"SLURM_PROCID": "5", "SLURM_STEP_NUM_TASKS": "8", "SLURM_LOCALID": "1", "SLURM_JOB_ID": "9001"}
    srun["SLURM_STEP_NODELIST"] = "g[3-4]"
    assert seat_in(srun) == Seat(5, 8, 1, None, "g3", 20001, ("g3", "g4"))
    torchrun = {
        "RANK": "2",
        "WORLD_SIZE": "4",
        "MASTER_ADDR": "h",
        "MASTER_PORT": "29500",
        "TORCHELASTIC_RUN_ID": "x",
    }
    assert seat_in(srun | torchrun) == Seat(2, 4, 0, None, "h", 30509, ("g3", "g4"))
    assert (
        seat_in({}).world
        == seat_in({"SLURM_PROCID": "0", "SLURM_NTASKS": "8", "SLURM_JOB_NODELIST": "g1"}).world
        == 1
    )


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"RANK": "4", "WORLD_SIZE": "4", "MASTER_ADDR": "h"}, "RANK"),
        ({"RANK": "0", "WORLD_SIZE": "two"}, "WORLD_SIZE"),
        ({"RANK": "0", "WORLD_SIZE": "2"}, "MASTER_ADDR"),
    ],
)
def test_variables_that_cannot_be_right(variables, named):
    with pytest.raises(InputError, match=named):
        seat_in(variables)
