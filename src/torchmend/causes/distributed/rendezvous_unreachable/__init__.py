"""Ranks cannot reach the store where they meet."""

from torchmend.causes import hints, symptoms
from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Clue, Lead, Level, Safety, Trait
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.remedies import PerSystem
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

NO_STORE = Sign(
    Role.ECHO,
    r"the client socket has (?:timed out|failed to connect to any network address)",
    r"connect\(\) timed out",
    r"rendezvous(?:timeout|connection)error",
    r"the connection to the c10d store has failed",
    r"timed out after \d+ seconds waiting for clients",
    r"timed out initializing process group in store based barrier",
    r"tcp client failed to connect",
)
SOCKET_FAILED = Sign(
    Role.ECHO,
    *(
        r"error: socket timeout",
        r"connection (?:refused|timed out)",
        r"no route to host",
        r"network is unreachable",
        r"name or service not known",
        r"temporary failure in name resolution",
        r"host not found",
    ),
    near=(
        r"tcpstore|init_process_group|rendezvous|store_based_barrier|store\.|diststoreerror|distnetworkerror"
    ),
    vagueness=1,
)
# Errors 97, 99 and 10049 only mean that one address family is off; torch then tries the next.
CANNOT_CONNECT = Sign(
    Role.WARNING,
    r"the client socket has failed to connect to .{0,100}?\((?:errno: (?:101|110|111|113)"
    r"|system error: 1006[01])",
    r"network addresses of \(.{1,100}?\) cannot be retrieved",
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    lead.harmless = hit.survived
    if hit.says("cannot be retrieved|name"):
        lead.message = Text("the name of the host where the ranks meet does not resolve")
    elif hit.says("waiting for clients|store based barrier"):
        lead.message = Text("not all the ranks arrived where they meet")
    if hit.sign is symptoms.HANG:
        lead.add(Clue.FAIR, Text("it stops while the ranks meet"), case.first(MEETING))
        lead.add(Clue.STRONG, Text("the run spans several machines"), hints.many_nodes(case))
    elif hit.sign is symptoms.PEER_LOST and case.under(hit, r"rendezvous|tcpstore|init_process_group", 3):
        lead.add(Clue.STRONG, Text("it stops while the ranks meet"), hit)


MEETING = Sign(
    Role.HINT,
    r"init_process_group",
    r"waiting in store based barrier",
    r"rendezvous",
    r"initializing (?:ddp|distributed)",
    r"\| distributed init",
)

CAUSE = Cause(
    id="rendezvous-unreachable",
    title=Text("the ranks cannot reach the address where they meet"),
    why=Text(
        "`MASTER_ADDR` is not an address of the first node that all can reach, a firewall blocks its port, "
        "or fewer processes were started than the world size says"
    ),
    seen=(
        "torch.distributed.DistNetworkError: The client socket has timed out after 900s while trying to "
        "connect to (10.0.0.7, 29500).",
        "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients "
        "joined.",
    ),
    fix=(
        Help(
            Text(
                "set `MASTER_ADDR` to the first node's IP address on every node, or to 127.0.0.1 on a "
                "single one, and open the port"
            )
        ),
        Help(Text("give each node its own `--node_rank`, and the same `--nnodes`")),
        symptoms.TRY_CLUSTER,
    ),
    check=Check(
        Text("to check, connect from another node while the first one waits"),
        PerSystem(
            "nc -zv MASTER_ADDR MASTER_PORT", "powershell Test-NetConnection MASTER_ADDR -Port MASTER_PORT"
        ),
    ),
    safety=Safety.SAFE,
    traits=Trait.OF_THE_LINK,
    look_alikes=("port-in-use", "nccl-network"),
    sources=(
        "torch/csrc/distributed/c10d/socket.cpp",
        "torch/distributed/elastic/rendezvous/c10d_rendezvous_backend.py",
    ),
    precedence=2,
    signs={
        NO_STORE: Level.TELLING,
        SOCKET_FAILED: Level.LIKELY,
        CANNOT_CONNECT: Level.TELLING,
        symptoms.PEER_LOST: Level.NONE,
        symptoms.HANG: Level.NONE,
    },
    weigh=weigh,
)
