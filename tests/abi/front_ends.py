#!/usr/bin/env python3
"""Holds the command, the nbdkit plugin or the SQLite VFS to a recorded list, one fact a line."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SKIPPED = 77


def output(*command: str) -> str:
    return subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL)


def keys_of(value: object, path: str = "") -> Iterator[str]:
    """Each key of a JSON value, by its path."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}"
            yield from keys_of(member, f"{path}.{key}")
    elif isinstance(value, list):
        for element in value:
            yield from keys_of(element, path + "[]")


def words_of(quire: str, command: str) -> Iterator[str]:
    # Examples, parentheses and quoted commands also name the options of other programs.
    text = re.sub(r"\([^)\n]*\)|`[^`\n]*`", "", output(quire, command, "--help").partition("\nExamples:")[0])
    experiments = text.partition("\nExperiments:\n")[2].partition("\n\n")[0]
    yield from re.findall(r"--[a-z][a-z-]*", text)
    yield from re.findall(r"^  ([a-z]+) ", experiments, re.MULTILINE)
    yield from re.findall(rf"quire {command} ([a-z]+) ", text.partition("\n\n")[0])


def json_facts(quire: str, scripted_bench: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(dir=os.environ.get("QUIRE_TEST_DIR", "/var/tmp")) as directory:
        os.environ["XDG_RUNTIME_DIR"] = os.environ["TMPDIR"] = directory
        Path(directory, "quire").mkdir(mode=0o700)
        Path(directory, "quire", "dead").mkdir()
        trace = Path(directory, "trace")
        trace.write_text("1\n2\n1\n", encoding="ascii")
        commands = {"bench": [scripted_bench, "rows"], "doctor": [quire, "doctor", directory],
                    "md list": [quire, "md", "list"], "sim": [quire, "sim", "--pages", "2", str(trace)]}
        for name, command in commands.items():
            yield from (f"key of {name} --json: {key}" for key in keys_of(json.loads(output(*command, "--json"))))


def command_facts(quire: str, scripted_bench: str) -> Iterator[str]:
    listing = output(quire, "--help").partition("\nCommands:\n")[2].partition("\n\n")[0]
    for command in re.findall(r"^  (\w+)", listing, re.MULTILINE):
        yield f"quire {command}"
        yield from (f"quire {command} {word}" for word in words_of(quire, command) if word != "--help")
    yield from json_facts(quire, scripted_bench)


def nbdkit_facts(plugin: str) -> Iterator[str]:
    if not shutil.which("nbdkit"):
        print("skipped: nbdkit is not installed")
        sys.exit(SKIPPED)
    yield f"file {Path(plugin).name}"
    text = output("nbdkit", plugin, "--help").partition("\nplugin: quire")[2]
    for bracket, name in re.findall(r"^(\[?)([a-z-]+)=", text, re.MULTILINE):
        trial = subprocess.run(["nbdkit", plugin, f"{name}=", "--dump-plugin"], capture_output=True, text=True)
        if "unknown parameter" not in trial.stderr:
            yield f"parameter {name}" + (", whose name may be left out" if bracket else "")


def functions_in(nm: str, *arguments: str) -> list[str]:
    return re.findall(r"^([a-z]\w*) T ", output(nm, "--defined-only", "--portability", *arguments), re.MULTILINE)


def vfs_facts(nm: str, extension: str, archive: str) -> Iterator[str]:
    sources = ROOT / "plugins" / "sqlite"
    header = (sources / "quire_vfs.h").read_text(encoding="utf-8")
    yield from (f"constant {name} = {value}" for name, value in re.findall(r"#define (\w+) (.+)", header))
    for result, name, parameters in re.findall(r"^(\w[\w *]*?)(\w+)\((.*)\);", header, re.MULTILINE):
        types = re.sub(r" ?\b\w+(?=,|$)", "", parameters) or "void"
        if name in functions_in(nm, archive):
            yield f"function {name} in {Path(archive).name}: {result}({types})"
    yield from (f"symbol {name} in {Path(extension).name}" for name in functions_in(nm, "--dynamic", extension))
    pragmas = re.findall(r'words\[1\], "(\w+)"', (sources / "file_control.c").read_text(encoding="utf-8"))
    yield from (f"pragma {name}" for name in pragmas)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("command", "nbdkit", "quire_vfs"))
    parser.add_argument("files", nargs="+", help="the programs and libraries that this part's check takes")
    options = parser.parse_args()

    if options.part == "command":
        facts = set(command_facts(*options.files))
    else:
        facts = set(nbdkit_facts(*options.files) if options.part == "nbdkit" else vfs_facts(*options.files))
    record = Path(__file__).with_name(options.part + ".txt")
    recorded = {line for line in record.read_text(encoding="utf-8").splitlines() if not line.startswith("#")}
    faults = [f"gone or changed, which breaks programs: {fact}" for fact in sorted(recorded - facts)]
    faults += [f"new, so add it to {record.name}: {fact}" for fact in sorted(facts - recorded)]
    print("\n".join(faults) or f"The build matches {record.name}.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
