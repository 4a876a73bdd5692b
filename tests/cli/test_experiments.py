"""Every experiment runs at its quick size. Nothing here judges a speed."""

import os
import random
import unittest

from common import QUIRE, CommandTest

LIBRARY = os.environ["QUIRE_LIBRARY"]


class Experiments(CommandTest):
    def test_every_experiment_reports_its_rows(self) -> None:
        results = self.run_json(QUIRE, "bench", "--quick", "--rounds", "1")["results"]
        self.assertLessEqual({"read", "miss", "queue", "sync", "zero", "zfod", "swap", "map"},
                             {r["experiment"] for r in results})
        names = [(r["experiment"], r["work"]) for r in results if r["work"]]
        self.assertEqual(len(names), len(set(names)), "two rows would share their sample files")
        for row in (r for r in results if r["kind"] == "row"):
            for contender in (c for c in row["contenders"] if not c["skipped"]):
                self.assertEqual(len(contender["samples"][0]), 1, row["work"])
                self.assertGreaterEqual(contender["medians"][0], 0, row["work"])

    def test_a_users_file_is_only_read(self) -> None:
        seed = int(os.environ.get("QUIRE_TEST_SEED", "1"), 0)
        print(f"QUIRE_TEST_SEED={seed}")
        path = self.directory / os.fsdecode(b'my "data": $(x)\n\xff')
        for size in (1, 63, 4095, 4097, 65537, (32 << 20) + 1):
            with self.subTest(size):
                content = random.Random(seed).randbytes(size)
                path.write_bytes(content)
                before = path.stat()
                report = self.run_json(QUIRE, "bench", "read", path, "--quick", "--rounds", "1",
                                       "--only", "64 B", "--only", "longer")
                self.assertEqual(report["file"], str(path).replace("\udcff", "\ufffd"))
                self.assertIn("the file's own bytes", report["results"][-1]["text"])
                self.assertEqual(any(r["kind"] == "row" for r in report["results"]), size >= 64)
                after = path.stat()
                self.assertEqual((after.st_mtime_ns, after.st_ctime_ns), (before.st_mtime_ns, before.st_ctime_ns))
                self.assertTrue(path.read_bytes() == content)

    def test_a_huge_file_is_read_in_part(self) -> None:
        path = self.directory / "huge"
        path.touch()
        os.truncate(path, 1 << 40)
        report = self.run_json(QUIRE, "bench", "read", path, "--quick", "--only", "cached random 4 KiB")
        self.assertIn("cover the first", report["results"][0]["text"])

    def test_fio_is_optional(self) -> None:
        self.environment["PATH"] = str(self.directory)
        row = self.run_json(QUIRE, "bench", "swap", "--quick", "--rounds", "1", "--only", "in, in seq")["results"][0]
        self.assertEqual([c["skipped"] for c in row["contenders"][:3]], [None, "fio is not installed", None])

    def test_another_build_misses_in_the_same_rounds(self) -> None:
        arguments = (QUIRE, "bench", "miss", "--quick", "--only", "sparse", "--skip", "threads")
        report = self.run_json(*arguments, "--against", LIBRARY)
        self.assertEqual(report["against"], LIBRARY)
        missed = {c["name"]: c["medians"][2] for c in report["results"][0]["contenders"] if not c["skipped"]}
        self.assertEqual(list(missed), ["Quire, 1 thread", "other build, 1 thread"])
        self.assertGreater(min(missed.values()), 99)
        alone = self.run_json(*arguments)["results"][0]["contenders"]
        self.assertEqual([c["name"] for c in alone if not c["skipped"]], ["Quire, 1 thread"])

    def test_against_takes_only_a_build_of_quire(self) -> None:
        (self.directory / "text").write_text("not a library")
        os.mkfifo(self.directory / "fifo")
        for name, message in {"missing": "No such file", "text": "cannot load", "fifo": "not a regular file"}.items():
            with self.subTest(name):
                self.assert_refused(1, message, QUIRE, "bench", "miss", "--against", self.directory / name)
        with open("/proc/self/maps", encoding="utf-8") as maps:
            libc = next(line.split()[-1] for line in maps if "/libc." in line)
        self.assert_refused(1, "is not a build of libquire.so", QUIRE, "bench", "miss", "--against", libc)
        self.assert_refused(2, "--against applies only", QUIRE, "bench", "zero", "--against", LIBRARY)

    def test_the_clock_pool_writes_each_page_that_it_reads(self) -> None:
        row, figure = self.run_json(QUIRE, "bench", "sync", "--quick", "--only", "write-ahead")["results"]
        (quire_written, _, _), (written, flushes, read) = (c["medians"] for c in row["contenders"])
        self.assertEqual(written, read)
        self.assertTrue(0 < flushes < written)
        self.assertAlmostEqual(figure["value"], quire_written / written, places=4)


if __name__ == "__main__":
    unittest.main()
