"""Runs Python with `--device` naming a backend's GPU, or says why it has none.

python other_backend.py [--tiny] BACKEND ARGUMENT...

With --tiny, any device of the backend will do.
"""

import os
import sys

from steps import NOT_RUN

import anabranch as ab


def main(is_tiny, backend, *arguments):
    try:
        device = ab.device(backend)
    except ab.BackendUnavailableError as error:
        reason = " ".join(error.message.split())
    else:
        if device.kind == "gpu" or is_tiny:
            print(repr(device), flush=True)
            os.execv(sys.executable, [sys.executable, *arguments, "--device", str(device)])
        reason = f"its best device, {device.name}, is not a GPU"
    print(reason)
    raise SystemExit(NOT_RUN)


if __name__ == "__main__":
    main("--tiny" in sys.argv, *(each for each in sys.argv[1:] if each != "--tiny"))
