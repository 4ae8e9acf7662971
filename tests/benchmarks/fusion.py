"""Time whole programs as replayed flows, beside jax.jit, torch.compile and Halide's autoschedulers, in one run.

    python tests/benchmarks/fusion.py [--json FILE] [--no-rivals] [--no-opencl] [NAME...]

Each rival runs in several forms, and the best time counts. Every result is checked against NumPy's before it is timed.
"""

import argparse
import ctypes
import json
import platform
from collections.abc import Callable, Sequence
from pathlib import Path

import fusion_formulas
import numpy as np
from fusion_solvers import SOLVER_PROGRAMS
from fusion_workloads import IMAGE_PROGRAMS, Program
from timing import Bars, Run, best_of, geometric_mean, medians

import anabranch as ab

PROGRAMS = IMAGE_PROGRAMS | SOLVER_PROGRAMS
RIVALS = ("jax", "torch", "halide")
GLIBC_OPTIONS = {"M_TRIM_THRESHOLD": (-1, -1), "M_MMAP_MAX": (-4, 0), "M_ARENA_MAX": (-8, 1)}
HEAP_BYTES = 4 << 30
NOISE = 1.05  # two timings of the same work may differ by this much

# A run, and a function that gives the results of the last one.
Entry = tuple[Run, Callable[[], Sequence[np.ndarray]]]


def our_entry(program: Program, inputs: Sequence[np.ndarray], device: str, fuse: bool) -> Entry:
    arrays = [ab.asarray(a, device=device) for a in inputs]
    with ab.flow(device, run=False, fuse=fuse) as flow:
        results = program.run(*arrays, program.steps) if program.steps else program.run(*arrays)
    return lambda: (flow.replay(), ab.synchronize(device)), lambda: [result.numpy() for result in results]


def expected_results(name: str, inputs: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    return fusion_formulas.repeated(getattr(fusion_formulas, name), np, PROGRAMS[name].steps or 1)(*inputs)


def checked(label: str, entry: Entry, expected: Sequence[np.ndarray]) -> Run:
    """The entry's run. Exits if its first results are wrong by more than rounding."""
    run, results = entry
    run()
    for got, want in zip(results(), expected, strict=True):
        allowed = 1 if want.dtype == np.uint8 else 1e-3 * (np.abs(want) + np.abs(want).mean())
        if got.shape != want.shape or not (np.abs(got.astype(np.float32) - want) <= allowed).all():
            raise SystemExit(f"{label} differs from NumPy")
    return run


def rival_runs(name: str, inputs: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> dict[str, Run]:
    """The quickest form of each rival."""
    from fusion_halide import halide_entries
    from fusion_rivals import jax_entries, torch_entries

    steps = PROGRAMS[name].steps
    forms = {
        "jax": jax_entries(name, inputs, steps),
        "torch": torch_entries(name, inputs, steps),
        "halide": halide_entries(name, inputs, expected, steps),
    }
    return {who: best_of([checked(f"{name}: {who}", entry, expected) for entry in forms[who]]) for who in RIVALS}


def keep_freed_memory() -> None:
    """Spares JAX and PyTorch, which allocate at each call, the page faults of fresh memory. They would dominate."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in GLIBC_OPTIONS.values():
            ctypes.CDLL(None).mallopt(option, value)
        np.ones(HEAP_BYTES, np.uint8)  # The heap is now mapped, and NumPy has asked for huge pages for it.


def race(name: str, rivals: bool, opencl: bool) -> dict[str, float]:
    """Seconds for each contender."""
    inputs = PROGRAMS[name].inputs()
    expected = expected_results(name, inputs)
    ours = {"fused": ("cpu", True), "unfused": ("cpu", False)}
    if opencl:
        ours |= {"opencl_fused": ("opencl", True), "opencl_unfused": ("opencl", False)}
    runs = {
        who: checked(f"{name}: {who}", our_entry(PROGRAMS[name], inputs, *how), expected) for who, how in ours.items()
    }
    return medians(runs | (rival_runs(name, inputs, expected) if rivals else {}))


def over_best_rival(seconds: dict[str, float], who: str = "fused") -> float:
    return min(seconds[rival] for rival in RIVALS) / seconds[who]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PROGRAMS))
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the seconds here, for chart.py")
    parser.add_argument("--no-rivals", action="store_true", help="time only our flows, fused and unfused")
    parser.add_argument("--no-opencl", action="store_true", help="time our flows only on cpu")
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROGRAMS):
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    keep_freed_memory()
    bars, times = Bars(), {}
    for name in options.names or PROGRAMS:
        times[name] = seconds = race(name, not options.no_rivals, not options.no_opencl)
        row = "  ".join(f"{who} {value * 1e3:7.2f}" for who, value in seconds.items())
        print(f"{name:18} ms: {row}", flush=True)
    if options.json:
        options.json.write_text(json.dumps(times, indent=1))
    if not options.no_rivals:
        gains = {name: over_best_rival(seconds) for name, seconds in times.items()}
        bars.at_least("speed over the best rival's, geometric mean", geometric_mean(gains.values()), 1)
        for name, gain in gains.items():
            bars.at_least(f"speed over the best rival's, {name}", gain, 0.7)
    for prefix in ("",) if options.no_opencl else ("", "opencl_"):
        costs = {name: seconds[f"{prefix}fused"] / seconds[f"{prefix}unfused"] for name, seconds in times.items()}
        worst = max(costs, key=costs.__getitem__)
        bars.at_most(f"{prefix}fused time over unfused, worst ({worst})", costs[worst], NOISE)
    bars.exit()


if __name__ == "__main__":
    main()
