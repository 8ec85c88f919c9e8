"""Reads JSON, YAML and mmcv-style Python configs into values with their file and line.

Nothing is executed or constructed. What only running the file would give is `UNKNOWN`.

    config = read_config(PurePosixPath("configs/a.py"), tree.read)
    classes = config.get("model", "decode_head", "num_classes")  # .integer, .location
    for block in config.mappings(): ...
"""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from torchmend.evidence.repo.config_python import Evaluator
from torchmend.evidence.repo.config_values import UNKNOWN, ConfigError, Value
from torchmend.model.findings import Location
from torchmend.model.syntax import syntax_tree
from torchmend.model.text import Text, shorten

__all__ = ["SUFFIXES", "UNKNOWN", "ConfigError", "Value", "read_config"]

SUFFIXES = (".py", ".json", ".yaml", ".yml")
MAX_FILES = 100  # in one config's inheritance
MAX_VALUES = 1_000_000

_BASE_KEYS = ("_base_", "_BASE_")  # mmcv's and detectron2's
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_JSON_EXTRAS = re.compile(r'("(?:[^"\\\n]|\\.)*"?)|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)|,(?=\s*[\]}])')
_YAML_SCALARS = tuple(f"tag:yaml.org,2002:{kind}" for kind in ("null", "bool", "int", "float", "str"))

Read = Callable[[PurePosixPath], str | None]


class _TooLargeError(Exception):
    pass


def _malformed(path: str, line: int | None, reason: object) -> ConfigError:
    where = Location(path, line)
    return ConfigError(Text("cannot parse `{path}`: {reason}", path=where, reason=shorten(str(reason), 200)))


def _json_tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        if match[0] == "\n":
            line += 1
        else:
            yield match[0], line


def _from_json(text: str, path: str) -> Value:
    """Comments and trailing commas are allowed. `json` checks the syntax, but keeps no lines."""
    text = _JSON_EXTRAS.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    try:
        json.loads(text)
    except ValueError as error:
        raise _malformed(path, getattr(error, "lineno", None), getattr(error, "msg", error)) from error
    tokens = _json_tokens(text)

    def until(closing: str) -> Iterator[Value]:
        while (token := next(tokens))[0] != closing:
            yield value(*token)

    def value(token: str, line: int) -> Value:
        if token == "[":
            return Value(list(until("]")), Location(path, line))
        if token == "{":
            parts = until("}")
            return Value({str(key.data): next(parts) for key in parts}, Location(path, line))
        return Value(json.loads(token), Location(path, line))

    return value(*next(tokens))


def _from_yaml(text: str, path: str, tick: Callable[[int], None]) -> Value:
    """Reads the first document. Only plain scalars are constructed, so no tag can run anything."""
    import yaml

    try:
        loader = yaml.SafeLoader(text)
    except yaml.YAMLError as error:
        raise _malformed(path, None, error) from error
    done: dict[yaml.Node, Value] = {}

    def value(node: yaml.Node) -> Value:
        if node in done:
            return done[node]
        at = Location(path, node.start_mark.line + 1)
        done[node] = Value(UNKNOWN, at)  # an alias inside its own anchor gets this value
        if isinstance(node, yaml.SequenceNode):
            done[node] = Value([value(item) for item in node.value], at)
        elif isinstance(node, yaml.MappingNode):
            fields: dict[str, Value] = {}
            for key, item in node.value:
                if key.tag.endswith(":merge"):
                    for other in value(item).items or [value(item)]:
                        tick(len(other.fields) + len(fields))
                        fields = other.fields | fields
                elif isinstance(key, yaml.ScalarNode):
                    fields[key.value] = value(item)
            done[node] = Value(fields, at)
        elif node.tag in _YAML_SCALARS:
            done[node] = Value(loader.construct_object(node), at)
        return done[node]

    try:
        root = loader.get_node() if loader.check_node() else None
        return value(root) if root else Value({}, Location(path, 1))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise _malformed(path, line, error.problem) from error


class _Reader:
    def __init__(self, path: PurePosixPath, read: Read) -> None:
        self._top = path
        self._read = read
        self._files = self._values = 0

    def _tick(self, count: int) -> None:
        self._values += count
        if self._values > MAX_VALUES:
            raise _TooLargeError

    def _merge(self, base: Value, own: Value) -> Value:
        """As in mmcv, mappings merge at every depth unless `_delete_` is set. Other values are replaced."""
        if not isinstance(own.data, dict):
            return own
        self._tick(len(base.fields) + len(own.data))
        delete = own.get("_delete_")
        fields = {} if delete and delete.data else dict(base.fields)
        for key, value in own.data.items():
            if key != "_delete_":
                fields[key] = self._merge(fields[key], value) if key in fields else value
        return Value(fields, own.location)

    def _inherit(self, names: Value, chain: tuple[str, ...]) -> Value:
        merged = Value({}, names.location)
        for name in names.items if isinstance(names.data, list) else [names]:
            if name.string is None or "::" in name.string:
                message = Text("the config that `{place}` inherits from is not a file", place=name.location)
                raise ConfigError(message)
            path = posixpath.join(posixpath.dirname(chain[-1]), name.string.replace("\\", "/"))
            merged = self._merge(merged, self.file(posixpath.normpath(path), chain))
        return merged

    def _from_python(self, text: str, chain: tuple[str, ...]) -> Value:
        path = chain[-1]
        evaluator = Evaluator(path, lambda names: self._inherit(names, chain), self._tick)
        evaluator.run(syntax_tree(text).body)
        base = evaluator.names.pop("_base_", None)
        own = Value(evaluator.names, Location(path, 1))
        return self._merge(base, own) if base else own

    def _parse(self, text: str, chain: tuple[str, ...]) -> Value:
        path = chain[-1]
        suffix = PurePosixPath(path).suffix.lower()
        if suffix == ".py":
            return self._from_python(text, chain)
        own = _from_json(text, path) if suffix == ".json" else _from_yaml(text, path, self._tick)
        for key in _BASE_KEYS:
            if key in own.fields:
                own = self._merge(self._inherit(own.fields.pop(key), chain), own)
        return own

    def file(self, path: str, chain: tuple[str, ...] = ()) -> Value:
        self._files += 1
        if path in chain:
            raise ConfigError(Text("the config `{path}` inherits from itself", path=path))
        if self._files > MAX_FILES:
            raise ConfigError(
                Text("`{path}` inherits from over {count} files", path=self._top, count=MAX_FILES)
            )
        text = self._read(PurePosixPath(path))
        if text is None and chain:
            raise ConfigError(
                Text("cannot read `{path}`, which `{child}` inherits from", path=path, child=chain[-1])
            )
        if text is None:
            raise ConfigError(Text("cannot read the config `{path}`", path=path))
        try:
            return self._parse(text, (*chain, path))
        except ConfigError:
            raise
        except SyntaxError as error:
            raise _malformed(path, error.lineno, error.msg) from error
        except (RecursionError, MemoryError, _TooLargeError) as error:
            raise ConfigError(Text("`{path}` is too large or too deep for a config", path=path)) from error
        except (ValueError, LookupError) as error:
            raise _malformed(path, None, error) from error


def read_config(path: PurePosixPath, read: Read) -> Value:
    """The config with what it inherits merged in. Raises `ConfigError`.

    `read` gives a file's text or None, as `Tree.read` does. It is also asked for the bases, whose paths
    are joined to `path`'s folder and may lead anywhere, so it decides what may be read.
    """
    return _Reader(path, read).file(posixpath.normpath(path))
