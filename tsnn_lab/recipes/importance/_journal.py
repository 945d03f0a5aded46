"""A fit's checkpoint: an SQLite file of what it has computed, by a digest of what went in.

A fit that is run again draws the same points, and finds their values here. Training on a GPU never
repeats exactly, so the trained weights are kept too.
"""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tsnn_lab.base import AnyArray, Floats, Floats32, InputError, PathLike, as_path

_APPLICATION = int.from_bytes(b"tsnn")
_TABLES = f"""
    BEGIN;
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = 1;
    CREATE TABLE evaluations (point BLOB PRIMARY KEY, value REAL NOT NULL) WITHOUT ROWID;
    CREATE TABLE weights (digest BLOB PRIMARY KEY, weights BLOB NOT NULL);
    COMMIT;
"""


class Journal:
    """Points are little-endian float64, and weights float32."""

    def __init__(self, path: PathLike) -> None:
        self.path = as_path(path)
        is_new = not self.path.exists() or not self.path.stat().st_size
        with self._errors():
            self._file = sqlite3.connect(self.path)
            try:
                # A commit then outlasts a killed process, and does not wait for the disk.
                self._file.execute("PRAGMA synchronous = OFF")
                if is_new:
                    self._file.executescript(_TABLES)
                if self._file.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
                    raise sqlite3.DatabaseError("it is another program's database")
            except sqlite3.Error:
                self.close()
                raise

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(f"{self.path} cannot be a sampler's checkpoint: {error}.") from error

    def close(self) -> None:
        self._file.close()

    def check(self, function: Callable[[Floats], Floats], dims: int) -> None:
        """Evaluate the best stored point again, since another function's values would be wrong."""
        with self._errors():
            best = self._file.execute("SELECT point, MAX(value) FROM evaluations").fetchone()
        if best[0] is None:
            return
        point = np.frombuffer(best[0], "<f8")
        if len(point) != dims or not np.isclose(function(point[None])[0], best[1], 1e-6, 0):
            raise InputError(
                f"The checkpoint {self.path} is of another function, which was {best[1]} at "
                f"{point.tolist()}. Delete it, or give another path."
            )

    def values(self, x: Floats) -> Floats:
        """NaN for a point that has none."""
        query = "SELECT value FROM evaluations WHERE point = ?"
        with self._errors():
            found = [self._file.execute(query, (key,)).fetchone() for key in _keys(x)]
        return np.array([np.nan if row is None else row[0] for row in found])

    def add(self, x: Floats, values: Floats) -> None:
        known = ~np.isnan(values)
        rows = zip(_keys(x[known]), values[known].tolist(), strict=True)
        with self._errors(), self._file:
            self._file.executemany("INSERT OR REPLACE INTO evaluations VALUES (?, ?)", rows)

    def weights(self, inputs: Sequence[AnyArray], train: Callable[[], Floats32]) -> Floats32:
        """What `train` gave when it was first called with these inputs."""
        digest = hashlib.sha256(b"".join(array.tobytes() for array in inputs)).digest()
        with self._errors():
            query = "SELECT weights FROM weights WHERE digest = ?"
            if row := self._file.execute(query, (digest,)).fetchone():
                return np.frombuffer(row[0], "<f4")
        weights = train()
        with self._errors(), self._file:
            row = digest, weights.astype("<f4").tobytes()
            self._file.execute("INSERT OR REPLACE INTO weights VALUES (?, ?)", row)
        return weights


def _keys(x: Floats) -> list[bytes]:
    return [row.tobytes() for row in x.astype("<f8")]
