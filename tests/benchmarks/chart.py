"""Draw the manual's chart, and print its table, from the times that `race.py --json FILE` wrote.

python tests/benchmarks/chart.py FILE docs/speed.svg
"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
from race import Times, over_best_rival

COLUMNS = ("ours", "unchecked", "numba", "pocl", "c")


def draw(times: Times, path: Path) -> None:
    gains = dict(sorted(((name, over_best_rival(row)) for name, row in times.items()), key=lambda pair: pair[1]))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "race", "font.size": 8})
    figure, axes = plt.subplots(figsize=(7, 0.8 + 0.17 * len(gains)), layout="constrained")
    colours = ["#2b7bba" if gain >= 1 else "#d1603d" for gain in gains.values()]
    bars = axes.barh(list(gains), [gain - 1 for gain in gains.values()], left=1, color=colours)
    axes.bar_label(bars, [f"{gain:.{2 if gain < 10 else 0}f}" for gain in gains.values()], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="Speed over the better of Numba and PoCL, with checks on")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.margins(x=0.07, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


def table(times: Times) -> str:
    lines = ["| Kernel | Ours | Unchecked | Numba | PoCL | C | Over the better rival |", "|---|" + "--:|" * 6]
    for name, row in times.items():
        cells = [f"{row[who] * 1e3:.3g}" if who in row else "" for who in COLUMNS]
        lines.append(f"| `{name}` | {' | '.join(cells)} | {over_best_rival(row):.2f} |")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("times", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    measured = json.loads(options.times.read_text())
    draw(measured, options.picture)
    print(table(measured))
