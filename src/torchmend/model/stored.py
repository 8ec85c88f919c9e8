"""The base of the records that are saved as JSON."""

from typing import TypeVar

import msgspec

T = TypeVar("T", bound="Stored")


class Stored(msgspec.Struct, frozen=True):
    """It is used like the model's named tuples, which msgspec would save as lists and not as objects."""

    def _replace(self: T, **changes: object) -> T:
        return msgspec.structs.replace(self, **changes)
