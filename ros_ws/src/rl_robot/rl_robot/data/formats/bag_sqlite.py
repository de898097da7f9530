"""An SQLite file of a bag, whole or damaged."""

import sqlite3
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from rl_robot.data.formats.bag_storage import LOSS, Kind, Message, Storage


class Sqlite(Storage):
    def messages(self, plain: Path, topics: Collection[str]) -> Iterator[Message]:
        wanted, received_ns = self._wanted(topics), 0
        channels = ",".join(map(str, wanted))
        query = f"SELECT timestamp, topic_id, data FROM messages WHERE topic_id IN ({channels}) "
        with closing(self._connect(plain)) as database:
            try:
                for received_ns, channel, data in database.execute(query + self._order):
                    yield received_ns, wanted[channel], data
            except sqlite3.DatabaseError as error:
                self.problem = f"it is damaged ({error}), and is read up to the damage"
        if self.problem:
            yield received_ns, LOSS, b""

    def _open(self, plain: Path) -> None:
        with closing(self._connect(plain)) as database:
            query = "SELECT id, name, type, serialization_format FROM topics"
            for channel, topic, *kind in database.execute(query):
                self._declare(int(channel), topic, Kind(*kind))
            self._order = "ORDER BY timestamp"
            (page_bytes,) = database.execute("PRAGMA page_size").fetchone()
            with suppress(sqlite3.DatabaseError):
                query = "SELECT topic_id, count(*) FROM messages GROUP BY topic_id"
                counts = database.execute(query).fetchall()
                if plain.stat().st_size % page_bytes == 0:
                    for channel, count in counts:
                        self.counts[self._names[channel]] += count
                    return
            self._salvage(database, page_bytes)

    def _salvage(self, database: sqlite3.Connection, page_bytes: int) -> None:
        """Rows as they were written, short of the last page: a torn one reads as whole."""
        doubtful, last_id, held = deque[tuple[int, int, int]](), 0, 0
        query = "SELECT id, topic_id, length(data) FROM messages ORDER BY id"
        with suppress(sqlite3.DatabaseError, KeyError, TypeError):
            for row in database.execute(query):
                doubtful.append(row)
                held += row[2]
                while held - doubtful[0][2] > page_bytes:
                    last_id, channel, size = doubtful.popleft()
                    self.counts[self._names[channel]] += 1
                    held -= size
        self._order = f"AND id <= {int(last_id)} ORDER BY id"
        self.problem = (
            f"it is damaged; the {self.counts.total()} messages before the damage are used"
        )

    @staticmethod
    def _connect(plain: Path) -> sqlite3.Connection:
        """A killed recorder may leave a log beside the file, which holds its last messages."""
        logged = plain.with_name(f"{plain.name}-wal").exists()
        address = f"{plain.resolve().as_uri()}?mode=ro{'' if logged else '&immutable=1'}"
        database = sqlite3.connect(address, uri=True)
        database.execute("PRAGMA writable_schema=ON")  # or a file cut short is refused as a whole
        return database
