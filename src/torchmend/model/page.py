"""A cause's entry in the catalogue, as the renderers take it."""

from dataclasses import dataclass

from torchmend.model.findings import Help


@dataclass(frozen=True, kw_only=True)
class CausePage:
    id: str
    family: str
    title: str
    seen: tuple[str, ...]
    why: str
    check: Help
    fix: tuple[Help, ...]
    wrong_fix: str | None
    safety: str
    look_alikes: tuple[str, ...]
    sources: tuple[str, ...]
