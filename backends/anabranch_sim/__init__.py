"""The `sim` backend: it interprets kernels as a hostile GPU would run them, and reports what they do wrong.

- The device: `backend.py` and `driver.py` implement the driver interfaces, on the memory of `buffers.py`.
- The order of work: queues hold the commands of `work.py`, which `scheduler.py` runs only when somebody waits.
- One launch: `interpreter.py` walks the IR of a `program.py` for each `batch.py` of a `launch.py`. The items of a batch
  run in lockstep as `lanes.py`, which read their `coordinates.py` and use `typed_memory.py`.
- Mistakes: `batch.py` checks every access, `races.py` detects races, and `findings.py` words the reports.
- `debugger.py` shows a stopped item to pdb, and `signals.py` keeps Ctrl-C out of the interpreter.
"""

from anabranch.spi import Backend, hookimpl
from anabranch_sim.backend import SimBackend


@hookimpl
def anabranch_backends() -> list[Backend]:
    return [SimBackend()]
