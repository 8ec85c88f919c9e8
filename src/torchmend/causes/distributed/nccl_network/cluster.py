"""Whether the nodes can exchange data, by the interfaces that they use."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.distributed._nodes import names_of, of_ranks, ranks_of, unfinished
from torchmend.causes.distributed.nccl_network import CAUSE
from torchmend.model.cluster import Cluster, Member, Node
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.remedies import Setting
from torchmend.model.text import Text


def variable_of(cluster: Cluster) -> str:
    return "NCCL_SOCKET_IFNAME" if cluster.gathered.backend == "nccl" else "GLOO_SOCKET_IFNAME"


def chosen(variable: str, member: Member) -> list[str]:
    """Gloo takes exact names. NCCL takes beginnings, or exact names after `=`, or all others after `^`."""
    value = member.settings[variable]
    usable = [name for name, addresses in member.interfaces.items() if addresses]
    if variable.startswith("GLOO"):
        return value.split(",") if set(value.split(",")) <= set(usable) else []
    excludes, value = value.startswith("^"), value.removeprefix("^")
    is_exact, entries = value.startswith("="), tuple(filter(None, value.removeprefix("=").split(",")))
    return [
        name for name in usable if (name in entries if is_exact else name.startswith(entries)) != excludes
    ]


def _working(member: Member) -> str | None:
    """The interface that carried the roll call between nodes."""
    return next((name for name, addresses in member.interfaces.items() if member.address in addresses), None)


def _is_loopback(address: str) -> bool:
    return address.startswith("127.") or address == "::1"


def _advice(variable: str, nodes: list[Node]) -> list[Help]:
    names = {_working(node.first) for node in nodes if not _is_loopback(node.first.address or "127.")}
    if len(names) != 1 or not (name := names.pop()):
        return []
    text = Text("on {node}, name the interface that reaches the others", node=names_of(nodes))
    return [Help(text, Setting({variable: name}))]


def _interfaces_of(nodes: list[Node]) -> Iterator[Evidence]:
    for node in nodes:
        known = ", ".join(
            f"{name} {addresses[0]}" for name, addresses in node.first.interfaces.items() if addresses
        )
        yield Evidence(Text("its interfaces: {interfaces}", interfaces=known), node.name)


@rule(turn=3)
def absent_interfaces(cluster: Cluster) -> Iterator[Finding]:
    for variable in ("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME"):
        nodes = [
            node
            for node in cluster.nodes
            if variable in node.first.settings and node.first.interfaces and not chosen(variable, node.first)
        ]
        if nodes:
            message = Text(
                "`{variable}={value}` names no working interface on {node}",
                variable=variable,
                value=nodes[0].first.settings[variable],
                node=names_of(nodes),
            )
            yield of_ranks(
                CAUSE, message, ranks_of(nodes), _interfaces_of(nodes), help=_advice(variable, nodes)
            )


def _offered(variable: str, member: Member) -> list[str]:
    """The addresses that the backend will give its peers, where that can be told."""
    if variable in member.settings:
        return [address for name in chosen(variable, member) for address in member.interfaces[name]]
    return [member.resolves_to or "127.0.0.1"] if variable.startswith("GLOO") else []


@rule(turn=7)
def wrong_interfaces(cluster: Cluster) -> Iterator[Finding]:
    """Another network than the roll call's is often the faster one, so it is suspect only after a failure."""
    if len(cluster.nodes) < 2:
        return
    tested = variable_of(cluster)
    has_failed = bool(unfinished(cluster)) and not any(absent_interfaces.run(cluster))
    for variable in dict.fromkeys((tested, "NCCL_SOCKET_IFNAME")):
        failed = has_failed and variable == tested
        offers = [(node, offer) for node in cluster.nodes if (offer := _offered(variable, node.first))]
        inward = [node for node, offer in offers if all(map(_is_loopback, offer))]
        aside = [node for node, offer in offers if failed and node.first.address not in offer]
        if not (nodes := inward or aside):
            continue
        message = Text(
            "{node} offers the other nodes the address {offered}, and they reach it at {address}",
            node=nodes[0].name,
            offered=_offered(variable, nodes[0].first)[0],
            address=nodes[0].first.address,
        )
        setting = nodes[0].first.settings.get(variable)
        why = Text("`{variable}` is not set, so the address comes from the host's name", variable=variable)
        is_lucky = variable == tested and not failed  # gloo gets by while one end of each pair can be reached
        yield of_ranks(
            CAUSE,
            message,
            ranks_of(nodes),
            [Evidence(f"{variable}={setting}" if setting else why, nodes[0].name), *_interfaces_of(nodes)],
            severity="warning" if is_lucky else "error",
            confidence="confirmed" if inward else "likely",
            help=_advice(variable, nodes),
        )


@rule(turn=2)
def lost_nodes(cluster: Cluster) -> Iterator[Finding]:
    if lost := [node for node in cluster.nodes if any(one.lost for one in node.members)]:
        message = Text("{node} answered at first, and then stopped", node=names_of(lost))
        yield of_ranks(CAUSE, message, ranks_of(lost), confidence="possible")
