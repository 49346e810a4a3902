# SPDX-License-Identifier: MIT
"""Draw the manual's plot from the rows that `make bench` recorded."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

BAR = 0.4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, help="build/bench.jsonl")
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()

    ratios: dict[str, dict[str, float]] = {}
    for line in options.rows.read_text().splitlines():
        row = json.loads(line)
        model, _, threads = row["name"].rpartition(", ")
        if row["peer"] == "onnxruntime" and row["unit"] == "1/s" and "thread" in threads:
            ratios.setdefault(threads, {})[model] = row["ours"] / row["theirs"]

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(11, 4), layout="constrained")
    for number, (threads, of_model) in enumerate(ratios.items()):
        places = [place + (number - 0.5) * BAR for place in range(len(of_model))]
        bars = axes.bar(places, list(of_model.values()), BAR, label=threads)
        axes.bar_label(bars, fmt="%.2f", fontsize=7)
        axes.set_xticks(range(len(of_model)), list(of_model), rotation=30, ha="right")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_ylabel("speed, as a ratio to onnxruntime")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(options.picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
