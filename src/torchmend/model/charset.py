"""The one place where an encoding is guessed."""

import locale
import sys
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


def of_program(data: bytes) -> str:
    """What a program on this machine wrote to a pipe. On Windows, some use UTF-8 and some the code page."""
    if sys.platform == "win32":
        try:
            return data.decode()
        except UnicodeDecodeError:
            return data.decode(code_page(), "replace")
    return data.decode(errors="replace")


def code_page() -> str:
    """That of the system, whether or not this Python is in UTF-8 mode."""
    return locale.getencoding() if sys.version_info >= (3, 11) else locale.getpreferredencoding(False)


def decode(data: bytes) -> str:
    """The text without its byte-order mark. A byte that makes no sense becomes U+FFFD."""
    return data.decode(encoding_of(data), "replace").removeprefix("\ufeff")
