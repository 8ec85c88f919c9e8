"""Requirements in the files that installers read. Each reader yields a line number and a spec."""

import configparser
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from torchmend.evidence.repo.commands import logical_lines
from torchmend.evidence.repo.python_source import PythonSource, line_of, string_value, text_of
from torchmend.evidence.repo.specs import Spec, cuda_in, from_conda, from_pip, package_named, span_of

Found = Iterator[tuple[int, Spec]]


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


def requirements(text: str) -> Found:
    """Reads pip's format, and the output of `pip list` and `conda list` in all its forms."""
    for number, line in logical_lines(text):
        yield from ((number, spec) for spec in _requirement(line))


def salvaged(text: str) -> Found:
    """Picks the lines that are requirements out of a manifest that does not parse."""
    text = re.sub(r"(?m)^(?:requires-python|python_requires)\s?=\s?['\"]?", "python", text)
    return requirements(re.sub(r"(?m)^[ \t]{0,80}['\"]|['\"],?[ \t]{0,80}$", "", text))


def python_version(text: str) -> Found:
    if match := re.search(r"(?m)^[ \t]{0,80}([23]\.\d+)", text):
        yield text.count("\n", 0, match.start(1)) + 1, Spec("python", span_of(match[1]))


def _located(text: str, needle: str, specs: Iterable[Spec], optional: bool = False) -> Found:
    """TOML and INI parsers keep no positions, so the entry is looked up in the text."""
    for spec in specs:
        match = re.search(rf"(?m)^[^#\n]{{0,2000}}?(?<![\w-]){re.escape(needle)}(?![\w-])", text)
        number = text.count("\n", 0, match.end()) + 1 if match else 1
        yield number, spec._replace(optional=spec.optional or optional)


def _at(value: object, *keys: str) -> Any:  # noqa: ANN401 (whatever the user's file holds)
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _listed(text: str, entries: object, optional: bool = False) -> Found:
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, str):
            yield from _located(text, entry.strip(), _requirement(entry), optional)


def _keyed(text: str, entries: object) -> Found:
    """Reads Poetry's and Pipenv's `torch = "^1.7"`. The value may also be a table, or a list of tables."""
    for name, value in entries.items() if isinstance(entries, dict) else ():
        if package := package_named(name):
            for one in value if isinstance(value, list) else [value]:
                version, address = _at(one, "version") or one, _at(one, "url") or _at(one, "file")
                specs = [Spec(package, span_of(version if isinstance(version, str) else "", "=="))]
                if isinstance(address, str):
                    specs = list(from_pip(address))
                elif package == "torch" and isinstance(version, str):
                    specs += cuda_in(version)
                yield from _located(text, name, specs, isinstance(value, list))


def _python(text: str, key: str, clauses: object) -> Found:
    if isinstance(clauses, str):
        yield from _located(text, key, [Spec("python", span_of(clauses.replace("==", "=")))])


def toml(text: str) -> Found:
    """Reads a pyproject.toml or a Pipfile."""
    try:
        data = msgspec.toml.decode(text)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MalformedError(error) from error
    yield from _python(text, "requires-python", _at(data, "project", "requires-python"))
    yield from _python(text, "python_version", _at(data, "requires", "python_version"))
    yield from _listed(text, _at(data, "project", "dependencies"))
    yield from _listed(text, _at(data, "build-system", "requires"))
    for groups in (_at(data, "project", "optional-dependencies"), _at(data, "dependency-groups")):
        for group in groups.values() if isinstance(groups, dict) else ():
            yield from _listed(text, group, optional=True)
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
        for _, extra in parser.items("options.extras_require"):
            yield from _listed(text, (extra or "").splitlines(), optional=True)


def setup_py(text: str) -> Found:
    """Reads the literal strings that reach `setup()`, directly or through top-level names."""
    source = PythonSource(text)
    keys = re.compile(rb"(?:install_requires|setup_requires|extras_require|python_requires)\s*=")
    for key in source.code_matching(keys):
        argument = key.parent
        if argument is None or argument.type != "keyword_argument":
            continue
        for node in source.expanded(argument.named_children[-1]):
            if (value := string_value(node)) is None:
                continue
            if text_of(key) == "python_requires":
                yield line_of(node), Spec("python", span_of(value.replace("==", "=")))
            else:
                optional = text_of(key) == "extras_require"
                for offset, line in enumerate(value.split("\n")):
                    for spec in _requirement(line):
                        yield line_of(node) + offset, spec._replace(optional=spec.optional or optional)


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
            yield from ((entry.start_mark.line + 1, spec) for spec in from_conda(entry.value[:1000]))
        for item in items(entry, "pip"):
            if isinstance(item, yaml.ScalarNode):
                yield from ((item.start_mark.line + 1, spec) for spec in _requirement(item.value))
