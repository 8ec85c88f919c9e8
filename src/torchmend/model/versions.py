"""Dotted version numbers as logs and people write them: 1.7, 470.86, 2.5.1+cu124, 1.1.0a0."""

import re
from functools import lru_cache

_LEADING = re.compile(r"\d{1,6}(?:\.\d{1,6})*", re.ASCII)


@lru_cache(maxsize=1024)
def numbers(version: str) -> tuple[int, ...]:
    """Returns the leading numbers of `version` for ordering, or nothing if it starts with none."""
    match = _LEADING.match(version)
    return tuple(int(part) for part in match[0].split(".")) if match else ()


def major_minor(version: str) -> str:
    return ".".join(str(part) for part in (*numbers(version), 0, 0)[:2])


def cuda_of_tag(digits: str) -> str:
    """Returns the CUDA version that a tag's digits stand for: `cu92` is 9.2 and `cu118` is 11.8."""
    return f"{digits[:-1]}.{digits[-1]}"


def arch_of(capability: str) -> int:
    """Compute capability 8.6 is architecture 86, and 12.0 is 120."""
    major, minor = (*numbers(capability), 0)[:2]
    return major * 10 + minor


def capability_of(arch: int) -> str:
    return f"{arch // 10}.{arch % 10}"
