#!/usr/bin/env python3
"""Checks that includes point down the layers of docs/architecture.md, and that the library reaches threads,
locks, waits and clocks only through src/os, which the simulator replaces.

Usage: check-layers.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top down: a layer may include itself and those after it.
LAYERS = [
    "api", "queue", "map", "access", "reclaim", "writeback", "object",
    "pager", "frame", "policy", "drive", "io", "base", "os",
]  # fmt: skip
FRONT_ENDS = ["bench", "cli", "examples", "plugins", "run"]
# Front ends that replay traces through the replacement policy itself.
POLICY_USERS = ["cli/sim"]
# The only includes that cross between the command and the benchmarks.
BENCH_CROSSINGS = {
    "cli/bench.c": ["bench/experiments.h"],
    "bench/harness.h": ["cli/output.h"],
    "bench/experiments/md.c": ["cli/md/daemon.h", "cli/md/server.h"],
    "bench/experiments/scan.c": ["cli/sim/model.h", "cli/sim/optimum.h"],
}
SUFFIXES = {".c", ".cc", ".h"}
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
# pthread_t is how os/thread.h names a thread. Thread-local data belongs in os_local, which fibers swap.
RAW_CALL = re.compile(
    r"""(?<![\w.])(?<!->)(?:
        (?:pthread_(?!t\b)\w+|_Thread_local|thread_local|__thread)\b
        | (?:(?:sem|thrd|mtx|cnd|tss|sched|timerfd|epoll|io_uring)_\w+|call_once|syscall|clone|v?fork
            |clock(?:_gettime|_nanosleep)?|gettimeofday|time|timespec_get|__rdtscp?|__builtin_ia32_\w+
            |(?:u|nano)?sleep|pause|p?poll|p?select|sigwait\w*)(?=\s*\()
    )""",
    re.VERBOSE,
)


def raw_calls(root: Path, source: Path) -> Iterator[tuple[int, str]]:
    """Yields the line number and the name of each use of a thread, lock, wait or clock of the C library."""
    text = (root / source).read_text(encoding="utf-8")
    code = NOT_CODE.sub(lambda match: "\n" * match[0].count("\n"), text)
    for match in RAW_CALL.finditer(code):
        yield code.count("\n", 0, match.start()) + 1, match[0]


def includes(root: Path, source: Path) -> Iterator[tuple[int, Path]]:
    """Yields the line number and the target of each include that names a file of this project."""
    lines = (root / source).read_text(encoding="utf-8").splitlines()
    for number, line in enumerate(lines, start=1):
        match = INCLUDE.match(line)
        if not match:
            continue
        for directory in (str(source.parent), "src", "include", *FRONT_ENDS, "tests", "."):
            target = (root / directory / match[1]).resolve()
            if target.is_file() and target.is_relative_to(root):
                yield number, target.relative_to(root)
                break


def objection(source: Path, target: Path) -> str | None:
    """Says why `source` may not include `target`, or None if it may."""
    if target.parts[0] == "include":
        return None
    if {source.parts[0], target.parts[0]} == {"bench", "cli"}:
        listed = str(target) in BENCH_CROSSINGS.get(str(source), [])
        return None if listed else "the command and the benchmarks meet only at BENCH_CROSSINGS"
    if source.parts[0] in FRONT_ENDS:
        uses_policy = any(source.is_relative_to(user) for user in POLICY_USERS)
        if target.parts[0] in FRONT_ENDS or (uses_policy and target.is_relative_to("src/policy")):
            return None
        return "a front end sees only <quire.h> of the library"
    if source.parts[0] == "include":
        return "the public header stands alone"
    if target.parts[0] != "src":
        return "the library includes nothing outside src/ and include/"
    user, used = source.parts[1], target.parts[1]
    for layer in (user, used):
        if layer not in LAYERS:
            return f"src/{layer} is not one of the layers"
    if LAYERS.index(used) < LAYERS.index(user):
        return f"{used} lies above {user}"
    return None


def main() -> int:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent.parent).resolve()
    sources = sorted(
        path.relative_to(root)
        for top in ("include", "src", *FRONT_ENDS)
        for path in (root / top).rglob("*")
        if path.suffix in SUFFIXES
    )
    faults = [
        f"{source}:{number}: includes {target}, but {reason}"
        for source in sources
        for number, target in includes(root, source)
        if (reason := objection(source, target))
    ]
    faults += [
        f"{source}:{number}: uses {name}, but only src/os may"
        for source in sources
        if source.is_relative_to("src") and not source.is_relative_to("src/os")
        for number, name in raw_calls(root, source)
    ]
    print("\n".join(faults) or f"{len(sources)} files keep to the layers.")
    return 1 if faults or not sources else 0


if __name__ == "__main__":
    sys.exit(main())
