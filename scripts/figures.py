#!/usr/bin/env python3
"""Measures the rows that docs/performance.md lists, and prints them. --write also puts them in it and in its chart.

The page lists them in one comment, a row on each line, and the tables follow it:

    <!-- figures
    COMMAND | ROW | SUBJECT | BASELINE | what the work is called | what the baseline is called [| in the chart]
    -->
    ...replaced...
    <!-- end -->
"""

import argparse
import html
import json
import math
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]
DOCS = Path(__file__).resolve().parent.parent / "docs"
BLOCK = re.compile(r"(<!-- figures\n(.*?)\n-->\n).*?(<!-- end -->)", re.DOTALL)

# Two runs on one virtual machine differ by more than this, whatever the interval of each.
LEVEL = 1.1


class Row(NamedTuple):
    command: str
    work: str
    subject: str
    baseline: str
    label: str
    against: str
    in_chart: str = ""


class Figure(NamedTuple):
    row: Row
    ratio: Json
    medians: str


def number(value: float) -> str:
    """Three significant digits at least, and no exponent."""
    decimals = 0 if value == 0 else max(0, 2 - math.floor(math.log10(abs(value) * 1.0005)))
    return f"{value:,.{decimals}f}"


def run_rows(programs: Path, command: str, rows: list[Row]) -> Json:
    program, *arguments = shlex.split(command)
    arguments += [f"--only={work}" for work in sorted({row.work for row in rows if row.command == command})]
    print(f"Running {command}", file=sys.stderr)
    try:
        report: Json = json.loads(subprocess.check_output([str(programs / program), *arguments, "--json"]))
        return report
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{command}: {error}")


def figures_of(row: Row, report: Json) -> list[Figure]:
    """The row's one figure, or none if it was skipped."""
    for result in (each for each in report["results"] if each["work"] == row.work):
        for ratio in result.get("ratios", []):
            if (ratio["subject"], ratio["baseline"]) == (row.subject, row.baseline) and ratio["ratio"]:
                medians = {each["name"]: each["medians"][ratio["metric"]] for each in result["contenders"]}
                unit = result["metrics"][ratio["metric"]]["unit"].replace("us", "µs")
                return [Figure(row, ratio, f"{number(medians[row.subject])} / {number(medians[row.baseline])} {unit}")]
    print(f"No figure for '{row.work}', {row.subject} against {row.baseline}: see `{row.command}`", file=sys.stderr)
    return []


def heading_of(ratio: Json) -> str:
    if ratio["ratio"] > LEVEL and ratio["low"] > 1:
        return "Where Quire wins"
    return "Where it loses" if ratio["ratio"] < 1 / LEVEL else "Where it is about level"


def tables(figures: list[Figure]) -> str:
    text = ""
    for heading in ("Where Quire wins", "Where it is about level", "Where it loses"):
        lines = [f"| {row.label} | {row.against} | **{number(ratio['ratio'])}×** "
                 f"({number(ratio['low'])}–{number(ratio['high'])}) | {medians} |\n"
                 for row, ratio, medians in figures if heading_of(ratio) == heading]
        if lines:
            text += f"\n## {heading}\n\n| work | against | Quire's speed | Quire / the other |\n|---|---|---|---|\n"
        text += "".join(lines)
    return text


def machine_text(report: Json) -> str:
    machine = report["machine"]
    return (f"Quire {report['version']} on {machine['cores']} cores of {machine['cpu']}, with "
            f"{machine['memory'] / 2**30:.0f} GiB of memory and Linux {machine['kernel'].split('-')[0]}.\n")


def chart(bars: list[tuple[str, Json]]) -> str:
    """Bars grow from 1× on a logarithmic axis, so that a loss shows as plainly as a gain."""
    width, left, right, top, pitch = 900, 430, 70, 56, 26
    bottom = top + pitch * len(bars)
    least = min(-1, math.floor(math.log2(min(ratio["low"] for _, ratio in bars))))
    most = max(1, math.ceil(math.log2(max(ratio["high"] for _, ratio in bars))))

    def x_of(ratio: float) -> float:
        return round(left + (math.log2(ratio) - least) / (most - least) * (width - left - right), 1)

    title = "How many times faster Quire is: medians, with 95% confidence intervals"
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 34}" role="img" '
             f'font-family="sans-serif" font-size="13" fill="#1f2328"><title>{title}</title>',
             '<rect width="100%" height="100%" fill="#fff"/>',
             f'<text x="16" y="30" font-size="15" font-weight="bold">{title}</text>']
    for power in range(least, most + 1):
        x = x_of(2.0**power)
        parts.append(f'<path d="M{x} {top - 4}V{bottom}" stroke="{"#d8dee4" if power else "#1f2328"}"/>'
                     f'<text x="{x}" y="{bottom + 18}" text-anchor="middle">{2.0**power:g}×</text>')
    for index, (label, ratio) in enumerate(bars):
        y = top + pitch * index
        start, end = sorted((x_of(1), x_of(ratio["ratio"])))
        colour = "#4c8fd6" if ratio["ratio"] >= 1 else "#e0954a"
        parts.append(f'<text x="{left - 12}" y="{y + 14}" text-anchor="end">{html.escape(label)}</text>'
                     f'<rect x="{start}" y="{y + 1}" width="{end - start:.1f}" height="17" fill="{colour}"/>'
                     f'<path d="M{x_of(ratio["low"])} {y + 9.5}H{x_of(ratio["high"])}" stroke="#1f2328"/>'
                     f'<text x="{max(end, x_of(ratio["high"])) + 6:.1f}" y="{y + 14}">'
                     f'{number(ratio["ratio"])}×</text>')
    return "\n".join(parts) + "\n</svg>\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", type=Path, help="the directory of the benchmarks, such as build/bin")
    parser.add_argument("--write", action="store_true", help="rewrite the page and the chart, if every row ran")
    parser.add_argument("--page", type=Path, default=DOCS / "performance.md")
    parser.add_argument("--chart", type=Path, default=DOCS / "headline.svg")
    options = parser.parse_args()

    page = options.page.read_text(encoding="utf-8")
    block = BLOCK.search(page)
    if not block:
        sys.exit(f"{options.page} lists no rows")
    rows = [Row(*line.split(" | ")) for line in block[2].splitlines()]
    commands = dict.fromkeys(row.command for row in rows)
    reports = {command: run_rows(options.programs, command, rows) for command in commands}
    figures = [figure for row in rows for figure in figures_of(row, reports[row.command])]
    text = "\n" + machine_text(reports[rows[0].command]) + tables(figures) + "\n"
    print(text, end="")
    if len(figures) < len(rows):
        return 1
    if options.write:
        options.page.write_text(page[:block.end(1)] + text + page[block.start(3):], encoding="utf-8")
        bars = [(row.in_chart, ratio) for row, ratio, _ in figures if row.in_chart]
        options.chart.write_text(chart(sorted(bars, key=lambda bar: -float(bar[1]["ratio"]))), encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
