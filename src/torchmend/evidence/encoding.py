"""Tells text from other files, and decodes it."""

import codecs
from collections.abc import Iterable, Iterator

from torchmend.model.charset import decode, encoding_of
from torchmend.model.text import Text

_NEVER_IN_TEXT = bytes([*range(1, 7), *range(14, 26), *range(28, 32)])
_SAMPLE = 8192


def binary_kind(head: bytes) -> Text | None:
    """Names the kind of file, if its first bytes show that it is not text."""
    if head.startswith(b"PK\x03\x04"):
        return Text("a zip archive, such as a checkpoint")
    if head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):
        return Text("a pickle, such as a checkpoint")
    if head.startswith((b"\x93NUMPY", b"\x89HDF", b"GGUF")) or head[4:10] == b'\0\0\0\0{"':
        return Text("a file of tensors")
    if head.startswith((b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"%PDF-")):
        return Text("a picture or a PDF")
    sample = b"".join(narrowed([head[:_SAMPLE]], head))
    odd = len(sample) - len(sample.translate(None, _NEVER_IN_TEXT))
    if head.startswith(b"\x7fELF") or (odd > 2 and odd * 25 > len(sample)):
        return Text("binary data")
    return None


def narrowed(chunks: Iterable[bytes], head: bytes) -> Iterator[bytes]:
    """Yields the text as ASCII-compatible bytes without NULs, so that it can be searched undecoded."""
    encoding = encoding_of(head[: min(_SAMPLE, len(head) // 2 * 2)])
    is_wide = encoding.startswith(("utf_16", "utf_32"))
    decoder = codecs.getincrementaldecoder(encoding)("replace") if is_wide else None
    for chunk in chunks:
        if decoder:
            chunk = decoder.decode(chunk).encode()
        yield chunk.translate(None, b"\0") if b"\0" in chunk else chunk


def lines_of(data: bytes) -> list[str]:
    """Decodes each line alone, because Windows tools write their code page into UTF-8 files."""
    lines = b"".join(narrowed([data], data)).splitlines()
    return [line.decode() if line.isascii() else decode(line) for line in lines]
