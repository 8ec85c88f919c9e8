"""A library's releases, as its package index lists them."""

import datetime
import re

import msgspec

from torchmend.model.facts import Facts

_NUMPY_2 = datetime.date(2024, 4, 1)  # its first candidate
_PLATFORMS = {"windows": "windows-x86_64", "macos": "macos-arm64"}


def platform_of(facts: Facts) -> str:
    """As `Release.wheels` names it. What is unknown is taken for Linux on x86-64."""
    return _PLATFORMS.get(facts.system or "", f"linux-{facts.machine or 'x86_64'}")


class Release(msgspec.Struct, frozen=True, array_like=True):
    """`requirements` leave out those of extras, and are None where the index does not give them.

    `wheels` are such as `any`, `linux-x86_64 3.9`, and `windows-x86_64 3.9+` for that Python and every later
    one.
    """

    version: str
    date: datetime.date
    requires_python: str
    requirements: tuple[str, ...] | None
    wheels: tuple[str, ...]

    def allows(self, python: str) -> bool:
        """Whether an installer accepts it on a Python, such as `3.11` (its latest patch) or `3.11.7`."""
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        try:
            allowed = SpecifierSet(self.requires_python)
        except InvalidSpecifier:  # pip ignores such a line too
            return True
        return allowed.contains(python + ".99" * (python.count(".") == 1), prereleases=True)

    def has_wheel(self, python: str, platform: str = "linux-x86_64") -> bool:
        """Whether it installs there with nothing to build.

        The other platforms are `linux-aarch64`, `windows-x86_64` and `macos-arm64`.
        """
        minor = int(python.split(".")[1])
        fitting = {"any", f"{platform} 3.{minor}", *(f"{platform} 3.{n}+" for n in range(minor + 1))}
        return not fitting.isdisjoint(self.wheels) and self.allows(python)

    @property
    def needs_numpy_1(self) -> bool:
        """Code that was compiled against NumPy 1 cannot load beside NumPy 2, whatever the metadata allows."""
        is_compiled = bool(self.wheels) and "any" not in self.wheels
        uses_numpy = any(re.match(r"(?i)numpy(?![\w.-])", line) for line in self.requirements or ())
        return is_compiled and uses_numpy and self.date < _NUMPY_2
