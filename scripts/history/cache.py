"""Keeps what was downloaded and what was parsed, so that neither is done twice."""

import sqlite3
import threading
from collections.abc import Callable, Iterable
from pathlib import Path


class Cache:
    """Bytes by key, in one file for each library. Threads may share it."""

    def __init__(self, folder: Path, library: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = threading.Lock()
        self._db = sqlite3.connect(folder / f"{library}.sqlite", timeout=600, check_same_thread=False)
        self._db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
            "CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, value BLOB)"
        )

    def __contains__(self, key: str) -> bool:
        with self._lock:
            return bool(self._db.execute("SELECT 1 FROM kept WHERE key = ?", [key]).fetchone())

    def __getitem__(self, key: str) -> bytes:
        with self._lock:
            return bytes(self._db.execute("SELECT value FROM kept WHERE key = ?", [key]).fetchone()[0])

    def keep(self, items: Iterable[tuple[str, bytes]]) -> None:
        with self._lock, self._db:
            self._db.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?)", items)

    def made(self, key: str, make: Callable[[], bytes]) -> bytes:
        if key not in self:
            self.keep([(key, make())])
        return self[key]

    def close(self) -> None:
        self._db.close()
