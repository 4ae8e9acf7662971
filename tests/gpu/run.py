"""Everything that needs an NVIDIA GPU, with no network. It goes on after a failure, and exits 0 only if all passed.

    python tests/gpu/run.py [--device cuda:N] [--out FOLDER] [STEP...]

Each step is a process of its own, so one that crashes the device or hangs does not take the others with it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent


def steps(options):
    """Each step's arguments to Python, quickest first."""
    pytest = ["-m", "pytest", "-q", "-rfEs", "--tb=short", "-p", "no:cacheprovider", "--device", options.device]
    return {
        "hardware": [*pytest, HERE / "hardware.py"],
        "exchange": [*pytest, HERE / "exchange.py"],
        "race": [HERE / "race.py", "--device", options.device, *["--tiny"] * options.tiny],
        "conformance": [*pytest, "--pyargs", "anabranch_conformance", "--examples", str(options.examples)],
    }


def run(arguments, log, seconds):
    with log.open("w") as file:
        command = [sys.executable, "-u", *arguments]
        try:
            status = subprocess.run(command, stdout=file, stderr=file, cwd=HERE.parents[1], timeout=seconds).returncode
        except subprocess.TimeoutExpired:
            return f"stopped after {seconds} s"
    return "passed" if status == 0 else f"failed with status {status}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="STEP", help="hardware, exchange, race, conformance (default: all)")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--out", type=Path, help="a folder for each step's whole output (default: a temporary one)")
    parser.add_argument("--examples", type=int, default=25, help="for each generated conformance rule")
    parser.add_argument("--seconds", type=int, default=1800, help="the most that one step may take")
    parser.add_argument("--tiny", action="store_true", help="race on tiny inputs, which checks only the results")
    options = parser.parse_args()
    known = steps(options)
    if unknown := set(options.names) - set(known):
        parser.error(f"no such step: {', '.join(sorted(unknown))}")
    describe = "import sys, anabranch as ab; d = ab.device(sys.argv[1]); print(repr(d), d._target.toolchain)"
    found = subprocess.run([sys.executable, "-c", describe, options.device], capture_output=True, text=True)
    if found.returncode:
        raise SystemExit(found.stderr)
    out = (options.out or Path(tempfile.mkdtemp(prefix="anabranch-gpu-"))).resolve()
    out.mkdir(parents=True, exist_ok=True)
    summary, has_failed = [found.stdout.strip()], False
    for name in options.names or known:
        start, log = time.monotonic(), out / f"{name}.log"
        outcome = run(known[name], log, options.seconds)
        has_failed |= outcome != "passed"
        summary.append(f"{name}: {outcome}, in {time.monotonic() - start:.0f} s")
        print(f"== {name}", *log.read_text(errors="replace").splitlines()[-40:], sep="\n", flush=True)
    (out / "summary.txt").write_text(os.linesep.join([*summary, ""]))
    print("== summary", *summary, f"the logs are in {out}", sep="\n")
    raise SystemExit(has_failed)


if __name__ == "__main__":
    main()
