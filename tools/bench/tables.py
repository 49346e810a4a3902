# SPDX-License-Identifier: MIT
"""Refresh the tables of a page of the manual from the rows that `make bench` recorded.

A table's first column names the benchmark's row, in any case. A table whose last column is "Ratio"
shows whole rows. In any other, each cell is the ratio of the row called "FIRST COLUMN, HEADING".
Given several runs, each row is taken whole from the run where its ratio is the median.
"""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]
TABLE = re.compile(r"^(=+(?: =+)+)\n(.*)\n\1\n((?:.+\n)+?)\1\n", re.MULTILINE)


def ratio(row: Row) -> float:
    return float(row["ours"] / row["theirs"] if row["peer"] else row["ours"])


def read_rows(paths: list[Path]) -> dict[str, Row]:
    runs: dict[str, list[Row]] = {}
    for path in paths:
        for row in map(json.loads, path.read_text().splitlines()):
            runs.setdefault(row["name"].lower(), []).append(row)
    return {name: sorted(rows, key=ratio)[len(rows) // 2] for name, rows in runs.items()}


def figure(value: float, unit: str) -> str:
    digits = f"{float(f'{value:.3g}'):,g}" if value < 1e6 else f"{float(f'{value:.3g}'):,.0f}"
    return f"{digits} {({'us': 'µs', '1/s': '/s'}).get(unit, unit)}"


def ratio_text(row: Row) -> str:
    return f"{ratio(row):.{2 if ratio(row) >= 0.1 else 3}f}"


def whole(row: Row) -> list[str]:
    ours = figure(row["ours"], row["unit"])
    if not row["peer"]:
        return [ours, "", "", ""]
    return [ours, row["peer"], figure(row["theirs"], row["unit"]), ratio_text(row)]


def draw(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rule = ["=" * width for width in widths]
    ruled = [rule, lines[0], rule, *lines[1:], rule]
    return "".join(" ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in ruled)


def refresh(page: str, rows: dict[str, Row]) -> tuple[str, list[str]]:
    """The new page, and the names that have no row. Their figures stay as they were."""
    missing = []

    def find(name: str) -> Row | None:
        if name.lower() not in rows:
            missing.append(name)
        return rows.get(name.lower())

    def redraw(table: re.Match[str]) -> str:
        columns = [slice(*column.span()) for column in re.finditer("=+", table[1])]
        headings, *body = (
            [line[column].strip() for column in columns]
            for line in (table[2], *table[3].splitlines())
        )
        for cells in body:
            if headings[-1] != "Ratio":
                for place, heading in enumerate(headings[1:], 1):
                    if row := find(f"{cells[0]}, {heading}"):
                        cells[place] = ratio_text(row)
            elif row := find(cells[0]):
                cells[1:] = whole(row)
        return draw([headings, *body])

    return TABLE.sub(redraw, page), missing


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path, help="Documentation/performance.rst")
    parser.add_argument("runs", type=Path, nargs="+", help="build/bench.jsonl, or copies of it")
    options = parser.parse_args()

    page, missing = refresh(options.page.read_text(), read_rows(options.runs))
    options.page.write_text(page)
    for name in missing:
        print(f"not measured, so left as it was: {name}", file=sys.stderr)
    return int(bool(missing))


if __name__ == "__main__":
    sys.exit(main())
