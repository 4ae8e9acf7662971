"""The supervisor's handle on one worker."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, TypeAlias

import pytest

Inbox: TypeAlias = "queue.SimpleQueue[tuple[WorkerProcess, dict[str, Any]]]"
"""The queue in which the messages of all workers arrive."""
_SECONDS_TO_START = 120.0
_SECONDS_OF_GRACE = 5.0
_LINES_SHOWN = 60


class WorkerProcess:
    """A child process that runs `worker`, with the rule that it is running and its deadline."""

    def __init__(self, config: pytest.Config, inbox: Inbox) -> None:
        self.item: pytest.Item | None = None
        self.started = 0.0
        self._seconds = 0.0
        self._deadline = time.monotonic() + _SECONDS_TO_START
        self._folder = tempfile.TemporaryDirectory(prefix="anabranch-worker-", ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "log")
        self._log_start = 0
        arguments = [*map(str, config.invocation_params.args), f"--basetemp={Path(self._folder.name, 'files')}"]
        with self._log.open("ab") as log:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "anabranch_conformance.runner.worker", *arguments],
                cwd=config.invocation_params.dir,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the supervisor alone.
            )
        threading.Thread(target=self._listen, args=(inbox,), daemon=True).start()

    def _listen(self, inbox: Inbox) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as lines:
            for line in lines:
                with contextlib.suppress(ValueError):  # A crash may cut a line short.
                    inbox.put((self, json.loads(line)))

    def assign(self, item: pytest.Item, key: str, seconds: float) -> None:
        """Sends the worker a rule, which may go for `seconds` without a sign of life."""
        self.item, self.started, self._seconds = item, time.monotonic(), seconds
        self._log_start = self._log.stat().st_size
        self._deadline = max(self._deadline, self.started + seconds + _SECONDS_OF_GRACE)
        assert self._child.stdin is not None
        with contextlib.suppress(OSError):  # `death` will tell.
            self._child.stdin.write(json.dumps({"key": key, "seconds": seconds}).encode() + b"\n")
            self._child.stdin.flush()

    def extend_deadline(self) -> None:
        self._deadline = time.monotonic() + self._seconds + _SECONDS_OF_GRACE

    def death(self) -> tuple[str, str] | None:
        """Returns "crashed" or "hung" with the details, or None while the process lives and is in time."""
        status = self._child.poll()
        if status is None and time.monotonic() < self._deadline:
            return None
        output = self._log.read_bytes()[self._log_start :].decode(errors="replace")
        lines = [line for line in output.splitlines() if not any(part in line for part in _OWN_FRAMES)]
        last_output = "\n".join(lines[-_LINES_SHOWN:]).strip()
        if status is None or "Timeout (" in output:
            return "hung", f"The process hung: it made no progress in {self._seconds:g} s.\n{last_output}"
        return "crashed", f"The process crashed, with {_cause(status)}.\n{last_output}"

    def ask_to_exit(self) -> None:
        assert self._child.stdin is not None
        with contextlib.suppress(OSError):
            self._child.stdin.close()

    def wait_for_exit(self) -> str | None:
        """Waits for the process to close its devices and end. Returns what went wrong, or None."""
        self.extend_deadline()
        with contextlib.suppress(subprocess.TimeoutExpired):
            if self._child.wait(self._seconds + _SECONDS_OF_GRACE) == 0:
                return None
        death = self.death()
        return death and f"After its last rule: {death[1]}"

    def kill(self) -> None:
        """Ends the process and whatever its rules started, and removes its files."""
        with contextlib.suppress(OSError):
            if sys.platform != "win32":
                os.killpg(self._child.pid, signal.SIGKILL)
        self._child.kill()
        self._child.wait()
        self.ask_to_exit()
        self._folder.cleanup()


_OWN_FRAMES = (
    *(f"{os.sep}{name}{os.sep}" for name in ("_pytest", "pluggy", "hypothesis")),
    "<frozen runpy>",
    "Extension modules:",
)
"""Text that marks the lines of a stack dump which say nothing about the backend."""


def _cause(status: int) -> str:
    try:
        return f"the signal {signal.Signals(-status).name}"
    except ValueError:
        return f"status {status}"
