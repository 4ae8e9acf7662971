"""The names of `anabranch.spi` that only backends need cost `import anabranch` nothing."""

import subprocess
import sys

from anabranch import spi


def test_their_modules_are_imported_only_when_they_are_asked_for():
    modules = {f"anabranch.{module}" for module in spi._DEFERRED.values()}
    script = f"""
import sys, anabranch
print(len({modules!r} & sys.modules.keys()))
from anabranch.spi import *
print(len({modules!r} - sys.modules.keys()))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (result.stdout.split(), result.stderr) == (["0", "0"], "")
