"""How many branches of the optimiser, and of the cpu's planner and emitter, generated kernels and the corpus reach.

python tests/fuzzing/reach.py [--count N]
"""

import argparse
import json
import multiprocessing
import os
import tempfile
from pathlib import Path

import coverage
import workload

BAR = 95


def measure(data_file, count, share, shares):
    measuring = coverage.Coverage(data_file, data_suffix=True, branch=True, include=[*map(str, workload.sources())])
    measuring.start()
    for job in workload.jobs(count)[share::shares]:
        try:
            workload.run(job)
        except AssertionError as error:
            raise SystemExit(f"{job}: {error}") from None
    measuring.stop()
    measuring.save()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=2000, help="generated kernels")
    count, shares = parser.parse_args().count, os.cpu_count()
    with tempfile.TemporaryDirectory() as folder:
        data_file, summary = str(Path(folder, "coverage")), Path(folder, "summary.json")
        workers = [multiprocessing.Process(target=measure, args=(data_file, count, n, shares)) for n in range(shares)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        if any(worker.exitcode for worker in workers):
            raise SystemExit("a kernel went wrong")
        measured, files = coverage.Coverage(data_file, branch=True), [*map(str, workload.sources())]
        measured.combine()
        measured.report(files, show_missing=True, skip_covered=True)
        measured.json_report(files, outfile=str(summary))
        totals = json.loads(summary.read_text())["totals"]
    reached = 100 * totals["covered_branches"] / totals["num_branches"]
    print(f"{totals['covered_branches']} of {totals['num_branches']} branches: {reached:.1f}% (at least {BAR})")
    raise SystemExit(reached < BAR)


if __name__ == "__main__":
    main()
