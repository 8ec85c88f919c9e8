"""Projects that use FlashAttention on a GPU that is too old for it."""

from collections.abc import Iterator

from torchmend.causes.cause import rule
from torchmend.causes.devices.unsupported_precision import CAUSE
from torchmend.causes.in_source import placed
from torchmend.causes.on_machine import gpu_details
from torchmend.model.facts import Facts
from torchmend.model.findings import Evidence, Finding, Help
from torchmend.model.source import Source
from torchmend.model.text import Text

_FLASH_ATTENTION_FROM = 80


@rule("demands", turn=1)
def flash_attention(source: Source, facts: Facts) -> Iterator[Finding]:
    old = next((gpu for gpu in facts.gpus if gpu.arch and gpu.arch < _FLASH_ATTENTION_FROM), None)
    if source.flash_attention and old:
        found = CAUSE.finding(
            Text(
                "the project uses FlashAttention, whose second release does not run on your {card}",
                card=old.name,
            ),
            Evidence(Text("the GPU is {name}, sm_{arch}", name=old.name, arch=old.arch), facts.where("gpus")),
            details={"package": "flash-attn", **gpu_details(old)},
            severity="warning",
            confidence="possible",
            help=[
                Help(Text("choose the project's `sdpa` or `eager` attention if it has one, or a newer GPU"))
            ],
        )
        yield placed(found, [source.flash_attention])
