"""Draws the rows of bench/targets.py: python3 bench/plot.py ROWS.json... > targets.svg."""

import json
import sys
from html import escape
from pathlib import Path
from typing import Any

ROW_HEIGHT = 44
BAR_START = 390
BAR_WIDTH = 300


def draw_row(row: dict[str, Any], top: int) -> str:
    mark = (row["at_least"] or row["at_most"] or 0) * row["theirs"]
    scale = BAR_WIDTH / max(row["ours"], row["theirs"], mark)
    better = "shorter" if row["unit"] in ("us", "MiB", "kB", "cores") else "longer"
    parts = [
        f'<text x="-10" y="14" text-anchor="end">{escape(row["work"])}</text>',
        f'<text x="-10" y="30" text-anchor="end" fill="#666">{better} is better</text>',
    ]
    bars = (("framewire", row["ours"], "#2b7bba" if row["met"] else "#d33"), (row["against"], row["theirs"], "#bbb"))
    for line, (name, value, colour) in enumerate(bars):
        shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        parts.append(f'<rect y="{3 + 16 * line}" width="{value * scale:.1f}" height="14" fill="{colour}"/>')
        parts.append(f'<text x="{BAR_WIDTH + 10}" y="{14 + 16 * line}">{shown} {row["unit"]}: {escape(name)}</text>')
    if mark:
        parts.append(f'<path d="M{mark * scale:.1f} 0V20" stroke="#000" stroke-width="2"/>')
    return f'<g transform="translate({BAR_START} {top})">{"".join(parts)}</g>'


def main() -> None:
    rows = [row for name in sys.argv[1:] for row in json.loads(Path(name).read_text())]
    size = f'width="980" height="{ROW_HEIGHT * len(rows) + 44}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">')
    print(f'<rect {size} fill="#fff"/><text x="{BAR_START}" y="22">The black mark is the target.</text>')
    for index, row in enumerate(rows):
        print(draw_row(row, 36 + ROW_HEIGHT * index))
    print("</svg>")


if __name__ == "__main__":
    main()
