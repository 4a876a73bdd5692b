"""`quire sim` as people run it."""

import gzip
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

QUIRE = os.environ["QUIRE_COMMAND"]
LOOP = "".join(f"{page}\n" for page in range(1200)) * 5


class SimTest(unittest.TestCase):
    def setUp(self) -> None:
        holder = tempfile.TemporaryDirectory(dir=os.environ.get("QUIRE_TEST_DIR"))
        self.addCleanup(holder.cleanup)
        self.directory = Path(holder.name)
        self.environment = {**os.environ, "TMPDIR": holder.name}

    def sim(self, *arguments: str, trace: str = LOOP, status: int = 0) -> "subprocess.CompletedProcess[str]":
        result = subprocess.run([QUIRE, "sim", *arguments], input=trace, env=self.environment,
                                capture_output=True, encoding="utf-8", check=False)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def rows(self, *arguments: str, trace: str = LOOP) -> Any:
        return json.loads(self.sim("--json", *arguments, "-", trace=trace).stdout)

    def test_json_has_a_row_for_each_policy_and_size(self) -> None:
        rows = self.rows("--pages", "1000, 8MiB", "--policy", "LRU,opt,quire,lru")
        self.assertEqual(rows[:4], [
            {"policy": "lru", "pages": 1000, "requests": 6000, "misses": 6000},
            {"policy": "lru", "pages": 2048, "requests": 6000, "misses": 1200},
            {"policy": "opt", "pages": 1000, "requests": 6000, "misses": 2000},
            {"policy": "opt", "pages": 2048, "requests": 6000, "misses": 1200},
        ])
        self.assertEqual([row["policy"] for row in rows[4:]], ["quire", "quire"])
        self.assertLess(rows[4]["misses"], 1200 + 4800 * 0.3)

    def test_a_curve_agrees_with_its_sizes_given_one_by_one(self) -> None:
        trace = "".join(f"{i * i % 4001}\n" for i in range(70000))
        curve = self.rows("--policy", "quire,lru,opt", trace=trace)
        sizes = [row["pages"] for row in curve if row["policy"] == "lru"]
        self.assertEqual(sizes[-1], 2001)
        self.assertEqual(curve, self.rows("--policy", "quire,lru,opt", "--pages", ",".join(map(str, sizes)),
                                          trace=trace))
        self.assertEqual(list(self.directory.iterdir()), [])

    def test_the_curve_is_drawn(self) -> None:
        lines = self.sim("-").stdout.splitlines()
        self.assertIn("6000 requests for 1200 distinct pages", lines[0])
        self.assertRegex(lines[-1], r"1200 +4\.\d+ MiB +20\.00% +20\.00% +\|\S+ +\|")

    def test_the_largest_size_and_a_single_request_work(self) -> None:
        self.assertEqual([row["misses"] for row in self.rows("--pages", str(2**28))], [1200, 1200])
        self.assertEqual([row["misses"] for row in self.rows(trace="9")], [1, 1])

    def test_page_size_and_columns(self) -> None:
        rows = self.rows("--page-size", "64k", "--columns", "3,1", "--pages", "1MiB", trace="65537,7,0\n")
        self.assertEqual((rows[0]["pages"], rows[0]["requests"]), (16, 2))

    def test_sectors_are_read_by_layout_or_by_unit(self) -> None:
        trace = "0,0,4096,r,0.0\n0,8,4096,r,0.1\n0,16,4096,r,0.2\n"
        for options in "--layout SPC", "--columns 2,3 --offset-unit 512 --size-unit 1 --device-column 1":
            result = self.sim(*options.split(), "-", trace=trace)
            self.assertIn("3 requests for 3 distinct pages", result.stdout)
            self.assertEqual(result.stderr, "")
        result = self.sim("--columns", "2,3", "--json", "-", trace=trace)
        self.assertRegex(result.stderr, "warning: the offsets look like sectors.*\n.*--layout spc")
        self.assertEqual(json.loads(result.stdout)[0]["requests"], 5)

    def test_devices_and_events_can_be_chosen(self) -> None:
        for devices, pages in ("3,4", 3), ("3", 2), ("none", 1):
            result = self.sim("--columns", "1,2", "--size-unit", "4K", "--device-column", devices, "-",
                              trace="0 1 8 0\n0 1 8 16\n0 1 9 0\n")
            self.assertIn(f"3 requests for {pages} distinct", result.stdout)
        self.assertEqual(self.rows("--event", "d", trace="8,0 0 1 0.1 7 D W 8 + 16 [dd]\n")[0]["requests"], 2)

    def test_a_skipped_title_is_mentioned(self) -> None:
        self.assertIn("skipped 1 line of title, from line 2", self.sim("-", trace="\nMy trace\n1\n").stderr)

    def test_a_bad_line_gives_no_result_and_cannot_drive_the_terminal(self) -> None:
        result = self.sim("--json", "-", trace="1\n2\n\x1b[2J\n", status=1)
        self.assertEqual(result.stdout, "")
        self.assertIn('standard input: line 3: the page number "\\x1b[2J" is not a number', result.stderr)

    def test_the_command_for_a_compressed_file_works(self) -> None:
        path = self.directory / "it's $(a) \t trace.gz"
        path.write_bytes(gzip.compress(LOOP.encode()))
        command = self.sim(str(path), status=1).stderr.splitlines()[-1].split(": ", 1)[1]
        environment = {**self.environment, "PATH": f"{Path(QUIRE).parent}:{os.environ['PATH']}"}
        result = subprocess.run(["bash", "-c", command], env=environment, capture_output=True, text=True, check=True)
        self.assertIn("6000 requests", result.stdout)

    def test_files_that_cannot_be_used_are_named(self) -> None:
        self.assertIn("absent: No such file", self.sim(str(self.directory / "absent"), status=1).stderr)
        self.assertIn("Is a directory", self.sim(str(self.directory), status=1).stderr)
        self.environment["TMPDIR"] = str(self.directory / "absent")
        self.assertIn("set TMPDIR", self.sim("-", status=1).stderr)

    def test_bad_options_are_usage_errors(self) -> None:
        for option, value, cause in [
            ("--pages", "0", "from 1 page"),
            ("--pages", str(2**28 + 1), "limit"),
            ("--pages", "64k", "256MiB"),
            ("--pages", "1,,2", "neither"),
            ("--pages", "10,000", "commas separate"),
            ("--pages", ",".join(["1"] * 257), "256 sizes"),
            ("--policy", "arc", "quire, lru or opt"),
            ("--page-size", "1000", "power of two"),
            ("--columns", "2,2", "two different columns"),
            ("--columns", "2", "two different columns"),
            ("--layout", "csv", "spc, alibaba"),
            ("--offset-unit", "0", "512 for sectors"),
            ("--size-unit", "sectors", "512 for sectors"),
            ("--device-column", "0", "or none"),
            ("--event", "G", "Q, D or C"),
            ("--layout=spc", "--columns=1,2", "not both"),
            ("--layout=spc", "--device-column=2", "is the offset"),
        ]:
            with self.subTest(option=option, value=value):
                self.assertIn(cause, self.sim(option, value, "-", trace="", status=2).stderr)
        self.assertIn("one trace", self.sim(trace="", status=2).stderr)
        self.assertIn("Examples:", self.sim("--help", trace="").stdout)


if __name__ == "__main__":
    unittest.main()
