"""The loadable extension in the sqlite3 shell and in Python. Usage: clients.py PATH/quire_vfs.so"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import unittest
from contextlib import closing
from pathlib import Path

EXTENSION = Path(sys.argv[1]).resolve()
FILL = """CREATE TABLE t(id INTEGER PRIMARY KEY, body);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 6000)
INSERT INTO t SELECT i, randomblob(1000) FROM n;"""


class InScratch(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="quire-", dir=os.environ.get("QUIRE_TEST_DIR"))
        self.addCleanup(scratch.cleanup)
        self.directory = Path(scratch.name).resolve()


@unittest.skipUnless(shutil.which("sqlite3"), "the sqlite3 shell is not installed")
class Shell(InScratch):
    def shell(self, *lines: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            ["sqlite3", "-batch", "-init", os.devnull],
            input="\n".join(lines),
            cwd=self.directory,
            env={**os.environ, "LD_LIBRARY_PATH": str(EXTENSION.parent)},
            capture_output=True,
            text=True,
            check=False,
        )

    def test_the_two_lines(self) -> None:
        result = self.shell(
            ".load quire_vfs",
            ".open file:app.db?vfs=quire&budget=256M",
            FILL,
            ".backup copy.db",
            ".vfsname",
            "PRAGMA quire_report=json;",
        )
        self.assertEqual(result.stderr, "")
        name, report = result.stdout.split("\n", 1)
        self.assertEqual(name, "quire")
        counters = json.loads(report)["counters"]
        self.assertEqual(counters["budget"], 256 << 20)
        self.assertGreaterEqual(counters["backing_write_bytes"], 6_000_000)
        for file in ("app.db", "copy.db"):
            stock = self.shell(f".open {file}", "PRAGMA integrity_check;", "SELECT count(*) FROM t;")
            self.assertEqual(stock.stdout, "ok\n6000\n")

    def test_a_bad_parameter_is_logged(self) -> None:
        result = self.shell(".load quire_vfs", ".log stderr", ".open file:app.db?vfs=quire&budget=lots")
        self.assertIn("budget=lots: expected a size", result.stderr)
        self.assertIn("unable to open database", result.stderr)
        self.assertFalse((self.directory / "app.db").exists())


@unittest.skipUnless(hasattr(sqlite3.Connection, "load_extension"), "this Python cannot load extensions")
class Python(InScratch):
    def setUp(self) -> None:
        super().setUp()
        self.uri = (self.directory / "app.db").as_uri()
        with closing(sqlite3.connect(":memory:")) as loader:
            loader.enable_load_extension(True)
            loader.load_extension(str(EXTENSION))

    def connect(self, query: str = "vfs=quire&budget=4M") -> "closing[sqlite3.Connection]":
        return closing(sqlite3.connect(f"{self.uri}?{query}", uri=True, timeout=0))

    def counter(self, db: sqlite3.Connection, name: str) -> int:
        (report,) = db.execute("PRAGMA quire_report=json").fetchone()
        return int(json.loads(report)["counters"][name])

    def test_connections_share_the_cache(self) -> None:
        with self.connect() as writer, self.connect() as reader:
            writer.executescript("PRAGMA journal_mode=WAL;" + FILL + "PRAGMA wal_checkpoint(TRUNCATE);")
            self.assertEqual(self.counter(reader, "pinned_pages"), 0)
            rows = reader.execute("SELECT id FROM t")
            self.assertGreater(self.counter(reader, "pinned_pages"), 0)
            self.assertEqual([row for (row,) in rows], list(range(1, 6001)))
            with self.connect("vfs=unix") as stock, self.assertRaisesRegex(sqlite3.OperationalError, "locked"):
                stock.execute("SELECT * FROM t")
        with self.connect("vfs=unix") as stock:
            self.assertEqual(stock.execute("PRAGMA integrity_check").fetchall(), [("ok",)])

    def test_a_bad_parameter_fails_the_open(self) -> None:
        with self.assertRaisesRegex(sqlite3.OperationalError, "unable to open"):
            self.connect("vfs=quire&budget=lots")


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], "--verbose", *sys.argv[2:]])
