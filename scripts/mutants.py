#!/usr/bin/env python3
"""Shows that the tests can fail: breaks the library in one way at a time, and sees each break caught.

It works on a temporary copy of the source. The exit status is 1 if a mutant survives, if the tests fail with
no mutation, or if the source has changed so that a mutation no longer applies.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TEST_SECONDS = 300

# The seeds that CI runs.
SIMULATOR = ("simulate", "--seeds=2000")


@dataclass(frozen=True)
class Mutant:
    """One edit, and the tests that must each catch it, as a program and its argument."""

    name: str
    what: str
    path: str
    old: str
    new: str
    tests: tuple[tuple[str, str], ...]


MUTANTS = [
    Mutant(
        name="version",
        what="a read does not check that the page stayed the same during its copy",
        path="src/access/hit.h",
        old="return ((load_relaxed(&page->state) ^ state) & ~(STATE_WRITABLE | STATE_TRIGGER)) == 0;",
        new="return true;",
        tests=(("test_races", "a_read_*"), SIMULATOR),
    ),
    Mutant(
        name="wake",
        what="a driver sleeps without a second look once its event is armed",
        path="src/drive/operation.c",
        old="operation->ticket = event_arm(operation->event);",
        new="operation->ticket = event_arm(operation->event); return result;",
        tests=(SIMULATOR,),
    ),
    Mutant(
        name="recheck",
        what="a thread that is woken does not test its condition again",
        path="src/base/event.h",
        old="while (!(condition)) {",
        new="if (!(condition)) {",
        tests=(SIMULATOR,),
    ),
    Mutant(
        name="barrier",
        what="a fill that has got its frames does not look for a barrier again",
        path="src/access/fill.c",
        old="count = object->barrier == barrier ?",
        new="count = true ?",
        tests=(("test_simulated_races", "a_page_of_zeros_*"),),
    ),
    Mutant(
        name="life",
        what="an evictor does not check that its victim is still in that frame",
        path="src/object/section.c",
        old="if (page_life(vm, page.id) != page.life) {",
        new="if (page_life(vm, page.id) % 2 == 0) {",
        tests=(SIMULATOR,),
    ),
    Mutant(
        name="dirty",
        what="a write to a page that was not in memory does not mark it dirty",
        path="src/access/fill.c",
        old="page_enter(section, id, PHASE_FILLING_DIRTY);",
        new=";",
        tests=(("test_matrix", "threads_buffered"), ("test_swap", "ten_budgets_*")),
    ),
    Mutant(
        name="flush",
        what="a durable sync does not flush the store",
        path="src/writeback/sync.c",
        old="object->pager->ops->flush(object->pager, &lost);",
        new="0;",
        tests=(("test_matrix", "threads_buffered"),),
    ),
    Mutant(
        name="protection",
        what="write-back does not write-protect a mapped page again",
        path="src/writeback/cluster.c",
        old="error = window_protect(object, from, min_u64(index, object->window->pages), true);",
        new="",
        tests=(("test_mapping_dirty", "only_pages_*"), ("test_mapping_dirty", "counters_add_up_*")),
    ),
    Mutant(
        name="zeroing",
        what="a reused frame is not zeroed on demand",
        path="src/access/fill.c",
        old="memset(page, 0, page_size);",
        new=";",
        tests=(("test_zeros", "no_frame_shows_*"), ("test_matrix", "threads_buffered")),
    ),
    Mutant(
        name="relocate",
        what="a page is moved to another frame while a writer is copying into it",
        path="src/object/relocate.c",
        old="if (!(*state & STATE_LOCKED) &&",
        new="if ((*state &= ~STATE_LOCKED, true) ||",
        tests=(SIMULATOR,),
    ),
]


class Failure(Exception):
    """The check itself could not be made."""


def run(*command: str | Path) -> None:
    """Runs a step that must succeed."""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise Failure(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")


def mutate(mutant: Mutant) -> str:
    """Returns the mutant's version of its file."""
    text = (ROOT / mutant.path).read_text(encoding="utf-8")
    if text.count(mutant.old) != 1:
        raise Failure(f"{mutant.name}: {mutant.path} must hold this exactly once:\n{mutant.old}")
    return text.replace(mutant.old, mutant.new)


def configure(copy: Path) -> None:
    """Copies the sources, without any build tree, and prepares their build."""
    for entry in ROOT.iterdir():
        if entry.is_file():
            shutil.copy(entry, copy)
        elif not entry.name.startswith(".") and not any(entry.rglob("CMakeCache.txt")):
            shutil.copytree(entry, copy / entry.name)
    run("cmake", "-G", "Ninja", "-S", copy, "-B", copy / "build", "-DBUILD_TESTING=ON")


def run_tests(copy: Path, mutant: Mutant) -> list[str | None]:
    """Builds and runs the mutant's tests. Gives each one's first complaint, or None if it passed."""
    run("cmake", "--build", copy / "build", "--target", *(program for program, _ in mutant.tests))
    complaints: list[str | None] = []
    for program, pattern in mutant.tests:
        command = [str(copy / "build/tests/bin" / program), pattern]
        result = subprocess.run(command, capture_output=True, text=True, timeout=TEST_SECONDS, check=False)
        lines = [line for line in result.stderr.splitlines() if "FAILED:" in line or ".c:" in line]
        if "skipped: " in result.stderr:
            raise Failure(f"{program} {pattern} cannot run here:\n{result.stderr}")
        complaint = lines[0].replace(f"{copy}/", "") if lines else f"exit status {result.returncode}"
        complaints.append(complaint if result.returncode != 0 else None)
    return complaints


def is_caught(copy: Path, mutant: Mutant) -> bool:
    """Runs the mutant's tests without it and then with it, and reports."""
    print(f"{mutant.name}: {mutant.what}", flush=True)
    for complaint in run_tests(copy, mutant):
        if complaint:
            raise Failure(f"a test fails with no mutation: {complaint}")
    (copy / mutant.path).write_text(mutate(mutant), encoding="utf-8")
    complaints = run_tests(copy, mutant)
    shutil.copyfile(ROOT / mutant.path, copy / mutant.path)
    for (program, pattern), complaint in zip(mutant.tests, complaints):
        test = f"{program} '{pattern}'"
        verdict = f"caught by {test}: {complaint}" if complaint else f"SURVIVED {test}"
        print(f"  {verdict}", flush=True)
    return all(complaints)


def main() -> int:
    """Tries the mutants that the command line names, or all."""
    names = [mutant.name for mutant in MUTANTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MUTANT", help=f"{', '.join(names)} (default: all)")
    parser.add_argument("--check", action="store_true", help="only check that each mutation still applies")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in names:
            parser.error(f"no mutant is named {name}; choose from {', '.join(names)}")
    chosen = [mutant for mutant in MUTANTS if mutant.name in (arguments.names or names)]

    try:
        for mutant in chosen:
            mutate(mutant)
        if arguments.check:
            return 0
        with tempfile.TemporaryDirectory(prefix="quire-mutants-") as directory:
            configure(Path(directory))
            caught = sum(is_caught(Path(directory), mutant) for mutant in chosen)
    except (Failure, OSError, subprocess.TimeoutExpired) as error:
        print(f"mutants: {error}", file=sys.stderr)
        return 1
    print(f"{caught} of {len(chosen)} mutants were caught")
    return 0 if caught == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
