"""The rendezvous port is taken."""

from torchmend.causes.case import Case
from torchmend.causes.cause import Cause, Lead, Level, Safety
from torchmend.model.findings import Check, Help
from torchmend.model.log import Hit
from torchmend.model.remedies import PerSystem
from torchmend.model.signs import Role, Sign
from torchmend.model.text import Text

_TAKEN = (
    r"address already in use|eaddrinuse|only one usage of each socket address|通常每个套接字地址|地址已在使用"
)
_OURS = (
    r"c10d|tcpstore|init_process_group|rendezvous|distnetworkerror|the server socket|torch[./]distributed"
    r"|runtimeerror: ?address already"
)
TAKEN = Sign(Role.FAULT, *_TAKEN.split("|"))
CANNOT_LISTEN = Sign(
    Role.WARNING, rf"the server socket has failed to (?:bind|listen).{{0,200}}?(?:{_TAKEN}|error: 10048)"
)


def weigh(case: Case, hit: Hit, lead: Lead) -> None:
    if hit.sign is TAKEN and not (hit.near(_OURS) or case.under(hit, _OURS, 3)):
        lead.doubt(Level.NONE)  # another program's port
        return
    if hit.sign is TAKEN and hit.warned:
        lead.doubt(Level.NONE)
        return
    lead.harmless = hit.survived and hit.sign is CANNOT_LISTEN  # several agents may try to host one store
    if port := hit.quoted(r"(?:\]:|\d:|port: |\?:)(\d{2,5})\b(?:,| \()"):
        lead.message = Text("port {port}, where the ranks meet, is already in use", port=port)


CAUSE = Cause(
    id="port-in-use",
    title=Text("the port where the ranks meet is already in use"),
    why=Text(
        "every job takes port 29500 unless told otherwise, so a second job, or what is left of a crashed "
        "one, blocks it"
    ),
    seen=(
        "RuntimeError: The server socket has failed to listen on any local network address. The server "
        "socket has failed to bind to [::]:29500 (errno: 98 - Address already in use).",
    ),
    fix=(
        Help(
            Text(
                "give this job another port, with `--master_port` before the script's name or in "
                "`MASTER_PORT`; on one node, `torchrun --standalone` finds a free one"
            )
        ),
    ),
    check=Check(
        Text("to check, see which process holds the port"), PerSystem("ss -ltnp", "netstat -ano -p tcp")
    ),
    safety=Safety.SAFE,
    look_alikes=("rendezvous-unreachable",),
    explains=("rendezvous-unreachable",),
    sources=("torch/csrc/distributed/c10d/socket.cpp",),
    signs={TAKEN: Level.SURE, CANNOT_LISTEN: Level.TELLING},
    weigh=weigh,
)
