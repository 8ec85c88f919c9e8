"""What the ranks of `torchmend cluster` found out about themselves and each other. No conclusions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from torchmend.model.facts import Facts
from torchmend.model.findings import Report
from torchmend.model.stored import Stored


class Seat(Stored, frozen=True):
    """This process's place in the job, as the launcher gave it."""

    rank: int
    world: int
    local_rank: int
    per_node: int | None
    host: str  # of rank 0
    port: int  # of the roll call
    nodes: tuple[str, ...] = ()  # all their names, where Slurm lists them


class Link(Stored, frozen=True):
    peer: int
    seconds: float


class Member(Stored, frozen=True):
    rank: int
    host: str
    node: str  # tells apart machines and containers of one name
    local_rank: int = 0
    address: str | None = None  # its end of the connection to rank 0
    resolves_to: str | None = None  # its own name
    interfaces: Mapping[str, tuple[str, ...]] = {}  # those that are up, with their addresses
    settings: Mapping[str, str] = {}  # the variables that choose an interface
    driver_version: str | None = None
    python: str | None = None
    torch: str | None = None
    cuda: str | None = None
    nccl: str | None = None
    cards: int = 0
    card: int | None = None
    card_name: str | None = None
    card_uuid: str | None = None
    stage: str = "starting"  # then ready, GPU, joining, all-reduce, timing, done
    failed: bool = False
    lost: bool = False  # it stopped answering rank 0
    output: str = ""
    matmul_seconds: float | None = None
    size: int | None = None  # bytes of the timed all-reduce
    seconds: float | None = None
    links: tuple[Link, ...] = ()


class Gathered(Stored, frozen=True):
    """By rank 0, or by a rank that could not reach it."""

    members: tuple[Member, ...] = ()
    backend: str | None = None
    tested: tuple[int, ...] = ()  # the ranks that were asked to run the all-reduce
    twice: tuple[int, ...] = ()  # rank numbers that two processes gave
    unreachable: str | None = None
    cannot_listen: str | None = None


@dataclass(frozen=True)
class Node:
    name: str
    members: tuple[Member, ...]

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(member.rank for member in self.members)

    @property
    def first(self) -> Member:
        return self.members[0]


@dataclass(frozen=True)
class Cluster:
    seat: Seat
    gathered: Gathered
    facts: Mapping[int, Facts] = field(default_factory=dict)  # of each rank whose trial failed

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        groups: dict[str, list[Member]] = {}
        for member in self.gathered.members:
            groups.setdefault(member.node, []).append(member)
        hosts = [group[0].host for group in groups.values()]
        return tuple(
            Node(host if hosts.count(host) == 1 else f"{host} ({group[0].address})", tuple(group))
            for host, group in zip(hosts, groups.values(), strict=True)
        )

    @property
    def missing(self) -> tuple[int, ...]:
        """The ranks that rank 0 never heard from. Another rank cannot know."""
        if self.seat.rank or self.gathered.cannot_listen:
            return ()
        return tuple(sorted(set(range(self.seat.world)) - {one.rank for one in self.gathered.members}))

    @property
    def timed(self) -> Member | None:
        """A rank with the all-reduce's size and time, which are the same for all. None for a lone rank."""
        others = self.gathered.members if len(self.gathered.tested) > 1 else ()
        return next((one for one in others if one.size and one.seconds), None)


@dataclass(frozen=True, kw_only=True)
class ClusterReport(Report):
    cluster: Cluster

    def own_data(self) -> dict[str, object]:
        cluster, timed = self.cluster, self.cluster.timed
        facts = ("address", "python", "torch", "cuda", "nccl", "cards")
        nodes = [
            {
                "name": node.name,
                "ranks": list(node.ranks),
                **{name: getattr(node.first, name) for name in facts},
                "driver": node.first.driver_version,
                "gpu": node.first.card_name,
            }
            for node in cluster.nodes
        ]
        reduced = timed and {
            "backend": cluster.gathered.backend,
            "bytes": timed.size,
            "seconds": timed.seconds,
        }
        return {
            "cluster": {
                "world_size": cluster.seat.world,
                "nodes": nodes,
                "missing_ranks": list(cluster.missing),
                "all_reduce": reduced,
            }
        }
