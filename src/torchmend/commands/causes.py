"""The catalogue of causes."""

from difflib import get_close_matches

from torchmend.causes import catalogue
from torchmend.model.errors import InputError
from torchmend.model.page import CausePage
from torchmend.model.text import Text, shorten


def pages() -> list[CausePage]:
    return [
        CausePage(
            id=cause.id,
            family=name,
            title=cause.title,
            seen=cause.seen,
            why=cause.why,
            check=cause.check,
            fix=cause.fix,
            wrong_fix=cause.wrong_fix,
            safety=cause.safety.value,
            look_alikes=cause.look_alikes,
            sources=cause.sources,
        )
        for family, name in catalogue.FAMILIES.items()
        for cause in catalogue.of_family(family)
    ]


def page(cause: str) -> CausePage:
    by_id = {page.id: page for page in pages()}
    wanted = shorten(cause.strip().lower().replace("_", "-"), 60)
    if wanted in by_id:
        return by_id[wanted]
    if near := [name for name in by_id if wanted in name][:3] or get_close_matches(wanted, by_id, 3, 0.5):
        raise InputError(
            Text("no cause is called `{cause}`; the nearest: {near}", cause=wanted, near=", ".join(near))
        )
    raise InputError(Text("no cause is called `{cause}`; `torchmend causes` lists them", cause=wanted))
