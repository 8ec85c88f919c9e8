"""Brings the libraries' histories up to date, from the releases on a package index.

Nothing in them is imported or run.

    python scripts/refresh_history.py                # every library; only new releases are fetched
    python scripts/refresh_history.py timm --again   # one from the start, after a change to these scripts
    python scripts/refresh_history.py python --python /usr/bin/python3.15

Run it with the newest Python, since a file whose syntax it does not know counts as open.
"""

import argparse
import gc
import sys
from collections.abc import Sequence
from contextlib import closing
from datetime import date
from pathlib import Path

import msgspec
from history import standard
from history.cache import Cache
from history.index import PYPI
from history.mining import Library, mine

from torchmend.knowledge.history import DATA, PYTHON, Entry
from torchmend.knowledge.history.sieve import sieve
from torchmend.knowledge.history.store import Store

LIBRARIES = Path(__file__).with_name("history") / "libraries.toml"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="LIBRARY")
    parser.add_argument("--again", action="store_true", help="start from nothing, not from the shipped file")
    parser.add_argument("--index", default=PYPI, help="an index with PyPI's JSON API")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "torchmend-history")
    parser.add_argument("--libraries", type=Path, default=LIBRARIES)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument(
        "--python", action="append", default=[], metavar="EXE", help="a Python whose library to add"
    )
    options = parser.parse_args(arguments)
    try:
        libraries = msgspec.toml.decode(options.libraries.read_bytes(), type=dict[str, Library])
        if strange := sorted(set(options.names) - {PYTHON, *libraries}):
            raise ValueError(f"add {', '.join(strange)} to {options.libraries} first")
        for name in options.names or [*libraries, PYTHON]:
            _refresh(name, libraries, options)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


def _refresh(name: str, libraries: dict[str, Library], options: argparse.Namespace) -> None:
    file, index = options.data / f"{name}.bin", options.data / "index.json"
    shipped = Store(file.read_bytes()) if file.exists() and not options.again else None
    if name != PYTHON:
        with closing(Cache(options.cache, name)) as cache:
            packed = mine(name, libraries[name], options.index.rstrip("/"), cache, shipped)
        entry = Entry(
            date.today(), libraries[name].imports, libraries[name].aliases, libraries[name].forwards
        )
    elif shipped or options.python:
        packed, imports = standard.mine(options.python, shipped)
        entry = Entry(date.today(), imports)
    else:
        return
    options.data.mkdir(parents=True, exist_ok=True)
    file.write_bytes(packed)
    entries = (msgspec.json.decode(index.read_bytes()) if index.exists() else {}) | {name: entry}
    lines = [
        f'"{key}": {msgspec.json.encode(entries[key]).decode()}'
        for key in [*libraries, PYTHON]
        if key in entries
    ]
    index.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    sieves = options.data / "sieves.msgpack"
    others = msgspec.msgpack.decode(sieves.read_bytes()) if sieves.exists() else {}
    sieves.write_bytes(
        msgspec.msgpack.encode(others | {name: sieve(Store(packed).all_names())}, order="sorted")
    )
    print(f"{name}: {len(Store(packed).read)} releases read, {len(packed) // 1024} KiB", flush=True)


if __name__ == "__main__":
    gc.set_threshold(1_000_000)  # Millions of small, lasting objects would be scanned again and again.
    sys.exit(main())
