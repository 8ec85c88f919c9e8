"""The one place where an encoding is guessed."""

from contextlib import suppress

# Offered more code pages, the library takes half of our GBK logs for Big5, Korean or Latin ones.
_ENCODINGS = ["utf_8", "gb18030", "utf_16", "utf_32"]
_UNMARKED = ["utf_16_le", "utf_16_be"]  # Text without a NUL is in neither, but may decode as one.


def encoding_of(data: bytes, otherwise: str = "utf_8") -> str:
    """The codec that reads all of `data`, or `otherwise` if none does."""
    if b"\0" not in data:
        # The library agrees on valid UTF-8, but importing it makes a short `explain` 14% slower.
        with suppress(UnicodeDecodeError):
            data.decode()
            return "utf_8"
    from charset_normalizer import from_bytes

    candidates = _ENCODINGS + _UNMARKED if b"\0" in data else _ENCODINGS
    best = from_bytes(data, cp_isolation=candidates, threshold=1, preemptive_behaviour=False).best()
    return best.encoding if best else otherwise


def decode(data: bytes) -> str:
    """The text without its byte-order mark. A byte that makes no sense becomes U+FFFD."""
    return data.decode(encoding_of(data), "replace").removeprefix("\ufeff")
