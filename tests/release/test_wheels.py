"""What pip is asked for on each platform must have a wheel there."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]


@pytest.mark.parametrize(
    ("system", "machine"),
    [("linux", "x86_64"), ("linux", "aarch64"), ("darwin", "x86_64"), ("darwin", "arm64"), ("win32", "AMD64")],
)
def test_llvmlite_and_pocl_are_asked_for_only_as_they_exist(system, machine):
    every = map(Requirement, [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["pocl"]])
    place = {"sys_platform": system, "platform_machine": machine}
    asked = [each for each in every if each.marker is None or each.marker.evaluate(place)]
    versions = ["0.45.1", "0.46.0"]
    for each in asked:
        versions = list(each.specifier.filter(versions)) if each.name == "llvmlite" else versions
    assert versions[-1] == ("0.45.1" if (system, machine) == ("darwin", "x86_64") else "0.46.0")
    assert any("pocl" in each.extras for each in asked) == ((system, machine) == ("linux", "x86_64"))
    assert any(each.name == "pyopencl" for each in asked)
