"""Everything that needs an NVIDIA GPU, with no network. It goes on after a failure, and exits 0 only if none failed.

    bash FOLDER/run [--list] [--out DIR] [STEP...]     in a folder that pack.py made
    python tests/gpu/run.py ...                        in a checkout, with anabranch installed

Each step is a process of its own, with a time limit. Its log and summary.txt are written as results come.
"""

import argparse
import contextlib
import importlib.metadata
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from steps import HERE, NOT_RUN, steps

ROOT = HERE.parents[1]
_MOST_LOGS = 7
"""With the summary, as many files as some machines let a job bring back. Further steps share the last."""
_GRACE_SECONDS = 8
"""The end of a step's time, in which it may sum up after Ctrl-C."""
_MOST_NAMED = 8


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("names", nargs="*", metavar="STEP", help="the steps to run (default: all)")
    add("--list", action="store_true", help="list the steps, each with its limit")
    add("--out", type=Path, metavar="DIR", help="a folder for the results (default: a temporary one)")
    add("--device", default="cuda")
    add("--examples", type=_positive, help="for each generated conformance rule")
    add("--workers", type=int, default=min(_cores(), 16), help="processes for conformance rules; 0 is pytest's own")
    add("--seconds", type=_positive, help="a limit for every step, in place of its own")
    add("--tiny", action="store_true", help="rehearse: use tiny inputs, and time nothing")
    options = parser.parse_args()
    known = {step.name: step for step in steps(options)}
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no such step: {', '.join(unknown)}; there are {', '.join(known)}")
    if not options.list:
        options.out = (options.out or Path(tempfile.mkdtemp(prefix="anabranch-gpu-"))).resolve()
        try:
            options.out.mkdir(parents=True, exist_ok=True)
            (options.out / "summary.txt").touch()
        except OSError as error:
            parser.error(f"cannot write in {options.out}: {error.strerror}")
    return options, [known[name] for name in dict.fromkeys(options.names or known)]


def _positive(text):
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def _cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def install(scratch):
    """Unpack the folder's wheels, which needs no pip, and return the steps' environment."""
    for wheel in sorted(ROOT.glob("wheels/*.whl")):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(scratch / "site")
    inherited = [os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, [scratch / "site", HERE, *inherited])),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "ANABRANCH_CACHE_DIR": str(scratch / "cache"),  # Finding the usual one needs platformdirs.
        "COLUMNS": "160",
    }


def describe_machine():
    wanted = re.compile(
        r"cupy|nvidia.cuda.nvrtc|(numpy|llvmlite|pytest|torch|numba.cuda|wgpu|pyopencl)$", re.IGNORECASE
    )
    found = {
        f"{each.name} {each.version}" for each in importlib.metadata.distributions() if wanted.match(each.name or "")
    }
    lines = [f"Python {platform.python_version()}, {_cores()} cores, {', '.join(sorted(found))}"]
    with contextlib.suppress(OSError):
        lines.append((ROOT / "commit.txt").read_text().strip())
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader"]
        lines.append(subprocess.run(query, capture_output=True, text=True, timeout=5).stdout.strip())
    return "\n".join(lines)


def execute(arguments, environment, log, seconds):
    """The command's exit status, or None if it was cut off; and its output, which also goes to the log and to ours."""
    pieces, deadline = [], time.monotonic() + seconds
    # It writes to the file itself, so that nothing is lost if this process is killed.
    with log.open("ab") as sink, log.open(encoding="utf-8", errors="replace") as source:
        source.seek(0, os.SEEK_END)
        streams = {"stdin": subprocess.DEVNULL, "stdout": sink, "stderr": sink}
        child = subprocess.Popen([sys.executable, *arguments], env=environment, cwd=ROOT, process_group=0, **streams)

        def follow(until):
            while True:
                status = child.poll()
                pieces.append(source.read())
                print(pieces[-1], end="", flush=True)
                if status is not None or time.monotonic() >= until:
                    return status
                time.sleep(0.1)

        try:
            status = follow(deadline - min(_GRACE_SECONDS, seconds / 4))
        finally:
            _send(child, signal.SIGINT)
            follow(min(deadline, time.monotonic() + _GRACE_SECONDS))
            _send(child, signal.SIGKILL)
    return status, "".join(pieces)


def _send(child, number):
    if os.name != "posix":
        child.kill()
        return
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, number)


def run(step, environment, log, seconds):
    """Whether it failed, and its lines in the summary."""
    start, statuses, output = time.monotonic(), [], ""
    for arguments in step.commands:
        status, printed = execute(arguments, environment, log, max(start + seconds - time.monotonic(), 0))
        statuses.append(status)
        output += printed
    if set(statuses) == {NOT_RUN}:
        return False, f"{step.name}: not run: {output.strip().splitlines()[-1]}"
    failure = next(filter(None, statuses), None)
    outcome = "cut off" if None in statuses else f"failed with status {failure}" if failure else "passed"
    named = re.findall(r"^(?:FAILED|ERROR|MISSED) .{1,150}", output, re.MULTILINE)[:_MOST_NAMED]
    totals = re.findall(r"^=+ (\d+ \w+.*) in [\d.]+s", output, re.MULTILINE)[-1:]
    lines = [f"{step.name}: {outcome}, in {time.monotonic() - start:.0f} s", *totals, *named]
    return outcome != "passed", "\n    ".join(lines)


def main():
    options, chosen = parse()
    if options.list:
        print(*(f"{step.name:12} {step.seconds:4} s  {step.purpose}" for step in chosen), sep="\n")
        return False
    sys.stdout.reconfigure(errors="replace")
    for number in (signal.SIGINT, signal.SIGTERM):  # A shell starts a background job with Ctrl-C ignored.
        signal.signal(number, signal.default_int_handler)
    summary, has_failed = options.out / "summary.txt", False

    def note(text):
        print(f"\n== {text}", flush=True)
        with summary.open("a", encoding="utf-8") as file:
            print(text, file=file)

    note(describe_machine())
    with tempfile.TemporaryDirectory(prefix="anabranch-gpu-", ignore_cleanup_errors=True) as scratch:
        environment = install(Path(scratch))
        for position, step in enumerate(chosen, 1):
            log = options.out / ("others.log" if len(chosen) > _MOST_LOGS <= position else f"{step.name}.log")
            print(f"\n== {step.name}", flush=True)
            try:
                failed, lines = run(step, environment, log, options.seconds or step.seconds)
            except KeyboardInterrupt:
                note(f"{step.name}: interrupted")
                has_failed = True
                break
            has_failed |= failed
            note(lines)
    print(f"\n== summary\n{summary.read_text('utf-8')}the logs are in {options.out}")
    return has_failed


if __name__ == "__main__":
    raise SystemExit(int(main()))
