"""`quire run` with real programs, as a plain user in what acts as a default container."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path

PYTHON = "/usr/bin/python3"
MIB = 1 << 20
# Makes `n` MiB that no compressor can shrink, and that is the same every time.
NOISE = "import random\ndef noise(n): r = random.Random(1); return [r.randbytes(1 << 20) for _ in range(n)]\n"
PEAK = "print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) << 10)\n"
Result = subprocess.CompletedProcess[str]


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60  # to name a hang
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.01)


def state_of(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/stat").read_text(encoding="utf-8").rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def huge_pages_refused() -> list[str]:
    return re.findall(r"thp_fault_fallback \d+", Path("/proc/vmstat").read_text(encoding="utf-8"))


class Run(unittest.TestCase):
    def setUp(self) -> None:
        holder = tempfile.TemporaryDirectory(dir=os.environ.get("QUIRE_TEST_DIR", "/var/tmp"))
        self.addCleanup(holder.cleanup)
        self.directory = Path(holder.name)
        self.swap = self.directory / "swap"
        # A prefix of its own, since the plain user may not be able to enter the build tree.
        built = Path(os.environ["QUIRE_COMMAND"])
        for name in ("bin", "lib/quire", "swap"):
            (self.directory / name).mkdir(parents=True)
        self.quire = shutil.copy(built, self.directory / "bin")
        shutil.copy(built.parent.parent / "lib/quire/preload.so", self.directory / "lib/quire")
        self.directory.chmod(0o777)
        self.swap.chmod(0o777)
        self.contained = os.environ["CONTAINED"]
        self.environment = {"PATH": "/usr/bin:/bin", "HOME": str(self.directory), "LC_ALL": "C"}
        if self.plain("true").returncode:
            self.skipTest("seccomp filters are refused here, or a plain user cannot be had")

    def need(self, *programs: str) -> None:
        for program in programs:
            if not shutil.which(program, path=self.environment["PATH"]):
                self.skipTest(f"{program} is not installed")

    def plain(self, *words: str, given: str = "") -> Result:
        return subprocess.run([self.contained, *words], cwd=self.directory, env=self.environment, input=given,
                              capture_output=True, text=True, timeout=200, check=False)

    def paged(self, *words: str, status: int = 0, given: str = "") -> Result:
        result = self.plain(self.quire, "run", "--swap-dir", "swap", *words, given=given)
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertEqual(list(self.swap.iterdir()), [])
        if subprocess.check_output(["stat", "-f", "-c", "%T", self.swap], text=True) == "tmpfs\n":
            result.stderr = re.sub(r"(?m)^quire run: .* is itself in memory, .*\n", "", result.stderr)
        return result

    def start(self, *words: str) -> "subprocess.Popen[str]":
        child = subprocess.Popen([self.contained, self.quire, "run", "--swap-dir", "swap", *words],
                                 cwd=self.directory, env=self.environment, stdin=subprocess.PIPE,
                                 stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        self.addCleanup(child.__exit__, None, None, None)
        self.addCleanup(child.kill)
        return child

    def next_line(self, child: "subprocess.Popen[str]", given: str = "") -> str:
        assert child.stdin and child.stdout
        child.stdin.write(given)
        child.stdin.flush()
        return child.stdout.readline().strip()

    def counters(self, name: str) -> dict[str, int]:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(f"\0quire-run/{os.geteuid()}/{name}")
            with connection.makefile() as lines:
                return {line.split()[0]: int(line.split()[1]) for line in lines}

    def compile(self, source: str, *options: str) -> str:
        (self.directory / "program.c").write_text(source, encoding="utf-8")
        if subprocess.run([os.environ["CC"], "program.c", "-o", "program", *options], cwd=self.directory,
                          capture_output=True, check=False).returncode:
            self.skipTest(f"the compiler cannot link with {options}")
        return "./program"

    def assert_same_when_paged(self, script: str, memory: str = "8M") -> None:
        alone = self.plain("sh", "-c", script)
        self.assertEqual(alone.returncode, 0, alone.stderr)
        result = self.paged("--memory", memory, "--summary", "sh", "-c", script)
        self.assertEqual(result.stdout, alone.stdout)
        self.assertIn("would have helped", result.stderr)

    def test_bad_options_name_their_cause(self) -> None:
        for words, cause in ((["--memory", "lots", "true"], "needs a size"), (["--memory", "1M", "true"], "4 MiB"),
                             (["--compress", "gzip", "true"], "lz4, zstd or off"), (["--map", "", "true"], "pattern"),
                             (["--swap-dir", "none", "true"], "cannot keep swap in none"), ([], "name a program"),
                             (["--name", "a/b", "true"], "letters"), (["--what", "true"], "--what")):
            with self.subTest(words):
                result = self.paged(*words, status=125)
                self.assertIn(cause, result.stderr)
                self.assertEqual(result.stdout, "")

    def test_status_and_input_are_the_programs(self) -> None:
        for mode in ([], ["--summary"]):
            with self.subTest(mode):
                self.assertEqual(self.paged(*mode, "sh", "-c", "cat; exit 3", status=3, given="in").stdout, "in")
                self.paged(*mode, "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)
                self.paged(*mode, "sh", "-c", "kill -SYS $$", status=-signal.SIGSYS)
                self.paged(*mode, "./swap", status=126)
                self.assertIn("no-such-program", self.paged(*mode, "no-such-program", status=127).stderr)

    def test_a_refused_filter_is_told_before_the_start_and_by_doctor(self) -> None:
        result = self.plain("--no-seccomp", self.quire, "run", "echo", "started")
        self.assertEqual((result.returncode, result.stdout), (125, ""))
        self.assertIn("seccomp filters are refused", result.stderr)
        self.assertIn("seccomp filters are refused", self.plain("--no-seccomp", self.quire, "doctor").stdout)

    def test_filters_do_not_pile_up(self) -> None:
        count = ["grep", "Seccomp", "/proc/self/status"]
        self.assertEqual(self.paged(self.quire, "run", "env", *count).stdout, self.paged(*count).stdout)

    def test_signals_and_stops_pass_through_a_watcher(self) -> None:
        child = self.start("--summary", "sh", "-c", "trap 'exit 9' TERM; kill -STOP $$; echo on; read line")
        wait_until(lambda: state_of(child.pid) == "T")
        child.send_signal(signal.SIGCONT)
        self.assertEqual(self.next_line(child), "on")
        child.terminate()
        self.assertEqual(child.wait(60), 9)

    def test_nothing_is_left_after_kill(self) -> None:
        self.need(PYTHON)
        child = self.start("--memory", "8M", "--summary", PYTHON, "-uc",
                           NOISE + "import os; kept = noise(24); print(os.getpid()); input()")
        pid = int(self.next_line(child))
        child.kill()
        wait_until(lambda: state_of(pid) == "Z")
        self.assertEqual(list(self.swap.iterdir()), [])

    def test_a_named_run_shares_one_budget_and_gets_back_what_the_dead_held(self) -> None:
        self.need(PYTHON)
        self.contained = "env"  # only the same user may watch
        name = f"test-{os.getpid()}"
        worker = NOISE + "kept = noise(48); print('full', flush=True); sys.stdin.buffer.raw.read(1)"
        child = self.start("--memory", "32M", "--name", name, "sh", "-c",
                           'exec 3<&0; "$0" -c "$1" <&3 & "$0" -c "$1"; wait; echo gone; "$0" -c "$1"',
                           PYTHON, "import sys\n" + worker)

        def resident() -> int:
            found = self.counters(name)
            return found["quire_resident_pages"] * found["quire_page_size"] + found["quire_compressed_bytes"]

        self.assertEqual([self.next_line(child), self.next_line(child)], ["full", "full"])
        wait_until(lambda: 0 < resident() <= 32 * MIB)
        self.assertIn("another run has it", self.paged("--name", name, "true", status=125).stderr)
        self.assertEqual([self.next_line(child, "12"), self.next_line(child)], ["gone", "full"])
        wait_until(lambda: 20 * MIB < resident() <= 32 * MIB)
        self.assertRegex(self.plain(self.quire, "stat", name).stdout, r"limit.*\n +32(\.0)?M ")

    def test_compression_alone_holds_a_heap_of_twice_the_budget(self) -> None:
        self.need(PYTHON)
        script = "rows = [{'id': i, 'name': 'user%d' % i} for i in range(300000)]\nprint(sum(r['id'] for r in rows))\n"
        result = self.paged("--memory", "48M", "--swap-limit", "0", PYTHON, "-c", script + PEAK)
        total, peak = map(int, result.stdout.split())
        self.assertEqual(total, sum(range(300000)))
        self.assertLess(peak, 68 * MIB)

    def test_a_growing_heap_gets_huge_pages_and_samples_of_small_ones(self) -> None:
        mode = Path("/sys/kernel/mm/transparent_hugepage/enabled")
        if not mode.exists() or "[never]" in mode.read_text(encoding="utf-8"):
            self.skipTest("transparent huge pages are off")
        refused = huge_pages_refused()
        code = "heap = b'x' * (64 << 20); print(open('/proc/self/smaps').read()); assert heap.count(b'x') == 64 << 20"
        areas = self.paged("--memory", "256M", PYTHON, "-c", code).stdout
        sizes = re.findall(r"^4c[0-9a-f]{10}-.*?^AnonHugePages: +(\d+) kB", areas, re.MULTILINE | re.DOTALL)
        tables = sum(map(int, sizes)) // 2048
        self.assertLessEqual(tables, 33 - 6)  # its tables 0, 1, 2, 4, 8 and 16 are samples
        if huge_pages_refused() != refused:
            self.skipTest("the kernel ran out of huge pages")
        self.assertGreater(tables, 0)

    def test_every_budget_pages_with_every_compressor(self) -> None:
        self.need(PYTHON)
        for memory in ([], ["--memory", "4M"], ["--memory", "2G"], ["--memory", "1T"]):
            for kind in ("lz4", "zstd", "off"):
                with self.subTest((memory, kind)):
                    result = self.paged(*memory, "--compress", kind, "--summary", PYTHON, "-c", "b'x' * (8 << 20)")
                    self.assertIn("1 process that paged", result.stderr)

    def test_a_shortage_is_enomem_or_a_clear_end(self) -> None:
        self.need(PYTHON)
        limits = ["--memory", "32M", "--swap-limit", "0", "--compress", "off", PYTHON, "-c"]
        stepwise = ("import os\nkept = []\ntry:\n  for _ in range(40000): kept.append(os.urandom({}).ljust(9999))\n"
                    "except MemoryError: os._exit(5)")
        for kind, swap, noise in (("off", "0", 0), ("off", "16M", 9999), ("lz4", "0", 3000), ("lz4", "16M", 3000),
                                  ("lz4", "0", 9999), ("lz4", "16M", 9999)):
            with self.subTest((kind, swap, noise)):
                self.paged("--memory", "32M", "--swap-limit", swap, "--compress", kind, PYTHON, "-c",
                           stepwise.format(noise), status=5)
        result = self.paged("--summary", *limits, "b'x' * (64 << 20)", status=-signal.SIGBUS)
        self.assertRegex(result.stderr, r"peak +[23]\d.* MiB of 32 MiB")
        self.assertIn("would have helped: memory and swap ran out", result.stderr)
        self.assertIn("Raise --memory or --swap-limit", result.stderr)

    def test_the_first_process_of_a_pid_namespace_ends_as_it_would_alone_or_with_135(self) -> None:
        self.need(PYTHON, "unshare")
        first = ["unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
        if self.plain(*first, "true").returncode:
            self.skipTest("a plain user cannot make a PID namespace here")
        first += [self.quire, "run", "--memory", "32M", "--swap-limit", "0", "--compress", "off", PYTHON, "-c"]
        for script, status in (("b'x' * (64 << 20)", 128 + signal.SIGBUS),
                               ("import os\nfor s in 7, 11, 31: os.kill(1, s)\nb'x' * (8 << 20)", 0),
                               ("import ctypes; b'x' * (8 << 20); ctypes.string_at(8)", -signal.SIGSEGV)):
            with self.subTest(script):
                self.assertEqual(self.plain("timeout", "-sKILL", "60", *first, script).returncode, status)

    def test_a_mapped_file_is_served_from_the_budget(self) -> None:
        self.need(PYTHON)
        (self.directory / "data.bin").write_bytes(os.urandom(48 * MIB + 5))
        script = ("import mmap, os, zlib\nf = open('data.bin', 'rb')\n"
                  "m = mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)\n"
                  "print(zlib.crc32(m), os.write(os.memfd_create('copy'), m))\n" + PEAK)
        alone = self.plain(PYTHON, "-c", script).stdout.split()
        for glob, is_served in (("*.bin", True), ("./d*.bin", True), ("*.other", False)):
            with self.subTest(glob):
                words = self.paged("--memory", "8M", "--map", glob, PYTHON, "-c", script).stdout.split()
                self.assertEqual(words[:2], alone[:2])
                self.assertEqual(int(words[2]) < 32 * MIB, is_served)

    def test_what_cannot_be_paged_runs_and_is_told(self) -> None:
        source = ("#include <stdlib.h>\n#include <string.h>\nchar *volatile kept;\n"
                  "int main(void) { kept = calloc(32, 1 << 20); memset(kept, 1, 32 << 20); return 4; }")
        for option, cause in (("-static", "statically linked"), ("-fsanitize=address", "sanitizer")):
            with self.subTest(option):
                program = self.compile(source, option)
                if self.plain(program).returncode != 4:
                    self.skipTest(f"a program built with {option} does not run here")
                for words in ([program], ["sh", "-c", f"{program}; {program}"]):
                    result = self.paged("--memory", "8M", *words, status=4)
                    self.assertRegex(result.stderr, rf"\Aquire run: .*not paging .*{cause}.*\n\Z")

    def test_a_line_never_lands_in_output_that_the_program_captures(self) -> None:
        result = self.paged("--summary", "sh", "-c", 'echo "[$(env -i /bin/true 2>&1)]"')
        self.assertEqual(result.stdout, "[]\n")
        self.assertIn("started without LD_PRELOAD", result.stderr)
        self.assertIn("true: not paging", self.paged("env", "-i", "/bin/true").stderr)

    def test_a_child_pages_although_its_spawn_closed_the_ledger(self) -> None:
        self.need(PYTHON)
        script = ("import os, sys\nclosing = [(os.POSIX_SPAWN_CLOSE, int(os.environ['QUIRE_RUN']))]\n"
                  "os.waitpid(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=closing), 0)")
        result = self.paged("--memory", "8M", PYTHON, "-c", script, PYTHON, "-c", NOISE + "kept = noise(48)\n" + PEAK)
        self.assertEqual(result.stderr, "")
        self.assertLess(int(result.stdout), 32 * MIB)

    def test_a_library_that_binds_deeply_frees_the_programs_blocks(self) -> None:
        self.need(PYTHON)
        library = self.compile("#include <stdlib.h>\nvoid drop(void *block) { free(block); }", "-shared", "-fPIC")
        script = (f"import ctypes as c, os\ndeep = c.CDLL('{library}', os.RTLD_DEEPBIND)\n"
                  "frees = [deep.drop, deep.free, c.CDLL('libc.so.6').free]\n"
                  "malloc = c.CDLL(None).malloc\nmalloc.restype = c.c_void_p\n"
                  "for free in frees: free(c.c_void_p(malloc(8 << 20)))")
        self.assertEqual(self.paged("--memory", "8M", PYTHON, "-c", script).stderr, "")

    def test_paging_may_begin_beside_a_constructor_or_a_pending_dlerror(self) -> None:
        head = ("#include <dlfcn.h>\n#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
                "static void *grow(void *unused) { return malloc(8 << 20); }\n")
        waiting = ("__attribute__((constructor)) static void start(void) {\n"
                   "pthread_t thread; pthread_create(&thread, 0, grow, 0); pthread_join(thread, 0); }")
        (self.directory / self.compile(head + waiting, "-shared", "-fPIC")).rename(self.directory / "waiting.so")
        for body in ('alarm(60); return !dlopen("./waiting.so", RTLD_NOW);',
                     'dlopen("./none.so", RTLD_NOW); return !grow(0) || !dlerror();'):
            with self.subTest(body):
                result = self.paged("--memory", "8M", "--summary", self.compile(head + f"int main(void) {{ {body} }}"))
                self.assertIn("1 process that paged", result.stderr)

    def test_sort_and_xz(self) -> None:
        self.need("xz")
        self.assert_same_when_paged("seq 300000 | sort -r -S 100M | xz -1 -T2 | xz -d | cksum", "16M")

    def test_sqlite(self) -> None:
        self.need("sqlite3")
        self.assert_same_when_paged("sqlite3 :memory: 'create table t as select value a, hex(zeroblob(40)) || value b"
                                    " from generate_series(1, 200000); select sum(a), max(b) from t'")

    def test_bash(self) -> None:
        self.need("bash")
        self.assert_same_when_paged("bash -c 'a=($(seq 150000)); exec 3>&1 4>&1; export X=${a[99999]}; "
                                    "(echo ${#a[@]}); printenv X >&4'")

    def test_perl(self) -> None:
        self.need("perl")
        self.assert_same_when_paged("perl -e 'push @a, {n => $_} for 1 .. 100000; $ENV{X} = @a; "
                                    "print `printenv X`; $s += $_->{n} for @a; print $s'")

    def test_stress_ng_verifies_what_it_stores(self) -> None:
        self.need("stress-ng")
        for stressor in ("--vm 1 --vm-bytes 24M --vm-method inc-nybble --vm-ops 2000",
                         "--malloc 1 --malloc-bytes 64K --malloc-max 1024 --malloc-pthreads 2 --malloc-ops 10000",
                         "--mremap 1 --mremap-bytes 16M --mremap-ops 2"):
            with self.subTest(stressor):
                result = self.paged("--memory", "8M", "--summary", "stress-ng", "--verify", *stressor.split())
                self.assertIn("1 process that paged", result.stderr)

    def test_the_summary_says_what_happened(self) -> None:
        self.need(PYTHON)
        script = NOISE + "kept = noise(24)"
        self.assertIn("would not have helped", self.paged("--memory", "128M", "--summary", PYTHON, "-c", script).stderr)
        summary = self.paged("--memory", "8M", "--summary", PYTHON, "-c", script).stderr
        written = re.search(r"([\d.]+) MiB written", summary)
        assert written, summary
        self.assertGreaterEqual(float(written[1]), 16)


if __name__ == "__main__":
    unittest.main()
