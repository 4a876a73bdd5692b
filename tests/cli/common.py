"""What the command's tests share."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any, NoReturn, Union

QUIRE = os.environ["QUIRE_COMMAND"]
SCRIPTED = os.environ["SCRIPTED_BENCH"]
Argument = Union[str, Path]


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


class CommandTest(unittest.TestCase):
    """Gives each test a directory, and checks that the command leaves no scratch files."""

    def setUp(self) -> None:
        holder = tempfile.TemporaryDirectory(dir=os.environ.get("QUIRE_TEST_DIR", "/var/tmp"))
        self.addCleanup(holder.cleanup)
        self.directory = Path(holder.name)
        # Each of these characters means something to a shell, to fio or in Quire's settings.
        self.scratch = self.directory / "scratch $HOME:a,b='c'"
        self.scratch.mkdir()
        self.environment = {**os.environ, "TMPDIR": str(self.scratch)}

    def run_command(self, *arguments: Argument, status: int = 0) -> "subprocess.CompletedProcess[str]":
        result = subprocess.run(arguments, env=self.environment, capture_output=True, encoding="utf-8",
                                errors="surrogateescape", timeout=500, check=False)
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertEqual(list(self.scratch.iterdir()), [])
        return result

    def run_json(self, *arguments: Argument) -> Any:
        result = self.run_command(*arguments, "--json")
        self.assertEqual(result.stderr, "")
        strict_text = result.stdout.encode("utf-8", "surrogateescape").decode("utf-8")
        return json.loads(strict_text, parse_constant=refuse_constant)

    def assert_refused(self, status: int, message: str, *arguments: Argument) -> None:
        self.assertIn(message, self.run_command(*arguments, status=status).stderr)
