#!/usr/bin/env python3
"""Holds a library's interface to a recorded list, one fact a line."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

from declarations import Declaration, Header, read_header


def type_of(declaration: str) -> str:
    """Drops the names from a declaration: renaming a parameter changes nothing for a caller."""
    declaration = re.sub(r"\(\*\w+\)", "(*)", declaration)
    return re.sub(r"(?<=[ *])\w+(?=[,()\[]|$)", "", declaration).replace(" ,", ",").replace(" )", ")").strip()


def struct_prints(struct: Declaration) -> list[str]:
    tag = f"struct {struct.struct}"
    prints = []
    for member in struct.members:
        name = re.findall(r"(\w+)(?:\)\(|\[|$)", member)[0]
        prints.append(f'"field {struct.struct}.{name} at %zu: {type_of(member)}\\n", offsetof({tag}, {name})')
    # A struct that states its own size may grow at its end.
    if not struct.members[0].endswith(" struct_size"):
        prints.append(f'"{tag}: %zu bytes, aligned to %zu\\n", sizeof({tag}), _Alignof({tag})')
    return prints


def probe_source(header: Header) -> str:
    prints = []
    for each in header.declarations:
        prints += [f'"constant {name} = %ju\\n", (uintmax_t)({name})' for name in each.constants]
        if each.struct:
            prints += struct_prints(each)
    includes = "".join(f"#include <{name}>\n" for name in (header.name, "stddef.h", "stdint.h", "stdio.h"))
    return includes + "int main(void)\n{\n" + "".join(f"    printf({each});\n" for each in prints) + "}\n"


def output(*command: str) -> str:
    return subprocess.check_output(command, text=True)


def globals_of(nm: str, *arguments: str) -> set[str]:
    listing = output(nm, "--defined-only", "--extern-only", "--portability", *arguments)
    rows = [line.split() for line in listing.splitlines() if not line.endswith(":")]
    # Type A is a version's own name. AddressSanitizer adds a symbol for each global variable.
    return {row[0] for row in rows if row and row[1] != "A" and not row[0].startswith("__odr_asan")}


def check(header: Header, options: argparse.Namespace) -> list[str]:
    exported = globals_of(options.nm, "--dynamic", options.shared)
    facts = set(output(*options.emulator, options.probe).splitlines())
    facts.add(f"soname {Path(options.shared).name}")
    facts |= {f"symbol {symbol}" for symbol in exported}
    facts |= {f"function {name}: {type_of(call.bare[:-1])}" for name, call in header.functions.items()}
    if options.report:
        report = json.loads(output(*options.emulator, options.report))
        facts |= {f"{kind} {name}" for kind in ("counter", "setting") for name in report[kind + "s"]}
        facts |= {f"report key {key}" for key in report}

    lines = options.record.read_text(encoding="utf-8").splitlines()
    recorded = {line for line in lines if line and not line.startswith("#")}
    faults = [f"gone or changed, which breaks programs: {fact}" for fact in sorted(recorded - facts)]
    faults += [f"new, so add it to {options.record.name}: {fact}" for fact in sorted(facts - recorded)]

    libraries = {options.shared: {symbol.partition("@")[0] for symbol in exported}}
    if options.static:
        libraries[options.static] = globals_of(options.nm, options.static)
    for library, names in libraries.items():
        faults += [f"{library} exports the undeclared {name}" for name in sorted(names - set(header.functions))]
        faults += [f"{library} lacks the declared {name}" for name in sorted(set(header.functions) - names)]
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("header", type=Path)
    actions = parser.add_subparsers(dest="action", required=True)
    writing = actions.add_parser("probe", help="write a program that prints offsets, sizes and values")
    writing.add_argument("source", type=Path)
    checking = actions.add_parser("check", help="compare the library with its record")
    checking.add_argument("record", type=Path)
    checking.add_argument("--probe", required=True, help="the built probe")
    checking.add_argument("--shared", required=True, help="the shared library, by its soname")
    checking.add_argument("--static", help="the archive")
    checking.add_argument("--report", help="a program that prints a cache's JSON report")
    checking.add_argument("--nm", default="nm")
    checking.add_argument("--emulator", nargs=argparse.REMAINDER, default=[], help="what runs the programs")
    options = parser.parse_args()

    header = read_header(options.header)
    if options.action == "probe":
        options.source.write_text(probe_source(header), encoding="utf-8")
        return 0
    faults = check(header, options)
    print("\n".join(faults) or f"{header.name} and its libraries match {options.record.name}.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
