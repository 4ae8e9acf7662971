"""Names that few programs need cost `import anabranch` nothing, and are otherwise like the rest."""

import subprocess
import sys

import pytest

import anabranch as ab
from anabranch import spi


def test_their_modules_are_imported_only_when_they_are_asked_for():
    inside = ["algorithms", "codegen.pipeline", "ir.serial", "modules.loading"]
    inside += ["codegen.gpu.coarsening", "codegen.gpu.launch_shape", "spi.handle_format", "spi.hooks", "spi.polling"]
    modules = {f"anabranch.{module}" for module in inside}
    script = f"""
import sys, anabranch
print(sorted({modules!r} & sys.modules.keys()))
from anabranch import *
from anabranch.spi import *
codegen.prepare, ir.to_json
print(sorted({modules!r} - sys.modules.keys()))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (result.stdout.split(), result.stderr) == (["[]", "[]"], "")


def test_completion_offers_them_before_they_are_imported():
    script = """
import anabranch as ab
print([sorted(set(each.__all__) - set(dir(each))) for each in (ab, ab.spi, ab.spi.ir, ab.spi.codegen)])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (result.stdout.strip(), result.stderr) == ("[[], [], [], []]", "")


@pytest.mark.parametrize("package", [ab, spi, spi.ir, spi.codegen], ids=lambda package: package.__name__)
def test_every_exported_name_is_there_and_no_other(package):
    assert [name for name in package.__all__ if not hasattr(package, name)] == []
    with pytest.raises(AttributeError, match=f"module '{package.__name__}' has no attribute 'missing'"):
        _ = package.missing
