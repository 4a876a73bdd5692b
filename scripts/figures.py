#!/usr/bin/env python3
"""Turns benchmarks' --json output into the tables of docs/performance.md and the chart docs/headline.svg.

The page says what goes where, in comments:

    <!-- figures: EXPERIMENT -->  ...replaced by that experiment's tables...  <!-- end -->
    <!-- figures: machine -->     ...replaced by the hardware...              <!-- end -->
    <!-- headline: EXPERIMENT | ROW | SUBJECT | BASELINE | LABEL -->          one bar of the chart

An experiment that is in none of the results keeps its tables. The chart is drawn only if all its bars are there.
"""

import argparse
import html
import json
import math
import re
import sys
from pathlib import Path
from typing import Any, Optional

Json = dict[str, Any]
DOCS = Path(__file__).resolve().parent.parent / "docs"
BLOCK = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
HEADLINE = re.compile(r"<!-- headline: (.*?) -->")
VERDICTS = {True: "met", False: "**missed**", None: ""}


def number(value: Optional[float]) -> str:
    """Three significant digits at least, and no exponent."""
    if value is None:
        return "–"
    decimals = 0 if value == 0 else max(0, 2 - math.floor(math.log10(abs(value) * 1.0005)))
    return f"{value:,.{decimals}f}"


def table(header: list[str], lines: list[list[str]]) -> str:
    if not lines:
        return ""
    rows = [header, ["---"] * len(header), *lines]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |\n" for row in rows)


def ratio_text(ratio: Json) -> str:
    if ratio["ratio"] is None:
        return "skipped"
    return f"{number(ratio['ratio'])}× ({number(ratio['low'])}–{number(ratio['high'])})"


def ratio_table(rows: list[Json], targeted: bool) -> str:
    lines = []
    for row in rows:
        for ratio in (r for r in row["ratios"] if ("target" in r) == targeted):
            metric = f" ({row['metrics'][ratio['metric']]['name']})" if ratio["metric"] else ""
            line = [row["work"] + metric, ratio["subject"], ratio["baseline"], ratio_text(ratio)]
            lines.append(line + ([f"{ratio['target']:.3g}×", VERDICTS[ratio["met"]]] if targeted else []))
    return table(["work", "of", "against", "ratio (95% interval)"] + (["target", ""] if targeted else []), lines)


def figure_table(figures: list[Json]) -> str:
    lines = []
    for figure in figures:
        bound = "".join(f"at {end} {figure['at_' + end]:g}" for end in ("most", "least") if "at_" + end in figure)
        value = f"{number(figure['value'])} {figure['unit']}".replace(" x", "×")
        lines.append([figure["work"], value, bound, VERDICTS[figure["met"]]])
    return table(["figure", "measured", "target", ""], lines)


def median_tables(rows: list[Json]) -> list[str]:
    """Rows with the same contenders and metrics share a table."""
    groups: dict[tuple[str, ...], list[list[str]]] = {}
    for row in rows:
        units = " / ".join(f"{metric['name']}, {metric['unit']}" for metric in row["metrics"])
        header = (units, *(contender["name"] for contender in row["contenders"]))
        cells = [" / ".join(number(median) for median in c["medians"]) for c in row["contenders"]]
        groups.setdefault(header, []).append([row["work"], *cells])
    return [table(list(header), lines) for header, lines in groups.items()]


def experiment_text(results: list[Json]) -> str:
    rows = [r for r in results if r["kind"] == "row"]
    remarks = "".join(f"- {r['work'] + ' was skipped: ' if r['work'] else ''}{r['text']}\n"
                      for r in results if "text" in r)
    parts = [ratio_table(rows, True), figure_table([r for r in results if r["kind"] == "figure"]), remarks]
    if rows:
        parts += ["<details><summary>Medians, and ratios that have no target</summary>\n", *median_tables(rows),
                  ratio_table(rows, False), "</details>\n"]
    return "".join("\n" + part for part in parts if part) + "\n"


def machine_text(report: Json) -> str:
    machine = report["machine"]
    return (f"Quire {report['version']} on {machine['cores']} cores of {machine['cpu']}, with "
            f"{machine['memory'] / 2**30:.0f} GiB of memory and Linux {machine['kernel'].split('-')[0]}.\n")


def find_ratio(results: dict[str, list[Json]], experiment: str, work: str, pair: list[str]) -> Optional[Json]:
    ratios = (ratio for row in results.get(experiment, []) if row["work"] == work
              for ratio in row.get("ratios", []) if [ratio["subject"], ratio["baseline"]] == pair)
    return next((ratio for ratio in ratios if ratio["ratio"]), None)


def chart(bars: list[tuple[str, Json]]) -> str:
    """Bars grow from 1× on a logarithmic axis, so that a loss shows as plainly as a gain."""
    width, left, right, top, pitch = 860, 370, 70, 56, 26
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


def draw_headlines(page: str, results: dict[str, list[Json]], path: Path) -> None:
    bars = []
    for line in HEADLINE.findall(page):
        experiment, work, *pair, label = line.split(" | ")
        ratio = find_ratio(results, experiment, work, pair)
        if not ratio:
            print(f"{path} stays as it is: the results lack '{work}' of {experiment}", file=sys.stderr)
            return
        bars.append((label, ratio))
    if bars:
        path.write_text(chart(bars), encoding="utf-8")


def load(path: Path) -> Json:
    try:
        report: Json = json.loads(path.read_text(encoding="utf-8"))
        if report["quick"] or report["file"]:
            sys.exit(f"{path}: a run with --quick or with a FILE is not at the sizes that the page describes")
        return report
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path}: not a benchmark's --json output: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", nargs="+", type=Path, help="a later file's rows replace an earlier one's")
    parser.add_argument("--page", type=Path, default=DOCS / "performance.md")
    parser.add_argument("--chart", type=Path, default=DOCS / "headline.svg")
    arguments = parser.parse_args()

    reports = [load(path) for path in arguments.results]
    latest = {(r["experiment"], r["work"] or r["text"]): r for report in reports for r in report["results"]}
    results: dict[str, list[Json]] = {}
    for result in latest.values():
        results.setdefault(result["experiment"], []).append(result)
    texts = {name: experiment_text(items) for name, items in results.items()}
    texts["machine"] = machine_text(reports[-1])

    page = arguments.page.read_text(encoding="utf-8")
    page = BLOCK.sub(lambda block: block[1] + texts[block[2]] + block[3] if block[2] in texts else block[0], page)
    arguments.page.write_text(page, encoding="utf-8")
    draw_headlines(page, results, arguments.chart)


if __name__ == "__main__":
    main()
