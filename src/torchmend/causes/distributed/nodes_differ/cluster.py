"""Whether the nodes run the same software."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.distributed._nodes import names_of, of_ranks, ranks_of
from torchmend.causes.distributed.nodes_differ import CAUSE
from torchmend.model.cluster import Cluster, Node
from torchmend.model.findings import Evidence, Finding, Help, Severity
from torchmend.model.text import Text

# The fields of a Member that must agree. The ranks can work together despite a warning.
_COMPARED: dict[Severity, dict[str, str]] = {
    "error": {"torch": "torch", "cuda": "CUDA", "nccl": "NCCL"},
    "warning": {"driver_version": Text("driver"), "python": "Python", "card_name": "GPU"},
}
_ASK_ADMIN = Help(Text("if the job misbehaves, ask for nodes of one kind, as with Slurm's `--constraint`"))


def _by_value(nodes: list[Node], field: str) -> list[tuple[str, list[Node]]]:
    """The commonest first."""
    groups: dict[str, list[Node]] = {}
    for node in nodes:
        for value in dict.fromkeys(getattr(one, field) for one in node.members if one.torch):
            groups.setdefault(value or Text("none"), []).append(node)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


@rule(turn=5)
def differences(cluster: Cluster) -> Iterator[Finding]:
    nodes = list(cluster.nodes)
    for severity, titles in _COMPARED.items():
        found = {
            title: groups for field, title in titles.items() if len(groups := _by_value(nodes, field)) > 1
        }
        if not found:
            continue
        title, ((usual, _), (value, odd), *_) = next(iter(found.items()))
        evidence = [
            Evidence(Text("{package} is {version}", package=name, version=version), names_of(group))
            for name, groups in found.items()
            for version, group in groups
        ]
        unusual = [node for groups in found.values() for _, group in groups[1:] for node in group]
        message = Text(
            "on {node}, {what} is {value}, and elsewhere {usual}",
            node=names_of(odd),
            what=title,
            value=value,
            usual=usual,
        )
        advice = [_ASK_ADMIN] if severity == "warning" else []
        yield of_ranks(CAUSE, message, ranks_of(unusual), evidence, severity=severity, help=advice)
