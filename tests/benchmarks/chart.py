"""Draw the manual's chart, and print its tables, from the times that `race.py` and `fusion.py` wrote with `--json`.

python tests/benchmarks/chart.py KERNELS.json PROGRAMS.json docs/speed.svg
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import fusion
import matplotlib.pyplot as plt
import race
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from race import Times

KERNEL_COLUMNS = {"ours": "Ours", "unchecked": "Unchecked", "numba": "Numba", "pocl": "PoCL", "c": "C"}
PROGRAM_COLUMNS = {"fused": "Fused", "unfused": "Unfused", "jax": "JAX", "torch": "PyTorch", "halide": "Halide"}


def draw_gains(axes: Axes, gains: dict[str, float], title: str, label: str) -> None:
    gains = dict(sorted(gains.items(), key=lambda pair: pair[1]))
    colours = ["#2b7bba" if gain >= 1 else "#d1603d" for gain in gains.values()]
    bars = axes.barh(list(gains), [gain - 1 for gain in gains.values()], left=1, color=colours)
    axes.bar_label(bars, [f"{gain:.{2 if gain < 10 else 0}f}" for gain in gains.values()], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel=label, title=title, ylim=(-0.8, len(gains) - 0.2))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.margins(x=0.07)
    axes.spines[["top", "right"]].set_visible(False)


def draw(kernels: Times, programs: Times, path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "race", "font.size": 8})
    rows = len(programs), len(kernels)
    figure, (top, bottom) = plt.subplots(
        2, figsize=(7, 1.8 + 0.17 * sum(rows)), height_ratios=rows, layout="constrained"
    )
    fused = {name: fusion.over_best_rival(row) for name, row in programs.items()}
    draw_gains(top, fused, "Whole programs, fused", "Speed over the best of jax.jit, torch.compile and Halide")
    unfused = [fusion.over_best_rival(row, "unfused") for row in programs.values()]
    top.scatter(unfused, list(programs), marker="|", color="#555555", zorder=3, label="with fuse=False")
    top.legend(loc="lower right", frameon=False)
    top.xaxis.set_major_locator(LogLocator(base=2))
    top.minorticks_off()
    alone = {name: race.over_best_rival(row) for name, row in kernels.items()}
    draw_gains(bottom, alone, "Single kernels", "Speed over the better of Numba and PoCL, with checks on")
    figure.savefig(path, metadata={"Date": None})


def table(times: Times, heading: str, columns: dict[str, str], gain: Callable[[dict[str, float]], float]) -> str:
    lines = [f"| {heading} | {' | '.join(columns.values())} | Over the best rival |", "|---|" + "--:|" * 6]
    for name, row in times.items():
        cells = [f"{row[who] * 1e3:.3g}" if who in row else "" for who in columns]
        lines.append(f"| `{name}` | {' | '.join(cells)} | {gain(row):.2f} |")
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for argument in ("kernels", "programs", "picture"):
        parser.add_argument(argument, type=Path)
    options = parser.parse_args()
    kernel_times, program_times = (json.loads(path.read_text()) for path in (options.kernels, options.programs))
    draw(kernel_times, program_times, options.picture)
    print(table(kernel_times, "Kernel", KERNEL_COLUMNS, race.over_best_rival), end="\n\n")
    print(table(program_times, "Program", PROGRAM_COLUMNS, fusion.over_best_rival))
