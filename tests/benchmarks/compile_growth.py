"""Time the compiler on kernels of 200 and 2,000 statements, and on kernels that it must refuse.

    python tests/benchmarks/compile_growth.py [--target TARGET] [NAME...]

The figure is the CPU time of a first `compile`, from source text to binary, with an empty cache.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable

import numpy as np
from timing import Bars

import anabranch as ab

SMALL, LARGE = 200, 2000
MOST_GROWTH = 2 * LARGE / SMALL

# The lines that are repeated to make a kernel, given the number of the copy.
PATTERNS: dict[str, Callable[[int], list[str]]] = {
    "arithmetic": lambda k: [f"v = v * {1 + k / 1e4} + w", f"w = w * v - {k}"],
    "stencil": lambda k: [f"v += {k + 1} * x[i + {k}]"],
    "stores": lambda k: [f"out[i + {k}] += x[i] * {k + 2}"],
    "maths": lambda k: [f"v = math.exp(-v * {k + 1}) + math.sin(w)", "w += v"],
    "branches": lambda k: [f"if x[i + {k}] > v:", f"    v = v * 0.5 + x[i + {k + 1}]"],
    "guards": lambda k: [f"if v == {k}: return", "v = v * v + w"],
    "loops": lambda k: [f"for j in range({k} + len(x) % 3):", "    v = v * w + x[j]"],
    "helpers": lambda k: [f"v = helper(v, {k})"],
    "variables": lambda k: [f"u{k} = x[i] * {k + 2} + v", f"if v < {k}: v += u{k // 2}"],
}
OVERSIZED = {
    "statements": "def k(x, out):\n    for a in (1,) * 60_000:\n        out[0] += a",
    "inlining": "def f0(v): return v + 1\n"
    + "".join(f"def f{k + 1}(v): return f{k}(f{k}(v))\n" for k in range(40))
    + "def k(x, out):\n    out[0] = f40(x[0])",
    "nesting": "def k(x, out):\n"
    + "".join(f"{' ' * (k + 1)}if x[{k}]:\n" for k in range(90))
    + " " * 91
    + "out[0] = 1",
    "private": "def k(x, out):\n    out[0] = ab.private(1 << 30, ab.float32)[0]",
}


def source(pattern: str, statements: int) -> str:
    """The text of a kernel that repeats a pattern until it has that many statements."""
    lines = [line for k in range(statements // len(PATTERNS[pattern](0))) for line in PATTERNS[pattern](k)]
    body = "\n    ".join(["i = ab.index()", "v = w = x[i]", *lines, "out[i] = v + w"])
    return f"def helper(v, k):\n    return max(v * v - k, 0.5)\ndef k(x, out):\n    {body}"


def seconds_to_compile(text: str, target: str, *, is_refused: bool = False) -> float:
    x, out = np.zeros((2, 4096), np.float32)
    start = time.process_time()
    try:
        ab.kernel_from_source(text)[1024].compile(x, out, target=target)
    except (ab.CompileError, ab.UnsupportedError) as error:
        if not is_refused or error.code not in ("kernel-too-large", "private-limit"):
            raise
    else:
        if is_refused:
            raise SystemExit("an oversized kernel was compiled")
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*PATTERNS, "refusals"]))
    parser.add_argument("--target", default="cpu")
    options = parser.parse_args()
    if unknown := set(options.names) - {*PATTERNS, "refusals"}:
        parser.error(f"no such pattern: {', '.join(sorted(unknown))}")
    names, bars = options.names or [*PATTERNS, "refusals"], Bars()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ANABRANCH_CACHE_DIR"] = cache
        seconds_to_compile(source("maths", 2), options.target)  # loads the libraries
        for name in (name for name in PATTERNS if name in names):
            small, large = (seconds_to_compile(source(name, count), options.target) for count in (SMALL, LARGE))
            bars.at_most(f"{name:10} {small:5.2f} s, then {large:5.2f} s; growth", large / small, MOST_GROWTH)
        for name, text in OVERSIZED.items() if "refusals" in names else ():
            print(f"refused for its {name}: {seconds_to_compile(text, options.target, is_refused=True):.2f} s")
    bars.exit()


if __name__ == "__main__":
    main()
