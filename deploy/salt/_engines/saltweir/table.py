"""What the engine keeps on disk."""

import json
import logging
import os
import sqlite3
from typing import Any

log = logging.getLogger(__name__)


class Table:
    """A map from names to JSON values, in a SQLite file. Its owner locks it."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._unsaved: dict[str, Any] = {}
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        try:
            self._open()
        except sqlite3.OperationalError:
            raise  # It is locked, or the disk is full. The file may be sound.
        except (sqlite3.DatabaseError, ValueError):
            log.error("%s is damaged, and is set aside. The other masters will make up for it.", path)
            self._db.close()
            os.replace(path, path + ".damaged")
            self._open()
        self._file = os.stat(path)

    def is_in_place(self) -> bool:
        """Return false once its folder has been removed, or put back from a backup."""
        try:
            return os.path.samestat(self._file, os.stat(self._path))
        except OSError:
            return False

    def _open(self) -> None:
        self._db = sqlite3.connect(self._path, check_same_thread=False)
        # With this, the log needs no shared memory, which a network file system lacks.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("CREATE TABLE IF NOT EXISTS format1 (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")
        self._found = {name: json.loads(value) for name, value in self._db.execute("SELECT name, value FROM format1")}

    def take(self) -> dict[str, Any]:
        """Return what the file held when it was opened. It can be had once."""
        found, self._found = self._found, {}
        return found

    def put(self, name: str, value: Any) -> None:
        """None removes the name."""
        self._unsaved[name] = value

    def commit(self) -> None:
        if not self._unsaved:
            return
        with self._db:
            for name, value in self._unsaved.items():
                if value is None:
                    self._db.execute("DELETE FROM format1 WHERE name = ?", (name,))
                else:
                    self._db.execute("REPLACE INTO format1 VALUES (?, ?)", (name, json.dumps(value)))
        self._unsaved.clear()

    def close(self) -> None:
        self._db.close()
