"""Slow results by key, on disk, up to a size. Those that were used longest ago go first.

It is only ever a shortcut: whatever is damaged, locked or unwritable counts as absent.
"""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

from viewfuse.errors import InputError
from viewfuse.storage import cache_path

DEFAULT_GIGABYTES = 2.0
KEPT_SHARE = 0.8  # of the limit, after making room
WAIT_SECONDS = 0.5  # another command's write takes milliseconds
FAILURES = sqlite3.Error, UnicodeDecodeError  # an error's message may quote damaged bytes
NOT_DAMAGE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_CANTOPEN,
}
SCHEMA = """
PRAGMA synchronous = OFF;
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, used INT, checksum INT, value BLOB);
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
"""


def _limit() -> float:
    """In bytes."""
    try:
        return float(os.environ.get("VIEWFUSE_CACHE_GB") or DEFAULT_GIGABYTES) * 2**30
    except ValueError:
        raise InputError("VIEWFUSE_CACHE_GB must be a number, such as 2, or 0 for none") from None


@contextmanager
def _connected() -> Iterator[sqlite3.Connection]:
    path = cache_path("", "results", ".sqlite")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=WAIT_SECONDS)) as database:
            database.executescript(SCHEMA)
            with database:
                yield database
    except FAILURES as error:
        if (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF not in NOT_DAMAGE:
            path.unlink(missing_ok=True)
        raise


def _make_room(database: sqlite3.Connection, limit: float) -> None:
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    if (size := database.execute(query).fetchone()[0]) > limit:
        (count,) = database.execute("SELECT count(*) FROM entries").fetchone()
        oldest = "SELECT rowid FROM entries ORDER BY used LIMIT ?"
        surplus = count - int(count * KEPT_SHARE * limit / size)
        database.execute(f"DELETE FROM entries WHERE rowid IN ({oldest})", [surplus])


def recall(keys: Sequence[str]) -> dict[str, bytes]:
    """Those of the keys that it holds."""
    found: dict[str, bytes] = {}
    if _limit() <= 0:
        return found
    with suppress(OSError, *FAILURES), _connected() as database:
        for key in keys:
            query = "SELECT checksum, CAST(value AS BLOB) FROM entries WHERE key = ?"
            checksum, value = database.execute(query, [key]).fetchone() or (None, None)
            if value and checksum == zlib.crc32(key.encode() + value):
                found[key] = value
        uses = [(time.time_ns(), key) for key in found]
        database.executemany("UPDATE entries SET used = ? WHERE key = ?", uses)
        _make_room(database, _limit())
    return found


def store(values: Mapping[str, bytes]) -> None:
    if (limit := _limit()) <= 0:
        return
    rows = [(key, time.time_ns(), zlib.crc32(key.encode() + x), x) for key, x in values.items()]
    with suppress(OSError, *FAILURES), _connected() as database:
        database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
        _make_room(database, limit)
