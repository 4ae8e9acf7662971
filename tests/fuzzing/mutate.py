"""How many mutants of the conditions that guard correctness are killed by generated kernels and the corpus alone.

    python tests/fuzzing/mutate.py [--mutants N] [--seed N] [--count N] [--only TEXT]

One run of every job notes the mutants that would have made a difference to it. Each mutant then gets those jobs.
"""

import argparse
import faulthandler
import multiprocessing
import os
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor

import conditions
import workload

BAR = 90
MOST_JOBS = 400
"""For one mutant."""
SECONDS_TO_HANG = 120
PROCESSES = multiprocessing.get_context("fork")


def survey(job):
    conditions.differing.clear()
    try:
        workload.run(job)
    except AssertionError as error:
        raise RuntimeError(f"with no mutant in force, {job}: {error}") from None
    return set(conditions.differing)


def attack(number, jobs, progress, symptom):
    conditions.active = number
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    for progress.value, job in enumerate(jobs):
        faulthandler.dump_traceback_later(SECONDS_TO_HANG, exit=True)
        try:
            workload.run(job)
        except Exception as error:
            symptom.value = getattr(error, "symptom", type(error).__name__).encode()[:99]
            raise
    os._exit(0)  # Nothing that happens on the way out may count as a kill.


def killer(number, jobs):
    """The first job that gives a wrong result, raises, crashes or hangs, if there is one."""
    progress, symptom = PROCESSES.Value("i"), PROCESSES.Array("c", 100)
    process = PROCESSES.Process(target=attack, args=(number, jobs, progress, symptom))
    process.start()
    process.join()
    if not process.exitcode:
        return None
    how = symptom.value.decode() or ("a crash" if process.exitcode < 0 else "a hang")
    return f"{jobs[progress.value]} after {progress.value} others ({how})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mutants", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="chooses the mutants")
    parser.add_argument("--count", type=int, default=2000, help="generated kernels")
    parser.add_argument("--only", action="append", help="take the mutants whose descriptions hold this")
    options = parser.parse_args()
    sources = workload.sources()
    every = [each for each in conditions.mutants(sources) if any(text in str(each) for text in options.only or [""])]
    chosen = sorted(random.Random(options.seed).sample(every, min(options.mutants, len(every))))
    conditions.instrument(sources, chosen)
    jobs = workload.jobs(options.count)
    random.Random(0).shuffle(jobs)
    with PROCESSES.Pool() as pool:
        differing = list(pool.imap(survey, jobs, chunksize=10))

    def try_mutant(number):
        telling = [job for job, numbers in zip(jobs, differing, strict=True) if number in numbers]
        found = killer(number, telling[:MOST_JOBS])
        print(
            f"killed by {found}" if found else f"SURVIVED {len(telling[:MOST_JOBS])} jobs", chosen[number], flush=True
        )
        return bool(found)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        killed = sum(threads.map(try_mutant, range(len(chosen))))
    print(f"{killed} of {len(chosen)} mutants killed, drawn from {len(every)} (at least {BAR}%)")
    raise SystemExit(100 * killed < BAR * len(chosen))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["POCL_CACHE_DIR"]:
        main()
