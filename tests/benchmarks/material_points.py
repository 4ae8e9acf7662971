"""Time the manual's material point method on cpu, beside the same simulation in Taichi's CPU backend.

    python tests/benchmarks/material_points.py [--threads N] [--particles N] [--cells N] [--taichi PYTHON]

Each side runs in a process of its own, with its cache off, from the same particles. Its compile time is that of its
first step, less a later one's. The snowballs then meet, the results are compared, and steps are timed.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import Bars

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
STEPS_TO_MEET, ROUNDS, STEPS_PER_ROUND = 200, 10, 5


def example():
    sys.path.insert(0, str(EXAMPLES))
    return argparse.Namespace(**runpy.run_path(str(EXAMPLES / "material_points.py")))


def prepare_ours(start, cells, dt, threads):
    import anabranch as ab

    ours, device, step = example(), ab.device("cpu"), []
    snow = ours.Snow(**{name: ab.asarray(part, ab.float32, device=device) for name, part in start.items()})

    def advance(steps):
        with device:
            step[:] = step or [ours.stepper(snow, cells, dt)]
            step[0].replay(steps)
            ab.synchronize()

    return advance, lambda: (snow.x.numpy(), snow.v.numpy())


def run_side(options):
    """Runs one library, and saves its results and its times beside the input."""
    if options.side == "ours":
        prepare = prepare_ours
    else:
        from material_points_taichi import prepare
    start = dict(np.load(options.folder / "start.npz"))
    advance, read = prepare(start, options.cells, 0.005 / options.cells, options.threads)
    # With one thread, the process's own time is the same figure, and other programs disturb it less.
    clock = time.process_time if options.threads == 1 else time.perf_counter

    def timed(steps):
        before = clock()
        advance(steps)
        return (clock() - before) / steps

    compiling = timed(1) - timed(1)
    advance(STEPS_TO_MEET)
    x, v = read()
    step = np.median([timed(STEPS_PER_ROUND) for _ in range(ROUNDS)])
    np.savez(options.folder / options.side, x=x, v=v, compiling=compiling, step=step)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--particles", type=int, default=65_536)
    parser.add_argument("--cells", type=int, default=64)
    parser.add_argument("--taichi", default=sys.executable, metavar="PYTHON", help="a Python that has Taichi")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        run_side(options)
        return
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        start = example().snowballs(options.particles)
        np.savez(Path(folder, "start"), **start._asdict())
        settings = os.environ | {"ANABRANCH_CACHE_DIR": folder, "ANABRANCH_NUM_THREADS": str(options.threads)}
        for side, python in (("ours", sys.executable), ("taichi", options.taichi)):
            command = [python, __file__, *sys.argv[1:], "--side", side, "--folder", folder]
            subprocess.run(command, env=settings, check=True, stdout=subprocess.DEVNULL)
            results[side] = found = dict(np.load(Path(folder, f"{side}.npz")))
            print(f"{side:7} step {found['step'] * 1e3:8.2f} ms  compile {found['compiling']:6.2f} s", flush=True)
    ours, theirs = results["ours"], results["taichi"]
    errors = [float(np.abs(ours[name] - theirs[name]).max()) for name in "xv"]
    print(f"positions differ by {errors[0]:.1e}, and velocities by {errors[1]:.1e}")
    if errors[0] > 1e-4 or errors[1] > 1e-2 or np.abs(ours["v"] - start.v).max() < 1:
        raise SystemExit("the simulations differ, or the snowballs have not met")
    bars = Bars()
    bars.at_least("speed over Taichi's", theirs["step"] / ours["step"], 3)
    bars.at_most("compile time over Taichi's", ours["compiling"] / theirs["compiling"], 0.2)
    bars.exit()


if __name__ == "__main__":
    main()
