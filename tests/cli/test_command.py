"""The command's usage, its answers to bad input, and `quire doctor`."""

import os
import re
import subprocess
import unittest

from common import QUIRE, CommandTest


class Usage(CommandTest):
    def test_every_command_has_help_with_examples(self) -> None:
        commands = re.findall(r"^  (\w+)  ", self.run_command(QUIRE, "--help").stdout, re.MULTILINE)
        self.assertLessEqual({"bench", "doctor"}, set(commands))
        for command in commands:
            text = self.run_command(QUIRE, command, "--help").stdout
            self.assertIn("Examples:", text)
            self.assertEqual(self.run_command(QUIRE, "help", command).stdout, text)

    def test_version(self) -> None:
        self.assertRegex(self.run_command(QUIRE, "--version").stdout, r"^quire \d+\.\d+\.\d+\n$")

    def test_misuse_exits_with_2(self) -> None:
        cases = {
            "": "Usage:",
            "frob": "unknown command 'frob'",
            "--frob": "unknown option '--frob'",
            "bench frob": "unknown experiment 'frob'",
            "bench --frob": "unknown option '--frob'",
            "bench -x": "unknown option '-x'",
            "bench read --dir": "--dir needs a value",
            "bench read a b": "unexpected argument 'b'",
            "bench sync a": "unexpected argument 'a'",
            "bench --rounds 0": "from 1 to 201",
            "bench --rounds 4294967297": "from 1 to 201",
            "bench --rounds 3x": "not '3x'",
            "doctor a b": "unexpected argument 'b'",
            "doctor --frob": "unknown option '--frob'",
        }
        for line, message in cases.items():
            with self.subTest(line):
                self.assert_refused(2, message, QUIRE, *line.split())

    def test_lost_output_is_a_failure(self) -> None:
        with open("/dev/full", "w", encoding="utf-8") as full:
            result = subprocess.run([QUIRE, "--help"], stdout=full, stderr=subprocess.PIPE, text=True, check=False)
        self.assertEqual(result.returncode, 1)
        self.assertIn("No space left", result.stderr)


class BadInput(CommandTest):
    def test_files_that_cannot_be_read(self) -> None:
        os.mkfifo(self.directory / "fifo")
        (self.directory / "empty").touch()
        cases = {"missing": "missing: No such file", "fifo": "not a regular file", ".": "Is a directory",
                 "empty": "is empty", "\033[2J": "\\x1b[2J: No such file"}
        for name, message in cases.items():
            with self.subTest(name):
                self.assert_refused(1, message, QUIRE, "bench", "read", self.directory / name)

    def test_directories_that_cannot_be_used(self) -> None:
        file = self.directory / "file"
        file.touch()
        self.assert_refused(1, "--dir", QUIRE, "bench", "zero", "--dir", self.directory / "missing")
        self.assert_refused(1, "Not a directory", QUIRE, "bench", "zero", "--dir", file)
        self.assert_refused(1, "Not a directory", QUIRE, "bench", "zero", "--samples", file)
        self.assert_refused(1, "missing: No such file", QUIRE, "doctor", self.directory / "missing")
        self.assert_refused(1, "Not a directory", QUIRE, "doctor", file)

    def test_a_bad_setting_is_named(self) -> None:
        self.environment["QUIRE_SETTINGS"] = "read_ahed=1M"
        self.assert_refused(1, "read_ahed", QUIRE, "bench", "zero")
        self.assert_refused(1, "read_ahed", QUIRE, "doctor")


class Doctor(CommandTest):
    def test_every_finding_short_of_ok_has_a_fix(self) -> None:
        self.environment["QUIRE_SETTINGS"] = f"swap_dir={self.directory}"
        report = self.run_json(QUIRE, "doctor", self.scratch)
        self.assertEqual(report["directory"], str(self.scratch))
        checks = {check["name"]: check for check in report["checks"]}
        self.assertEqual(list(checks), ["io_uring", "O_DIRECT", "huge pages", "userfaultfd", "swap_dir", "quire run"])
        self.assertIn(str(self.directory), checks["swap_dir"]["detail"])
        for check in checks.values():
            self.assertEqual(check["fix"] is None, check["status"] == "ok", check)

    def test_a_directory_that_takes_no_file(self) -> None:
        self.assertRegex(self.run_command(QUIRE, "doctor", "/proc").stdout, r"O_DIRECT +unknown .*\n +fix:")


if __name__ == "__main__":
    unittest.main()
