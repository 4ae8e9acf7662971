"""Time the programs of the fusion benchmark on a GPU, fused and unfused.

    python tests/gpu/fusion_race.py [--device SPEC] [--tiny] [NAME...]

The results are compared before anything is timed. A failure stops no other program.
"""

import argparse
import sys
import traceback
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "benchmarks"))
from fusion import NOISE, PROGRAMS, checked, our_entry
from timing import Bars, geometric_mean, medians

TINY_SIDE = 32


def race(name, device, is_tiny):
    """Seconds for a replay, fused and unfused. With tiny inputs it only compares their results."""
    inputs = PROGRAMS[name].inputs()
    if is_tiny:
        inputs = [each[(slice(TINY_SIDE),) * each.ndim] for each in inputs]
    unfused, results = our_entry(PROGRAMS[name], inputs, device, fuse=False)
    unfused()
    fused = checked(f"fused {name}", our_entry(PROGRAMS[name], inputs, device, fuse=True), results())
    return {} if is_tiny else medians({"fused": fused, "unfused": unfused}, rounds=3)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PROGRAMS))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="compare results on tiny inputs, and time nothing")
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROGRAMS):
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    sys.stdout.reconfigure(line_buffering=True)
    bars, gains, failures = Bars(), [], 0
    for name in options.names or PROGRAMS:
        try:
            seconds = race(name, options.device, options.tiny)
        except (Exception, SystemExit) as error:
            traceback.print_exception(error)
            print(f"FAILED  {name}: {error}")
            failures += 1
            continue
        print(f"{name:18} agrees", *(f" {who} {each * 1e6:9.1f} µs" for who, each in seconds.items()))
        if seconds:
            gains.append(seconds["unfused"] / seconds["fused"])
            bars.at_most(f"{name}, fused time over unfused", 1 / gains[-1], NOISE)
    if gains:
        print(f"the geometric mean of fused speed over unfused: {geometric_mean(gains):.2f}")
    raise SystemExit(1 if failures or bars.missed else 0)


if __name__ == "__main__":
    main()
