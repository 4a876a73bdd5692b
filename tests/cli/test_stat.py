"""The groups and the forecast in `quire stat`."""

import unittest
from pathlib import Path
from typing import Sequence

from common import QUIRE, CommandTest

MIB = 1 << 20
EIGHTHS = (1, 2, 4, 6, 8, 12, 16, 24, 32)
CACHE = {
    "budget": 512 * MIB, "page_size": 4096, "resident_pages": 2560, "free_pages": 256, "dirty_pages": 1,
    "pinned_pages": 0, "swapped_pages": 0, "hits_total": 3000, "misses_total": 1000, "evictions_total": 0,
    "backing_read_bytes_total": 0, "backing_write_bytes_total": 0, "map_faults_total": 0, "io_errors_total": 0,
}
GROUP = {
    "resident_pages": 512, "dirty_pages": 2, "floor_pages": 256, "ceiling_pages": 1024, "hits_total": 90,
    "misses_total": 10, "evictions_total": 7,
}


def group(label: str) -> str:
    return "".join(f'quire_group_{name}{{name="n",group="{label}"}} {value}\n' for name, value in GROUP.items())


def curve(ratios: Sequence[object]) -> str:
    return 'quire_forecast_accesses{name="n"} 5000\n' + "".join(
        f'quire_forecast_miss_ratio{{name="n",budget="{64 * MIB * eighths}"}} {ratio}\n'
        for eighths, ratio in zip(EIGHTHS, ratios))


class Stat(CommandTest):
    def stats_file(self, rest: str) -> Path:
        path = self.directory / "app.prom"
        path.write_text("".join(f'quire_{name}{{name="n"}} {value}\n' for name, value in CACHE.items()) + rest)
        return path

    def forecast(self, rest: str) -> str:
        return self.run_command(QUIRE, "stat", "--forecast", self.stats_file(rest)).stdout

    def test_each_group_has_a_line(self) -> None:
        path = self.stats_file(group("a") + group(r'b\"},group=\"\\' + "\x1b"))
        columns = "  4.0M  2.0M     -  8.0K     -     -    90    10  90.0     7  "
        self.assertEqual(self.run_command(QUIRE, "stat", path).stdout.splitlines()[3:],
                         [columns + "a, floor 1M", columns + 'b"},group="\\\\x1b, floor 1M'])

    def test_the_limit_is_what_follow_limit_has_left(self) -> None:
        output = self.run_command(QUIRE, "stat", self.stats_file(f"quire_budget_now {MIB}\n")).stdout
        self.assertEqual(output.splitlines()[2].split()[0], "1.0M")

    def test_the_curve_marks_today_and_says_what_more_would_save(self) -> None:
        text = curve((0.9, 0.8, 0.6, 0.5, 0.4, 0.3, 0.156, 0.15, 0.14))
        lines = self.forecast(text).splitlines()
        self.assertEqual([line.split()[0] for line in lines[1:10]],
                         ["64M", "128M", "256M", "384M", "512M", "768M", "1G", "1.5G", "2G"])
        self.assertEqual([line.split()[:2] for line in lines if line.endswith("<- today")], [["512M", "40.0%"]])
        self.assertEqual(lines[10:], ["512M more would save 61% of the misses."])
        self.assertEqual(self.forecast("\r\n".join(reversed(text.splitlines()))).splitlines(), lines)

    def test_it_says_when_more_would_not_help(self) -> None:
        self.assertIn("Even 1.5G more would save next to none of the misses.\n448M less would miss about as often.",
                      self.forecast(curve((1, 1, 1, 1, 0.99, 1, 0.98, 1, 0.97))))
        self.assertIn("more memory would not help.\n256M less would miss about as often.",
                      self.forecast(curve((0.5, 0.1, 0, 0, 0, 0, 0, 0, 0))))

    def test_it_says_why_there_is_no_curve(self) -> None:
        self.assertIn("too little traffic", self.forecast(curve(())))
        self.assert_refused(1, "forecast=on", QUIRE, "stat", "--forecast", self.stats_file(""))

    def test_doubtful_lines_are_refused(self) -> None:
        cases = [(curve([ratio]), "line 16: quire_forecast_miss_ratio must be a number from 0 to 1")
                 for ratio in ("0,5", "50%", "1.01", "-0.1", "NaN", "0x1p-1", "")]
        cases += [
            ("quire_forecast_miss_ratio 0.5", "needs the label budget"),
            ('quire_forecast_miss_ratio{budget="1G"} 0.5', "not '1G'"),
            ('quire_forecast_miss_ratio{budget="1"} 0.5\n' * 2, "that budget twice"),
            ("".join(f'quire_forecast_miss_ratio{{budget="{n}"}} 0\n' for n in range(19)), "more than 18 budgets"),
            ('quire_group_hits_total{name="n"} 1', "needs the label group"),
            ('quire_group_hits_total{group="a"} 1', "no quire_group_resident_pages for the group 'a'"),
            (group("a") * 2, "both line 15 and line 22"),
            (group("a" * 256), "longer than 255 bytes"),
            ("".join(group(str(n)) for n in range(131)), "more than 130 groups"),
        ]
        for rest, message in cases:
            with self.subTest(rest[:60]):
                self.assert_refused(1, message, QUIRE, "stat", self.stats_file(rest))


if __name__ == "__main__":
    unittest.main()
