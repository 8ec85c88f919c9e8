"""Requirements in the files that installers read. Each reader yields their entries."""

import configparser
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec
from tree_sitter import Node

from torchmend.evidence.repo.commands import logical_lines
from torchmend.evidence.repo.python_source import PythonSource, line_of, string_value, text_of
from torchmend.evidence.repo.specs import Entry, Spec, cuda_in, from_conda, from_pip, package_named, span_of

Found = Iterator[Entry]
BUILD = "(build)"  # the group of what is only needed to build the project
_UNSURE = "(unsure)"
_SEQUENCES = ("list", "tuple", "set", "parenthesized_expression", "binary_operator", "list_splat")


class MalformedError(ValueError):
    """The file is not what its name says. The message is the parser's, on one line."""

    def __init__(self, error: Exception) -> None:
        super().__init__(" ".join(str(error).split()) or type(error).__name__)


def _requirement(line: str) -> Iterable[Spec]:
    line = re.split(r"(?:^|\s)#|\s--(?:hash|no-)", line, maxsplit=1)[0].strip()
    if re.match(r"-[fi]\b|--(?:find-links|(?:extra-)?index-url)", line):
        return cuda_in(line)
    line = re.split(r"\s-[fi]\s|\s--[a-z]", line, maxsplit=1)[0]
    return from_pip(line.removeprefix("- ")[:1000])


def _entry(number: int, line: str, group: str = "") -> Entry:
    text = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].strip().removeprefix("- ")
    optional = group not in ("", BUILD)
    specs = (spec._replace(optional=spec.optional or optional) for spec in _requirement(line))
    return Entry(number, text, tuple(specs), group)


def requirements(text: str) -> Found:
    """Reads pip's format, and the output of `pip list` and `conda list` in all its forms."""
    is_conda = (
        re.search(r"(?m)^# (?:\$ conda create|packages in environment at)|^@EXPLICIT", text) is not None
    )
    for number, line in logical_lines(text):
        if (entry := _entry(number, line)).text:
            yield entry._replace(is_conda=is_conda)


def salvaged(text: str) -> Found:
    """Picks the lines that are requirements out of a manifest that does not parse."""
    text = re.sub(r"(?m)^(?:requires-python|python_requires)\s?=\s?['\"]?", "python", text)
    found = requirements(re.sub(r"(?m)^[ \t]{0,80}['\"]|['\"],?[ \t]{0,80}$", "", text))
    return (entry._replace(group=_UNSURE) for entry in found)


def python_version(text: str) -> Found:
    if match := re.search(r"(?m)^[ \t]{0,80}([23]\.\d+)", text):
        yield Entry(text.count("\n", 0, match.start(1)) + 1, "", (Spec("python", span_of(match[1])),))


@lru_cache(maxsize=1)
def _first_lines(text: str) -> dict[str, int]:
    """TOML and INI parsers keep no positions, so each string, key and value is looked up in the text."""
    found: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := line.strip()).startswith("#"):
            quoted = ("".join(parts) for parts in re.findall(r""""([^"]*)"|'([^']*)'""", line))
            for piece in (line, *quoted, *line.split("=", 1)):
                found.setdefault(piece.strip(), number)
    return found


def _line_of(text: str, piece: str) -> int:
    return _first_lines(text).get(piece.strip(), 1)


def _at(value: object, *keys: str) -> Any:  # noqa: ANN401 (whatever the user's file holds)
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _listed(text: str, entries: object, group: str = "") -> Found:
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, str) and entry.strip():
            yield _entry(_line_of(text, entry), entry, group)


def _as_pip(name: str, value: object) -> str:
    """Writes an entry of Poetry or Pipenv as pip would."""
    address, revision = _at(value, "git"), _at(value, "rev") or _at(value, "tag") or _at(value, "branch")
    if isinstance(address, str):
        return f"{name} @ git+{address.removeprefix('git+')}" + (f"@{revision}" if revision else "")
    if isinstance(address := _at(value, "url") or _at(value, "file"), str):
        return f"{name} @ {address}"
    if isinstance(folder := _at(value, "path"), str):
        return f"./{folder}"
    version, extras, marker = _at(value, "version") or value, _at(value, "extras"), _at(value, "markers")
    clauses = version.strip() if isinstance(version, str) else ""
    if re.search(r"\^|~(?!=)|\||^\*", clauses):
        clauses = str(span_of(clauses, "=="))
    name += f"[{','.join(map(str, extras))}]" if isinstance(extras, list) else ""
    return name + "==" * clauses[:1].isdigit() + clauses + (f"; {marker}" if marker else "")


def _keyed(text: str, entries: object) -> Found:
    """Reads Poetry's and Pipenv's `torch = "^1.7"`. The value may also be a table, or a list of tables."""
    for name, value in entries.items() if isinstance(entries, dict) else ():
        for one in value if isinstance(value, list) else [value]:
            specs = []
            if package := package_named(name):
                version, address = _at(one, "version") or one, _at(one, "url") or _at(one, "file")
                specs = [Spec(package, span_of(version if isinstance(version, str) else "", "=="))]
                if isinstance(address, str):
                    specs = list(from_pip(address))
                elif package == "torch" and isinstance(version, str):
                    specs += cuda_in(version)
            specs = [spec._replace(optional=isinstance(value, list)) for spec in specs]
            group = _UNSURE if _at(one, "optional") else ""
            yield Entry(_line_of(text, name), _as_pip(name, one), tuple(specs), group)


def _python(text: str, key: str, clauses: object) -> Found:
    if isinstance(clauses, str):
        yield Entry(_line_of(text, key), "", (Spec("python", span_of(clauses.replace("==", "="))),))


def _from_own_sources(entries: Found, sources: object) -> Found:
    """`[tool.uv.sources]` says that a name does not mean the package on PyPI."""
    for entry in entries:
        name = re.split(r"[^\w.-]", entry.text)[0]
        source = _at(sources, name)
        if any(_at(source, key) for key in ("git", "url", "path")):
            yield entry._replace(text=_as_pip(name, source))
        elif not _at(source, "workspace"):
            yield entry


def toml(text: str) -> Found:
    """Reads a pyproject.toml or a Pipfile."""
    try:
        data = msgspec.toml.decode(text)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MalformedError(error) from error
    yield from _python(text, "requires-python", _at(data, "project", "requires-python"))
    yield from _python(text, "python_version", _at(data, "requires", "python_version"))
    sources = _at(data, "tool", "uv", "sources")
    yield from _from_own_sources(_listed(text, _at(data, "project", "dependencies")), sources)
    yield from _listed(text, _at(data, "build-system", "requires"), BUILD)
    for groups in (_at(data, "project", "optional-dependencies"), _at(data, "dependency-groups")):
        for name, group in groups.items() if isinstance(groups, dict) else ():
            yield from _from_own_sources(_listed(text, group, name or _UNSURE), sources)
    yield from _keyed(text, _at(data, "tool", "poetry", "dependencies"))
    yield from _keyed(text, _at(data, "packages"))


def setup_cfg(text: str) -> Found:
    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError) as error:  # a continued line under a key without a value
        raise MalformedError(error) from error
    yield from _python(text, "python_requires", parser.get("options", "python_requires", fallback=None))
    yield from _listed(text, (parser.get("options", "install_requires", fallback="") or "").splitlines())
    if parser.has_section("options.extras_require"):
        for name, extra in parser.items("options.extras_require"):
            yield from _listed(text, (extra or "").splitlines(), name)


def _literals(source: PythonSource, node: Node, group: str, depth: int = 12) -> Iterator[tuple[Node, str]]:
    """The strings that are plainly items of the value, each with its group. `"utf-8"` in a call is none."""
    if node.type == "string":
        yield node, group
    elif depth and node.type == "identifier" and text_of(node) in source.assignments:
        yield from _literals(source, source.assignments[text_of(node)], group, depth // 2)
    elif depth and node.type in (*_SEQUENCES, "dictionary"):
        for child in node.named_children:
            yield from _literals(source, child, group, depth - 1)
    elif depth and node.type == "pair":
        name = string_value(node.named_children[0]) or _UNSURE
        yield from _literals(source, node.named_children[-1], name, depth - 1)
    elif node.type == "call" and re.search(r"""['"]\.(?:strip\(\)\.)?split""", text_of(node)):
        yield from ((one, group) for one in source.expanded(node, 0) if "\n" in (string_value(one) or ""))


def setup_py(text: str) -> Found:
    """Reads the literal strings that reach `setup()`, directly or through top-level names."""
    source = PythonSource(text)
    keys = re.compile(rb"(?:install_requires|setup_requires|extras_require|python_requires)\s*=")
    for key in source.code_matching(keys):
        argument = key.parent
        if argument is None or argument.type != "keyword_argument":
            continue
        group = {"extras_require": _UNSURE, "setup_requires": BUILD}.get(text_of(key), "")
        plain = dict(_literals(source, argument.named_children[-1], group))
        for node in source.expanded(argument.named_children[-1]):
            if (value := string_value(node)) is None:
                continue
            if text_of(key) == "python_requires":
                yield Entry(line_of(node), "", (Spec("python", span_of(value.replace("==", "="))),))
            elif value.endswith(".txt"):
                yield Entry(line_of(node), f"-r {value}", group=group)
            else:
                for offset, line in enumerate(value.split("\n")):
                    entry = _entry(line_of(node) + offset, line, plain.get(node, group))
                    if node not in plain:  # It counts only for its version.
                        entry = entry._replace(
                            text=entry.text * bool(re.search(r"[=<>]=", line)), group=_UNSURE
                        )
                    yield entry


def conda_environment(text: str) -> Found:
    """Nodes are composed and never constructed, so no tag in the file can run anything."""
    import yaml

    def items(node: object, key: str) -> list[yaml.Node]:
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        lists = [value for name, value in pairs if name.value == key and isinstance(value, yaml.SequenceNode)]
        return [item for value in lists[:1] for item in value.value]

    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise MalformedError(error) from error
    for entry in dict.fromkeys(items(root, "dependencies")):
        if isinstance(entry, yaml.ScalarNode):
            value = entry.value[:1000]
            yield Entry(entry.start_mark.line + 1, value, tuple(from_conda(value)), is_conda=True)
        for item in items(entry, "pip"):
            if isinstance(item, yaml.ScalarNode):
                yield _entry(item.start_mark.line + 1, item.value)
