"""The benchmark harness and scripts/figures.py, driven by a program whose samples are fixed."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path
from xml.etree import ElementTree

from common import SCRIPTED, CommandTest

FIGURES = Path(__file__).parents[2] / "scripts" / "figures.py"


class Reports(CommandTest):
    def test_ratios_follow_each_metrics_direction(self) -> None:
        row = self.run_json(SCRIPTED, "rows")["results"][0]
        self.assertEqual(row["work"], 'a "quoted" row/name')
        self.assertEqual([(r["ratio"], r["low"], r["high"], r["met"]) for r in row["ratios"]],
                         [(4, 4, 4, True), (0.5, 0.5, 0.5, False), (None, None, None, None)])

    def test_void_samples_are_taken_again_and_counted(self) -> None:
        fast, _, _, void, absent = self.run_json(SCRIPTED, "rows")["results"][0]["contenders"]
        self.assertEqual((fast["voided"], fast["samples"]), (2, [[10] * 9, [100] * 9]))
        self.assertIn("void", void["skipped"])
        self.assertEqual((absent["skipped"], absent["samples"]), ("not installed", [[], []]))

    def test_samples_are_interleaved_in_changing_order(self) -> None:
        order = self.run_json(SCRIPTED, "rows", "--rounds", "12")["results"][1]["text"]
        rounds = [order[start:start + 3] for start in range(0, len(order), 3)]
        self.assertEqual([sorted(letters) for letters in rounds], [["f", "l", "s"]] * 12)
        self.assertEqual({letters[0] for letters in rounds}, {"f", "l", "s"})

    def test_the_table_ends_with_the_targets(self) -> None:
        text = self.run_command(SCRIPTED, "rows").stdout
        self.assertIn("fast against slow, time: 4.00x [4.00, 4.00]  target 4x  met", text)
        self.assertRegex(text, r"limit +#{24} .*5.00 ns")
        self.assertRegex(text, r"row/name +10.0 ns +40.0 ns +5.00 ns +4.00x +target 4x +met")
        self.assertRegex(text, r"below its bound .* target at least 75  MISSED")
        self.assertTrue(text.endswith("Targets: 2 met, 2 missed, 1 not measured.\n"), text)

    def test_a_quick_run_judges_nothing(self) -> None:
        self.assertNotRegex(self.run_command(SCRIPTED, "rows", "--quick").stdout, r"\bmet\b|MISSED")

    def test_only_picks_rows(self) -> None:
        results = self.run_json(SCRIPTED, "rows", "--only", "BELOW", "--only", "imposs")["results"]
        self.assertEqual([r["work"] for r in results if r["work"]], ["below its bound", "impossible"])
        self.assert_refused(2, "no row's name contains 'nothing'", SCRIPTED, "rows", "--only", "nothing")

    def test_skip_leaves_contenders_out(self) -> None:
        row, order = self.run_json(SCRIPTED, "rows", "--skip", "SLO", "--skip", "limit")["results"][:2]
        self.assertEqual([c["name"] for c in row["contenders"] if not c["skipped"]], ["fast"])
        self.assertEqual(set(order["text"]), {"f"})

    def test_ministat_reads_the_samples(self) -> None:
        samples = self.directory / "samples"
        self.run_command(SCRIPTED, "rows", "--samples", samples)
        self.assertEqual(len(list(samples.iterdir())), 6)
        if not shutil.which("ministat"):
            self.skipTest("ministat is not installed")
        text = self.run_command("ministat", "-n", samples / "rows.a-quoted-row-name.slow.time").stdout
        self.assertRegex(text, r"x +9 +40 +40 +40")

    def test_a_terminal_shows_progress(self) -> None:
        controller, terminal = pty.openpty()
        self.addCleanup(os.close, controller)
        self.addCleanup(os.close, terminal)
        subprocess.run([SCRIPTED, "rows", "--rounds", "1"], env=self.environment, stdout=subprocess.DEVNULL,
                       stderr=terminal, check=True)
        self.assertIn(b"round 1 of 1, fast", os.read(controller, 4096))


class Scratch(CommandTest):
    def test_a_failure_removes_the_files_and_follows_no_link(self) -> None:
        kept = self.directory / "kept"
        kept.mkdir()
        (kept / "file").touch()
        self.assert_refused(1, "opening a file: No such file", SCRIPTED, "fail", "--dir", self.directory)
        self.assertEqual(sorted(self.directory.rglob("*")), [kept, kept / "file", self.scratch])

    def test_a_signal_to_the_whole_group_removes_the_files(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            with subprocess.Popen([SCRIPTED, "hang"], env=self.environment, stdout=subprocess.PIPE, text=True,
                                  start_new_session=True,
                                  preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as child:
                self.assertIn("ready\n", iter(child.stdout or []))
                made = list(self.scratch.glob("*/nested/file"))
                os.killpg(child.pid, number)
            self.assertEqual((len(made), child.returncode), (1, -number))
            deadline = time.monotonic() + 60
            while list(self.scratch.iterdir()):
                self.assertLess(time.monotonic(), deadline, "the scratch directory stayed")
                time.sleep(0.01)


class Fio(CommandTest):
    def use_fio(self, script: str) -> None:
        fio = self.directory / "fio"
        fio.write_text(f"#!/bin/sh\n{script}\n")
        fio.chmod(0o755)
        self.environment["PATH"] = str(self.directory)

    def test_the_real_one(self) -> None:
        if not shutil.which("fio"):
            self.skipTest("fio is not installed")
        self.assertEqual(self.run_json(SCRIPTED, "fio")["results"][0]["value"], 1 << 20)

    def test_reads_and_writes_are_added(self) -> None:
        fields = ["3", "fio-3.33", "job"] + ["0"] * 120
        fields[5], fields[8], fields[46], fields[49] = "3", "250", "4", "500"
        self.use_fio(f"echo 'note: a warning'; echo '{';'.join(fields)}'")
        self.assertEqual([r["value"] for r in self.run_json(SCRIPTED, "fio")["results"]], [7168, 0.5])

    def test_a_failure_is_a_skip_with_its_message(self) -> None:
        self.use_fio("echo 'engine not loadable' >&2; exit 1")
        self.assertEqual(self.run_json(SCRIPTED, "fio")["results"][0]["text"], "fio failed: engine not loadable")

    def test_a_missing_one_is_a_skip(self) -> None:
        self.environment["PATH"] = str(self.directory)
        self.assertEqual(self.run_json(SCRIPTED, "fio")["results"][0]["text"], "fio is not installed")


class Figures(CommandTest):
    def refresh(self, baseline: str, *options: str, status: int = 0) -> str:
        document = self.directory / "page.md"
        document.write_text(f'before\n<!-- figures\nscripted_bench rows | a "quoted" row/name | fast | {baseline} | '
                            "reads | a snail | <reads> & more\n-->\nstale\n<!-- end -->\nafter\n")
        self.run_command(sys.executable, FIGURES, "--page", document, "--chart", self.directory / "chart.svg",
                         Path(SCRIPTED).parent, *options, status=status)
        return document.read_text()

    def test_only_the_tables_change(self) -> None:
        page = self.refresh("slow", "--write")
        self.assertTrue(page.startswith("before\n") and page.endswith("<!-- end -->\nafter\n"), page)
        self.assertNotIn("stale", page)
        self.assertIn("## Where Quire wins", page)
        self.assertIn("| reads | a snail | **4.00×** (4.00–4.00) |", page)

    def test_the_chart_shows_the_headlines(self) -> None:
        self.refresh("slow", "--write")
        texts = list(ElementTree.parse(self.directory / "chart.svg").getroot().itertext())
        self.assertIn("<reads> & more", texts)
        self.assertIn("4.00×", texts)

    def test_the_page_stays_unless_asked_and_whole(self) -> None:
        self.assertIn("stale", self.refresh("slow"))
        self.assertIn("stale", self.refresh("absent", "--write", status=1))


if __name__ == "__main__":
    unittest.main()
