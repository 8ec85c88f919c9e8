"""`scripts/refresh_history.py` reads small wheels from an index on loopback, and the reader answers from what
it wrote.
"""

import io
import json
import random
import re
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from textwrap import dedent

import pytest
import refresh_history

from torchmend.knowledge.history import History, never_has


class Index(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if self.path == "/pypi/lib/json":
            status, data = 200, json.dumps({"releases": server.releases}).encode()
        elif (data := server.files.get(self.path[1:])) is None:
            status, data = 404, b""
        else:
            span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
            status, data = (206, data[int(span[1]) : int(span[2]) + 1]) if span else (200, data)
            server.sent.append((self.path[1:], len(data)))
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Shelf(ThreadingHTTPServer):
    """An index with one library, `lib`. A file's path is given without `lib/`."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Index)
        self.folder, self.releases, self.files, self.sent = folder, {}, {}, []
        (folder / "libraries.toml").write_text('lib.imports = ["lib"]')

    def publish(self, version, files, tag="py3-none-any", requires=(), yanked=False):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as wheel:
            for path, text in ({"__init__.py": ""} if isinstance(files, str) else files).items():
                text = files if isinstance(files, str) else text
                wheel.writestr(f"lib/{path}", dedent(text) if isinstance(text, str) else text)
            wheel.writestr(
                f"lib-{version}.dist-info/METADATA", "".join(f"Requires-Dist: {r}\n" for r in requires)
            )
        self.offer(version, f"lib-{version}-{tag}.whl", packed.getvalue(), yanked)

    def offer(self, version, name, data, yanked=False):
        self.files[name] = data
        file = {"filename": name, "url": f"/{name}", "size": len(data), "yanked": yanked}
        self.releases.setdefault(version, []).append(
            file | {"upload_time": "2021-03-04T05:06:07", "requires_python": ">=3.7"}
        )

    def run(self, *more, cache="cache"):
        places = {"cache": cache, "data": "data", "libraries": "libraries.toml"}
        options = [f"--{option}={self.folder / name}" for option, name in places.items()]
        return refresh_history.main([*more, *options, f"--index=http://127.0.0.1:{self.server_port}/pypi"])

    def mined(self, *releases, cache="cache"):
        """Publishes the releases as 1.0, 2.0 and so on."""
        for number, files in enumerate(releases, 1):
            self.publish(f"{number}.0", files)
        assert self.run(cache=cache) == 0
        return History("lib", (self.folder / "data/lib.bin").read_bytes(), never_has)


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Shelf(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def marks(library, life):
    """One mark for each release that was read: present, absent or unknown."""
    return "".join({True: "+", False: "-", None: "?"}[life.has(version)] for version in library.read)


LAZY = """
    import sys
    from typing import TYPE_CHECKING
    _import_structure = {{"core": [{0!r}]}}
    if TYPE_CHECKING:
        from .core import {0}
    else:
        sys.modules[__name__] = _LazyModule(__name__, _import_structure)
"""
ATTACHED = "import lazy_loader\n__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)"
GUARDED = """
    _old = {{{}}}
    def __getattr__(name):
        if name in _old:
            return _old[name]
        if name == "f":
            raise AttributeError("f has gone")
        raise AttributeError(name)
"""
CORE = {"core.py": "def f(): pass\ndef g(): pass"}

NAMES = {
    "defined": ("lib.f", "-+-", ["", "def f(): pass", "def g(): pass"]),
    "deleted": ("lib.f", "+-", ["f = 1", "f = 1\ndel f"]),
    "only in a string": ("lib.f", "+-", ["f = 1", 'x = """\ndef f():\n    pass\n"""']),
    "set by a function": ("lib.f", "++", ["f = 1", "def start():\n    global f\n    f = 1"]),
    "only for type checkers": ("lib.f", "+?", ["f = 1", "if TYPE_CHECKING:\n    from x import f"]),
    "a private module": ("lib._six.inf", "+-", [{"_six.py": "inf = 1"}, {"other.py": ""}]),
    "star": (
        "lib.f",
        "+-",
        [
            CORE | {"__init__.py": "from .core import *"},
            {"__init__.py": "from .core import *", "core.py": "__all__ = ['g']\nf = g = 1"},
        ],
    ),
    "__all__ from another": (
        "lib.f",
        "+",
        [
            {
                "__init__.py": "from .a import *",
                "a.py": "from . import b\nfrom .b import *\n__all__ = []\n__all__ += b.__all__",
                "b.py": "__all__ = ['f']\nf = 1",
            }
        ],
    ),
    "foreign star": ("lib.f", "+?", ["f = 1", "from other import *"]),
    "lazy module": ("lib.f", "+-", [CORE | {"__init__.py": LAZY.format(name)} for name in "fg"]),
    "lazy stub": (
        "lib.f",
        "-+",
        [CORE | {"__init__.py": ATTACHED, "__init__.pyi": f"from .core import {name}"} for name in "gf"],
    ),
    "guarded __getattr__": ("lib.f", "++-", ["f = 1", GUARDED.format("'f': 1"), GUARDED.format("'g': 1")]),
    "free __getattr__": ("lib.f", "+?", ["f = 1", "def __getattr__(name):\n    return find(name)"]),
    "writes its globals": ("lib.f", "+?", ["f = 1", "for n in names():\n    globals()[n] = 1"]),
    "set by a helper": (
        "lib.f",
        "+?-",
        ["f = 1", "register(__name__, {'f': 'g'})", "register(__name__, {'h': 'g'})"],
    ),
    "made at run time beside a list of other names": (
        "lib.f",
        "+??-",
        [
            "f = 1",
            "globals().update(x)",
            "globals().update(x)\nif TYPE_CHECKING:\n    from y import g",
            "g = 1",
        ],
    ),
    "listed by a function": (
        "lib.f",
        "++?",
        [
            "f = 1",
            {
                "__init__.py": "from .a import *",
                "a.py": "__all__ = []\nf = 1\ndef add(n):\n    __all__.append(n)\nadd('f')",
            },
            {
                "__init__.py": "from .a import *",
                "a.py": "from . import b\nfrom .b import *\n__all__ = []\n__all__ += b.__all__",
                "b.py": "__all__ = []\nfor n in names():\n    globals()[n] = made[n]\n    __all__.append(n)",
            },
        ],
    ),
    "listed by a decorator": (
        "lib.f",
        "+-",
        [
            {"__init__.py": "from .a import *", "a.py": f"__all__ = []\n{mark}def f(): pass"}
            for mark in ("@register_model\n", "")
        ],
    ),
    "computes its list": (
        "lib.f",
        "+?",
        [
            "f = 1",
            "for n in names():\n    locals()[n] = 1\n__all__ = [s for s in dir() if not s.startswith('_')]",
        ],
    ),
    "compiled": ("lib.core.f", "+?", [CORE, {"core.cpython-39-x86_64-linux-gnu.so": b"\x7fELF"}]),
    "stubbed": (
        "lib.core.f",
        "?+-",
        [{"core.abi3.so": b"", "core.pyi": f"def {name}() -> None: ..."} for name in "gfg"],
    ),
    "unparsable": ("lib.f", "+?", ["f = 1", "print 'hello'"]),
    "patched in": ("lib.core.h", "+-", [CORE | {"__init__.py": "from . import core\ncore.h = 1"}, CORE]),
    "inherited": (
        "lib.B.m",
        "++-",
        [
            "class B:\n    def m(self): pass",
            {"__init__.py": "from .a import A\nclass B(A): pass", "a.py": "class A:\n    def m(self): pass"},
            "class B: pass",
        ],
    ),
    "instance attribute": (
        "lib.B.m",
        "+-",
        [f"class B:\n    def __init__(self):\n        self.a, self.{name} = 1, 2" for name in "mn"],
    ),
    "foreign base": ("lib.B.m", "+?", ["class B:\n    m = 1", "import other\nclass B(other.A): pass"]),
    "known foreign base": ("lib.B.m", "+-", ["class B(dict):\n    m = 1", "class B(dict): pass"]),
    "an override that went": ("lib.B.get", "+?", ["class B(dict):\n    get = 1", "class B(dict): pass"]),
    "circular aliases": (
        "lib.f.x",
        "+?",
        ["class f:\n    x = 1", {"__init__.py": "from .a import f", "a.py": "from . import f"}],
    ),
}


@pytest.mark.parametrize(("dotted", "expected", "releases"), NAMES.values(), ids=NAMES)
def test_a_name_is_absent_only_where_the_source_decides_it(shelf, dotted, expected, releases):
    library = shelf.mined(*releases)
    assert marks(library, library.life(dotted)) == expected


WRAPPER = "def wrap(f):\n    def inner(*args, **kwargs):\n        {}\n        return f(*args, **kwargs)\n    return inner\n@wrap\ndef f(a): pass"
FIELDS = "from dataclasses import *\n@dataclass\nclass A:\n    {}\n@dataclass\nclass f(A):\n    c: int = 1"
UPWARD = "class A:\n    def __init__(self, {}=1): pass\nclass f(A):\n    def __init__(self, **kwargs):\n        super().__init__(**kwargs)"

KEYWORDS = {
    "plain": ("+-", ["def f(\n    a,\n    b=(1,\n2),\n) -> int:\n    return 1", "def f(a, b, /): pass"]),
    "kwargs": ("?+", ["def f(**kwargs): pass", "def f(**kwargs):\n    kwargs.pop('b', 1)"]),
    "decorators": ("-?", [WRAPPER.format("log()"), WRAPPER.format("kwargs.pop('b', 1)")]),
    "dataclass": (
        "+--",
        [FIELDS.format(one) for one in ("b: int = 1", "b: int = field(init=False)", "b: ClassVar[int] = 1")],
    ),
    "handed to a base": ("+-", [UPWARD.format(name) for name in "bc"]),
    "metaclass": ("?", ["class f(metaclass=Meta):\n    def __init__(self): pass"]),
    "diamond": (
        "+",
        [
            "class A:\n    def __init__(self): pass\nclass B(A): pass\nclass C(A):\n    def __init__(self, b): pass\nclass f(B, C): pass"
        ],
    ),
}


@pytest.mark.parametrize(("expected", "releases"), KEYWORDS.values(), ids=KEYWORDS)
def test_a_keyword_is_refused_only_where_nothing_could_take_it(shelf, expected, releases):
    library = shelf.mined(*releases)
    assert marks(library, library.takes("lib.f", keywords=("b",))) == expected


def test_a_parameter_becomes_required_and_keyword_only(shelf):
    library = shelf.mined(
        *(f"class A:\n    def __new__(cls, {p}): pass" for p in ("task=None", "task", "*, task"))
    )
    task = library.parameters("lib.A")["task"]
    assert [marks(library, life) for life in (task.life, task.required, task.positional)] == [
        "+++",
        "-++",
        "++-",
    ]
    assert marks(library, library.takes("lib.A", whole=True)) == "+--"
    assert marks(library, library.takes("lib.A", positional=1)) == "++-"


def test_a_move_is_plain_only_if_calls_mean_the_same(shelf):
    code = "def same(a, b=1): pass\ndef changed(a, b={}): pass"
    library = shelf.mined({"old.py": code.format(1)}, {"new.py": code.format(2)})
    found = {
        name: [(move.to, move.plain) for move in library.moves(f"lib.old.{name}")]
        for name in ("same", "changed")
    }
    assert found == {"same": [("lib.new.same", True)], "changed": [("lib.new.changed", False)]}
    assert library.named("same") == ["lib.new.same", "lib.old.same"]


def test_a_rename_is_plain_only_if_the_default_stays(shelf):
    library = shelf.mined(
        "def f(n_iter=1, a=0, multichannel=False): pass", "def f(num_iter=1, a=0, channel_axis=None): pass"
    )
    moves = {old: library.renamed("lib.f", old) for old in ("n_iter", "a", "multichannel")}
    found = {old: (move.to, move.plain) for old, move in moves.items() if move}
    assert found == {"n_iter": ("num_iter", True), "multichannel": ("channel_axis", False)}


def test_a_boundary_inside_a_series_is_found_without_reading_every_release(shelf):
    for patch in range(17):
        shelf.publish(f"1.0.{patch}", "def f(): pass" if patch < 6 else "")
    library = shelf.mined()
    life = library.life("lib.f")
    assert life.nearest().requirement == "<=1.0.5"
    assert [life.has(v) for v in ("1.0.1", "1.0.6", "1.0.12", "1.0.17", "0.9", "nonsense")] == [
        True,
        False,
        False,
        None,
        None,
        None,
    ]
    assert (len(library.read), len(library.releases)) == (6, 17)


def test_releases_keep_their_pythons_and_requirements(shelf):
    shelf.publish(
        "1.0", "", tag="cp38-cp38-manylinux1_x86_64", requires=["numpy<2", 'pytest; extra == "test"']
    )
    shelf.publish("1.1", "", tag="cp39-abi3-win_amd64")
    shelf.publish("1.2", "", yanked=True)
    shelf.publish("2.0rc1", "")
    old, new = shelf.mined().releases
    assert (old.version, str(old.date), old.requirements) == ("1.0", "2021-03-04", ("numpy<2",))
    assert [old.has_wheel("3.8"), old.has_wheel("3.9"), old.allows("3.6")] == [True, False, False]
    assert [new.has_wheel("3.12", "windows-x86_64"), new.has_wheel("3.12")] == [True, False]


def test_a_release_with_no_wheel_is_read_from_its_source_archive(shelf):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, data in {
            "src/lib/__init__.py": b"f = 1",
            "src/lib.egg-info/requires.txt": b"six\n\n[test]\npytest\n",
        }.items():
            member = tarfile.TarInfo(f"lib-0.1/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    shelf.offer("0.1", "lib-0.1.tar.gz", packed.getvalue())
    library = shelf.mined("")
    assert marks(library, library.life("lib.f")) == "+-"
    assert library.releases[0].requirements == ("six",)


def test_compiled_code_is_not_downloaded(shelf):
    library = shelf.mined({"a.py": "f = 1", "big.so": random.Random(0).randbytes(3_000_000), "z.py": "g = 1"})
    assert library.life("lib.a.f") and library.life("lib.z.g")
    assert sum(size for _, size in shelf.sent) < 200_000


def test_a_refresh_with_no_cache_fetches_only_the_new_release_and_equals_a_fresh_start(shelf):
    shelf.mined("def f(a): pass", "def f(b): pass\nclass C: pass")
    shelf.publish("1.5", "g = 1")
    shelf.sent.clear()
    library = shelf.mined(cache="empty")
    assert {name for name, _ in shelf.sent} == {"lib-1.5-py3-none-any.whl"}
    assert marks(library, library.life("lib.f")) == "+-+"
    refreshed = (shelf.folder / "data/lib.bin").read_bytes()
    assert shelf.run("--again") == 0
    assert (shelf.folder / "data/lib.bin").read_bytes() == refreshed


def test_bad_input_is_named_and_nothing_is_written(shelf, capsys):
    assert shelf.run("other") == 2
    assert "add other to" in capsys.readouterr().err
    shelf.offer("1.0", "lib-1.0-py3-none-any.whl", b"not a zip file, whatever its name says")
    assert shelf.run() == 2
    assert "lib-1.0-py3-none-any.whl" in capsys.readouterr().err
    assert not (shelf.folder / "data").exists()


@pytest.mark.slow
def test_the_standard_library_is_read_from_an_interpreter(shelf):
    assert shelf.run("python", "--python", sys.executable) == 0
    library = History("python", (shelf.folder / "data/python.bin").read_bytes(), never_has)
    version = "{}.{}.{}".format(*sys.version_info)
    assert library.life("collections.abc.Mapping.get").has(version)
    assert not library.may_have("collections.Mapping", version)
    assert library.may_have("os.startfile", version)
