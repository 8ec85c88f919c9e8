"""What an mmsegmentation dataset class adds to its config: suffixes, and `reduce_zero_label`."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from torchmend.evidence.repo.walk import walk
from torchmend.knowledge import table
from torchmend.model.syntax import syntax_tree_if_valid

_SETTINGS = ("img_suffix", "seg_map_suffix", "reduce_zero_label")
_PLAIN = ("CustomDataset", "BaseSegDataset")
_LISTING = {"load_annotations", "load_data_list"}
_LOADING = {"__getitem__", "prepare_train_img", "prepare_data", "get_label_map"}


@dataclass(frozen=True)
class DatasetClass:
    settings: dict[str, object] = field(default_factory=dict)
    # How many class names it has. A config that lists fewer picks those, and renumbers the labels.
    names: int | None = 0
    lists_as_usual: bool = True
    loads_itself: bool = False


def _names(node: ast.ClassDef) -> Iterator[int]:
    """Returns the length of `CLASSES`, or of `classes` in `METAINFO`."""
    for part in (part for line in node.body if isinstance(line, ast.Assign) for part in ast.walk(line)):
        match part:
            case ast.Assign(targets=[ast.Name(id="CLASSES")]) | ast.keyword(arg="classes"):
                if isinstance(part.value, ast.Tuple | ast.List):
                    yield len(part.value.elts)
            case ast.Dict():
                for key, value in zip(part.keys, part.values, strict=True):
                    if getattr(key, "value", None) == "classes" and isinstance(value, ast.Tuple | ast.List):
                        yield len(value.elts)


def _constants(function: ast.FunctionDef) -> Iterator[tuple[str, object]]:
    names = [argument.arg for argument in function.args.args]
    pairs: list[tuple[str | None, ast.expr]] = list(
        zip(names[::-1], function.args.defaults[::-1], strict=False)
    )
    pairs += [(node.arg, node.value) for node in ast.walk(function) if isinstance(node, ast.keyword)]
    for name, value in pairs:
        if name in _SETTINGS and isinstance(value, ast.Constant):
            yield name, value.value


class DatasetClasses:
    """The repository's own definition comes first, as people edit the stock ones."""

    def __init__(self, repo: str) -> None:
        self._repo = repo

    @cached_property
    def _sources(self) -> list[str]:
        tree = walk(self._repo)
        paths = [path for path in tree.files if path.suffix == ".py" and re.search("data", str(path), re.I)]
        return [text for path in paths if "configs" not in path.parts and (text := tree.read(path))]

    def _definition(self, name: str) -> ast.ClassDef | None:
        for text in self._sources:
            if f"class {name}(" in text and (module := syntax_tree_if_valid(text)):
                for node in module.body:
                    if isinstance(node, ast.ClassDef) and node.name == name and node.bases:
                        return node
        return None

    def named(self, name: str, depth: int = 0) -> DatasetClass:
        name = name.rpartition(".")[2]
        if name in _PLAIN:
            return DatasetClass({"img_suffix": ".jpg", "seg_map_suffix": ".png"})
        if depth < 8 and (node := self._definition(name)):
            base = self.named(ast.unparse(node.bases[0]), depth + 1)
            methods = {item.name: item for item in node.body if isinstance(item, ast.FunctionDef)}
            own = dict(_constants(methods["__init__"])) if "__init__" in methods else {}
            return DatasetClass(
                base.settings | own,
                next(_names(node), base.names),
                base.lists_as_usual and not methods.keys() & _LISTING,
                base.loads_itself or bool(methods.keys() & _LOADING),
            )
        for row in table.rows("mmseg_datasets"):
            if row["name"] == name:
                reduces = row["reduce_zero_label"] == "yes"
                return DatasetClass(
                    {key: row[key] for key in _SETTINGS} | {"reduce_zero_label": reduces}, None
                )
        return DatasetClass(lists_as_usual=False)
