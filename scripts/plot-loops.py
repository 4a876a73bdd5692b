#!/usr/bin/env python3
"""Draws docs/loops.svg from the simulator: scripts/plot-loops.py build/bin/quire > docs/loops.svg"""

import json
import subprocess
import sys

CACHE_PAGES = 4096
RATIOS = [0.5, 1, 1.02, *(tenths / 10 for tenths in range(11, 31))]
LINES = {"lru": ("LRU", "#c0392b", -7), "quire": ("Quire", "#1f6fb2", -7), "opt": ("optimum", "#666", 18)}


def misses(quire: str, pages: int, passes: int) -> dict[str, int]:
    trace = "".join(f"{page}\n" for page in range(pages)) * passes
    command = [quire, "sim", "--json", "--pages", str(CACHE_PAGES), "--policy", ",".join(LINES), "-"]
    rows = json.loads(subprocess.run(command, input=trace, text=True, capture_output=True, check=True).stdout)
    return {row["policy"]: row["misses"] for row in rows}


def steady_ratios(quire: str, ratio: float) -> dict[str, float]:
    """Each policy's miss ratio in passes 3 to 6."""
    pages = round(ratio * CACHE_PAGES)
    early, whole = misses(quire, pages, 2), misses(quire, pages, 6)
    return {policy: (whole[policy] - early[policy]) / (4 * pages) for policy in LINES}


def x_of(ratio: float) -> float:
    return round(60 + (ratio - 0.5) * 190, 1)


def y_of(missed: float) -> float:
    return round(240 - missed * 210, 1)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    points = {ratio: steady_ratios(sys.argv[1], ratio) for ratio in RATIOS}
    print('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 560 290" width="560" '
          'font-family="sans-serif" font-size="13">')
    print('<rect width="560" height="290" fill="#fff"/>')
    for percent in range(0, 101, 25):
        y = y_of(percent / 100)
        print(f'<path d="M60 {y}H535" stroke="#ddd"/><text x="52" y="{y + 4}" text-anchor="end">{percent}%</text>')
    for halves in range(1, 7):
        print(f'<text x="{x_of(halves / 2)}" y="258" text-anchor="middle">{halves / 2:g}</text>')
    print('<text x="298" y="280" text-anchor="middle">size of the loop / size of the cache</text>')
    print('<text x="14" y="18">misses in passes 3 to 6</text>')
    for policy, (label, colour, drop) in LINES.items():
        path = " ".join(f"{x_of(ratio)},{y_of(point[policy])}" for ratio, point in points.items())
        print(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        print(f'<text x="535" y="{y_of(points[3][policy]) + drop}" text-anchor="end" fill="{colour}">{label}</text>')
    print("</svg>")


if __name__ == "__main__":
    main()
