"""The lock file and the imports keep the shape that contributors rely on."""

import re
from itertools import chain
from pathlib import Path

import grimp
import msgspec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent


def test_the_lock_file_pins_every_requirement_and_names_no_place():
    lines = [
        line for line in (ROOT / "requirements.lock").read_text().splitlines() if not line.startswith("#")
    ]
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+(?: ; [^/]+)?", line)] == []
    pins = [line.partition(" ;")[0].split("==") for line in lines]
    project = msgspec.toml.decode((ROOT / "pyproject.toml").read_bytes())["project"]
    for wanted in map(
        Requirement, chain(project["dependencies"], *project["optional-dependencies"].values())
    ):
        versions = [version for name, version in pins if name == canonicalize_name(wanted.name)]
        assert any(version in wanted.specifier for version in versions), f"run scripts/lock for {wanted}"


def test_no_package_imports_a_module_that_imports_it_back():
    """import-linter forbids cycles between siblings, and does not see those through an `__init__.py`."""
    graph = grimp.build_graph("torchmend", "torchmend_runtime", cache_dir=None)
    cycles = [
        (package, *back)
        for package in filter(graph.find_children, graph.modules)
        for imported in graph.find_modules_directly_imported_by(package)
        if (back := graph.find_shortest_chain(imported, package))
    ]
    assert cycles == []
